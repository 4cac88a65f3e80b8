//! Deletes finished Jobs whose time to live has passed.

use coracle_api::batch::Job;
use coracle_api::{ApiError, Kind, Object, Time};
use coracle_client::{Cache, Key, Selection};

use crate::executor::{Controller, Executor};
use crate::plan::{Action, Plan, Propagation};

pub async fn run(executor: Executor) {
    let jobs = executor.informers.cache(Selection::all(), expires_at);
    let queue = crate::queue_of(&jobs);
    executor.run(Expiring(jobs), queue).await;
}

pub(super) fn expires_at(job: &Job) -> Option<Time> {
    let seconds = job.spec.ttl_seconds_after_finished.filter(|_| job.metadata.deletion_timestamp.is_none())?;
    Some(super::ending(&job.status)?.last_transition_time?.plus_seconds(seconds.into()))
}

struct Expiring(Cache<Time>);

impl Controller for Expiring {
    type Key = Key;

    async fn plan(&self, key: &Key) -> Result<Plan, ApiError> {
        Ok(self.0.get(key).map(|job| plan(&job.object, job.summary, Time::now())).unwrap_or_default())
    }
}

/// The deletion fails if the Job has changed, as when its time was extended at the last moment.
pub(super) fn plan(job: &Object, expires_at: Time, now: Time) -> Plan {
    if now < expires_at {
        return Plan::default().wake_at(Some(expires_at));
    }
    Plan::default().then([Action::delete_unchanged(Job::RESOURCE, job, Propagation::Foreground)])
}
