use coracle_api::Kind;
use coracle_api::core::Pod;
use coracle_client::Discovery;
use serde_json::json;

use super::*;
use crate::testing::{NOW, ago, object, outline};

#[derive(Clone, Copy)]
enum Life {
    Alive(&'static [&'static str]),
    Deleted(&'static [&'static str]),
}

use Life::{Alive, Deleted};

/// An owner's name ends in `!` if the reference blocks its deletion.
fn pod(name: &str, life: Life, owners: &[&str]) -> Object {
    let reference = |owner: &&str| {
        let name = owner.trim_end_matches('!');
        json!({"name": name, "uid": name, "blockOwnerDeletion": owner.ends_with('!')})
    };
    let (finalizers, deleted) = match life {
        Alive(finalizers) => (finalizers, None),
        Deleted(finalizers) => (finalizers, Some(ago(0))),
    };
    let owners = Vec::from_iter(owners.iter().map(reference));
    let metadata =
        json!({"name": name, "ownerReferences": owners, "finalizers": finalizers, "deletionTimestamp": deleted});
    object::<Pod>(json!({"metadata": metadata}))
}

/// The plan for an object `x` whose owners are `a` and `b`, as far as they have a state.
fn plan_for(life: Life, states: &[Owner], dependents: &[Object]) -> Plan {
    let kind = Discovery::built_in().resources.into_iter().find(|served| served.kind == "Pod").unwrap();
    let object = pod("x", life, &["a!", "b"][..states.len()]);
    let owners = object.meta().owner_references().zip(states.iter().copied()).collect();
    let dependents =
        dependents.iter().map(|it| Dependent { resource: kind.name.clone(), object: it.clone() }).collect();
    plan::plan(&Observed { kind: &kind, object: &object, owners, dependents }, *NOW)
}

#[test]
fn an_object_is_deleted_only_when_no_owner_is_left() {
    let cases: [(Life, &[Owner], &str); 10] = [
        (Alive(&[]), &[], ""),
        (Alive(&[]), &[Owner::Present], ""),
        (Alive(&[]), &[Owner::OfUnknownKind], ""),
        (Alive(&[]), &[Owner::Gone, Owner::OutOfReach], ""),
        (Alive(&[]), &[Owner::Gone, Owner::Present], "owners pods/x [b]"),
        (Alive(&[]), &[Owner::Waiting, Owner::Unwatched], "owners pods/x [b]"),
        (Alive(&[]), &[Owner::Gone, Owner::Waiting], "delete pods/x Background"),
        (Alive(&["orphan"]), &[Owner::Gone], "delete pods/x Orphan"),
        (Alive(&["foregroundDeletion"]), &[Owner::Gone], "delete pods/x Foreground"),
        (Deleted(&["other"]), &[Owner::Gone], ""),
    ];
    for (life, owners, expected) in cases {
        assert_eq!(outline(&plan_for(life, owners, &[])), expected, "{owners:?}");
    }
}

#[test]
fn foreground_deletion_passes_down_and_breaks_circles() {
    let below = |life| outline(&plan_for(Alive(&[]), &[Owner::Waiting], &[pod("d", life, &["x!"])]));
    assert_eq!(below(Alive(&[])), "delete pods/x Foreground");
    assert_eq!(below(Deleted(&["foregroundDeletion"])), "owners pods/x [a]");
}

#[test]
fn foreground_deletion_waits_only_for_dependents_that_block_it() {
    let with =
        |owners| outline(&plan_for(Deleted(&["foregroundDeletion", "other"]), &[], &[pod("d", Alive(&[]), owners)]));
    assert_eq!(with(&["x!"]), "");
    assert_eq!(with(&["x", "y!"]), "finalizers pods/x [other]");
}

#[test]
fn dependents_are_orphaned_before_their_owner_goes() {
    let plan = plan_for(Deleted(&["orphan"]), &[], &[pod("d", Alive(&[]), &["x!", "y"]), pod("e", Alive(&[]), &["x"])]);
    assert_eq!(outline(&plan), "owners pods/d [y], owners pods/e []; finalizers pods/x []");
}

#[test]
fn an_owner_that_no_watch_shows_is_asked_for_again_and_an_impossible_one_is_warned_of() {
    assert_eq!(plan_for(Alive(&[]), &[Owner::Present], &[]).wake_at, None);
    assert_eq!(plan_for(Alive(&[]), &[Owner::Unwatched], &[]).wake_at, Some(NOW.plus_seconds(60)));
    assert_eq!(plan_for(Alive(&[]), &[Owner::OutOfReach], &[]).warning.unwrap().reason, "OwnerRefInvalidNamespace");
}

#[test]
fn an_owner_does_not_wait_for_dependents_that_wait_for_it() {
    let waiting = Deleted(&["foregroundDeletion"]);
    let awaited = |objects: &[Object]| {
        let dependents_of = |owner: &Object| {
            let owned = objects.iter().filter(|it| it.meta().owner_references().any(|it| it.name == owner.name()));
            owned.map(|it| Dependent { resource: Pod::RESOURCE.into(), object: it.clone() }).collect()
        };
        String::from_iter(plan::outside_circles(&objects[0], dependents_of).iter().map(|it| it.object.name()))
    };
    assert_eq!(awaited(&[pod("x", waiting, &["x!"])]), "");
    assert_eq!(awaited(&[pod("x", waiting, &["b!"]), pod("a", waiting, &["x!"]), pod("b", waiting, &["a!"])]), "");
    assert_eq!(awaited(&[pod("x", waiting, &["a!"]), pod("a", Alive(&[]), &["x!"])]), "a");
    assert_eq!(awaited(&[pod("x", waiting, &[]), pod("a", waiting, &["x!", "b!"]), pod("b", waiting, &["a!"])]), "a");
}
