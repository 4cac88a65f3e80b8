//! What Services, their endpoints and Ingresses share.

use std::collections::BTreeSet;
use std::net::IpAddr;

use super::names::{dns_label, dns_subdomain, qualified_name};
use super::net::{PROTOCOLS, lenient_ip, parse_ip, port_number, warn_of_ip_spelling};
use crate::check::{Checker, Verdict, must};
use crate::table::joined;

/// How many addresses, ports or hosts a table's cell names.
pub(crate) const MOST_IN_CELL: usize = 3;

/// An address to which traffic may be sent on a user's word, so none that leads to the node itself or its link.
pub fn endpoint_ip(text: &str) -> Verdict {
    let Some(ip) = parse_ip(text) else { return lenient_ip(text) };
    let (link_local, link_multicast) = match ip {
        IpAddr::V4(ip) => (ip.is_link_local(), matches!(ip.octets(), [224, 0, 0, _])),
        IpAddr::V6(ip) => (ip.is_unicast_link_local(), ip.segments()[0] & 0xff0f == 0xff02),
    };
    must(!ip.is_unspecified(), "may not be unspecified")?;
    must(!ip.is_loopback(), "may not be in the loopback range (127.0.0.0/8, ::1/128)")?;
    must(!link_local, "may not be in the link-local range (169.254.0.0/16, fe80::/10)")?;
    must(!link_multicast, "may not be in the link-local multicast range (224.0.0.0/24, ff02::/16)")
}

pub fn not_an_ip(name: &str) -> Verdict {
    must(parse_ip(name).is_none(), "must be a DNS name, not an IP address")
}

/// A port of a Service or of an Endpoints object.
pub(crate) struct NamedPort<'a> {
    pub name: &'a str,
    pub number: i32,
    pub protocol: &'a str,
    pub app_protocol: &'a Option<String>,
}

impl NamedPort<'_> {
    /// A port needs a name unless it is the only one.
    pub fn check(&self, ports_in_all: usize, at: &Checker) {
        if ports_in_all > 1 {
            at.field("name").present(self.name);
        }
        at.field("name").optional(self.name, dns_label);
        at.field("port").check(self.number, port_number);
        at.field("protocol").required_one_of(self.protocol, PROTOCOLS);
        at.field("appProtocol").check(self.app_protocol, qualified_name);
    }
}

/// One entry of the status of a load balancer.
pub(crate) fn check_balancer_address(ip: &str, hostname: &str, at: &Checker) {
    at.field("ip").optional(ip, lenient_ip);
    warn_of_ip_spelling(ip, &at.field("ip"));
    at.field("hostname").optional(hostname, |name| dns_subdomain(name).and(not_an_ip(name)));
}

/// The IP of each entry, or else its host name, in order and without repeats.
pub(crate) fn balancer_addresses<'a>(entries: impl Iterator<Item = (&'a String, &'a String)>) -> BTreeSet<&'a String> {
    entries.filter_map(|(ip, hostname)| [ip, hostname].into_iter().find(|text| !text.is_empty())).collect()
}

/// The first few of `count` items, as in `a,b,c + 2 more...`.
pub(crate) fn first_few<T: AsRef<str>>(items: impl Iterator<Item = T>, count: usize) -> String {
    let shown = joined(items.take(MOST_IN_CELL));
    if count > MOST_IN_CELL { format!("{shown} + {} more...", count - MOST_IN_CELL) } else { shown }
}
