//! Prefers the node whose domains hold the fewest of the pods that the pod's soft constraints select.

use super::{Case, Host, range};
use crate::spread::{Spread, needs_every_key, survey};

pub fn rate(case: &Case, hosts: &[&Host]) -> Vec<f64> {
    let spreads = survey(case, false);
    if spreads.is_empty() {
        return Vec::new();
    }
    // There is none for a node that lacks a label. It gets the lowest rating.
    let mut crowding = vec![Some(0.0); hosts.len()];
    let is_strict = needs_every_key(case);
    for Spread { constraint, tally, .. } in spreads {
        // A pod weighs more where there are many domains, and a generous skew dilutes the differences.
        let weight = (tally.counts().len().min(hosts.len()) as f64 + 2.0).ln();
        let slack = f64::from(constraint.max_skew) - 1.0;
        for (sum, host) in crowding.iter_mut().zip(hosts) {
            match tally.around(host) {
                Some(count) => *sum = sum.map(|sum| sum + f64::from(count) * weight + slack),
                None if is_strict => *sum = None,
                None => {}
            }
        }
    }
    let (low, high) = range(crowding.iter().flatten().copied());
    crowding.iter().map(|sum| sum.map_or(0.0, |sum| if high > 0.0 { (high + low - sum) / high } else { 1.0 })).collect()
}
