//! Keeps the status of each PodDisruptionBudget, from which the server decides on evictions.

mod plan;
pub mod stale;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

use coracle_api::apps::{Deployment, ReplicaSet};
use coracle_api::autoscaling_v1::Scale;
use coracle_api::meta::OwnerReference;
use coracle_api::policy::PodDisruptionBudget;
use coracle_api::selector::Selector;
use coracle_api::{ApiError, Kind, Time};
use coracle_client::{Cache, Client, Entry, Key, Selection};

use self::plan::Observed;
use crate::catalog::Catalog;
use crate::executor::{Controller, Executor};
use crate::labels::{Labelled, Selectors};
use crate::ownership::{group_of, may_change_hands};
use crate::plan::Plan;
use crate::pods::PodState;

pub async fn run(executor: Executor, catalog: Arc<Catalog>, pods: Cache<PodState>) {
    // An empty selector takes every pod, and a missing one none.
    let budgets = executor.informers.cache(Selection::all(), |budget: &PodDisruptionBudget| {
        budget.spec.selector.as_deref().map_or_else(|| "none,!none".parse(), Selector::try_from).ok()
    });
    crate::first_entry(&budgets).await;
    let (queue, selectors) = (crate::queue_of(&budgets), Selectors::new(&budgets));
    let (labelled, woken) = (Labelled::new(&pods, |_| true), queue.clone());
    pods.on_change(move |old, new| {
        if old
            .zip(new)
            .is_none_or(|(old, new)| old.summary != new.summary || may_change_hands(&old.object, &new.object))
        {
            old.into_iter().chain(new).flat_map(|pod| selectors.selecting(&pod.object)).for_each(|key| woken.add(key));
        }
    });
    tokio::join!(budgets.synced(), pods.synced(), catalog.synced());
    let client = executor.client.clone();
    executor.run(Budgets { client, catalog, budgets, pods: labelled }, queue).await;
}

struct Budgets {
    client: Client,
    catalog: Arc<Catalog>,
    budgets: Cache<Selector>,
    pods: Labelled<PodState>,
}

impl Controller for Budgets {
    type Key = Key;

    async fn plan(&self, key: &Key) -> Result<Plan, ApiError> {
        let Some(entry) = self.budgets.get(key) else { return Ok(Plan::default()) };
        let (budget, pods) = (entry.object.decode()?, self.pods.matching(key.namespace(), &entry.summary));
        let scale = if plan::needs_scale(&budget) { self.total_scale(key.namespace(), &pods).await } else { Ok(0) };
        Ok(plan::plan(&Observed { budget, pods, scale: scale.map_err(|error| error.to_string()) }, Time::now()))
    }
}

impl Budgets {
    /// How many replicas the controllers of these pods ask for. The sets of one Deployment count as one.
    async fn total_scale(&self, namespace: &str, pods: &[Arc<Entry<PodState>>]) -> Result<i32, ApiError> {
        let controllers = pods.iter().filter_map(|pod| pod.object.meta().controller());
        let mut scales = BTreeMap::new();
        for owner in BTreeMap::from_iter(controllers.map(|owner| (owner.uid.clone(), owner))).into_values() {
            let owner = self.deployment_of(namespace, &owner).await?.unwrap_or(owner);
            let replicas = self.scale_of(namespace, &owner).await?;
            scales.insert(owner.uid, replicas);
        }
        Ok(scales.into_values().fold(0, i32::saturating_add))
    }

    async fn deployment_of(&self, namespace: &str, owner: &OwnerReference) -> Result<Option<OwnerReference>, ApiError> {
        if (group_of(owner), &*owner.kind) != (ReplicaSet::RESOURCE.group, ReplicaSet::RESOURCE.kind) {
            return Ok(None);
        }
        let set = self.client.collection(ReplicaSet::RESOURCE, namespace).get(&owner.name).await?;
        Ok(set.meta().controller().filter(|parent| parent.kind == Deployment::RESOURCE.kind))
    }

    async fn scale_of(&self, namespace: &str, owner: &OwnerReference) -> Result<i32, ApiError> {
        let no_scale = || ApiError::bad_request(format_args!("found no scale of {} {:?}", owner.kind, owner.name));
        let kind = self.catalog.find_kind(group_of(owner), &owner.kind).ok_or_else(no_scale)?;
        let scale = self.client.collection(kind.name, namespace).subresource("scale").get_opt(&owner.name).await?;
        Ok(scale.filter(|it| it.meta().uid() == owner.uid).ok_or_else(no_scale)?.decode::<Scale>()?.spec.replicas)
    }
}
