//! The rules that choose among the nodes that a pod fits.

pub mod allocation;
mod balance;
pub mod image_locality;
pub mod node_affinity;
mod pod_affinity;
mod spread;
mod taints;

use crate::case::Case;
use crate::cluster::Host;

pub struct Score {
    /// Its name in a configuration file.
    pub name: &'static str,
    pub default_weight: f64,
    /// Rates each host from 0 to 1, or gives nothing if it would rate them all alike.
    rate: fn(&Case, &[&Host]) -> Vec<f64>,
}

pub const SCORES: [Score; 7] = [
    Score { name: "TaintToleration", default_weight: 3.0, rate: taints::rate },
    Score { name: "NodeAffinity", default_weight: 2.0, rate: node_affinity::rate },
    Score { name: "NodeResourcesFit", default_weight: 1.0, rate: allocation::rate },
    Score { name: "PodTopologySpread", default_weight: 2.0, rate: spread::rate },
    Score { name: "InterPodAffinity", default_weight: 2.0, rate: pod_affinity::rate },
    Score { name: "NodeResourcesBalancedAllocation", default_weight: 1.0, rate: balance::rate },
    Score { name: "ImageLocality", default_weight: 1.0, rate: image_locality::rate },
];

/// The host with the highest score. Of equals it is the first with the fewest pods, so that even pods that request
/// nothing spread evenly.
pub fn best<'a>(case: &Case, hosts: &[&'a Host]) -> Option<&'a Host> {
    if hosts.len() < 2 {
        return hosts.first().copied();
    }
    let mut totals = vec![0.0; hosts.len()];
    for (score, weight) in SCORES.iter().zip(case.pod.profile.weights).filter(|(_, weight)| *weight > 0.0) {
        totals.iter_mut().zip((score.rate)(case, hosts)).for_each(|(total, rating)| *total += weight * rating);
    }
    let best = hosts.iter().zip(totals).min_by(|(one, its_total), (other, total): &(_, f64)| {
        total.total_cmp(its_total).then_with(|| one.used.requests.pods.cmp(&other.used.requests.pods))
    });
    best.map(|(&host, _)| host)
}

/// Each count as a share of the highest, or nothing if all are zero.
fn shares(counts: impl Iterator<Item = f64> + Clone) -> Vec<f64> {
    let highest = counts.clone().fold(0.0, f64::max);
    if highest > 0.0 { counts.map(|count| count / highest).collect() } else { Vec::new() }
}

/// The lowest and the highest.
fn range(values: impl Iterator<Item = f64>) -> (f64, f64) {
    values.fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), value| (low.min(value), high.max(value)))
}
