//! Keeps each StatefulSet's numbered pods and their volume claims.

mod claims;
mod identity;
mod plan;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use coracle_api::apps::StatefulSet;
use coracle_api::core::PersistentVolumeClaim;
use coracle_api::selector::Selector;
use coracle_api::{ApiError, Kind, Time};
use coracle_client::{Cache, Entry, Key, Selection};

use self::plan::Observed;
use crate::executor::{Controller, Executor};
use crate::ownership::{self, Members};
use crate::plan::Plan;
use crate::pods::PodState;
use crate::revisions;

pub async fn run(executor: Executor, pods: Arc<Members<PodState>>) {
    let informers = &executor.informers;
    let sets = informers.cache(Selection::all(), |set: &StatefulSet| ownership::selector(set.spec.selector.as_deref()));
    crate::first_entry(&sets).await;
    let queue = pods.wake_owners(StatefulSet::RESOURCE, &sets, |old, new| old != new);
    let revisions = revisions::watch::<StatefulSet>(informers, &queue, &sets);
    let claims = informers.cache_objects(PersistentVolumeClaim::RESOURCE, Selection::all(), |_| Some(()));
    crate::wake(&queue, &claims, possible_sets);

    // A pod may hold a name that a set needs without belonging to it.
    let (woken, known) = (queue.clone(), sets.clone());
    pods.cache.on_change(move |old, new| {
        let Some(pod) = old else { return };
        let Some((set, _)) = identity::split(pod.key.name()) else { return };
        let set = Key::new(pod.key.namespace(), set);
        if new.is_none() && known.get(&set).is_some() {
            woken.add(set);
        }
    });
    tokio::join!(sets.synced(), pods.cache.synced(), revisions.cache.synced(), claims.synced());
    executor.run(StatefulSets { sets, pods, revisions, claims }, queue).await;
}

/// A claim is named `TEMPLATE-SET-ORDINAL`, and both names may have hyphens of their own.
fn possible_sets(claim: &Entry<()>) -> Vec<Key> {
    let stem = identity::split(claim.key.name()).map_or("", |(stem, _)| stem);
    stem.match_indices('-').map(|(at, _)| Key::new(claim.key.namespace(), &stem[at + 1..])).collect()
}

struct StatefulSets {
    sets: Cache<Selector>,
    pods: Arc<Members<PodState>>,
    revisions: Arc<Members<()>>,
    claims: Cache<()>,
}

impl Controller for StatefulSets {
    type Key = Key;

    async fn plan(&self, key: &Key) -> Result<Plan, ApiError> {
        let Some(set) = self.sets.get(key) else { return Ok(Plan::default()) };
        let beside = |name: &str| Key::new(key.namespace(), name);
        let observed = Observed {
            set: set.object.decode()?,
            pods: self.pods.of(&set),
            revisions: self.revisions.of(&set),
            has_revision: &|name| self.revisions.cache.get(&beside(name)).is_some(),
            claim: &|name| self.claims.get(&beside(name)).map(|claim| claim.object.clone()),
        };
        Ok(plan::plan(observed, Time::now())?)
    }
}
