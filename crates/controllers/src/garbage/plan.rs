//! What follows for one object from its owners and its dependents.

use std::collections::HashSet;

use coracle_api::core::ObjectReference;
use coracle_api::meta::OwnerReference;
use coracle_api::request::ResourceName;
use coracle_api::{Object, Time};
use coracle_client::Served;

use crate::plan::{Action, Note, Plan, Propagation};

const ORPHAN: &str = "orphan";
const FOREGROUND: &str = "foregroundDeletion";
/// When to ask again about an owner whose deletion no watch may report.
const RECHECK_SECONDS: i64 = 60;

/// What the deletion of an object waits for the collector to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Duty {
    OrphanDependents,
    AwaitDependents,
}

impl Duty {
    pub fn of(object: &Object) -> Option<Self> {
        object.meta().deletion_timestamp().and_then(|_| Self::asked_for_by(object))
    }

    fn asked_for_by(object: &Object) -> Option<Self> {
        let has = |finalizer| object.meta().finalizers().any(|it| it == finalizer);
        has(ORPHAN).then_some(Self::OrphanDependents).or(has(FOREGROUND).then_some(Self::AwaitDependents))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    Present,
    /// Present on the server, but in no cache.
    Unwatched,
    /// Being deleted in the foreground.
    Waiting,
    Gone,
    OfUnknownKind,
    /// In a namespace, though its dependent is in none.
    OutOfReach,
}

pub struct Dependent {
    pub resource: ResourceName,
    pub object: Object,
}

pub struct Observed<'a> {
    pub kind: &'a Served,
    pub object: &'a Object,
    pub owners: Vec<(OwnerReference, Owner)>,
    pub dependents: Vec<Dependent>,
}

pub fn plan(observed: &Observed, now: Time) -> Plan {
    let Observed { kind, object, dependents, .. } = observed;
    let uid = object.meta().uid();
    let finish = |finalizer| Action::remove_finalizer(kind.name.clone(), object, finalizer);
    match Duty::of(object) {
        Some(Duty::OrphanDependents) => {
            let orphan = |it: &Dependent| Action::disown(it.resource.clone(), &it.object, uid);
            Plan::default().then(dependents.iter().map(orphan)).then([finish(ORPHAN)])
        }
        Some(Duty::AwaitDependents) => {
            let is_blocked = dependents.iter().any(|it| blocks(&it.object, object));
            Plan::default().then((!is_blocked).then(|| finish(FOREGROUND)))
        }
        None if object.meta().deletion_timestamp().is_some() || observed.owners.is_empty() => Plan::default(),
        None => follow_owners(observed, now),
    }
}

fn blocks(dependent: &Object, owner: &Object) -> bool {
    dependent.meta().owner_references().any(|it| it.uid == owner.meta().uid() && it.block_owner_deletion == Some(true))
}

/// The dependents of an owner that awaits them, without those that in turn wait for it and so would never go.
pub fn outside_circles(owner: &Object, dependents_of: impl Fn(&Object) -> Vec<Dependent>) -> Vec<Dependent> {
    let waits_for_owner = |start: &Object| {
        let (mut pending, mut seen) = (vec![start.clone()], HashSet::new());
        while let Some(next) = pending.pop() {
            if next.meta().uid() == owner.meta().uid() {
                return true;
            }
            if Duty::of(&next) == Some(Duty::AwaitDependents) && seen.insert(next.meta().uid().to_owned()) {
                pending.extend(dependents_of(&next).into_iter().map(|it| it.object).filter(|it| blocks(it, &next)));
            }
        }
        false
    };
    dependents_of(owner).into_iter().filter(|it| !waits_for_owner(&it.object)).collect()
}

fn follow_owners(observed: &Observed, now: Time) -> Plan {
    let Observed { kind, object, owners, dependents } = observed;
    let find = |state| owners.iter().find(|(_, it)| *it == state).map(|(reference, _)| reference);
    if let Some(owner) = find(Owner::OutOfReach) {
        return warn_of_namespace(observed, owner);
    }
    let plan = Plan::default().wake_at(find(Owner::Unwatched).map(|_| now.plus_seconds(RECHECK_SECONDS)));
    let set_owners = |owners| Action::set_owners(kind.name.clone(), object, owners);
    let delete = |propagation| Action::delete_unchanged(kind.name.clone(), object, propagation);

    let staying = owners.iter().filter(|(_, state)| !matches!(state, Owner::Gone | Owner::Waiting));
    let staying: Vec<_> = staying.map(|(reference, _)| reference.clone()).collect();
    if !staying.is_empty() {
        return plan.then((staying.len() < owners.len()).then(|| set_owners(staying)));
    }
    if find(Owner::Waiting).is_none() || dependents.is_empty() {
        return plan.then([delete(match Duty::asked_for_by(object) {
            Some(Duty::OrphanDependents) => Propagation::Orphan,
            Some(Duty::AwaitDependents) => Propagation::Foreground,
            None => Propagation::Background,
        })]);
    }
    // A dependent that waits as well may be waiting for this object in a circle, which is broken by not blocking.
    let may_be_circle = dependents.iter().any(|it| Duty::of(&it.object) == Some(Duty::AwaitDependents));
    if may_be_circle && owners.iter().any(|(reference, _)| reference.block_owner_deletion == Some(true)) {
        let unblock =
            |(it, _): &(OwnerReference, _)| OwnerReference { block_owner_deletion: Some(false), ..it.clone() };
        return plan.then([set_owners(owners.iter().map(unblock).collect())]);
    }
    plan.then([delete(Propagation::Foreground)])
}

fn warn_of_namespace(Observed { kind, object, .. }: &Observed, owner: &OwnerReference) -> Plan {
    let subject = ObjectReference {
        api_version: format!("{}/{}", kind.name.group, kind.name.version).trim_start_matches('/').into(),
        kind: kind.kind.clone(),
        name: object.name().into(),
        uid: object.meta().uid().into(),
        ..Default::default()
    };
    let message = format!("{} {:?} is namespaced, so it cannot own an object that is not", owner.kind, owner.name);
    Plan { warning: Some(Note::new("OwnerRefInvalidNamespace", message)), ..Plan::about(subject) }
}
