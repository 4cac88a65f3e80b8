//! How many pods of a budget are healthy, and how many must be.

use std::sync::Arc;

use coracle_api::meta::Condition;
use coracle_api::policy::{PodDisruptionBudget, PodDisruptionBudgetStatus};
use coracle_api::{IntOrString, Time};
use coracle_client::{Entry, reference_to};

use crate::plan::{Action, Event, Plan};
use crate::pods::PodState;
use crate::templates::{count, share_of};

const ALLOWED: &str = "DisruptionAllowed";
/// How long a pod whose eviction was granted is expected to be deleted.
const DELETION_SECONDS: i64 = 120;
/// When to ask again for a scale that could not be read, since no watch tells when it can.
const RETRY_SECONDS: i64 = 30;

pub struct Observed {
    pub budget: PodDisruptionBudget,
    pub pods: Vec<Arc<Entry<PodState>>>,
    /// The replicas that the pods' controllers ask for, if the budget [`needs_scale`].
    pub scale: Result<i32, String>,
}

pub fn needs_scale(PodDisruptionBudget { spec, .. }: &PodDisruptionBudget) -> bool {
    spec.max_unavailable.is_some() || matches!(spec.min_available, Some(IntOrString::String(_)))
}

pub fn plan(observed: &Observed, now: Time) -> Plan {
    let Observed { budget, pods, .. } = observed;
    let (mut status, mut events) = (budget.status.clone(), Vec::new());
    let wake_at = match &observed.scale {
        Ok(scale) => {
            take_count(observed, *scale, &mut status, now);
            let reason = if status.disruptions_allowed > 0 { "SufficientPods" } else { "InsufficientPods" };
            set_condition(&mut status, reason, "", now);
            status.disrupted_pods.values().min().map(|granted| granted.plus_seconds(DELETION_SECONDS))
        }
        Err(error) => {
            status.disruptions_allowed = 0;
            set_condition(&mut status, "SyncFailed", error, now);
            let message = format!("Failed to calculate the number of expected pods: {error}");
            events.push(Event::warning("CalculateExpectedPodCountFailed", message));
            Some(now.plus_seconds(RETRY_SECONDS))
        }
    };
    if pods.is_empty() {
        events.push(Event::normal("NoPods", "No matching pods found"));
    } else if needs_scale(budget) && pods.iter().any(|pod| pod.object.meta().controller().is_none()) {
        let message =
            "Some selected pods have no controller and are not expected; a whole number in minAvailable counts them";
        events.push(Event::warning("UnmanagedPods", message));
    }
    let write =
        (status != budget.status).then(|| Action::update_status(PodDisruptionBudget { status, ..budget.clone() }));
    Plan::about(reference_to(budget)).then(write.map(|write| write.announce(events))).wake_at(wake_at)
}

fn take_count(Observed { budget, pods, .. }: &Observed, scale: i32, status: &mut PodDisruptionBudgetStatus, now: Time) {
    let (expected, desired) = match (&budget.spec.max_unavailable, &budget.spec.min_available) {
        (Some(most), _) => (scale, (scale - share_of(scale, most)).max(0)),
        (None, Some(IntOrString::Int(least))) => (count(pods), *least),
        (None, Some(least)) => (scale, share_of(scale, least)),
        (None, None) => (0, 0),
    };
    let staying = || pods.iter().filter(|pod| !pod.summary.terminating);
    let granted = staying().filter_map(|pod| budget.status.disrupted_pods.get_key_value(pod.key.name()));
    let awaited = granted.filter(|(_, time)| now < time.plus_seconds(DELETION_SECONDS));
    status.disrupted_pods = awaited.map(|(name, time)| (name.clone(), *time)).collect();
    let healthy =
        count(staying().filter(|pod| pod.summary.ready && !status.disrupted_pods.contains_key(pod.key.name())));
    (status.expected_pods, status.desired_healthy, status.current_healthy) = (expected, desired, healthy);
    status.disruptions_allowed = if expected > 0 { (healthy - desired).max(0) } else { 0 };
    status.observed_generation = budget.metadata.generation;
}

fn set_condition(status: &mut PodDisruptionBudgetStatus, reason: &str, message: &str, now: Time) {
    let value = if status.disruptions_allowed > 0 { "True" } else { "False" };
    let at = status.conditions.iter().position(|it| it.r#type == ALLOWED);
    let unchanged_since =
        at.map(|at| &status.conditions[at]).filter(|it| it.status == value).and_then(|it| it.last_transition_time);
    let condition = Condition {
        r#type: ALLOWED.into(),
        status: value.into(),
        observed_generation: status.observed_generation,
        last_transition_time: unchanged_since.or(Some(now)),
        reason: reason.into(),
        message: message.into(),
    };
    match at {
        Some(at) => status.conditions[at] = condition,
        None => status.conditions.push(condition),
    }
}
