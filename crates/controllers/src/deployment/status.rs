//! A Deployment's counts and conditions.

use coracle_api::Time;
use coracle_api::apps::{Deployment, DeploymentCondition, DeploymentStatus, ReplicaSet};

use super::sizes::Bounds;

const PROGRESSING: &str = "Progressing";
const REPLICA_FAILURE: &str = "ReplicaFailure";

/// The reasons of the `Progressing` condition that later decisions depend on.
const COMPLETE: &str = "NewReplicaSetAvailable";
const TIMED_OUT: &str = "ProgressDeadlineExceeded";
const PAUSED: &str = "DeploymentPaused";

/// The next status of a Deployment, in the making.
pub struct Status<'a> {
    deployment: &'a Deployment,
    now: Time,
    pub next: DeploymentStatus,
}

impl<'a> Status<'a> {
    pub fn new(deployment: &'a Deployment, now: Time) -> Self {
        Self { deployment, now, next: deployment.status.clone() }
    }

    /// Takes the counts from the sets, and says whether they are enough.
    pub fn count(&mut self, new: Option<&ReplicaSet>, old: &[ReplicaSet]) {
        let sum = |of: fn(&ReplicaSet) -> i32| old.iter().chain(new).map(of).fold(0, i32::saturating_add);
        let next = &mut self.next;
        next.observed_generation = self.deployment.metadata.generation;
        next.replicas = sum(|set| set.status.replicas);
        next.updated_replicas = new.map_or(0, |set| set.status.replicas);
        next.ready_replicas = sum(|set| set.status.ready_replicas);
        next.available_replicas = sum(|set| set.status.available_replicas);
        next.unavailable_replicas = (sum(|set| set.spec.replicas.unwrap_or(1)) - next.available_replicas).max(0);
        if i64::from(next.available_replicas) >= Bounds::of(self.deployment).floor {
            self.set("Available", "True", "MinimumReplicasAvailable", "Deployment has minimum availability.");
        } else {
            let message = "Deployment does not have minimum availability.";
            self.set("Available", "False", "MinimumReplicasUnavailable", message);
        }
    }

    /// Whether all replicas are updated and available, and there are no others.
    pub fn is_complete(&self) -> bool {
        let counts = [self.next.replicas, self.next.updated_replicas, self.next.available_replicas];
        counts.map(i64::from) == [Bounds::of(self.deployment).desired; 3]
    }

    /// Time spent paused does not count towards the deadline.
    pub fn note_pause(&mut self) {
        match (self.progress_reason(), self.deployment.spec.paused) {
            (Some(TIMED_OUT), _) => {}
            (_, true) => self.set_progress("Unknown", PAUSED, "Deployment is paused"),
            (Some(PAUSED), false) => self.set_progress("Unknown", "DeploymentResumed", "Deployment is resumed"),
            (_, false) => {}
        }
    }

    pub fn note_created(&mut self, set: &ReplicaSet) {
        self.restart_clock("NewReplicaSetCreated", &format!("Created new replica set {:?}", set.metadata.name));
    }

    pub fn note_creation_failed(&mut self, reason: &str, message: &str) {
        self.set_progress("False", reason, message);
    }

    /// Judges the rollout by the counts. Returns when its deadline passes, if that is still to come.
    pub fn note_progress(&mut self, new: Option<&ReplicaSet>) -> Option<Time> {
        let Some(seconds) = self.deadline_seconds() else {
            self.remove(PROGRESSING);
            return None;
        };
        // Pods that fail after a rollout has finished do not reopen it.
        if self.progress_reason() == Some(COMPLETE) && self.next.replicas == self.next.updated_replicas {
            return None;
        }
        let subject = new.map_or_else(
            || format!("Deployment {:?}", self.deployment.metadata.name),
            |set| format!("ReplicaSet {:?}", set.metadata.name),
        );
        if self.is_complete() {
            self.set_progress("True", COMPLETE, &format!("{subject} has successfully progressed."));
        } else if self.has_advanced() {
            self.restart_clock("ReplicaSetUpdated", &format!("{subject} is progressing."));
        } else if let Some(set) = new.filter(|_| self.find(PROGRESSING).is_none()) {
            self.restart_clock("FoundNewReplicaSet", &format!("Found new replica set {:?}", set.metadata.name));
        }
        let running = self.find(PROGRESSING).filter(|it| ![COMPLETE, TIMED_OUT].contains(&it.reason.as_str()))?;
        // The condition's time is rounded down, so one more second makes sure that the whole span has passed.
        let deadline = running.last_update_time?.plus_seconds(seconds + 1);
        if self.now < deadline {
            return Some(deadline);
        }
        self.set_progress("False", TIMED_OUT, &format!("{subject} has timed out progressing."));
        None
    }

    /// Shows why a set, preferably the new one, cannot create or delete pods.
    pub fn note_replica_failure(&mut self, new: Option<&ReplicaSet>, old: &[ReplicaSet]) {
        let mut conditions = new.into_iter().chain(old).flat_map(|set| &set.status.conditions);
        match conditions.find(|condition| condition.r#type == REPLICA_FAILURE) {
            Some(failure) => self.set(REPLICA_FAILURE, &failure.status, &failure.reason, &failure.message),
            None => self.remove(REPLICA_FAILURE),
        }
    }

    fn has_advanced(&self) -> bool {
        let marks = |it: &DeploymentStatus| {
            [it.updated_replicas, it.updated_replicas - it.replicas, it.ready_replicas, it.available_replicas]
        };
        marks(&self.next).iter().zip(marks(&self.deployment.status)).any(|(&next, before)| next > before)
    }

    /// The largest number stands for no deadline.
    fn deadline_seconds(&self) -> Option<i64> {
        self.deployment.spec.progress_deadline_seconds.filter(|&seconds| seconds != i32::MAX).map(i64::from)
    }

    fn progress_reason(&self) -> Option<&str> {
        self.find(PROGRESSING).map(|condition| condition.reason.as_str())
    }

    fn set_progress(&mut self, status: &str, reason: &str, message: &str) {
        if self.deadline_seconds().is_some() {
            self.set(PROGRESSING, status, reason, message);
        }
    }

    fn restart_clock(&mut self, reason: &str, message: &str) {
        if self.deadline_seconds().is_some() {
            self.replace(PROGRESSING, "True", reason, message);
        }
    }

    /// A condition that keeps its status and reason stays as it is.
    fn set(&mut self, r#type: &str, status: &str, reason: &str, message: &str) {
        if !self.find(r#type).is_some_and(|known| known.status == status && known.reason == reason) {
            self.replace(r#type, status, reason, message);
        }
    }

    fn replace(&mut self, r#type: &str, status: &str, reason: &str, message: &str) {
        let unchanged_since = self.find(r#type).filter(|it| it.status == status).and_then(|it| it.last_transition_time);
        self.remove(r#type);
        self.next.conditions.push(DeploymentCondition {
            r#type: r#type.into(),
            status: status.into(),
            reason: reason.into(),
            message: message.into(),
            last_update_time: Some(self.now),
            last_transition_time: unchanged_since.or(Some(self.now)),
        });
    }

    fn find(&self, r#type: &str) -> Option<&DeploymentCondition> {
        self.next.conditions.iter().find(|condition| condition.r#type == r#type)
    }

    fn remove(&mut self, r#type: &str) {
        self.next.conditions.retain(|condition| condition.r#type != r#type);
    }
}
