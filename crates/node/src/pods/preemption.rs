//! Admitting a critical pod to a full node, at the cost of other pods.

use std::sync::Arc;

use coracle_api::core::{Node, Pod};
use coracle_rules::Resources;

use super::Dispatcher;
use crate::context::Context;
use crate::critical::{is_critical, victims};
use crate::eviction;
use crate::lifecycle::Eviction;

impl Dispatcher {
    /// Evicts pods if that is all it takes to admit `pod`, and gives their uids.
    pub(super) fn preempt_for(&self, pod: &Pod, node: &Node) -> Option<Vec<String>> {
        if !is_critical(pod) {
            return None;
        }
        let others = self.holders().filter_map(|handle| handle.updates.borrow().decode().ok());
        let (others, evictions): (Vec<Pod>, _) = (others.collect(), &self.node.evictions);
        let leaving = |it: &Pod| it.metadata.deletion_timestamp.is_some() || evictions.is_ordered(&it.metadata.uid);
        let chosen = victims(pod, &others, &Resources::from(&node.status.allocatable), leaving)?;
        let uids: Vec<_> = chosen.iter().map(|victim| victim.metadata.uid.clone()).collect();
        if self.refusal(pod, node, &uids).is_some() {
            return None;
        }
        for victim in chosen.into_iter().filter(|victim| !leaving(victim)) {
            let message = "Preempted in order to admit critical pod".into();
            evictions.order(
                &victim.metadata.uid,
                Eviction { reason: "Preempting", message, grace: None, is_disruption: true },
            );
        }
        Some(uids)
    }
}

/// Lets a critical pod's `worker` begin once its victims have stopped.
pub async fn after(node: Arc<Context>, victims: Vec<String>, worker: impl Future<Output = ()>) {
    for uid in victims {
        eviction::stopped(&node, &uid).await;
    }
    worker.await;
}
