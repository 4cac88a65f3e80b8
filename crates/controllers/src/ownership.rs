//! Owners that select their members by label, as a ReplicaSet does its pods.

use std::sync::Arc;

use coracle_api::meta::{LabelSelector, OwnerReference};
use coracle_api::selector::Selector;
use coracle_api::table::Resource;
use coracle_api::{Kind, Object};
use coracle_client::{Cache, Entry, Index, Key, WorkQueue};

use crate::labels::{Labelled, Selectors};
use crate::plan::{Action, Plan};

/// The reference that makes `owner` the controller of another object.
pub fn controlled_by<K: Kind>(owner: &K) -> OwnerReference {
    OwnerReference {
        api_version: K::RESOURCE.api_version().into(),
        kind: K::RESOURCE.kind.into(),
        name: owner.metadata().name.clone(),
        uid: owner.metadata().uid.clone(),
        controller: Some(true),
        block_owner_deletion: Some(true),
    }
}

/// The key of the object's controller, if that is of `resource`'s kind.
pub fn controller_key(object: &Object, resource: &Resource) -> Option<Key> {
    let controller = object.meta().controller().filter(|controller| controller.kind == resource.kind)?;
    Some(Key::new(object.namespace(), &controller.name))
}

pub fn group_of(owner: &OwnerReference) -> &str {
    owner.api_version.split_once('/').map_or("", |(group, _)| group)
}

/// An owner's selector as its summary. Validation refuses one that is missing, faulty or would take everything.
pub fn selector(selector: Option<&LabelSelector>) -> Option<Selector> {
    Selector::try_from(selector?).ok().filter(|selector| !selector.is_empty())
}

/// Whether a change to a member could change whose member it is.
pub fn may_change_hands(old: &Object, new: &Object) -> bool {
    !old.meta().labels().eq(new.meta().labels()) || old.meta().controller() != new.meta().controller()
}

/// A cache of possible members, indexed by who controls them.
pub struct Members<S> {
    pub cache: Cache<S>,
    by_controller: Index<S, String>,
    orphans: Labelled<S>,
}

impl<S: Send + Sync + 'static> Members<S> {
    pub fn new(cache: Cache<S>) -> Arc<Self> {
        let by_controller = cache.index(|entry| entry.object.meta().controller().map(|controller| controller.uid));
        let orphans = Labelled::new(&cache, |entry| entry.object.meta().controller().is_none());
        Arc::new(Self { cache, by_controller, orphans })
    }

    pub fn controlled_by(&self, namespace: &str, uid: &str) -> Vec<Arc<Entry<S>>> {
        let mut members = self.by_controller.get(&uid.into());
        members.retain(|member| member.key.namespace() == namespace);
        members
    }

    /// What the owner controls, and what it could adopt.
    pub fn of(&self, owner: &Entry<Selector>) -> Claims<S> {
        let namespace = owner.key.namespace();
        let controlled = self.controlled_by(namespace, owner.object.meta().uid());
        Claims {
            controlled,
            orphans: self.orphans.matching(namespace, &owner.summary),
            selector: owner.summary.clone(),
        }
    }

    /// Queues an owner when it changes, when a member comes or goes, and when a member changes in a way that `matters`.
    pub fn wake_owners(
        &self,
        resource: &'static Resource,
        owners: &Cache<Selector>,
        matters: fn(&S, &S) -> bool,
    ) -> WorkQueue<Key> {
        let queue = crate::queue_of(owners);
        self.wake_on_changes(&queue, resource, owners, matters);
        queue
    }

    /// The same without the owner's own changes, for an owner's second kind of member.
    pub fn wake_on_changes(
        &self,
        queue: &WorkQueue<Key>,
        resource: &'static Resource,
        owners: &Cache<Selector>,
        matters: fn(&S, &S) -> bool,
    ) {
        let (woken, selectors) = (queue.clone(), Selectors::new(owners));
        self.cache.on_change(move |old, new| {
            if let Some((old, new)) = old.zip(new)
                && !matters(&old.summary, &new.summary)
                && !may_change_hands(&old.object, &new.object)
            {
                return;
            }
            let controllers = old.into_iter().chain(new).filter_map(|member| controller_key(&member.object, resource));
            let orphan = new.filter(|member| member.object.meta().controller().is_none());
            let adopters = orphan.into_iter().flat_map(|orphan| selectors.selecting(&orphan.object));
            controllers.chain(adopters).for_each(|key| woken.add(key));
        });
    }
}

pub struct Claims<S> {
    pub selector: Selector,
    pub controlled: Vec<Arc<Entry<S>>>,
    /// Those that match and have no controller.
    pub orphans: Vec<Arc<Entry<S>>>,
}

impl<S> Claims<S> {
    /// Releases members that do not match and adopts orphans. An owner settles this before it counts its members.
    pub fn settle<K: Kind>(&self, owner: &K, members: &'static Resource) -> Option<Plan> {
        if owner.metadata().deletion_timestamp.is_some() {
            return None;
        }
        let uid = &owner.metadata().uid;
        let strays = self.controlled.iter().filter(|member| !self.selector.matches_object(&member.object));
        let releases = strays.map(|stray| Action::disown(members, &stray.object, uid));
        let adopt = |orphan: &Object| {
            let others = orphan.meta().owner_references().filter(|other| other.uid != *uid);
            Action::set_owners(members, orphan, others.chain([controlled_by(owner)]).collect())
        };
        let orphans = self.orphans.iter().map(|orphan| &orphan.object);
        let adoptions: Vec<_> = orphans.filter(|it| it.meta().deletion_timestamp().is_none()).map(adopt).collect();
        // The garbage collector may have just made these orphans, for a deletion that our cache has yet to see.
        let confirmation = (!adoptions.is_empty()).then(|| Action::confirm_alive(owner));
        let plan = Plan::default().then(releases).then(confirmation).then(adoptions);
        (!plan.stages.is_empty()).then_some(plan)
    }
}
