//! Marks a node that has fallen silent as `Unknown`, and its pods as not ready.
//!
//! A heartbeat only notes its time of arrival, by a clock that cannot be set. A node is looked at when it would be
//! overdue, which for a healthy one is about once in a grace period.

use std::collections::HashMap;
use std::sync::Arc;

use coracle_api::coordination::Lease;
use coracle_api::core::{Node, NodeCondition, Pod};
use coracle_api::{ApiError, Kind, Object, Time};
use coracle_client::{Cache, Key, Selection, WorkQueue, reference_to};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::ready_condition;
use crate::executor::{Controller, Executor};
use crate::plan::{Action, Event, Plan};
use crate::pods::{PodsByNode, with_condition};

const GRACE_SECONDS: i64 = 50;
/// For a node that has yet to report for the first time.
const STARTUP_GRACE_SECONDS: i64 = 60;
const LEASES: &str = "kube-node-lease";
const REPORTED: [&str; 4] = ["Ready", "MemoryPressure", "DiskPressure", "PIDPressure"];

/// When each node was last heard. That starts afresh with the process, so its own absence counts against no node.
type Heard = Arc<Mutex<HashMap<Key, Instant>>>;

/// The status and the heartbeat time of a node's `Ready` condition.
type Report = Option<(String, Option<Time>)>;

pub async fn run(executor: Executor, pods: PodsByNode) {
    let report = |node: &Node| Some(ready_condition(node).map(|it| (it.status.clone(), it.last_heartbeat_time)));
    let nodes: Cache<Report> = executor.informers.cache(Selection::all(), report);
    let (queue, heard) = (WorkQueue::default(), Heard::default());
    let (woken, noted) = (queue.clone(), heard.clone());
    nodes.on_change(move |old, new| match (old, new) {
        (Some(old), None) => drop(noted.lock().remove(&old.key)),
        (_, Some(new)) if old.is_none_or(|old| old.summary != new.summary) => {
            let is_verdict = old.is_some() && new.summary.as_ref().is_some_and(|(status, _)| status == "Unknown");
            if !is_verdict {
                noted.lock().insert(new.key.clone(), Instant::now());
            }
            woken.add(new.key.clone());
        }
        _ => {}
    });
    let of_node = |lease: &Object| (lease.namespace() == LEASES).then(|| Key::new("", lease.name()));
    let (leases, noted) = (executor.informers.cache_objects(Lease::RESOURCE, Selection::all(), of_node), heard.clone());
    leases.on_change(move |_, new| {
        if let Some(lease) = new {
            noted.lock().entry(lease.summary.clone()).and_modify(|last| *last = Instant::now());
        }
    });
    tokio::join!(nodes.synced(), leases.synced(), pods.synced());
    executor.run(Heartbeats { nodes, pods, heard }, queue).await;
}

struct Heartbeats {
    nodes: Cache<Report>,
    pods: PodsByNode,
    heard: Heard,
}

impl Controller for Heartbeats {
    type Key = Key;

    async fn plan(&self, key: &Key) -> Result<Plan, ApiError> {
        let silence = self.heard.lock().get(key).map(|last| last.elapsed().as_secs().cast_signed());
        let Some((node, silence)) = self.nodes.get(key).zip(silence) else { return Ok(Plan::default()) };
        let ready_pods = || {
            let pods = self.pods.on(key.name()).into_iter();
            pods.filter(|pod| pod.summary.ready).filter_map(|pod| pod.object.decode().ok()).collect()
        };
        Ok(plan(&node.object.decode()?, silence, ready_pods, Time::now()))
    }
}

fn plan(node: &Node, silent_seconds: i64, ready_pods: impl FnOnce() -> Vec<Pod>, now: Time) -> Plan {
    let grace = if ready_condition(node).is_some() { GRACE_SECONDS } else { STARTUP_GRACE_SECONDS };
    if silent_seconds < grace {
        return Plan::default().wake_at(Some(now.plus_seconds(grace - silent_seconds)));
    }
    let mut next = node.clone();
    REPORTED.iter().for_each(|r#type| make_unknown(&mut next, r#type, now));
    let message = format!("Node {} status is now: NodeNotReady", node.metadata.name);
    let event = ready_condition(node).filter(|it| it.status == "True").map(|_| Event::normal("NodeNotReady", message));
    let unready = |pod| {
        let pod = with_condition(pod, "Ready", "False", "", "", now);
        let event = Event::warning("NodeNotReady", "Node is not ready").about(reference_to(&pod));
        Action::update_status(pod).announce([event])
    };
    Plan::about(reference_to(node))
        .then((next != *node).then(|| Action::update_status(next).announce(event)))
        .then(ready_pods().into_iter().map(unready))
}

fn make_unknown(node: &mut Node, r#type: &str, now: Time) {
    let unknown = |reason: &str, message: &str, last_heartbeat_time| NodeCondition {
        r#type: r#type.into(),
        status: "Unknown".into(),
        reason: reason.into(),
        message: message.into(),
        last_heartbeat_time,
        last_transition_time: Some(now),
    };
    match node.status.conditions.iter_mut().find(|it| it.r#type == r#type) {
        Some(known) if known.status == "Unknown" => {}
        Some(known) => {
            *known = unknown("NodeStatusUnknown", "Kubelet stopped posting node status.", known.last_heartbeat_time)
        }
        None => {
            let created = node.metadata.creation_timestamp;
            node.status.conditions.push(unknown(
                "NodeStatusNeverUpdated",
                "Kubelet never posted node status.",
                created,
            ));
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::pods::PodState;
    use crate::testing::{NOW, World};

    #[test]
    fn a_node_is_given_up_when_its_grace_period_has_passed() {
        let ready = json!([{"type": "Ready", "status": "True"}]);
        for (conditions, grace, reason) in
            [(&ready, 50, "NodeStatusUnknown"), (&json!([]), 60, "NodeStatusNeverUpdated")]
        {
            let mut world = World::default();
            world.add::<Node>(json!({"metadata": {"name": "n"}, "status": {"conditions": conditions}}));
            world.add::<Pod>(json!({"metadata": {"name": "p"}, "status": {"conditions": ready}}));
            let after = |world: &World, silence| {
                let ready_pods = || world.all().into_iter().filter(|pod| PodState::of(pod).ready).collect();
                plan(&world.get("n"), silence, ready_pods, *NOW)
            };
            let early = after(&world, grace - 7);
            assert_eq!((early.stages.len(), early.wake_at), (0, Some(NOW.plus_seconds(7))));
            assert_eq!(world.settle(|world| after(world, grace)), ["update nodes/n/status; update pods/p/status"]);
            let conditions = world.get::<Node>("n").status.conditions;
            assert!(conditions.len() == 4 && conditions.iter().all(|it| it.status == "Unknown"));
            assert_eq!((&*conditions[0].reason, after(&world, grace).wake_at), (reason, None));
        }
    }
}
