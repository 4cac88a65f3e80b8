//! Starts each CronJob's Jobs on schedule, and deletes those beyond its history limits.

mod plan;
#[cfg(test)]
mod tests;

use coracle_api::batch::CronJob;
use coracle_api::{ApiError, Kind, Time};
use coracle_client::{Cache, Index, Key, Selection};

use self::plan::{Observed, Run};
use crate::executor::{Controller, Executor};
use crate::ownership::controller_key;
use crate::plan::Plan;

pub async fn run(executor: Executor) {
    let cron_jobs = executor.informers.cache_objects(CronJob::RESOURCE, Selection::all(), |_| Some(()));
    crate::first_entry(&cron_jobs).await;
    let jobs = executor.informers.cache(Selection::all(), |job| Some(Run::of(job)));
    let by_owner = jobs.index(|job| job.object.meta().controller().map(|owner| owner.uid));
    let queue = crate::queue_of(&cron_jobs);
    crate::wake(&queue, &jobs, |job| controller_key(&job.object, CronJob::RESOURCE));
    tokio::join!(cron_jobs.synced(), jobs.synced());
    executor.run(CronJobs { cron_jobs, jobs, by_owner }, queue).await;
}

struct CronJobs {
    cron_jobs: Cache<()>,
    jobs: Cache<Run>,
    by_owner: Index<Run, String>,
}

impl Controller for CronJobs {
    type Key = Key;

    async fn plan(&self, key: &Key) -> Result<Plan, ApiError> {
        let Some(entry) = self.cron_jobs.get(key) else { return Ok(Plan::default()) };
        let mut jobs = self.by_owner.get(&entry.object.meta().uid().into());
        jobs.retain(|job| job.key.namespace() == key.namespace());
        let has_job = &|name: &str| self.jobs.get(&Key::new(key.namespace(), name)).is_some();
        Ok(plan::plan(&Observed { cron_job: entry.object.decode()?, jobs, has_job }, Time::now()))
    }
}
