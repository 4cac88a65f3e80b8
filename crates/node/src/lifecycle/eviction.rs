//! A node's order that one of its pods must end.

use std::time::Duration;

use coracle_api::core::{PodCondition, PodStatus};

use super::View;
use crate::time::to_api;

/// A pod whose status has one of these reasons stays evicted when the node restarts.
const REASONS: [&str; 2] = ["Evicted", "Preempting"];
const CONDITION: &str = "DisruptionTarget";

/// The pod fails, and its containers are removed with their layers and logs. One that has ended only loses those.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Eviction {
    pub reason: &'static str,
    pub message: String,
    /// Shortens the pod's own grace period.
    pub grace: Option<Duration>,
    /// The pod is not at fault, which a Job can take into account.
    pub is_disruption: bool,
}

impl Eviction {
    pub fn at_once(message: String) -> Self {
        Self { reason: REASONS[0], message, grace: Some(Duration::ZERO), is_disruption: false }
    }

    /// How a pod shows that has failed because the host's shutdown stopped it. It keeps its containers and logs.
    pub(super) fn by_shutdown() -> Self {
        let message = "Pod was terminated in response to imminent node shutdown.".into();
        Self { reason: "Terminated", message, grace: None, is_disruption: true }
    }

    pub(super) fn show_in(&self, status: &mut PodStatus, view: &View) {
        (status.reason, status.message) = (self.reason.into(), self.message.clone());
        let is_marked = status.conditions.iter().any(|it| it.r#type == CONDITION && it.status == "True");
        if self.is_disruption && !is_marked {
            status.conditions.retain(|it| it.r#type != CONDITION);
            let condition = PodCondition {
                r#type: CONDITION.into(),
                observed_generation: view.pod.metadata.generation,
                status: "True".into(),
                last_probe_time: None,
                last_transition_time: Some(to_api(view.now)),
                reason: "TerminationByKubelet".into(),
                message: self.message.clone(),
            };
            status.conditions.insert(0, condition);
        }
    }
}

impl View<'_> {
    pub(super) fn is_evicted(&self) -> bool {
        self.memory.eviction.is_some() || REASONS.contains(&&*self.pod.status.reason)
    }
}
