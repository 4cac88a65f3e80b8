//! Which of a Service's endpoints a frontend leads to.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};

use super::summary::{Endpoint, Entrance, Readiness, Scope, Service, Slice};
use crate::family::Family;
use crate::frontend::{Backends, Denial};

/// An endpoint, and where it serves the port in question.
type Candidate<'a> = (&'a Endpoint, SocketAddr);

pub fn backends<'a>(
    service: &Service,
    entrance: Entrance,
    slices: impl Iterator<Item = &'a Slice>,
    zone: Option<&str>,
    leaving: &BTreeSet<IpAddr>,
) -> Backends {
    let (family, port) = (entrance.frontend.family(), entrance.port);
    let mut candidates = Vec::new();
    for slice in slices {
        if let Some(target) = slice.ports.iter().find(|it| it.name == port.name && it.protocol == port.protocol) {
            let of_family = slice.endpoints.iter().filter(|endpoint| Family::of(endpoint.address) == family);
            candidates.extend(of_family.map(|endpoint| (endpoint, SocketAddr::new(endpoint.address, target.number))));
        }
    }
    let denial = if candidates.is_empty() { Denial::Refuse } else { Denial::Drop };
    if entrance.scope == Scope::ThisNode {
        candidates.retain(|(endpoint, _)| endpoint.on_this_node);
    }
    // Those that are shutting down serve only while no other can.
    let is_ready = |it: &Endpoint| {
        it.readiness == Readiness::Ready && (service.publishes_unready || !leaving.contains(&it.address))
    };
    if narrow(&mut candidates, is_ready) && entrance.scope == Scope::Cluster {
        follow_hints(&mut candidates, zone);
    }

    let mut endpoints = Vec::from_iter(candidates.iter().map(|(_, address)| *address));
    endpoints.sort_unstable();
    endpoints.dedup();
    let sources = service.sources.as_ref().filter(|_| entrance.is_of_load_balancer);
    Backends {
        denial: endpoints.is_empty().then_some(denial),
        endpoints,
        affinity: service.affinity,
        leads_elsewhere: candidates.iter().any(|(endpoint, _)| !endpoint.on_this_node),
        sources: sources.map(|all| all.iter().copied().filter(|&range| Family::of_range(range) == family).collect()),
    }
}

/// Hints count only if every endpoint has them, which it does not while they are being added or removed.
fn follow_hints(candidates: &mut Vec<Candidate>, zone: Option<&str>) {
    let by_node = candidates.iter().all(|(endpoint, _)| endpoint.is_for_this_node.is_some());
    if by_node && narrow(candidates, |endpoint| endpoint.is_for_this_node == Some(true)) {
        return;
    }
    if let Some(zone) = zone.filter(|_| candidates.iter().all(|(endpoint, _)| !endpoint.for_zones.is_empty())) {
        narrow(candidates, |endpoint| endpoint.for_zones.iter().any(|it| it == zone));
    }
}

/// Keeps only the preferred candidates if there are any, and says whether there are.
fn narrow(candidates: &mut Vec<Candidate>, is_preferred: impl Fn(&Endpoint) -> bool) -> bool {
    let found = candidates.iter().any(|(endpoint, _)| is_preferred(endpoint));
    candidates.retain(|(endpoint, _)| !found || is_preferred(endpoint));
    found
}
