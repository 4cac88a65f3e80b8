//! What controllers keep in mind about a pod.

use coracle_api::Time;
use coracle_api::core::{Container, Pod};
use coracle_rules::{has_ended, is_sidecar};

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
    pub fn available_at(self, min_ready_seconds: i32) -> Option<Time> {
        match min_ready_seconds {
            0 => self.ready.then(Time::default),
            seconds => self.ready_since.map(|since| since.plus_seconds(seconds.into())),
        }
    }
}

/// The init containers that keep running beside the others.
pub fn sidecars(pod: &Pod) -> impl Iterator<Item = &Container> {
    pod.spec.init_containers.iter().filter(|container| is_sidecar(container))
}
