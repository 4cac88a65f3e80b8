//! Deletes objects whose owners are gone, and carries out foreground and orphaning deletions.

mod plan;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use coracle_api::meta::OwnerReference;
use coracle_api::request::ResourceName;
use coracle_api::{ApiError, Object, Time};
use coracle_client::{Client, Key, Selection, Served, WorkQueue};
use futures_util::future::try_join_all;

use self::plan::{Dependent, Duty, Observed, Owner};
use crate::catalog::{Catalog, Observer};
use crate::executor::{Controller, Executor};
use crate::ownership::group_of;
use crate::plan::Plan;

type Item = (ResourceName, Key);

/// The objects to look at.
#[derive(Clone, Default)]
pub struct Suspects(WorkQueue<Item>);

pub async fn run(executor: Executor, catalog: Arc<Catalog>, suspects: Suspects) {
    catalog.synced().await;
    let client = executor.client.clone();
    executor.run(Collector { client, catalog }, suspects.0).await;
}

impl Observer for Suspects {
    fn changed(&self, catalog: &Catalog, resource: &ResourceName, old: Option<&Object>, new: Option<&Object>) {
        let Some(object) = new.or(old) else { return };
        let duty = new.and_then(Duty::of);
        let has_new_duty = duty.is_some() && duty != old.and_then(Duty::of);
        if new.is_none() || has_new_duty {
            cached_dependents(catalog, object).iter().for_each(|it| self.add(&it.resource, &it.object));
        }
        let owners =
            |object: Option<&Object>| Vec::from_iter(object.into_iter().flat_map(|it| it.meta().owner_references()));
        let (former_owners, owners) = (owners(old), owners(new));
        if has_new_duty || (new.is_some() && owners != former_owners && has_doubtful_owner(catalog, object)) {
            self.add(resource, object);
        }
        for left in former_owners.iter().filter(|former| !owners.contains(former)) {
            if let Some((resource, owner)) =
                cached_owner(catalog, object, left).filter(|(_, it)| Duty::of(it).is_some())
            {
                self.add(&resource, &owner);
            }
        }
    }

    /// An owner whose kind was unknown may be known now.
    fn resources_changed(&self, catalog: &Catalog) {
        for watched in catalog.watched() {
            let objects = watched.objects.list();
            let doubtful = objects.iter().filter(|entry| has_doubtful_owner(catalog, &entry.object));
            doubtful.for_each(|entry| self.add(&watched.served.name, &entry.object));
        }
    }
}

impl Suspects {
    fn add(&self, resource: &ResourceName, object: &Object) {
        self.0.add((resource.clone(), Key::of(object)));
    }
}

/// An owner is in the namespace of its dependent, or in none.
fn owner_namespace<'a>(kind: &Served, dependent: &'a Object) -> &'a str {
    if kind.namespaced { dependent.namespace() } else { "" }
}

fn cached_owner(catalog: &Catalog, dependent: &Object, owner: &OwnerReference) -> Option<(ResourceName, Object)> {
    let watched = catalog.find_watched(|it| it.kind == owner.kind && it.name.group == group_of(owner))?;
    let found = watched.objects.get(&Key::new(owner_namespace(&watched.served, dependent), &owner.name))?;
    (found.object.meta().uid() == owner.uid).then(|| (watched.served.name.clone(), found.object.clone()))
}

fn is_surely_present(catalog: &Catalog, dependent: &Object, owner: &OwnerReference) -> bool {
    cached_owner(catalog, dependent, owner).is_some_and(|(_, owner)| Duty::of(&owner) != Some(Duty::AwaitDependents))
}

fn has_doubtful_owner(catalog: &Catalog, object: &Object) -> bool {
    object.meta().owner_references().any(|owner| !is_surely_present(catalog, object, &owner))
}

fn cached_dependents(catalog: &Catalog, owner: &Object) -> Vec<Dependent> {
    let (uid, namespace, mut dependents) = (owner.meta().uid().to_owned(), owner.namespace(), Vec::new());
    for watched in catalog.watched() {
        let entries = watched.dependents.get(&uid).into_iter();
        let in_reach = entries.filter(|entry| namespace.is_empty() || entry.key.namespace() == namespace);
        dependents
            .extend(in_reach.map(|it| Dependent { resource: watched.served.name.clone(), object: it.object.clone() }));
    }
    dependents
}

struct Collector {
    client: Client,
    catalog: Arc<Catalog>,
}

impl Controller for Collector {
    type Key = Item;

    async fn plan(&self, (resource, key): &Item) -> Result<Plan, ApiError> {
        let watched = self.catalog.find_watched(|served| served.name == *resource);
        let Some((entry, watched)) = watched.and_then(|it| Some((it.objects.get(key)?, it))) else {
            return Ok(Plan::default());
        };
        let object = &entry.object;
        let dependents = match Duty::of(object) {
            Some(Duty::OrphanDependents) => self.live_dependents(object).await?,
            Some(Duty::AwaitDependents) => plan::outside_circles(object, |it| cached_dependents(&self.catalog, it)),
            None => cached_dependents(&self.catalog, object),
        };
        let owners = try_join_all(object.meta().owner_references().map(|owner| self.look_up(object, owner))).await?;
        Ok(plan::plan(&Observed { kind: &watched.served, object, owners, dependents }, Time::now()))
    }
}

impl Collector {
    /// A cache is believed when it has an owner. That one is gone, only the server can tell.
    async fn look_up(&self, dependent: &Object, owner: OwnerReference) -> Result<(OwnerReference, Owner), ApiError> {
        let state = match self.catalog.find_kind(group_of(&owner), &owner.kind) {
            _ if is_surely_present(&self.catalog, dependent, &owner) => Owner::Present,
            None => Owner::OfUnknownKind,
            Some(kind) if kind.namespaced && dependent.namespace().is_empty() => Owner::OutOfReach,
            Some(kind) => {
                let collection = self.client.collection(kind.name.clone(), owner_namespace(&kind, dependent));
                match collection.get_opt(&owner.name).await?.filter(|live| live.meta().uid() == owner.uid) {
                    None => Owner::Gone,
                    Some(live) if Duty::of(&live) == Some(Duty::AwaitDependents) => Owner::Waiting,
                    Some(_) => Owner::Unwatched,
                }
            }
        };
        Ok((owner, state))
    }

    /// A dependent that a lagging cache hid from orphaning would be deleted afterwards, so the server is asked.
    async fn live_dependents(&self, owner: &Object) -> Result<Vec<Dependent>, ApiError> {
        let mut dependents = Vec::new();
        for watched in self.catalog.watched() {
            let Served { name, namespaced, .. } = &watched.served;
            if !namespaced && !owner.namespace().is_empty() {
                continue;
            }
            let (mut objects, _) =
                self.client.collection(name.clone(), owner.namespace()).list(&Selection::all()).await?;
            objects.retain(|object| object.meta().owner_references().any(|it| it.uid == owner.meta().uid()));
            dependents.extend(objects.into_iter().map(|object| Dependent { resource: name.clone(), object }));
        }
        Ok(dependents)
    }
}
