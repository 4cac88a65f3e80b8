//! The rules that keep a pod off a node.

mod node_affinity;
mod ports;
mod resources;
mod taints;
mod unschedulable;

use std::collections::HashMap;
use std::fmt;

use crate::cluster::Host;
use crate::pod::Demands;

/// Why a rule keeps a pod off a node, in the words that clients look for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reason<'a> {
    Phrase(&'static str),
    Insufficient(&'a str),
}

/// Adds the reasons, if any, for which the pod may not go to the host.
type Filter = for<'a> fn(&'a Demands, &'a Host, &mut Vec<Reason<'a>>);

/// In upstream's order, which decides what a node is blamed for.
const FILTERS: [Filter; 5] =
    [unschedulable::check, taints::check, node_affinity::check, ports::check, resources::check];

/// The objections of the first rule that has any. There are none if the pod fits.
pub fn objections<'a>(pod: &'a Demands, host: &'a Host) -> Vec<Reason<'a>> {
    let mut reasons = Vec::new();
    for check in FILTERS {
        if reasons.is_empty() {
            check(pod, host, &mut reasons);
        }
    }
    reasons
}

pub fn feasible<'a>(pod: &Demands, hosts: &'a [Host]) -> Vec<&'a Host> {
    hosts.iter().filter(|host| objections(pod, host).is_empty()).collect()
}

/// Says why the pod fits none of the hosts.
pub fn explain(pod: &Demands, hosts: &[Host]) -> String {
    if hosts.is_empty() {
        return "no nodes available to schedule pods".into();
    }
    let mut counts: HashMap<_, usize> = HashMap::new();
    hosts.iter().flat_map(|host| objections(pod, host)).for_each(|reason| *counts.entry(reason).or_default() += 1);
    let mut parts: Vec<_> = counts.iter().map(|(reason, count)| format!("{count} {reason}")).collect();
    parts.sort();
    format!("0/{} nodes are available: {}.", hosts.len(), parts.join(", "))
}

impl fmt::Display for Reason<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Phrase(phrase) => f.write_str(phrase),
            Self::Insufficient(resource) => write!(f, "Insufficient {resource}"),
        }
    }
}
