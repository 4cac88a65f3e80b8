//! Prefers the node that matches the greatest weight of the pod's preferred node affinity.

use coracle_api::core::PodSpec;
use coracle_rules::NodeTerm;

use super::{Case, Host, shares};

#[derive(Debug, PartialEq)]
pub struct Preference {
    term: NodeTerm,
    weight: f64,
}

impl Preference {
    pub fn of(spec: &PodSpec) -> Vec<Self> {
        let affinity = spec.affinity.iter().flat_map(|affinity| &affinity.node_affinity);
        let preferred = affinity.flat_map(|affinity| &affinity.preferred_during_scheduling_ignored_during_execution);
        preferred
            .filter_map(|it| Some(Self { term: NodeTerm::new(&it.preference)?, weight: it.weight.into() }))
            .collect()
    }
}

pub fn rate(&Case { pod, .. }: &Case, hosts: &[&Host]) -> Vec<f64> {
    shares(hosts.iter().map(|Host { offer, .. }| {
        let met = pod.preferences.iter().filter(|preference| preference.term.matches(&offer.name, &offer.labels));
        met.map(|preference| preference.weight).sum()
    }))
}
