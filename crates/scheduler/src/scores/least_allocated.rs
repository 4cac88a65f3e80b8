//! Prefers the node with the largest share of its CPU and memory left.

use std::ops::AddAssign;

use coracle_api::core::Pod;
use coracle_rules::Resources;

use super::{Demands, Host};

/// A pod's requests, with an estimate for containers that state none, since those use something all the same.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Load {
    milli_cpu: f64,
    memory: f64,
}

impl Load {
    pub fn of(pod: &Pod) -> Self {
        let estimate = Resources { milli_cpu: 100, memory: 200 << 20, ..Resources::default() };
        let requests = Resources::requested_or(pod, &estimate);
        Self { milli_cpu: requests.milli_cpu as f64, memory: requests.memory as f64 }
    }
}

impl AddAssign for Load {
    fn add_assign(&mut self, other: Self) {
        self.milli_cpu += other.milli_cpu;
        self.memory += other.memory;
    }
}

pub fn score(pod: &Demands, hosts: &[&Host]) -> Vec<f64> {
    let score = |host: &&Host| {
        let (mut load, allocatable) = (host.used.load, &host.offer.allocatable);
        load += pod.footprint.load;
        f64::midpoint(share_left(load.milli_cpu, allocatable.milli_cpu), share_left(load.memory, allocatable.memory))
    };
    hosts.iter().map(score).collect()
}

fn share_left(used: f64, allocatable: i64) -> f64 {
    if used < allocatable as f64 { 1.0 - used / allocatable as f64 } else { 0.0 }
}
