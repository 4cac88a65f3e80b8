//! Which pod has which place in the node's ranges.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::net::IpAddr;
use std::ops::Range;

#[derive(Clone, Debug)]
pub struct Lease {
    pub offset: u32,
    /// A pod from before the cluster became dual-stack has only the first.
    pub addresses: Vec<IpAddr>,
}

pub struct Leases {
    by_pod: BTreeMap<String, Lease>,
    /// Longest unused first, so that peers have forgotten a pod by the time its address comes back.
    free: VecDeque<u32>,
}

impl Leases {
    /// Allocation goes on after `latest`.
    pub fn new(pool: Range<u32>, by_pod: BTreeMap<String, Lease>, latest: Option<u32>) -> Self {
        let taken: HashSet<_> = by_pod.values().map(|lease| lease.offset).collect();
        let mut free: VecDeque<_> = pool.filter(|offset| !taken.contains(offset)).collect();
        free.rotate_left(free.partition_point(|&offset| Some(offset) <= latest));
        Self { by_pod, free }
    }

    pub fn get(&self, pod: &str) -> Option<Lease> {
        self.by_pod.get(pod).cloned()
    }

    pub fn all(&self) -> Vec<(String, Vec<IpAddr>)> {
        self.by_pod.iter().map(|(pod, lease)| (pod.clone(), lease.addresses.clone())).collect()
    }

    /// Gives the pod the addresses at the place that it has, or else at a free one.
    pub fn allocate(&mut self, pod: &str, addresses_at: impl Fn(u32) -> Vec<IpAddr>) -> Option<Lease> {
        let offset = self.by_pod.get(pod).map(|lease| lease.offset).or_else(|| self.free.pop_front())?;
        self.by_pod.insert(pod.to_owned(), Lease { offset, addresses: addresses_at(offset) });
        self.get(pod)
    }

    pub fn release(&mut self, pod: &str) {
        self.free.extend(self.by_pod.remove(pod).map(|lease| lease.offset));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allocate_all(leases: &mut Leases) -> Vec<u32> {
        (0..).map_while(|number| Some(leases.allocate(&format!("pod-{number}"), |_| Vec::new())?.offset)).collect()
    }

    #[test]
    fn a_freed_address_is_the_last_to_be_used_again() {
        let mut leases = Leases::new(2..5, BTreeMap::new(), None);
        leases.allocate("gone", |_| Vec::new());
        leases.release("gone");
        assert_eq!(allocate_all(&mut leases), [3, 4, 2]);
    }

    #[test]
    fn allocation_resumes_after_the_latest_address_and_skips_those_in_use() {
        let held = BTreeMap::from([("old".to_owned(), Lease { offset: 5, addresses: Vec::new() })]);
        let mut leases = Leases::new(2..7, held, Some(3));
        assert_eq!(allocate_all(&mut leases), [4, 6, 2, 3]);
    }
}
