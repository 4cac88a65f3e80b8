//! Prefers the node whose resources would be used in the most equal shares.

use super::{Case, Host};

pub fn rate(&Case { pod, .. }: &Case, hosts: &[&Host]) -> Vec<f64> {
    let own = &pod.footprint.usage.requests;
    let measures: Vec<_> =
        pod.profile.balanced.iter().filter(|it| it.applies_to(own)).map(|it| (it, it.of(own))).collect();
    // Pods that request nothing would never change the winner, and so would all go to one node.
    if measures.iter().all(|(_, requested)| *requested == 0.0) {
        return Vec::new();
    }
    let rate = |Host { offer, used, .. }: &&Host| {
        let (mut count, mut sum, mut squares) = (0.0, 0.0, 0.0);
        for (measure, requested) in &measures {
            let allocatable = measure.of(&offer.allocatable);
            if allocatable > 0.0 {
                let share = ((measure.of(&used.requests) + requested) / allocatable).min(1.0);
                (count, sum, squares) = (count + 1.0, sum + share, squares + share * share);
            }
        }
        let deviation = if count > 1.0 { f64::max(squares * count - sum * sum, 0.0).sqrt() / count } else { 0.0 };
        1.0 - deviation
    };
    hosts.iter().map(rate).collect()
}
