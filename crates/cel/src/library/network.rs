//! IP addresses and ranges. Leading zeros, zones and IPv4 written as IPv6 are refused, since programs disagree on them.

use std::net::IpAddr;

use ipnet::IpNet;

use super::{Function, function, run};
use crate::Value::{self, Bool, Cidr, Int, Ip, String as Text};
use crate::cost::Cost;
use crate::error::{Outcome, failure, no_overload};

const TEXT_TEST: &[&str] = &["string -> bool"];
const TEST: &[&str] = &["IP -> bool"];

pub static FUNCTIONS: &[Function] = &[
    function("ip", &["string -> IP"], Cost::Read, run!([text] => Ip(address(text)?))),
    function("isIP", TEXT_TEST, Cost::Read, run!([Text(text)] => Bool(parse_address(text).is_some()))),
    function(
        "ip.isCanonical",
        TEXT_TEST,
        Cost::ReadTwice,
        run!([value @ Text(text)] => {
            Bool(address(value)?.to_string() == **text)
        }),
    ),
    function(".family", &["IP -> int"], Cost::Unit, run!([Ip(ip)] => Int(if ip.is_ipv4() { 4 } else { 6 }))),
    function(".isUnspecified", TEST, Cost::Unit, run!([Ip(ip)] => Bool(ip.is_unspecified()))),
    function(".isLoopback", TEST, Cost::Unit, run!([Ip(ip)] => Bool(ip.is_loopback()))),
    function(".isLinkLocalUnicast", TEST, Cost::Unit, run!([Ip(ip)] => Bool(is_link_local(ip)))),
    function(".isGlobalUnicast", TEST, Cost::Unit, run!([Ip(ip)] => Bool(is_global_unicast(ip)))),
    function(
        ".isLinkLocalMulticast",
        TEST,
        Cost::Unit,
        run! {
            [Ip(IpAddr::V4(ip))] => Bool(matches!(ip.octets(), [224, 0, 0, _])),
            [Ip(IpAddr::V6(ip))] => Bool(ip.segments()[0] & 0xff0f == 0xff02),
        },
    ),
    function("cidr", &["string -> CIDR"], Cost::Read, run!([text] => Cidr(range(text)?))),
    function("isCIDR", TEXT_TEST, Cost::Read, run!([Text(text)] => Bool(parse_range(text).is_some()))),
    function(".ip", &["CIDR -> IP"], Cost::Unit, run!([Cidr(net)] => Ip(net.addr()))),
    function(".masked", &["CIDR -> CIDR"], Cost::Unit, run!([Cidr(net)] => Cidr(net.trunc()))),
    function(".prefixLength", &["CIDR -> int"], Cost::Unit, run!([Cidr(net)] => Int(net.prefix_len().into()))),
    function(
        ".containsIP",
        &["CIDR T -> bool for IP string"],
        Cost::Range(4),
        run!([Cidr(net), inner] => {
            Bool(net.contains(&address(inner)?))
        }),
    ),
    function(
        ".containsCIDR",
        &["CIDR T -> bool for CIDR string"],
        Cost::Range(7),
        run!([Cidr(net), inner] => {
            Bool(net.contains(&range(inner)?))
        }),
    ),
];

fn parse_address(text: &str) -> Option<IpAddr> {
    text.parse().ok().filter(|address: &IpAddr| address.to_canonical() == *address)
}

fn parse_range(text: &str) -> Option<IpNet> {
    let (address, length) = text.split_once('/')?;
    IpNet::new(parse_address(address)?, length.parse().ok().filter(|bits: &u8| bits.to_string() == length)?).ok()
}

fn address(value: &Value) -> Outcome<IpAddr> {
    match value {
        Ip(address) => Ok(*address),
        Text(text) => parse_address(text).ok_or_else(|| failure(format_args!("{:?} is not an IP address", &**text))),
        _ => no_overload(),
    }
}

fn range(value: &Value) -> Outcome<IpNet> {
    match value {
        Cidr(range) => Ok(*range),
        Text(text) => parse_range(text).ok_or_else(|| failure(format_args!("{:?} is not a CIDR range", &**text))),
        _ => no_overload(),
    }
}

fn is_link_local(address: &IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    }
}

fn is_global_unicast(address: &IpAddr) -> bool {
    let is_broadcast = matches!(address, IpAddr::V4(address) if address.is_broadcast());
    !(is_broadcast
        || address.is_unspecified()
        || address.is_loopback()
        || address.is_multicast()
        || is_link_local(address))
}
