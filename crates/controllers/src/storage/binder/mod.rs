//! Binds claims and volumes to each other, hands claims to provisioners, and releases volumes.
//!
//! A volume's `claimRef` is written first, and is the one write that decides who gets it. All else follows from it.

mod claim;
pub mod recycler;
#[cfg(test)]
mod tests;
mod volume;

use coracle_api::core::{PersistentVolume, PersistentVolumeClaim};
use coracle_api::storage::StorageClass;
use coracle_api::{ApiError, Kind};
use coracle_client::{Cache, Client, Index, Key, Selection, WorkQueue};
use coracle_rules::storage::{class_of_claim, class_of_volume};

use super::{all_decoded, claim_of, decoded};
use crate::executor::{Controller, Executor};
use crate::plan::Plan;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Item {
    Claim(Key),
    Volume(Key),
}

/// What a claim looks for among volumes, and what a volume is found by.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Term {
    Named(String),
    ReservedFor(Key),
    FreeIn(String),
}

fn sought_by(claim: &PersistentVolumeClaim) -> Vec<Term> {
    let own = Term::ReservedFor(Key::new(&claim.metadata.namespace, &claim.metadata.name));
    match claim.spec.volume_name.as_str() {
        "" => vec![own, Term::FreeIn(class_of_claim(claim).into())],
        name => vec![own, Term::Named(name.into())],
    }
}

fn found_by(volume: &PersistentVolume) -> Vec<Term> {
    let holder = claim_of(volume).map_or_else(|| Term::FreeIn(class_of_volume(volume).into()), Term::ReservedFor);
    vec![holder, Term::Named(volume.metadata.name.clone())]
}

pub async fn run(executor: Executor) {
    let informers = &executor.informers;
    let claims = informers.cache(Selection::all(), |claim| Some(sought_by(claim)));
    let volumes = informers.cache(Selection::all(), |volume| Some(found_by(volume)));
    let classes = informers.cache_objects(StorageClass::RESOURCE, Selection::all(), |_| Some(()));
    let (seekers, found) = (claims.index(|it| it.summary.clone()), volumes.index(|it| it.summary.clone()));
    let unbound = claims.index(|claim| claim.summary.iter().any(|it| matches!(it, Term::FreeIn(_))).then_some(()));
    let queue = WorkQueue::default();

    let (woken, held) = (queue.clone(), found.clone());
    claims.on_change(move |old, new| {
        let Some(claim) = new.or(old) else { return };
        woken.add(Item::Claim(claim.key.clone()));
        held.get(&Term::ReservedFor(claim.key.clone())).iter().for_each(|it| woken.add(Item::Volume(it.key.clone())));
    });
    let woken = queue.clone();
    volumes.on_change(move |old, new| {
        let Some(volume) = new.or(old) else { return };
        woken.add(Item::Volume(volume.key.clone()));
        let concerned = volume.summary.iter().flat_map(|term| seekers.get(term));
        concerned.for_each(|claim| woken.add(Item::Claim(claim.key.clone())));
    });
    let woken = queue.clone();
    classes.on_change(move |_, _| unbound.get(&()).iter().for_each(|it| woken.add(Item::Claim(it.key.clone()))));

    tokio::join!(claims.synced(), volumes.synced(), classes.synced());
    let client = executor.client.clone();
    executor.run(Binder { client, claims, volumes, classes, found }, queue).await;
}

struct Binder {
    client: Client,
    claims: Cache<Vec<Term>>,
    volumes: Cache<Vec<Term>>,
    classes: Cache<()>,
    found: Index<Vec<Term>, Term>,
}

impl Controller for Binder {
    type Key = Item;

    async fn plan(&self, item: &Item) -> Result<Plan, ApiError> {
        match item {
            Item::Claim(key) => self.plan_claim(key).await,
            Item::Volume(key) => self.plan_volume(key).await,
        }
    }
}

impl Binder {
    async fn plan_claim(&self, key: &Key) -> Result<Plan, ApiError> {
        let Some(entry) = self.claims.get(key) else { return Ok(Plan::default()) };
        let claim: PersistentVolumeClaim = entry.object.decode()?;
        let mut volumes: Vec<_> = all_decoded(entry.summary.iter().flat_map(|term| self.found.get(term)).collect())?;
        let name = &claim.spec.volume_name;
        // That a claim has lost its volume, only the server can tell.
        if claim::is_complete(&claim) && !name.is_empty() && self.volumes.get(&Key::new("", name)).is_none() {
            volumes.extend(self.client.api::<PersistentVolume>("").get_opt(name).await?);
        }
        Ok(claim::plan(&claim, &volumes, &all_decoded(self.classes.list())?))
    }

    async fn plan_volume(&self, key: &Key) -> Result<Plan, ApiError> {
        let Some(volume) = decoded::<PersistentVolume, _>(self.volumes.get(key))? else { return Ok(Plan::default()) };
        let (Some(key), Some(wanted)) = (claim_of(&volume), &volume.spec.claim_ref) else {
            return Ok(volume::plan(&volume, None));
        };
        let is_it = |claim: &PersistentVolumeClaim| claim.metadata.uid == wanted.uid;
        let mut claim = decoded(self.claims.get(&key))?.filter(is_it);
        // A release may delete data, so the server is asked whether the claim is really gone.
        if claim.is_none() && !wanted.uid.is_empty() && !volume::is_released(&volume) && !wanted.name.is_empty() {
            claim = self.client.api(&wanted.namespace).get_opt(&wanted.name).await?.filter(is_it);
        }
        Ok(volume::plan(&volume, claim.as_ref()))
    }
}
