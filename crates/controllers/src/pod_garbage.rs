//! Deletes the pods that no node will ever see off, and the oldest finished ones once there are too many.

use std::collections::HashMap;

use coracle_api::core::{Node, Pod};
use coracle_api::{ApiError, Kind, Object, Time};
use coracle_client::{Cache, Client, Index, Key, Selection, WorkQueue};
use coracle_rules::has_ended;
use parking_lot::Mutex;

use crate::executor::{Controller, Executor};
use crate::node_lifecycle::ready_condition;
use crate::plan::{Action, Plan};
use crate::pods::{DISRUPTION_TARGET, PodState, PodsByNode, node_of, with_condition};
use crate::templates::BURST;

const MOST_FINISHED: usize = 12_500;
/// How long a node may be missing, as while it is registered anew, before its pods are given up.
const QUARANTINE_SECONDS: i64 = 40;
const OUT_OF_SERVICE: &str = "node.kubernetes.io/out-of-service";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Chore {
    Finished,
    /// The empty name stands for the pods that have no node.
    Node(String),
}

/// What is known of the node of some pods.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Host {
    InService,
    /// They have no node, or one that an administrator has declared to be shut down.
    Unattended,
    MissingSince(Time),
}

impl Host {
    fn of(node: &Node) -> Self {
        let is_down = ready_condition(node).is_none_or(|it| it.status != "True");
        if is_down && node.spec.taints.iter().any(|it| it.key == OUT_OF_SERVICE) {
            Self::Unattended
        } else {
            Self::InService
        }
    }
}

pub async fn run(executor: Executor, pods: PodsByNode) {
    let nodes = executor.informers.cache(Selection::all(), |node| Some(Host::of(node)));
    let finished = pods.cache.index(|pod| (pod.summary.finished && !pod.summary.terminating).then_some(()));
    tokio::join!(nodes.synced(), pods.synced());
    let queue = WorkQueue::default();
    let woken = queue.clone();
    nodes.on_change(move |old, new| {
        if let Some(node) = old.or(new).filter(|_| old.map(|it| it.summary) != new.map(|it| it.summary)) {
            woken.add(Chore::Node(node.key.name().into()));
        }
    });
    let (woken, known, counted) = (queue.clone(), nodes.clone(), finished.clone());
    pods.cache.on_change(move |_, new| {
        let Some(pod) = new else { return };
        if pod.summary.finished && counted.count(&()) > MOST_FINISHED {
            woken.add(Chore::Finished);
        }
        let node = node_of(&pod.object);
        let host =
            if node.is_empty() { Some(Host::Unattended) } else { known.get(&Key::new("", &node)).map(|it| it.summary) };
        if host.is_none_or(|host| host == Host::Unattended && pod.summary.terminating) {
            woken.add(Chore::Node(node.into()));
        }
    });
    let client = executor.client.clone();
    executor.run(Collector { client, nodes, pods, finished, missing: Mutex::default() }, queue).await;
}

struct Collector {
    client: Client,
    nodes: Cache<Host>,
    pods: PodsByNode,
    finished: Index<PodState, ()>,
    /// Since when each node that still has pods has been missing.
    missing: Mutex<HashMap<String, Time>>,
}

impl Controller for Collector {
    type Key = Chore;

    async fn plan(&self, chore: &Chore) -> Result<Plan, ApiError> {
        let Chore::Node(node) = chore else {
            let finished = self.finished.get(&());
            return Ok(plan_finished(finished.iter().map(|pod| &pod.object).collect(), MOST_FINISHED));
        };
        let now = Time::now();
        let cached = self.nodes.get(&Key::new("", node)).map(|it| it.summary);
        let host = match cached.or((node.is_empty() || !self.pods.has_any_on(node)).then_some(Host::Unattended)) {
            Some(host) => {
                self.missing.lock().remove(node);
                host
            }
            None => self.look_for(node, now).await?,
        };
        Ok(plan_node(|| self.pods.on(node).iter().map(|pod| pod.object.clone()).collect(), host, now))
    }
}

impl Collector {
    /// That a node is gone, only the server can tell.
    async fn look_for(&self, node: &str, now: Time) -> Result<Host, ApiError> {
        let since = *self.missing.lock().entry(node.into()).or_insert(now);
        let is_due = since.plus_seconds(QUARANTINE_SECONDS) <= now;
        let exists = is_due && self.client.collection(Node::RESOURCE, "").get_opt(node).await?.is_some();
        Ok(if exists { Host::InService } else { Host::MissingSince(since) })
    }
}

fn plan_finished(mut finished: Vec<&Object>, most: usize) -> Plan {
    let surplus = finished.len().saturating_sub(most).min(BURST);
    finished.sort_by_cached_key(|pod| pod.meta().creation_timestamp());
    let oldest = finished.iter().take(surplus).filter_map(|pod| pod.decode::<Pod>().ok());
    Plan::default().then(oldest.map(|pod| Action::delete_at_once(&pod)))
}

fn plan_node(pods: impl FnOnce() -> Vec<Object>, host: Host, now: Time) -> Plan {
    let is_missing = match host {
        Host::InService => return Plan::default(),
        Host::MissingSince(since) if now < since.plus_seconds(QUARANTINE_SECONDS) => {
            return Plan::default().wake_at(Some(since.plus_seconds(QUARANTINE_SECONDS)));
        }
        Host::MissingSince(_) => true,
        Host::Unattended => false,
    };
    let abandoned = pods().into_iter().filter(|pod| is_missing || pod.meta().deletion_timestamp().is_some());
    let abandoned: Vec<Pod> = abandoned.filter_map(|pod| pod.decode().ok()).collect();
    // A Job counts a pod only once it has ended.
    let failures = abandoned.iter().filter(|pod| !has_ended(pod)).cloned().map(|mut pod| {
        pod.status.phase = "Failed".into();
        if is_missing {
            pod =
                with_condition(pod, DISRUPTION_TARGET, "True", "DeletionByPodGC", "PodGC: node no longer exists", now);
        }
        Action::merge_status(pod)
    });
    let lingering = abandoned.iter().filter(|pod| pod.metadata.deletion_grace_period_seconds != Some(0));
    Plan::default().then(failures).then(lingering.map(Action::delete_at_once))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::{NOW, World, ago, object, outline};

    #[test]
    fn abandoned_pods_fail_and_are_deleted_without_waiting_for_their_node() {
        let both = "patch pods/leaving/status, patch pods/staying/status; delete pods/leaving, delete pods/staying";
        let cases: [(Host, &[&str], Option<i64>); 4] = [
            (Host::InService, &[], None),
            (Host::Unattended, &["patch pods/leaving/status; delete pods/leaving"], None),
            (Host::MissingSince(NOW.plus_seconds(-39)), &[], Some(1)),
            (Host::MissingSince(NOW.plus_seconds(-40)), &[both], None),
        ];
        for (host, expected, wait) in cases {
            let mut world = World::default();
            world.add::<Pod>(json!({"metadata": {"name": "staying"}}));
            world
                .add::<Pod>(json!({"metadata": {"name": "leaving", "deletionTimestamp": ago(0), "finalizers": ["a"]}}));
            let next =
                |world: &World| plan_node(|| world.all::<Pod>().iter().map(|it| Object::new(it)).collect(), host, *NOW);
            assert_eq!(world.settle(next), expected, "{host:?}");
            assert_eq!(next(&world).wake_at, wait.map(|seconds| NOW.plus_seconds(seconds)));
        }
    }

    #[test]
    fn only_the_oldest_finished_pods_beyond_the_limit_go() {
        let pods = [("a", 1), ("b", 3), ("c", 2)]
            .map(|(name, age)| object::<Pod>(json!({"metadata": {"name": name, "creationTimestamp": ago(age)}})));
        for (most, expected) in [(3, ""), (1, "delete pods/b, delete pods/c")] {
            assert_eq!(outline(&plan_finished(pods.iter().collect(), most)), expected);
        }
    }
}
