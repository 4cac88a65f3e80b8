//! Takes the tracking finalizer off pods that no Job will count, so that they can be deleted.

use coracle_api::batch::Job;
use coracle_api::core::Pod;
use coracle_api::{ApiError, Kind, Object};
use coracle_client::{Cache, Client, Entry, Key, Selection, WorkQueue};

use super::{FINALIZER, ending, is_ours};
use crate::executor::{Controller, Executor};
use crate::ownership::controller_key;
use crate::plan::{Action, Plan};

pub async fn run(executor: Executor) {
    let pods = executor.informers.cache_objects(Pod::RESOURCE, Selection::all(), |pod| {
        let is_tracked = pod.meta().finalizers().any(|it| it == FINALIZER);
        (is_tracked && pod.meta().controller().is_none_or(|it| it.kind == Job::RESOURCE.kind)).then_some(())
    });
    let jobs = executor.informers.cache(Selection::all(), |job| is_counting(job).then_some(()));
    let (queue, by_job) = (WorkQueue::default(), pods.index(|pod| controller_key(&pod.object, Job::RESOURCE)));
    let (woken, counting) = (queue.clone(), jobs.clone());
    pods.on_change(move |_, new| {
        new.filter(|pod| !has_cached_job(&counting, pod)).into_iter().for_each(|pod| woken.add(pod.key.clone()));
    });
    let woken = queue.clone();
    jobs.on_change(move |old, new| {
        let stopped = old.filter(|_| new.is_none());
        stopped.iter().flat_map(|job| by_job.get(&job.key)).for_each(|pod| woken.add(pod.key.clone()));
    });
    tokio::join!(pods.synced(), jobs.synced());
    let client = executor.client.clone();
    executor.run(Strays { client, pods, jobs }, queue).await;
}

fn is_counting(job: &Job) -> bool {
    !is_ours(job) || ending(&job.status).is_none()
}

fn has_cached_job(jobs: &Cache<()>, pod: &Entry<()>) -> bool {
    let job = controller_key(&pod.object, Job::RESOURCE).and_then(|key| jobs.get(&key));
    job.is_some_and(|job| pod.object.meta().controller().is_some_and(|it| it.uid == job.object.meta().uid()))
}

struct Strays {
    client: Client,
    pods: Cache<()>,
    jobs: Cache<()>,
}

impl Controller for Strays {
    type Key = Key;

    /// A cache is believed when it has the Job. That there is none, only the server can tell.
    async fn plan(&self, key: &Key) -> Result<Plan, ApiError> {
        let Some(pod) = self.pods.get(key).filter(|pod| !has_cached_job(&self.jobs, pod)) else {
            return Ok(Plan::default());
        };
        let job = match pod.object.meta().controller() {
            Some(owner) => self.client.api::<Job>(key.namespace()).get_opt(&owner.name).await?,
            None => None,
        };
        Ok(plan(&pod.object, job.as_ref()))
    }
}

/// `job` is the one that has the name of the pod's controller.
pub(super) fn plan(pod: &Object, job: Option<&Job>) -> Plan {
    let is_counted =
        |job: &Job| is_counting(job) && pod.meta().controller().is_some_and(|it| it.uid == job.metadata.uid);
    Plan::default()
        .then((!job.is_some_and(is_counted)).then(|| Action::remove_finalizer(Pod::RESOURCE, pod, FINALIZER)))
}
