//! The two kinds that keep a number of pods. They differ only in their selectors and in the names of their types.

use coracle_api::Kind;
use coracle_api::apps::{ReplicaSet, ReplicaSetCondition, ReplicaSetSpec, ReplicaSetStatus};
use coracle_api::core::{ReplicationController, ReplicationControllerCondition, ReplicationControllerStatus};
use coracle_api::selector::Selector;

pub trait Replicated: Kind {
    /// The object as the planner reads it. The selector may be left out.
    fn to_replica_set(&self) -> ReplicaSet;
    fn with_status(&self, status: ReplicaSetStatus) -> Self;
}

impl Replicated for ReplicaSet {
    fn to_replica_set(&self) -> ReplicaSet {
        self.clone()
    }

    fn with_status(&self, status: ReplicaSetStatus) -> Self {
        Self { status, ..self.clone() }
    }
}

pub fn controller_selector(controller: &ReplicationController) -> Option<Selector> {
    Some(Selector::from_labels(&controller.spec.selector)).filter(|selector| !selector.is_empty())
}

/// Copies a status into the other kind's, whose fields have the same names.
macro_rules! convert_status {
    ($from:expr => $status:ident, $condition:ident, { $($own:tt)* }) => {
        $status {
            replicas: $from.replicas,
            fully_labeled_replicas: $from.fully_labeled_replicas,
            ready_replicas: $from.ready_replicas,
            available_replicas: $from.available_replicas,
            observed_generation: $from.observed_generation,
            conditions: Vec::from_iter($from.conditions.into_iter().map(|it| $condition {
                r#type: it.r#type,
                status: it.status,
                last_transition_time: it.last_transition_time,
                reason: it.reason,
                message: it.message,
            })),
            $($own)*
        }
    };
}

impl Replicated for ReplicationController {
    fn to_replica_set(&self) -> ReplicaSet {
        let Self { metadata, spec, status } = self.clone();
        let template = *spec.template.unwrap_or_default();
        ReplicaSet {
            metadata,
            spec: ReplicaSetSpec {
                replicas: spec.replicas,
                min_ready_seconds: spec.min_ready_seconds,
                selector: None,
                template,
            },
            status: convert_status!(status => ReplicaSetStatus, ReplicaSetCondition, { terminating_replicas: None }),
        }
    }

    fn with_status(&self, status: ReplicaSetStatus) -> Self {
        let status = convert_status!(status => ReplicationControllerStatus, ReplicationControllerCondition, {});
        Self { status, ..self.clone() }
    }
}
