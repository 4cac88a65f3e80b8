//! The scheduler's settings.

mod file;

use std::sync::Arc;
use std::time::Duration;

use coracle_client::Backoff;
use serde::Deserialize;

pub use self::file::ConfigError;
use crate::filters::FILTERS;
use crate::scores::SCORES;
use crate::scores::allocation::Measure;
use crate::spread::Constraint;

/// The search for a pod's node ends once this many fit, so that its cost does not grow with the cluster.
const NODES_TO_SCORE: usize = 250;
/// A percentage never makes it fewer than this.
const LEAST_NODES_TO_SCORE: usize = 100;

/// The default is one profile, `default-scheduler`, with upstream's rules and weights.
#[derive(Clone, Debug)]
pub struct Config {
    profiles: Vec<Arc<Profile>>,
    pub(crate) backoff: Backoff,
}

/// How the pods of one `schedulerName` are placed.
#[derive(Debug, PartialEq)]
pub struct Profile {
    pub name: String,
    /// Whether each of [`FILTERS`] is in force.
    pub filters: [bool; FILTERS.len()],
    /// That of each of [`SCORES`].
    pub weights: [f64; SCORES.len()],
    pub preempts: bool,
    pub strategy: Strategy,
    /// The resources that the strategy is about, with their weights.
    pub allocated: Vec<(Measure, f64)>,
    pub balanced: Vec<Measure>,
    pub hard_pod_affinity_weight: i32,
    pub default_spread: Vec<Constraint>,
    pub has_built_in_spread: bool,
    percentage_of_nodes_to_score: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum Strategy {
    #[default]
    LeastAllocated,
    MostAllocated,
}

impl Config {
    pub(crate) fn profile(&self, name: &str) -> Option<&Arc<Profile>> {
        self.profiles.iter().find(|profile| profile.name == name)
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.profiles.iter().map(|profile| profile.name.as_str())
    }
}

impl Default for Config {
    fn default() -> Self {
        let backoff = Backoff { first: Duration::from_secs(1), longest: Duration::from_secs(10) };
        Self { profiles: vec![Arc::default()], backoff }
    }
}

impl Profile {
    pub fn nodes_to_score(&self, nodes: usize) -> usize {
        match self.percentage_of_nodes_to_score {
            0 => NODES_TO_SCORE,
            percentage => (nodes * percentage / 100).max(LEAST_NODES_TO_SCORE),
        }
    }
}

impl Default for Profile {
    fn default() -> Self {
        let spread = |(key, max_skew): (&str, _)| Constraint {
            topology_key: key.into(),
            max_skew,
            min_domains: 1,
            is_hard: false,
            selector: None,
            honours_affinity: true,
            honours_taints: false,
        };
        Self {
            name: "default-scheduler".into(),
            filters: [true; FILTERS.len()],
            weights: SCORES.map(|score| score.default_weight),
            preempts: true,
            strategy: Strategy::default(),
            allocated: vec![(Measure::Cpu, 1.0), (Measure::Memory, 1.0)],
            balanced: vec![Measure::Cpu, Measure::Memory],
            hard_pod_affinity_weight: 1,
            default_spread: [("kubernetes.io/hostname", 3), ("topology.kubernetes.io/zone", 5)].map(spread).into(),
            has_built_in_spread: true,
            percentage_of_nodes_to_score: 0,
        }
    }
}
