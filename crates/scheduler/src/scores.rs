//! The rules that choose among the nodes that a pod fits.

pub mod least_allocated;
pub mod node_affinity;
mod taints;

use crate::cluster::Host;
use crate::pod::Demands;

/// Rates each host from 0 to 1, or gives nothing if it would rate them all alike.
type Scorer = fn(&Demands, &[&Host]) -> Vec<f64>;

/// With upstream's default weights.
const SCORERS: [(Scorer, f64); 3] = [(taints::score, 3.0), (node_affinity::score, 2.0), (least_allocated::score, 1.0)];

/// The host with the highest score. Of equals it is the one with the fewest pods, so that even pods that request
/// nothing spread evenly.
pub fn best<'a>(pod: &Demands, hosts: &[&'a Host]) -> Option<&'a Host> {
    let mut totals = vec![0.0; hosts.len()];
    for (score, weight) in SCORERS {
        totals.iter_mut().zip(score(pod, hosts)).for_each(|(total, score)| *total += weight * score);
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
