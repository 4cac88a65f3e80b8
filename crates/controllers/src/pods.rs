//! What controllers keep in mind about a pod.

use std::borrow::Cow;
use std::sync::{Arc, LazyLock};

use coracle_api::core::{Container, Pod, PodCondition};
use coracle_api::selector::FieldReader;
use coracle_api::{Described, Object, Time};
use coracle_client::{Cache, Entry, Index};
use coracle_rules::{has_ended, is_sidecar};

use crate::waits::end_of_wait;

/// The condition that tells a pod's owner that the cluster is ending it through no fault of its own.
pub const DISRUPTION_TARGET: &str = "DisruptionTarget";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PodState {
    /// It has succeeded or failed, and will run nothing more.
    pub finished: bool,
    pub terminating: bool,
    pub ready: bool,
    pub ready_since: Option<Time>,
}

impl PodState {
    pub fn of(pod: &Pod) -> Self {
        let ready = pod.status.conditions.iter().find(|it| it.r#type == "Ready" && it.status == "True");
        Self {
            finished: has_ended(pod),
            terminating: pod.metadata.deletion_timestamp.is_some(),
            ready: ready.is_some(),
            ready_since: ready.and_then(|condition| condition.last_transition_time),
        }
    }

    /// Whether it counts as a replica.
    pub fn is_active(self) -> bool {
        !self.finished && !self.terminating
    }

    /// When it will have been ready for long enough, if it stays so.
    pub fn available_at(self, min_ready_seconds: i32, now: Time) -> Option<Time> {
        match min_ready_seconds {
            0 => self.ready.then(Time::default),
            seconds => self.ready_since.map(|since| end_of_wait(since, seconds.into(), now)),
        }
    }
}

/// The init containers that keep running beside the others.
pub fn sidecars(pod: &Pod) -> impl Iterator<Item = &Container> {
    pod.spec.init_containers.iter().filter(|container| is_sidecar(container))
}

/// The name of the pod's node, which is empty if it has none.
pub fn node_of(pod: &Object) -> Cow<'_, str> {
    static NODE_NAME: LazyLock<FieldReader> =
        LazyLock::new(|| FieldReader::new(Pod::TYPE, "spec.nodeName").expect("the table has the field"));
    NODE_NAME.read(pod)
}

/// All pods, and an index of them by node.
#[derive(Clone)]
pub struct PodsByNode {
    pub cache: Cache<PodState>,
    index: Index<PodState, String>,
}

impl PodsByNode {
    pub fn new(cache: Cache<PodState>) -> Self {
        Self { index: cache.index(|pod| [node_of(&pod.object).into_owned()]), cache }
    }

    pub fn on(&self, node: &str) -> Vec<Arc<Entry<PodState>>> {
        self.index.get(&node.into())
    }

    pub fn has_any_on(&self, node: &str) -> bool {
        self.index.count(&node.into()) > 0
    }

    pub async fn synced(&self) {
        self.cache.synced().await;
    }
}

pub fn with_condition(mut pod: Pod, r#type: &str, status: &str, reason: &str, message: &str, now: Time) -> Pod {
    let conditions = &mut pod.status.conditions;
    let condition = match conditions.iter().position(|it| it.r#type == r#type) {
        Some(at) => &mut conditions[at],
        None => conditions.push_mut(PodCondition { r#type: r#type.into(), ..Default::default() }),
    };
    if condition.status != status {
        condition.last_transition_time = Some(now);
    }
    (condition.status, condition.reason, condition.message) = (status.into(), reason.into(), message.into());
    condition.observed_generation = pod.metadata.generation;
    pod
}
