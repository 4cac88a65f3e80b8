//! Keeps each node's `NoSchedule` taints in step with its conditions.

use coracle_api::core::{Node, Taint};
use coracle_api::{ApiError, Time};
use coracle_client::{Cache, Key, Selection};

use super::{NOT_READY, UNREACHABLE};
use crate::executor::{Controller, Executor};
use crate::plan::{Action, Plan};

const EFFECT: &str = "NoSchedule";
const UNSCHEDULABLE: &str = "node.kubernetes.io/unschedulable";
/// Each taint, and the type and status of the condition that calls for it.
const BY_CONDITION: [(&str, &str, &str); 6] = [
    (NOT_READY, "Ready", "False"),
    (UNREACHABLE, "Ready", "Unknown"),
    ("node.kubernetes.io/memory-pressure", "MemoryPressure", "True"),
    ("node.kubernetes.io/disk-pressure", "DiskPressure", "True"),
    ("node.kubernetes.io/pid-pressure", "PIDPressure", "True"),
    ("node.kubernetes.io/network-unavailable", "NetworkUnavailable", "True"),
];

pub async fn run(executor: Executor) {
    let is_out_of_step = |node: &Node| (taints(node, Time::default()) != node.spec.taints).then_some(());
    let nodes = executor.informers.cache(Selection::all(), is_out_of_step);
    let queue = crate::queue_of(&nodes);
    executor.run(OutOfStep(nodes), queue).await;
}

struct OutOfStep(Cache<()>);

impl Controller for OutOfStep {
    type Key = Key;

    async fn plan(&self, key: &Key) -> Result<Plan, ApiError> {
        let Some(entry) = self.0.get(key) else { return Ok(Plan::default()) };
        let mut node: Node = entry.object.decode()?;
        node.spec.taints = taints(&node, Time::now());
        Ok(Plan::default().then([Action::update(node)]))
    }
}

/// The taints that the node should have.
fn taints(node: &Node, now: Time) -> Vec<Taint> {
    let holds = |r#type, status| node.status.conditions.iter().any(|it| it.r#type == r#type && it.status == status);
    let rules = BY_CONDITION.map(|(key, r#type, status)| (key, holds(r#type, status)));
    let mut taints = node.spec.taints.clone();
    for (key, is_wanted) in rules.into_iter().chain([(UNSCHEDULABLE, node.spec.unschedulable)]) {
        let is_it = |taint: &Taint| taint.key == key && taint.effect == EFFECT;
        if !is_wanted {
            taints.retain(|taint| !is_it(taint));
        } else if !taints.iter().any(is_it) {
            taints.push(Taint { key: key.into(), effect: EFFECT.into(), value: String::new(), time_added: Some(now) });
        }
    }
    taints
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::{NOW, object};

    #[test]
    fn taints_follow_conditions_and_others_stay() {
        let cases: [(&str, &str, bool, &[&str]); 5] = [
            ("Ready", "True", false, &[]),
            ("Ready", "False", false, &["not-ready"]),
            ("Ready", "Unknown", false, &["unreachable"]),
            ("DiskPressure", "True", true, &["disk-pressure", "unschedulable"]),
            ("DiskPressure", "False", false, &[]),
        ];
        let not_ready = "node.kubernetes.io/not-ready";
        let before = [("mine", EFFECT), (not_ready, "NoExecute"), (not_ready, EFFECT)];
        let before = before.map(|(key, effect)| json!({"key": key, "effect": effect}));
        for (r#type, status, unschedulable, expected) in cases {
            let spec = json!({"taints": before, "unschedulable": unschedulable});
            let node = json!({"spec": spec, "status": {"conditions": [{"type": r#type, "status": status}]}});
            let mut node: Node = object::<Node>(node).decode().unwrap();
            let after = taints(&node, *NOW);
            assert_eq!(after[..2], node.spec.taints[..2]);
            let keys: Vec<_> = after[2..].iter().map(|it| it.key.trim_start_matches("node.kubernetes.io/")).collect();
            assert_eq!(keys, expected, "{type}={status}");
            node.spec.taints = after;
            assert_eq!(taints(&node, NOW.plus_seconds(1)), node.spec.taints);
        }
    }
}
