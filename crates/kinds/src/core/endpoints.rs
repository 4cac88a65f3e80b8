//! Endpoints, which EndpointSlice replaces.

use coracle_api::Time;
use coracle_api::core::{EndpointAddress, EndpointSubset, Endpoints};

use super::pod_spec::fill;
use crate::check::Checker;
use crate::rules::names::{dns_label, dns_subdomain};
use crate::rules::net::warn_of_ip_spelling;
use crate::rules::routing::{NamedPort, endpoint_ip, first_few};
use crate::strategy::{Profile, Strategy};
use crate::table::{AGE, Column, NAME, NONE, Row, age, row};

impl Strategy for Endpoints {
    const PROFILE: Profile = Profile {
        put_creates: true,
        deprecation: Some("v1 Endpoints is deprecated in v1.33+; use discovery.k8s.io/v1 EndpointSlice"),
        columns: &[NAME, Column::text("Endpoints"), AGE],
        ..Profile::USUAL
    };

    fn set_defaults(&mut self) {
        let ports = self.subsets.iter_mut().flat_map(|subset| &mut subset.ports);
        ports.for_each(|port| fill(&mut port.protocol, "TCP"));
    }

    fn validate(&self, at: &Checker) {
        at.field("subsets").each(&self.subsets, check_subset);
    }

    fn row(&self, now: Time) -> Row {
        let count = self.subsets.iter().map(|subset| subset.addresses.len() * subset.ports.len().max(1)).sum();
        let cell = if self.subsets.is_empty() {
            NONE.into()
        } else {
            first_few(self.subsets.iter().flat_map(ready_targets), count)
        };
        row![self.metadata.name, cell, age(&self.metadata, now)]
    }
}

fn check_subset(subset: &EndpointSubset, at: &Checker) {
    if subset.addresses.is_empty() && subset.not_ready_addresses.is_empty() {
        at.missing("must specify `addresses` or `notReadyAddresses`");
    }
    at.field("addresses").each(&subset.addresses, check_address);
    at.field("notReadyAddresses").each(&subset.not_ready_addresses, check_address);
    at.field("ports").each(&subset.ports, |port, at| {
        NamedPort { name: &port.name, number: port.port, protocol: &port.protocol, app_protocol: &port.app_protocol }
            .check(subset.ports.len(), at);
    });
}

fn check_address(address: &EndpointAddress, at: &Checker) {
    at.field("ip").check(&address.ip, endpoint_ip);
    warn_of_ip_spelling(&address.ip, &at.field("ip"));
    at.field("hostname").optional(&address.hostname, dns_label);
    at.field("nodeName").check(&address.node_name, dns_subdomain);
}

/// Each address with each port, or alone if there is no port.
fn ready_targets(subset: &EndpointSubset) -> impl Iterator<Item = String> {
    let ports = subset.ports.iter().map(|port| Some(port.port)).chain(subset.ports.is_empty().then_some(None));
    ports.flat_map(|port| {
        subset.addresses.iter().map(move |EndpointAddress { ip, .. }| match port {
            Some(port) if ip.contains(':') => format!("[{ip}]:{port}"),
            Some(port) => format!("{ip}:{port}"),
            None => ip.clone(),
        })
    })
}
