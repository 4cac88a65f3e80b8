//! Prefers the node near the pods that the pod likes or that like it, and far from those where there is dislike.

use super::{Case, Host, range};
use crate::cluster::{Scope, Subject};
use crate::kin::Stance;

pub fn rate(&Case { pod, cluster, .. }: &Case, hosts: &[&Host]) -> Vec<f64> {
    let own = pod.kin().terms.iter().filter_map(|term| match term.stance {
        Stance::Prefers(weight) => Some((weight, Scope::of(term), Subject::SelectedBy(vec![term.clone()]))),
        Stance::Requires | Stance::Forbids => None,
    });
    let others = cluster.terms_about(pod.kin()).into_iter().filter_map(|term| match term.stance {
        Stance::Prefers(weight) => Some((weight, Scope::of(&term), Subject::Bearing(term))),
        Stance::Requires => Some((pod.profile.hard_pod_affinity_weight, Scope::of(&term), Subject::Bearing(term))),
        Stance::Forbids => None,
    });
    let mut sums = Vec::new();
    for (weight, scope, subject) in own.chain(others) {
        let tally = cluster.tally(subject, scope);
        sums.resize(hosts.len(), 0.0);
        for (sum, host) in sums.iter_mut().zip(hosts) {
            *sum += f64::from(weight) * f64::from(tally.around(host).unwrap_or(0));
        }
    }
    let (low, high) = range(sums.iter().copied());
    if high > low { sums.iter().map(|sum| (sum - low) / (high - low)).collect() } else { Vec::new() }
}
