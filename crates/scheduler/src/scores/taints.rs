//! Prefers the node with the fewest `PreferNoSchedule` taints that the pod does not tolerate.

use coracle_rules::untolerated;

use super::{Case, Host, shares};

pub fn rate(&Case { pod, .. }: &Case, hosts: &[&Host]) -> Vec<f64> {
    let count = |host: &&Host| untolerated(&host.offer.taints, &["PreferNoSchedule"], &pod.tolerations).count() as f64;
    shares(hosts.iter().map(count)).into_iter().map(|share| 1.0 - share).collect()
}
