//! Services as elements of maps.
//!
//! A verdict map sends a frontend with N endpoints to the chain that all such frontends share. That
//! chain draws a number below N and finds the endpoint in a second map, under the frontend and the
//! number. So a packet costs two lookups, and a change of endpoints touches only a few elements.
//! Only a frontend with session affinity has a chain and sets of its own.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddrV4;
use std::time::Duration;

use crate::frontend::{Backends, Frontend, Host};
use crate::nftables::{Batch, Element, Field, Part, Rule, SetKind, Tuple, Verdict};

/// The protocol and number of every node port that has endpoints.
pub const NODE_PORTS: &str = "node-ports";

/// The pair of maps for one sort of frontend.
struct Maps {
    /// Starts the names of the shared chains.
    sort: &'static str,
    verdicts: &'static str,
    endpoints: &'static str,
    key: &'static [Field],
    key_type: &'static [Part],
}

const FOR_CLUSTER_IPS: Maps = Maps {
    sort: "cluster-ip",
    verdicts: "cluster-ip-services",
    endpoints: "cluster-ip-endpoints",
    key: &[Field::Destination, Field::Protocol, Field::DestinationPort],
    key_type: &[Part::Address, Part::Protocol, Part::Port],
};

const FOR_NODE_PORTS: Maps = Maps {
    sort: "node-port",
    verdicts: "node-port-services",
    endpoints: "node-port-endpoints",
    key: &[Field::Protocol, Field::DestinationPort],
    key_type: &[Part::Protocol, Part::Port],
};

impl Maps {
    fn of(frontend: Frontend) -> &'static Self {
        match frontend.host {
            Host::ClusterIp(_) => &FOR_CLUSTER_IPS,
            Host::Node => &FOR_NODE_PORTS,
        }
    }

    fn picker(&self, endpoints: usize) -> String {
        format!("{}-pick-{endpoints}", self.sort)
    }

    fn pick_among(&self, endpoints: usize) -> Rule {
        Rule::new().dnat_by_map(&[self.key, &[Field::Random(endpoints as u32)]].concat(), self.endpoints)
    }
}

pub fn dispatch_cluster_ips(rule: Rule) -> Rule {
    rule.dispatch(FOR_CLUSTER_IPS.key, FOR_CLUSTER_IPS.verdicts)
}

pub fn dispatch_node_ports(rule: Rule) -> Rule {
    rule.dispatch(FOR_NODE_PORTS.key, FOR_NODE_PORTS.verdicts)
}

/// What the maps hold.
#[derive(Default)]
pub struct Services {
    /// Only frontends with endpoints.
    frontends: BTreeMap<Frontend, Backends>,
    /// The shared chains. They stay once made: there is at most one for each count of endpoints.
    pickers: BTreeSet<String>,
}

impl Services {
    pub fn declare(batch: &mut Batch) -> Self {
        batch.add_set(NODE_PORTS, FOR_NODE_PORTS.key_type, SetKind::Plain);
        for maps in [FOR_CLUSTER_IPS, FOR_NODE_PORTS] {
            let numbered = [maps.key_type, &[Part::Number]].concat();
            batch.add_set(maps.verdicts, maps.key_type, SetKind::VerdictMap);
            batch.add_set(maps.endpoints, &numbered, SetKind::Map(&[Part::Address, Part::Port]));
        }
        Self::default()
    }

    pub fn get(&self, frontend: Frontend) -> Option<&Backends> {
        self.frontends.get(&frontend)
    }

    /// Adds to `batch` what it takes for `frontend` to lead to `new`.
    pub fn set(&mut self, batch: &mut Batch, frontend: Frontend, new: Backends) {
        let old = self.frontends.remove(&frontend).unwrap_or_default();
        if old != new {
            self.ensure_picker(batch, Maps::of(frontend), new.endpoints.len());
            change_endpoints(batch, frontend, &old.endpoints, &new.endpoints);
            extend_affinity(batch, frontend, &old, &new);
            change_verdict(batch, frontend, &old, &new);
            shrink_affinity(batch, frontend, &old, &new);
        }
        if !new.endpoints.is_empty() {
            self.frontends.insert(frontend, new);
        }
    }

    fn ensure_picker(&mut self, batch: &mut Batch, maps: &Maps, endpoints: usize) {
        if endpoints > 0 && self.pickers.insert(maps.picker(endpoints)) {
            // A transaction may shrink the list while a packet is between the two maps.
            let fallback = (endpoints > 1).then(|| maps.pick_among(1));
            batch.add_chain(&maps.picker(endpoints), [maps.pick_among(endpoints)].into_iter().chain(fallback));
        }
    }
}

fn key(frontend: Frontend) -> Tuple {
    let start = match frontend.host {
        Host::ClusterIp(address) => Tuple::default().address(address),
        Host::Node => Tuple::default(),
    };
    start.protocol(frontend.protocol.number()).port(frontend.port)
}

fn change_endpoints(batch: &mut Batch, frontend: Frontend, old: &[SocketAddrV4], new: &[SocketAddrV4]) {
    let map = Maps::of(frontend).endpoints;
    let changed = |count: usize| (0..count).filter(|&slot| old.get(slot) != new.get(slot));
    let slot_key = |slot: usize| key(frontend).number(slot as u32);
    let value = |endpoint: SocketAddrV4| Tuple::default().address(*endpoint.ip()).port(endpoint.port());
    batch.delete_elements(map, changed(old.len()).map(slot_key));
    batch.add_elements(map, changed(new.len()).map(|slot| Element::Value(slot_key(slot), value(new[slot]))));
}

fn change_verdict(batch: &mut Batch, frontend: Frontend, old: &Backends, new: &Backends) {
    let maps = Maps::of(frontend);
    let verdict = |backends: &Backends| match (backends.endpoints.len(), backends.affinity) {
        (0, _) => None,
        (count, None) => Some(Verdict::Goto(maps.picker(count))),
        (_, Some(_)) => Some(Verdict::Goto(sticky_chain(frontend))),
    };
    let (old, new) = (verdict(old), verdict(new));
    match (frontend.host, &old, &new) {
        (Host::Node, None, Some(_)) => batch.add_elements(NODE_PORTS, [Element::Key(key(frontend))]),
        (Host::Node, Some(_), None) => batch.delete_elements(NODE_PORTS, [key(frontend)]),
        _ => {}
    }
    if old != new {
        batch.delete_elements(maps.verdicts, old.map(|_| key(frontend)));
        batch.add_elements(maps.verdicts, new.map(|verdict| Element::Verdict(key(frontend), verdict)));
    }
}

fn sticky_chain(frontend: Frontend) -> String {
    format!("sticky-{frontend}")
}

/// The set of the clients that stick to one endpoint.
fn clients_of(frontend: Frontend, endpoint: SocketAddrV4) -> String {
    format!("clients-{frontend}-{}/{}", endpoint.ip(), endpoint.port())
}

/// The endpoints that have a set of clients.
fn sticky_endpoints(backends: &Backends) -> &[SocketAddrV4] {
    if backends.affinity.is_some() { &backends.endpoints } else { &[] }
}

fn sticky_only_in<'a>(these: &'a Backends, those: &'a Backends) -> impl Iterator<Item = SocketAddrV4> + 'a {
    sticky_endpoints(these).iter().copied().filter(|endpoint| sticky_endpoints(those).binary_search(endpoint).is_err())
}

fn extend_affinity(batch: &mut Batch, frontend: Frontend, old: &Backends, new: &Backends) {
    let Some(lifetime) = new.affinity.filter(|_| !new.endpoints.is_empty()) else { return };
    for endpoint in sticky_only_in(new, old) {
        batch.add_set(&clients_of(frontend, endpoint), &[Part::Address], SetKind::Expiring);
    }
    let rules = sticky_rules(frontend, &new.endpoints, lifetime);
    if sticky_endpoints(old).is_empty() {
        batch.add_chain(&sticky_chain(frontend), rules);
    } else {
        batch.replace_rules(&sticky_chain(frontend), rules);
    }
}

fn shrink_affinity(batch: &mut Batch, frontend: Frontend, old: &Backends, new: &Backends) {
    if !sticky_endpoints(old).is_empty() && sticky_endpoints(new).is_empty() {
        batch.delete_chain(&sticky_chain(frontend));
    }
    for endpoint in sticky_only_in(old, new) {
        batch.delete_set(&clients_of(frontend, endpoint));
    }
}

fn sticky_rules(frontend: Frontend, endpoints: &[SocketAddrV4], lifetime: Duration) -> Vec<Rule> {
    let client = [Field::Source];
    let start = || Rule::new().equals(Field::Protocol, [frontend.protocol.number()]);
    let send = |rule: Rule, to| rule.remember(&client, &clients_of(frontend, to), lifetime).dnat_to(to);
    let returning = endpoints.iter().map(|&to| send(start().in_set(&client, &clients_of(frontend, to)), to));
    // One chance in N for the first, one in N - 1 for the next, and so on, is an even draw.
    let odds = (1..=endpoints.len() as u32).rev();
    let new = endpoints.iter().zip(odds).map(|(&to, odds)| send(start().equals(Field::Random(odds), [0; 4]), to));
    let when_sets_are_full = Rule::new().then(Verdict::Goto(Maps::of(frontend).picker(endpoints.len())));
    returning.chain(new).chain([when_sets_are_full]).collect()
}
