//! Frontends as elements of sets.
//!
//! One map holds every endpoint, under its frontend and a slot from 0 up. A frontend is also in the set
//! of its size: its number of slots, rounded up to a power of two. The chain for that size draws
//! numbers below it until one is a slot. So a change of endpoints touches only a few elements.
//!
//! A verdict map from frontends to chains would save a packet a lookup or two, but the kernel checks
//! every entry of such a map whenever one is added.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, SocketAddr};

use ipnet::IpNet;

use super::sort::{Sort, key};
use super::{affinity, sources};
use crate::frontend::{Backends, Denial, Frontend};
use crate::nftables::{Batch, Element, Field, Part, Rule, SetKind, Tuple, Verdict};

/// The address of each endpoint that may be on this node, twice over.
pub const HAIRPINS: &str = "hairpins";
// The sets that each sort has.
pub const MASQUERADED: &str = "masqueraded";
pub const REFUSED: &str = "refused";
const DROPPED: &str = "dropped";
const ENDPOINTS: &str = "endpoints";

/// More than half of the numbers are slots, so all draws miss less than once in 4,096 times.
const DRAWS: usize = 12;

/// What the sets hold.
pub struct Services {
    frontends: BTreeMap<Frontend, Written>,
    /// The sizes that have their set and chain. They stay once made, and are few.
    sizes: BTreeSet<(Sort, usize)>,
    /// Where endpoints of this node can be, and how many frontends lead to each.
    nearby: IpNet,
    hairpins: BTreeMap<IpAddr, usize>,
}

#[derive(Default)]
struct Written {
    backends: Backends,
    slots: Vec<SocketAddr>,
}

impl Services {
    pub fn new(nearby: IpNet) -> Self {
        Self { frontends: BTreeMap::new(), sizes: BTreeSet::new(), nearby, hairpins: BTreeMap::new() }
    }

    pub fn declare(&self, batch: &mut Batch) {
        batch.add_set(HAIRPINS, &[Part::Address, Part::Address], SetKind::Plain);
        sources::declare(batch);
        for sort in Sort::ALL {
            let numbered = [sort.key_type(), &[Part::Number]].concat();
            batch.add_set(&sort.part(ENDPOINTS), &numbered, SetKind::Map(&[Part::Address, Part::Port]));
            for set in [MASQUERADED, REFUSED, DROPPED] {
                batch.add_set(&sort.part(set), sort.key_type(), SetKind::Plain);
            }
            affinity::declare(batch, sort);
            batch.add_chain(sort.name(), self.dispatch(sort));
        }
    }

    pub fn get(&self, frontend: Frontend) -> Option<&Backends> {
        self.frontends.get(&frontend).map(|written| &written.backends)
    }

    /// Adds to `batch` what it takes for `frontend` to lead to `new`.
    pub fn set(&mut self, batch: &mut Batch, frontend: Frontend, new: Backends) {
        let Written { backends: old, mut slots } = self.frontends.remove(&frontend).unwrap_or_default();
        if old != new {
            let (sort, old_slots) = (Sort::of(frontend), slots.clone());
            refill(&mut slots, &old, &new);
            change_slots(batch, frontend, &old_slots, &slots);
            self.ensure_size(batch, sort, size_for(&new));
            let (old_sets, new_sets) = (memberships(&old), memberships(&new));
            for set in old_sets.difference(&new_sets) {
                batch.delete_elements(&sort.part(set), [key(frontend)]);
            }
            for set in new_sets.difference(&old_sets) {
                batch.add_elements(&sort.part(set), [Element::Key(key(frontend))]);
            }
            self.change_hairpins(batch, &old, &new);
            affinity::change(batch, frontend, &old, &new);
            sources::change(batch, frontend, old.sources.as_deref(), new.sources.as_deref());
        }
        if new != Backends::default() {
            self.frontends.insert(frontend, Written { backends: new, slots });
        }
    }

    fn dispatch(&self, sort: Sort) -> Vec<Rule> {
        let sizes = self.sizes.range((sort, 0)..=(sort, usize::MAX)).map(|&(_, size)| size);
        let by_size = sizes.map(|size| sort.those_in(&up_to(size)).then(Verdict::Jump(picker(sort, size))));
        // The first slot serves frontends of one endpoint, and any whose sets changed while the packet passed them.
        let rest = [draw(sort, 1), draw(sort, 1), sort.those_in(DROPPED).then(Verdict::Drop)];
        [affinity::dispatch(sort)].into_iter().chain(by_size).chain(rest).collect()
    }

    fn ensure_size(&mut self, batch: &mut Batch, sort: Sort, size: usize) {
        if size > 1 && self.sizes.insert((sort, size)) {
            batch.add_set(&sort.part(&up_to(size)), sort.key_type(), SetKind::Plain);
            let draws = (0..DRAWS).map(|_| draw(sort, size)).chain([draw(sort, size / 2)]);
            batch.add_chain(&picker(sort, size), draws);
            batch.replace_rules(sort.name(), self.dispatch(sort));
        }
    }

    fn change_hairpins(&mut self, batch: &mut Batch, old: &Backends, new: &Backends) {
        let twice = |address| Tuple::default().address(address).address(address);
        let nearby = |endpoint: SocketAddr| Some(endpoint.ip()).filter(|address| self.nearby.contains(address));
        for address in only_in(new, old).filter_map(nearby) {
            let users = self.hairpins.entry(address).or_default();
            *users += 1;
            batch.add_elements(HAIRPINS, (*users == 1).then(|| Element::Key(twice(address))));
        }
        for address in only_in(old, new).filter_map(nearby) {
            if let Entry::Occupied(users) = self.hairpins.entry(address).and_modify(|users| *users -= 1)
                && *users.get() == 0
            {
                users.remove();
                batch.delete_elements(HAIRPINS, [twice(address)]);
            }
        }
    }
}

fn only_in<'a>(these: &'a Backends, those: &'a Backends) -> impl Iterator<Item = SocketAddr> {
    these.endpoints.iter().copied().filter(|&endpoint| !those.contains(endpoint))
}

fn size_for(backends: &Backends) -> usize {
    backends.endpoints.len().next_power_of_two()
}

fn up_to(size: usize) -> String {
    format!("up-to-{size}")
}

fn picker(sort: Sort, size: usize) -> String {
    sort.part(&format!("pick-of-{size}"))
}

fn draw(sort: Sort, bound: usize) -> Rule {
    Rule::new().dnat_by_map(&[sort.key(), &[Field::Random(bound as u32)]].concat(), &sort.part(ENDPOINTS))
}

/// The plain sets that a frontend is in.
fn memberships(backends: &Backends) -> BTreeSet<String> {
    let size = Some(size_for(backends)).filter(|&size| size > 1).map(up_to);
    let denial = backends.denial.map(|denial| if denial == Denial::Refuse { REFUSED } else { DROPPED });
    denial.into_iter().chain(backends.leads_elsewhere.then_some(MASQUERADED)).map(String::from).chain(size).collect()
}

/// Endpoints keep their slots, except that a gap which no new one fills gets the last.
fn refill(slots: &mut Vec<SocketAddr>, old: &Backends, new: &Backends) {
    let mut added = only_in(new, old);
    for slot in (0..slots.len()).rev() {
        if !new.contains(slots[slot]) {
            match added.next() {
                Some(endpoint) => slots[slot] = endpoint,
                None => drop(slots.swap_remove(slot)),
            }
        }
    }
    slots.extend(added);
}

fn change_slots(batch: &mut Batch, frontend: Frontend, old: &[SocketAddr], new: &[SocketAddr]) {
    let map = Sort::of(frontend).part(ENDPOINTS);
    let changed = |count: usize| (0..count).filter(|&slot| old.get(slot) != new.get(slot));
    let slot_key = |slot: usize| key(frontend).number(slot as u32);
    let value = |endpoint: SocketAddr| Tuple::default().address(endpoint.ip()).port(endpoint.port());
    batch.delete_elements(&map, changed(old.len()).map(slot_key));
    batch.add_elements(&map, changed(new.len()).map(|slot| Element::Value(slot_key(slot), value(new[slot]))));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_endpoint_that_comes_or_goes_changes_at_most_two_slots() {
        let backends = |ports: &[u16]| Backends {
            endpoints: ports.iter().map(|&port| SocketAddr::from(([10, 0, 0, 1], port))).collect(),
            ..Backends::default()
        };
        let cases: [(&[u16], &[u16]); 5] = [
            (&[1, 2, 4, 6, 8], &[2, 4, 6, 8, 1]),
            (&[4, 6, 8], &[8, 4, 6]),
            (&[2, 6, 8, 9], &[2, 9, 6, 8]),
            (&[1, 4], &[1, 4]),
            (&[], &[]),
        ];
        for (new, expected) in cases {
            let old = backends(&[2, 4, 6, 8]);
            let mut slots = old.endpoints.clone();
            refill(&mut slots, &old, &backends(new));
            assert_eq!(Vec::from_iter(slots.iter().map(SocketAddr::port)), expected);
        }
    }
}
