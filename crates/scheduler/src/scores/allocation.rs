//! Prefers the node with the largest share of its resources left, or, to pack nodes, the one with the smallest.

use std::ops::AddAssign;

use coracle_api::core::Pod;
use coracle_rules::Resources;

use super::{Case, Host};
use crate::config::Strategy;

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

/// A resource that is scored, with the common ones told apart beforehand.
#[derive(Clone, Debug, PartialEq)]
pub enum Measure {
    Cpu,
    Memory,
    Other(String),
}

impl Measure {
    pub fn named(name: &str) -> Self {
        match name {
            "cpu" => Self::Cpu,
            "memory" => Self::Memory,
            _ => Self::Other(name.into()),
        }
    }

    pub fn of(&self, resources: &Resources) -> f64 {
        (match self {
            Self::Cpu => resources.milli_cpu,
            Self::Memory => resources.memory,
            Self::Other(name) => resources.of(name),
        }) as f64
    }

    /// A device does not draw the pods that have no use for it.
    pub fn applies_to(&self, requests: &Resources) -> bool {
        !matches!(self, Self::Other(name) if name != "ephemeral-storage" && requests.of(name) == 0)
    }
}

pub fn rate(&Case { pod, .. }: &Case, hosts: &[&Host]) -> Vec<f64> {
    let (own, profile) = (&pod.footprint.usage, &pod.profile);
    let measures: Vec<_> = profile.allocated.iter().filter(|(measure, _)| measure.applies_to(&own.requests)).collect();
    let rate = |Host { offer, used, .. }: &&Host| {
        let (mut sum, mut weights) = (0.0, 0.0);
        for (measure, weight) in &measures {
            let taken = match measure {
                Measure::Cpu => used.load.milli_cpu + own.load.milli_cpu,
                Measure::Memory => used.load.memory + own.load.memory,
                Measure::Other(_) => measure.of(&used.requests) + measure.of(&own.requests),
            };
            let allocatable = measure.of(&offer.allocatable);
            if allocatable > 0.0 {
                sum += weight * (taken / allocatable).min(1.0);
                weights += weight;
            }
        }
        match profile.strategy {
            _ if weights == 0.0 => 0.0,
            Strategy::LeastAllocated => 1.0 - sum / weights,
            Strategy::MostAllocated => sum / weights,
        }
    };
    hosts.iter().map(rate).collect()
}
