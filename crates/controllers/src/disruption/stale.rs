//! Withdraws the `DisruptionTarget` condition of a pod whose deletion never came.

use coracle_api::core::Pod;
use coracle_api::{ApiError, Time};
use coracle_client::{Cache, Key, Selection};

use crate::executor::{Controller, Executor};
use crate::plan::{Action, Plan};
use crate::pods::{DISRUPTION_TARGET, PodState, with_condition};

const STALE_SECONDS: i64 = 120;

pub async fn run(executor: Executor) {
    let pods = executor.informers.cache(Selection::all(), |pod| stale_at(pod).map(drop));
    let queue = crate::queue_of(&pods);
    executor.run(Targets(pods), queue).await;
}

/// A node that stops a pod does so without deleting it.
fn stale_at(pod: &Pod) -> Option<Time> {
    let condition = pod.status.conditions.iter().find(|it| it.r#type == DISRUPTION_TARGET && it.status == "True")?;
    let awaits_deletion = condition.reason != "TerminationByKubelet" && PodState::of(pod).is_active();
    awaits_deletion.then(|| condition.last_transition_time.unwrap_or_default().plus_seconds(STALE_SECONDS))
}

struct Targets(Cache<()>);

impl Controller for Targets {
    type Key = Key;

    async fn plan(&self, key: &Key) -> Result<Plan, ApiError> {
        let Some(pod) = self.0.get(key) else { return Ok(Plan::default()) };
        Ok(plan(pod.object.decode()?, Time::now()))
    }
}

pub(super) fn plan(pod: Pod, now: Time) -> Plan {
    match stale_at(&pod) {
        Some(due) if due <= now => {
            Plan::default().then([Action::update_status(with_condition(pod, DISRUPTION_TARGET, "False", "", "", now))])
        }
        later => Plan::default().wake_at(later),
    }
}
