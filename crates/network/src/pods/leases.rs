//! Which pod has which address.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::net::Ipv4Addr;

pub struct Leases {
    by_pod: BTreeMap<String, Ipv4Addr>,
    /// Longest unused first, so that peers have forgotten a pod by the time its address comes back.
    free: VecDeque<Ipv4Addr>,
}

impl Leases {
    /// `pool` is in ascending order. Allocation goes on after `latest`.
    pub fn new(
        pool: impl Iterator<Item = Ipv4Addr>,
        by_pod: BTreeMap<String, Ipv4Addr>,
        latest: Option<Ipv4Addr>,
    ) -> Self {
        let taken: HashSet<_> = by_pod.values().collect();
        let mut free: VecDeque<_> = pool.filter(|address| !taken.contains(address)).collect();
        free.rotate_left(free.partition_point(|&address| Some(address) <= latest));
        Self { by_pod, free }
    }

    pub fn get(&self, pod: &str) -> Option<Ipv4Addr> {
        self.by_pod.get(pod).copied()
    }

    pub fn all(&self) -> Vec<(String, Ipv4Addr)> {
        self.by_pod.clone().into_iter().collect()
    }

    pub fn allocate(&mut self, pod: &str) -> Option<Ipv4Addr> {
        let address = self.free.pop_front()?;
        self.by_pod.insert(pod.to_owned(), address);
        Some(address)
    }

    pub fn release(&mut self, pod: &str) {
        self.free.extend(self.by_pod.remove(pod));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn address(last: u8) -> Ipv4Addr {
        Ipv4Addr::new(10, 244, 0, last)
    }

    fn allocate_all(leases: &mut Leases) -> Vec<Ipv4Addr> {
        (0..).map_while(|number| leases.allocate(&format!("pod-{number}"))).collect()
    }

    #[test]
    fn a_freed_address_is_the_last_to_be_used_again() {
        let mut leases = Leases::new((2..=4).map(address), BTreeMap::new(), None);
        leases.allocate("gone");
        leases.release("gone");
        assert_eq!(allocate_all(&mut leases), [3, 4, 2].map(address));
    }

    #[test]
    fn allocation_resumes_after_the_latest_address_and_skips_those_in_use() {
        let held = BTreeMap::from([("old".to_owned(), address(5))]);
        let mut leases = Leases::new((2..=6).map(address), held, Some(address(3)));
        assert_eq!(allocate_all(&mut leases), [4, 6, 2, 3].map(address));
    }
}
