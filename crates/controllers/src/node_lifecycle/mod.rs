//! What follows when a node falls silent or is tainted.
//!
//! A silent node's conditions become `Unknown`. Conditions become taints: those that keep new pods away at once, and
//! those that evict at a limited rate. Pods are then evicted as their tolerations run out.

pub mod condition_taints;
pub mod eviction;
pub mod heartbeat;
pub mod zones;

use coracle_api::core::{Node, NodeCondition};

const NOT_READY: &str = "node.kubernetes.io/not-ready";
const UNREACHABLE: &str = "node.kubernetes.io/unreachable";
const NO_EXECUTE: &str = "NoExecute";

pub fn ready_condition(node: &Node) -> Option<&NodeCondition> {
    node.status.conditions.iter().find(|it| it.r#type == "Ready")
}
