//! Session affinity: a chain for each such frontend, and a set of clients for each of its endpoints.

use std::net::SocketAddr;
use std::time::Duration;

use super::sort::{Sort, key, label};
use crate::frontend::{Backends, Frontend};
use crate::nftables::{Batch, Element, Field, Part, Rule, SetKind, Verdict};

const STICKY: &str = "sticky";

pub fn declare(batch: &mut Batch, sort: Sort) {
    batch.add_set(&sort.part(STICKY), sort.key_type(), SetKind::VerdictMap);
}

/// A connection comes back from it only if the sets are full, and is then placed like any other.
pub fn dispatch(sort: Sort) -> Rule {
    Rule::new().dispatch(sort.key(), &sort.part(STICKY))
}

pub fn change(batch: &mut Batch, frontend: Frontend, old: &Backends, new: &Backends) {
    let (before, after) = (sticky_endpoints(old), sticky_endpoints(new));
    if before.is_empty() && after.is_empty() {
        return;
    }
    let (map, chain) = (Sort::of(frontend).part(STICKY), format!("sticky-{}", label(frontend)));
    for endpoint in only_in(after, before) {
        batch.add_set(&clients_of(frontend, endpoint), &[Part::Address], SetKind::Expiring);
    }
    let rules = rules(frontend, after, new.affinity.unwrap_or_default());
    if before.is_empty() {
        batch.add_chain(&chain, rules);
        batch.add_elements(&map, [Element::Verdict(key(frontend), Verdict::Jump(chain))]);
    } else if after.is_empty() {
        batch.delete_elements(&map, [key(frontend)]);
        batch.delete_chain(&chain);
    } else {
        batch.replace_rules(&chain, rules);
    }
    for endpoint in only_in(before, after) {
        batch.delete_set(&clients_of(frontend, endpoint));
    }
}

/// The set of the clients that stick to one endpoint.
fn clients_of(frontend: Frontend, endpoint: SocketAddr) -> String {
    format!("clients-{}-{}/{}", label(frontend), endpoint.ip(), endpoint.port()).replace(':', ".")
}

fn sticky_endpoints(backends: &Backends) -> &[SocketAddr] {
    if backends.affinity.is_some() { &backends.endpoints } else { &[] }
}

fn only_in<'a>(these: &'a [SocketAddr], those: &'a [SocketAddr]) -> impl Iterator<Item = SocketAddr> {
    these.iter().copied().filter(|endpoint| those.binary_search(endpoint).is_err())
}

fn rules(frontend: Frontend, endpoints: &[SocketAddr], lifetime: Duration) -> Vec<Rule> {
    let client = [Field::Source];
    let start = || Rule::new().equals(Field::Protocol, [frontend.protocol.number()]);
    let send = |rule: Rule, to| rule.remember(&client, &clients_of(frontend, to), lifetime).dnat_to(to);
    let returning = endpoints.iter().map(|&to| send(start().in_set(&client, &clients_of(frontend, to)), to));
    // One chance in N for the first, one in N - 1 for the next, and so on, is an even draw.
    let odds = (1..=endpoints.len() as u32).rev();
    let new = endpoints.iter().zip(odds).map(|(&to, odds)| send(start().equals(Field::Random(odds), [0; 4]), to));
    returning.chain(new).collect()
}
