//! Keeps the number of pods that each ReplicaSet or ReplicationController asks for.

mod kinds;
mod plan;
#[cfg(test)]
mod tests;
mod victims;
mod waking;

use std::marker::PhantomData;
use std::sync::Arc;

use coracle_api::apps::ReplicaSet;
use coracle_api::core::ReplicationController;
use coracle_api::selector::Selector;
use coracle_api::{ApiError, Object, Time};
use coracle_client::{Key, Selection};

use self::kinds::Replicated;
use self::plan::Observed;
use crate::executor::{Controller, Executor};
use crate::ownership::Members;
use crate::plan::{Failure, Plan};
use crate::pods::PodState;

pub async fn run_for_replication_controllers(executor: Executor, pods: Arc<Members<PodState>>) {
    let controllers = executor.informers.cache(Selection::all(), kinds::controller_selector);
    crate::first_entry(&controllers).await;
    run::<ReplicationController>(executor, Members::new(controllers), pods).await;
}

pub async fn run<K: Replicated>(executor: Executor, sets: Arc<Members<Selector>>, pods: Arc<Members<PodState>>) {
    let queue = waking::queue(K::RESOURCE, &sets.cache, &pods);
    tokio::join!(sets.cache.synced(), pods.cache.synced());
    executor.run(ReplicaSets::<K> { sets, pods, kind: PhantomData }, queue).await;
}

struct ReplicaSets<K> {
    kind: PhantomData<K>,
    sets: Arc<Members<Selector>>,
    pods: Arc<Members<PodState>>,
}

impl<K: Replicated> Controller for ReplicaSets<K> {
    type Key = Key;

    async fn plan(&self, key: &Key) -> Result<Plan, ApiError> {
        let Some(observed) = self.observe(key)? else { return Ok(Plan::default()) };
        Ok(plan::plan(&observed, || self.cousins(&observed.set), Time::now()))
    }

    async fn report(&self, key: &Key, failure: &Failure) -> Result<Plan, ApiError> {
        Ok(self.observe(key)?.map(|observed| plan::report(&observed, failure, Time::now())).unwrap_or_default())
    }
}

impl<K: Replicated> ReplicaSets<K> {
    fn observe(&self, key: &Key) -> Result<Option<Observed<K>>, ApiError> {
        let Some(set) = self.sets.cache.get(key) else { return Ok(None) };
        Ok(Some(Observed::new(set.object.decode()?, self.pods.of(&set))))
    }

    /// The active pods of the other sets of the same Deployment.
    fn cousins(&self, set: &ReplicaSet) -> Vec<Object> {
        let (namespace, owners) = (&set.metadata.namespace, set.metadata.owner_references.iter());
        let parent = owners.filter(|owner| owner.controller == Some(true));
        let siblings = parent.flat_map(|parent| self.sets.controlled_by(namespace, &parent.uid));
        siblings
            .filter(|sibling| sibling.object.meta().uid() != set.metadata.uid)
            .flat_map(|sibling| self.pods.controlled_by(namespace, sibling.object.meta().uid()))
            .filter(|pod| pod.summary.is_active())
            .map(|pod| pod.object.clone())
            .collect()
    }
}
