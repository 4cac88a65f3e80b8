//! Which pods to create or delete, and the set's status.

use coracle_api::apps::{ReplicaSet, ReplicaSetCondition, ReplicaSetStatus};
use coracle_api::core::Pod;
use coracle_api::selector::Selector;
use coracle_api::{Kind, Object, Time};
use coracle_client::reference_to;

use super::kinds::Replicated;
use super::victims;
use crate::ownership::Claims;
use crate::plan::{Action, Failure, Plan};
use crate::pods::PodState;
use crate::templates::{BURST, count, delete_pod, pod_from, then_create};

const REPLICA_FAILURE: &str = "ReplicaFailure";

pub struct Observed<K> {
    owner: K,
    pub set: ReplicaSet,
    /// Only the active ones.
    pods: Claims<PodState>,
}

impl<K: Replicated> Observed<K> {
    pub fn new(owner: K, mut pods: Claims<PodState>) -> Self {
        pods.controlled.retain(|pod| pod.summary.is_active());
        pods.orphans.retain(|pod| pod.summary.is_active());
        Self { set: owner.to_replica_set(), owner, pods }
    }
}

/// `cousins` gives the pods that count towards spreading besides the set's own.
pub fn plan<K: Replicated>(observed: &Observed<K>, cousins: impl FnOnce() -> Vec<Object>, now: Time) -> Plan {
    let Observed { owner, set, pods } = observed;
    if let Some(claims) = pods.settle(owner, Pod::RESOURCE) {
        return claims;
    }
    let (have, want) = (pods.controlled.len(), usize::try_from(set.spec.replicas.unwrap_or(1)).unwrap_or(0));
    let plan = Plan::about(reference_to(owner));
    let plan = if have == want || set.metadata.deletion_timestamp.is_some() {
        plan
    } else if have < want {
        then_create(plan, (have..want).map(|_| pod_from(&set.spec.template, owner)))
    } else {
        let own = pods.controlled.iter().map(|pod| &pod.object);
        plan.then(victims::in_order(own, &cousins(), now).into_iter().take((have - want).min(BURST)).map(delete_pod))
    };
    with_status(plan, observed, None, now)
}

pub fn report<K: Replicated>(observed: &Observed<K>, failure: &Failure, now: Time) -> Plan {
    let Some(note) = &failure.note else { return Plan::default() };
    // The first error is kept. Later ones differ in generated names, and would each cost a write.
    let mut conditions = observed.set.status.conditions.iter();
    let known = conditions.find(|it| it.r#type == REPLICA_FAILURE && it.reason == note.reason).cloned();
    let condition = known.unwrap_or_else(|| ReplicaSetCondition {
        r#type: REPLICA_FAILURE.into(),
        status: "True".into(),
        last_transition_time: Some(now),
        reason: note.reason.into(),
        message: failure.error.clone(),
    });
    with_status(Plan::default(), observed, Some(condition), now)
}

fn with_status<K: Replicated>(
    plan: Plan,
    observed: &Observed<K>,
    failure: Option<ReplicaSetCondition>,
    now: Time,
) -> Plan {
    let (set, pods) = (&observed.set, &observed.pods.controlled);
    let template_labels = Selector::from_labels(&set.spec.template.metadata.labels);
    let available_at = || pods.iter().filter_map(|pod| pod.summary.available_at(set.spec.min_ready_seconds, now));
    let other_conditions = set.status.conditions.iter().filter(|it| it.r#type != REPLICA_FAILURE).cloned();
    let status = ReplicaSetStatus {
        observed_generation: set.metadata.generation,
        replicas: count(pods.iter()),
        fully_labeled_replicas: count(pods.iter().filter(|pod| template_labels.matches_object(&pod.object))),
        ready_replicas: count(pods.iter().filter(|pod| pod.summary.ready)),
        available_replicas: count(available_at().filter(|&time| time <= now)),
        terminating_replicas: None,
        conditions: other_conditions.chain(failure).collect(),
    };
    let update = (status != set.status).then(|| Action::update_status(observed.owner.with_status(status)));
    plan.then(update).wake_at(available_at().filter(|&time| time > now).min())
}
