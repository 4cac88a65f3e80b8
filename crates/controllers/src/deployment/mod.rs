//! Rolls each Deployment's pod template out through ReplicaSets.

mod history;
mod plan;
mod sizes;
mod status;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use coracle_api::apps::{Deployment, ReplicaSet};
use coracle_api::selector::Selector;
use coracle_api::{ApiError, Kind, Time};
use coracle_client::{Cache, Key, Selection, WorkQueue};

use self::plan::{Observed, Surroundings};
use crate::executor::{Controller, Executor};
use crate::ownership::{self, Members, controller_key};
use crate::plan::{Failure, Plan};
use crate::pods::PodState;

pub async fn run(executor: Executor, sets: Arc<Members<Selector>>, pods: Arc<Members<PodState>>) {
    let selector = |deployment: &Deployment| ownership::selector(deployment.spec.selector.as_deref());
    let deployments = executor.informers.cache(Selection::all(), selector);
    let queue = sets.wake_owners(Deployment::RESOURCE, &deployments, |_, _| true);
    wake_when_a_pod_stops(&pods.cache, sets.cache.clone(), queue.clone());
    tokio::join!(deployments.synced(), sets.cache.synced(), pods.cache.synced());
    executor.run(Deployments { deployments, sets, pods }, queue).await;
}

/// The Recreate strategy waits for terminating pods, which no set's status counts.
fn wake_when_a_pod_stops(pods: &Cache<PodState>, sets: Cache<Selector>, queue: WorkQueue<Key>) {
    pods.on_change(move |old, new| {
        let stopped = old.filter(|old| !old.summary.finished && new.is_none_or(|new| new.summary.finished));
        let set = stopped.and_then(|pod| sets.get(&controller_key(&pod.object, ReplicaSet::RESOURCE)?));
        if let Some(deployment) = set.and_then(|set| controller_key(&set.object, Deployment::RESOURCE)) {
            queue.add(deployment);
        }
    });
}

struct Deployments {
    deployments: Cache<Selector>,
    sets: Arc<Members<Selector>>,
    pods: Arc<Members<PodState>>,
}

impl Controller for Deployments {
    type Key = Key;

    async fn plan(&self, key: &Key) -> Result<Plan, ApiError> {
        let Some(entry) = self.deployments.get(key) else { return Ok(Plan::default()) };
        let observed = Observed { deployment: entry.object.decode()?, sets: self.sets.of(&entry) };
        Ok(plan::plan(&observed, self, Time::now())?)
    }

    async fn report(&self, key: &Key, failure: &Failure) -> Result<Plan, ApiError> {
        let Some(entry) = self.deployments.get(key) else { return Ok(Plan::default()) };
        Ok(plan::report(entry.object.decode()?, failure, Time::now()))
    }
}

impl Surroundings for Deployments {
    fn has_set(&self, key: &Key) -> bool {
        self.sets.cache.get(key).is_some()
    }

    fn has_unfinished_pods(&self, set: &ReplicaSet) -> bool {
        self.pods.controlled_by(&set.metadata.namespace, &set.metadata.uid).iter().any(|pod| !pod.summary.finished)
    }
}
