//! Runs each Job's pods until enough of them have succeeded, and counts every pod exactly once.
//!
//! A pod carries a finalizer until it is counted. When it has ended, its uid is written to the status, then the
//! finalizer is removed, and then the uid is exchanged for a count. Each step can be repeated after a crash.

pub mod expiry;
mod ledger;
mod plan;
mod pod;
mod policy;
mod staffing;
pub mod strays;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use coracle_api::batch::{Job, JobCondition, JobStatus};
use coracle_api::selector::Selector;
use coracle_api::{ApiError, Kind, Time};
use coracle_client::{Cache, Key, Selection};

use self::pod::Attempt;
use crate::executor::{Controller, Executor};
use crate::ownership::Members;
use crate::plan::Plan;

const FINALIZER: &str = "batch.kubernetes.io/job-tracking";
pub const COMPLETE: &str = "Complete";
const FAILED: &str = "Failed";

pub async fn run(executor: Executor) {
    let jobs = executor.informers.cache(Selection::all(), |job: &Job| {
        let selector = job.spec.selector.as_deref().filter(|_| is_ours(job) && ending(&job.status).is_none());
        Selector::try_from(selector?).ok()
    });
    crate::first_entry(&jobs).await;
    let pods = Members::new(executor.informers.cache(Selection::all(), Attempt::of));
    let queue = pods.wake_owners(Job::RESOURCE, &jobs, |old, new| old != new);
    tokio::join!(jobs.synced(), pods.cache.synced());
    executor.run(Jobs { jobs, pods }, queue).await;
}

/// A Job may name another controller as its manager.
fn is_ours(job: &Job) -> bool {
    job.spec.managed_by.as_deref().is_none_or(|manager| manager == "kubernetes.io/job-controller")
}

fn condition<'a>(status: &'a JobStatus, r#type: &str) -> Option<&'a JobCondition> {
    status.conditions.iter().find(|it| it.r#type == r#type && it.status == "True")
}

/// The condition with which a Job has finished.
pub fn ending(status: &JobStatus) -> Option<&JobCondition> {
    condition(status, COMPLETE).or_else(|| condition(status, FAILED))
}

struct Jobs {
    /// Those that have yet to finish.
    jobs: Cache<Selector>,
    pods: Arc<Members<Attempt>>,
}

impl Controller for Jobs {
    type Key = Key;

    async fn plan(&self, key: &Key) -> Result<Plan, ApiError> {
        let Some(job) = self.jobs.get(key) else { return Ok(Plan::default()) };
        Ok(plan::plan(&job.object.decode()?, &self.pods.of(&job), Time::now()))
    }
}
