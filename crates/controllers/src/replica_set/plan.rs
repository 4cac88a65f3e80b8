//! Which pods to create or delete, and the set's status.

use coracle_api::apps::{ReplicaSet, ReplicaSetCondition, ReplicaSetStatus};
use coracle_api::core::Pod;
use coracle_api::meta::ObjectMeta;
use coracle_api::selector::Selector;
use coracle_api::{Kind, Object, Time};
use coracle_client::reference_to;

use super::victims;
use crate::ownership::{Claims, controlled_by};
use crate::plan::{Action, Failure, Plan};
use crate::pods::PodState;

/// The most pods that one plan creates or deletes.
const BURST: usize = 500;
const REPLICA_FAILURE: &str = "ReplicaFailure";

pub struct Observed {
    pub set: ReplicaSet,
    /// Only the active ones.
    pods: Claims<PodState>,
}

impl Observed {
    pub fn new(set: ReplicaSet, mut pods: Claims<PodState>) -> Self {
        pods.controlled.retain(|pod| pod.summary.is_active());
        pods.orphans.retain(|pod| pod.summary.is_active());
        Self { set, pods }
    }
}

/// `cousins` gives the pods that count towards spreading besides the set's own.
pub fn plan(observed: &Observed, cousins: impl FnOnce() -> Vec<Object>, now: Time) -> Plan {
    let Observed { set, pods } = observed;
    if let Some(claims) = pods.settle(set, Pod::RESOURCE) {
        return claims;
    }
    let (have, want) = (pods.controlled.len(), usize::try_from(set.spec.replicas.unwrap_or(1)).unwrap_or(0));
    let plan = Plan::about(reference_to(set));
    let plan = if have == want || set.metadata.deletion_timestamp.is_some() {
        plan
    } else if have < want {
        slow_start((want - have).min(BURST)).fold(plan, |plan, batch| plan.then((0..batch).map(|_| create_pod(set))))
    } else {
        let own = pods.controlled.iter().map(|pod| &pod.object);
        plan.then(victims::in_order(own, &cousins(), now).iter().take((have - want).min(BURST)).map(delete_pod))
    };
    with_status(plan, observed, None, now)
}

pub fn report(observed: &Observed, failure: &Failure, now: Time) -> Plan {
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

/// Batches that double from one, so that a set whose pods are all refused makes one request and not hundreds.
fn slow_start(total: usize) -> impl Iterator<Item = usize> {
    (0..).map(move |round| (1 << round).min((total + 1).saturating_sub(1 << round))).take_while(|&size| size > 0)
}

fn create_pod(set: &ReplicaSet) -> Action {
    let template = &set.spec.template;
    let metadata = ObjectMeta {
        generate_name: format!("{}-", set.metadata.name),
        namespace: set.metadata.namespace.clone(),
        labels: template.metadata.labels.clone(),
        annotations: template.metadata.annotations.clone(),
        finalizers: template.metadata.finalizers.clone(),
        owner_references: vec![controlled_by(set)],
        ..Default::default()
    };
    Action::create(Pod { metadata, spec: template.spec.clone(), ..Default::default() })
        .on_success("SuccessfulCreate", "Created pod: ")
        .on_failure("FailedCreate", "Error creating: ")
}

fn delete_pod(pod: &Pod) -> Action {
    Action::delete(pod)
        .on_success("SuccessfulDelete", format!("Deleted pod: {}", pod.metadata.name))
        .on_failure("FailedDelete", "Error deleting: ")
}

fn with_status(plan: Plan, observed: &Observed, failure: Option<ReplicaSetCondition>, now: Time) -> Plan {
    let (set, pods) = (&observed.set, &observed.pods.controlled);
    let template_labels = Selector::from_labels(&set.spec.template.metadata.labels);
    let available_at = || pods.iter().filter_map(|pod| pod.summary.available_at(set.spec.min_ready_seconds));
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
    let update = (status != set.status).then(|| Action::update_status(ReplicaSet { status, ..set.clone() }));
    plan.then(update).wake_at(available_at().filter(|&time| time > now).min())
}

fn count(pods: impl Iterator) -> i32 {
    pods.count().try_into().unwrap_or(i32::MAX)
}
