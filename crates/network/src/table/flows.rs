//! Clears UDP flows that lead to the wrong place.
//!
//! Only the first packet of a flow is translated by the rules. A TCP client notices when its
//! endpoint has gone, but a UDP client that keeps sending keeps its flow alive for ever.

use std::collections::BTreeSet;
use std::net::{IpAddr, UdpSocket};

use ipnet::IpNet;

use super::services::Services;
use crate::family::Family;
use crate::frontend::{Backends, Clients, Frontend, Host, Protocol};
use crate::netlink::conntrack::UdpFlow;

/// Whether changing `frontend` from `old` to `new` can leave such flows behind.
pub fn would_strand(frontend: Frontend, old: Option<&Backends>, new: &Backends, service_ranges: &[IpNet]) -> bool {
    let is_refused_unless_translated = matches!(frontend.host, Host::Address(it) if is_within(service_ranges, it));
    frontend.protocol == Protocol::Udp
        && match old {
            Some(old) => old.endpoints.iter().any(|&endpoint| !new.contains(endpoint)),
            // A packet that was refused left no flow, but one that went to the host did.
            None => !is_refused_unless_translated && *new != Backends::default(),
        }
}

/// `changed` is needed for frontends that are gone, which `services` omits.
pub fn is_stale(flow: &UdpFlow, services: &Services, changed: &BTreeSet<Frontend>, service_ranges: &[IpNet]) -> bool {
    let (address, port) = (flow.requested.ip(), flow.requested.port());
    // None if no such frontend is known, or else whether the flow leads to none of its endpoints.
    let misses = |host| {
        let both = [Clients::Cluster, Clients::Anyone].map(|clients| Frontend {
            host,
            protocol: Protocol::Udp,
            port,
            clients,
        });
        let mut current = both.iter().filter_map(|&frontend| services.get(frontend)).peekable();
        let is_known = current.peek().is_some() || both.iter().any(|frontend| changed.contains(frontend));
        is_known.then(|| !current.any(|backends| backends.contains(flow.actual)))
    };
    misses(Host::Address(address)).unwrap_or_else(|| {
        is_within(service_ranges, address)
            || (misses(Host::Node(Family::of(address))) == Some(true) && has_node_ports(address))
    })
}

fn is_within(ranges: &[IpNet], address: IpAddr) -> bool {
    ranges.iter().any(|range| range.contains(&address))
}

fn has_node_ports(address: IpAddr) -> bool {
    !address.is_loopback() && UdpSocket::bind((address, 0)).is_ok()
}
