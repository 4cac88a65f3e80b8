//! Ports, addresses and ranges.
//!
//! Older fields are lenient: they accept leading zeros, IPv4 mapped into IPv6 and host bits in a range, with a
//! warning. Newer fields accept only the canonical spelling.

use std::net::{IpAddr, Ipv4Addr};

use coracle_api::IntOrString;
use ipnet::IpNet;

use super::names::{at_most, is_lower_word};
use super::numbers::between;
use crate::check::{Checker, Verdict, must};

pub const PROTOCOLS: &[&str] = &["SCTP", "TCP", "UDP"];

const NOT_AN_IP: &str = "must be a valid IP address, such as 10.0.0.1 or fd00::1";
const NOT_A_CIDR: &str = "must be a valid CIDR value, such as 10.0.0.0/24 or fd00::/64";

pub fn port_number(port: i64) -> Verdict {
    between(1, 65535)(port)
}

pub fn port_name(name: &str) -> Verdict {
    at_most(name, 15)?;
    let is_dashed_word = is_lower_word(name, &['-']) && !name.contains("--");
    must(is_dashed_word, "must consist of a-z, 0-9 and single inner '-'")?;
    must(name.bytes().any(|byte| byte.is_ascii_lowercase()), "must contain at least one letter")
}

pub fn port_number_or_name(port: &IntOrString) -> Verdict {
    match port {
        IntOrString::Int(number) => port_number(i64::from(*number)),
        IntOrString::String(name) => port_name(name),
    }
}

fn decimal_byte(text: &str) -> Option<u8> {
    text.bytes().all(|byte| byte.is_ascii_digit()).then(|| text.parse().ok())?
}

fn padded_ipv4(text: &str) -> Option<Ipv4Addr> {
    let octets: Vec<u8> = text.splitn(5, '.').map(decimal_byte).collect::<Option<_>>()?;
    <[u8; 4]>::try_from(octets).ok().map(Ipv4Addr::from)
}

fn padded_ip(text: &str) -> Option<IpAddr> {
    text.parse().ok().or_else(|| match text.rsplit_once(':') {
        None => padded_ipv4(text).map(IpAddr::V4),
        Some((head, tail)) if tail.contains('.') => format!("{head}:{}", padded_ipv4(tail)?).parse().ok(),
        Some(_) => None,
    })
}

/// Reads an address leniently.
pub fn parse_ip(text: &str) -> Option<IpAddr> {
    padded_ip(text).map(|address| address.to_canonical())
}

/// Reads a range leniently, and keeps its host bits.
pub fn parse_cidr(text: &str) -> Option<IpNet> {
    let (address, length) = text.split_once('/')?;
    let (address, length) = (padded_ip(address)?, decimal_byte(length)?);
    match (address.to_canonical(), length.checked_sub(96)) {
        (mapped @ IpAddr::V4(_), Some(length)) if address.is_ipv6() => IpNet::new(mapped, length).ok(),
        _ => IpNet::new(address, length).ok(),
    }
}

pub fn lenient_ip(text: &str) -> Verdict {
    must(parse_ip(text).is_some(), NOT_AN_IP)
}

pub fn lenient_cidr(text: &str) -> Verdict {
    must(parse_cidr(text).is_some(), NOT_A_CIDR)
}

fn spelled(text: &str, canonical: impl ToString) -> Verdict {
    let canonical = canonical.to_string();
    if text == canonical { Ok(()) } else { Err(format!("must be in canonical form ({canonical:?})").into()) }
}

pub fn canonical_ip(text: &str) -> Verdict {
    spelled(text, parse_ip(text).ok_or(NOT_AN_IP)?)
}

pub fn canonical_cidr(text: &str) -> Verdict {
    spelled(text, parse_cidr(text).ok_or(NOT_A_CIDR)?.trunc())
}

/// An address with the length of its range, such as `10.0.0.1/24`.
pub fn interface_address(text: &str) -> Verdict {
    spelled(text, parse_cidr(text).ok_or(NOT_A_CIDR)?)
}

pub fn warn_of_ip_spelling(text: &str, at: &Checker) {
    warn_of_spelling(text, parse_ip(text), at);
}

pub fn warn_of_cidr_spelling(text: &str, at: &Checker) {
    warn_of_spelling(text, parse_cidr(text).map(|range| range.trunc()), at);
}

fn warn_of_spelling(text: &str, parsed: Option<impl ToString>, at: &Checker) {
    if let Some(canonical) = parsed.map(|value| value.to_string()).filter(|canonical| canonical != text) {
        at.warn(format_args!(
            "non-standard value {text:?} may be read differently by other software: use {canonical:?}"
        ));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lenient_addresses_have_one_canonical_spelling() {
        for (text, canonical) in [("010.0.0.01", "10.0.0.1"), ("::ffff:1.02.3.4", "1.2.3.4"), ("FD00:0::1", "fd00::1")]
        {
            assert_eq!(parse_ip(text).unwrap().to_string(), canonical);
            assert!(canonical_ip(text).is_err() && canonical_ip(canonical).is_ok());
        }
        for text in ["", "1.2.3", "1.2.3.4.5", "1.2.3.256", "1.2.3.+4", "fe80::1%eth0"] {
            assert_eq!(parse_ip(text), None, "{text}");
        }
    }

    #[test]
    fn only_an_interface_address_may_have_host_bits() {
        assert!(lenient_cidr("10.0.0.1/024").is_ok() && lenient_cidr("10.0.0.0/33").is_err());
        assert!(canonical_cidr("10.0.0.1/24").is_err() && interface_address("10.0.0.1/24").is_ok());
        assert_eq!(parse_cidr("::ffff:10.0.0.0/120").unwrap().to_string(), "10.0.0.0/24");
    }
}
