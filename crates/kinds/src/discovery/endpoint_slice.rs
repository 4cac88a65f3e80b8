//! EndpointSlice.

use std::collections::BTreeSet;

use coracle_api::Time;
use coracle_api::discovery::{Endpoint, EndpointHints, EndpointPort, EndpointSlice};

use crate::check::{Checker, Verdict};
use crate::rules::names::{dns_label, dns_subdomain, fully_qualified_domain, label_value, qualified_name};
use crate::rules::net::{PROTOCOLS, canonical_ip, lenient_ip, parse_ip, warn_of_ip_spelling};
use crate::rules::routing::{endpoint_ip, first_few};
use crate::strategy::{Profile, Strategy};
use crate::table::{AGE, Column, NAME, Row, age, row};

const MAX_ENDPOINTS: usize = 1000;
const MAX_ADDRESSES: usize = 100;
const MAX_PORTS: usize = 20_000;
const MAX_HINTS: usize = 8;

impl Strategy for EndpointSlice {
    const PROFILE: Profile = Profile {
        counts_generations: true,
        columns: &[NAME, Column::text("AddressType"), Column::text("Ports"), Column::text("Endpoints"), AGE],
        ..Profile::USUAL
    };

    fn set_defaults(&mut self) {
        for port in &mut self.ports {
            port.name.get_or_insert_default();
            port.protocol.get_or_insert_with(|| "TCP".into());
        }
    }

    /// Labels count, because one of them names the Service.
    fn same_spec(&self, old: &Self) -> bool {
        self.endpoints == old.endpoints && self.ports == old.ports && self.metadata.labels == old.metadata.labels
    }

    fn validate(&self, at: &Checker) {
        check_slice(self, None, at);
        if self.address_type == "FQDN" {
            at.field("addressType").warn("FQDN endpoints are deprecated");
        }
    }

    fn validate_update(&self, old: &Self, at: &Checker) {
        at.field("addressType").immutable(&self.address_type, &old.address_type);
        check_slice(self, Some(old), at);
    }

    /// Only an earlier version of the API could write the topology.
    fn canonicalize(&mut self) {
        self.endpoints.iter_mut().for_each(|endpoint| endpoint.deprecated_topology.clear());
    }

    fn row(&self, now: Time) -> Row {
        let or_unset = |cell: String| if cell.is_empty() { "<unset>".into() } else { cell };
        let addresses = self.endpoints.iter().flat_map(|endpoint| &endpoint.addresses);
        let ports = self.ports.iter().map(|port| match port.port {
            Some(number) => number.to_string(),
            None => port.name.clone().unwrap_or_default(),
        });
        row![
            self.metadata.name,
            self.address_type,
            or_unset(first_few(ports, self.ports.len())),
            or_unset(first_few(addresses.clone(), addresses.count())),
            age(&self.metadata, now),
        ]
    }
}

fn check_slice(slice: &EndpointSlice, old: Option<&EndpointSlice>, at: &Checker) {
    at.field("addressType").required_one_of(&slice.address_type, &["FQDN", "IPv4", "IPv6"]);
    check_ports(&slice.ports, &at.field("ports"));
    let at = at.field("endpoints");
    let changed = old.is_none_or(|old| old.endpoints != slice.endpoints);
    if changed && at.max_items(slice.endpoints.len(), MAX_ENDPOINTS) {
        at.each(&slice.endpoints, |endpoint, at| check_endpoint(endpoint, &slice.address_type, at));
    }
    at.each(&slice.endpoints, |endpoint, at| {
        at.field("addresses").each(&endpoint.addresses, |address, at| warn_of_ip_spelling(address, at));
    });
}

fn check_ports(ports: &[EndpointPort], at: &Checker) {
    if !at.max_items(ports.len(), MAX_PORTS) {
        return;
    }
    let mut names = BTreeSet::new();
    at.each(ports, |port, at| {
        let name = port.name.as_deref().unwrap_or_default();
        at.field("name").optional(name, dns_label);
        at.field("name").unique(&mut names, name);
        at.field("protocol").one_of(&port.protocol, PROTOCOLS);
        at.field("appProtocol").check(&port.app_protocol, qualified_name);
    });
}

fn check_endpoint(endpoint: &Endpoint, address_type: &str, at: &Checker) {
    check_addresses(&endpoint.addresses, address_type, &at.field("addresses"));
    at.field("nodeName").check(&endpoint.node_name, dns_subdomain);
    at.field("hostname").check(&endpoint.hostname, dns_label);
    at.field("hints").nested(&endpoint.hints, check_hints);
}

fn check_addresses(addresses: &[String], address_type: &str, list: &Checker) {
    list.present(addresses);
    list.max_items(addresses.len(), MAX_ADDRESSES);
    list.each(addresses, |address, at| match address_type {
        "IPv4" | "IPv6" => {
            let wants_v6 = address_type == "IPv6";
            if at.check(address, if wants_v6 { canonical_ip } else { lenient_ip }) {
                if parse_ip(address).is_some_and(|ip| ip.is_ipv6() != wants_v6) {
                    list.invalid(address, format_args!("must be an {address_type} address"));
                }
                at.check(address, endpoint_ip);
            }
        }
        "FQDN" => {
            at.required(address, fully_qualified_domain);
        }
        _ => {}
    });
}

fn check_hints(hints: &EndpointHints, at: &Checker) {
    if check_hinted(hints.for_zones.iter().map(|zone| &zone.name), label_value, &at.field("forZones")) {
        check_hinted(hints.for_nodes.iter().map(|node| &node.name), dns_subdomain, &at.field("forNodes"));
    }
}

/// Tells whether the names were few enough to be checked.
fn check_hinted<'a>(names: impl ExactSizeIterator<Item = &'a String>, rule: fn(&str) -> Verdict, at: &Checker) -> bool {
    let few = at.max_items(names.len(), MAX_HINTS);
    if few {
        let mut seen = BTreeSet::new();
        at.each(names, |name, at| {
            at.field("name").unique(&mut seen, name);
            at.field("name").check(name, rule);
        });
    }
    few
}
