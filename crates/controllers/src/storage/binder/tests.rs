use coracle_rules::storage::annotation;
use serde_json::{Value, json};

use super::*;
use crate::testing::{World, merged};

type Claim = PersistentVolumeClaim;

fn add_volume(world: &mut World, name: &str, size: &str, patch: Value) {
    let spec = json!({"capacity": {"storage": size}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": "/a"}});
    world.add::<PersistentVolume>(merged(json!({"metadata": {"name": name}, "spec": spec}), patch));
}

fn add_claim(world: &mut World, name: &str, spec: Value) {
    let spec = merged(json!({"resources": {"requests": {"storage": "2"}}, "accessModes": ["ReadWriteOnce"]}), spec);
    world.add::<Claim>(json!({"metadata": {"name": name}, "spec": spec, "status": {"phase": "Pending"}}));
}

/// Plans until nothing is left to do, and gives each claim's and each volume's phase and partner.
fn settled(world: &mut World) -> String {
    world.settle(|world| {
        let (claims, volumes) = (world.all::<Claim>(), world.all::<PersistentVolume>());
        let holder = |volume: &PersistentVolume| {
            claims.iter().find(|claim| volume.spec.claim_ref.as_ref().is_some_and(|it| it.uid == claim.metadata.uid))
        };
        let plans = volumes.iter().map(|it| volume::plan(it, holder(it)));
        let mut plans = plans.chain(claims.iter().map(|it| claim::plan(it, &volumes, &world.all())));
        plans.find(|plan| !plan.stages.is_empty()).unwrap_or_default()
    });
    let claims = world.all::<Claim>().into_iter().map(|it| [it.metadata.name, it.status.phase, it.spec.volume_name]);
    let volumes = world.all::<PersistentVolume>().into_iter();
    let volumes = volumes.map(|it| [it.metadata.name, it.status.phase, it.spec.claim_ref.unwrap_or_default().name]);
    Vec::from_iter(claims.chain(volumes).map(|parts| parts.join(" ").trim().to_owned())).join(", ")
}

fn remark(world: &World, name: &str) -> String {
    let plan = claim::plan(&world.get(name), &world.all(), &world.all());
    plan.warning.or(plan.notice).map(|note| format!("{}: {}", note.reason, note.message)).unwrap_or_default()
}

#[test]
fn a_claim_gets_the_smallest_volume_that_suits_it_and_no_volume_is_given_twice() {
    let mut world = World::default();
    add_volume(&mut world, "block", "2", json!({"spec": {"volumeMode": "Block"}}));
    add_volume(&mut world, "classy", "2", json!({"spec": {"storageClassName": "other"}}));
    add_volume(&mut world, "good", "3", json!({}));
    add_volume(&mut world, "large", "9", json!({}));
    add_volume(&mut world, "tiny", "1", json!({}));
    ["a", "b", "c"].into_iter().for_each(|name| add_claim(&mut world, name, json!({})));
    let volumes = "block Available, classy Available, good Bound a, large Bound b, tiny Available";
    assert_eq!(settled(&mut world), format!("a Bound good, b Bound large, c Pending, {volumes}"));
    assert_eq!(world.get::<Claim>("a").status.capacity["storage"].value(), 3);
    assert!(remark(&world, "c").starts_with("FailedBinding: no persistent volumes available"));
}

#[test]
fn reservations_on_either_side_are_honoured() {
    let mut world = World::default();
    add_volume(&mut world, "kept", "9", json!({"spec": {"claimRef": {"namespace": "ns", "name": "b"}}}));
    add_volume(&mut world, "tiny", "1", json!({}));
    add_claim(&mut world, "a", json!({"volumeName": "kept"}));
    add_claim(&mut world, "c", json!({"volumeName": "tiny"}));
    assert_eq!(settled(&mut world), "a Pending kept, c Pending tiny, kept Available b, tiny Available");
    assert!(remark(&world, "a").contains("already bound to a different claim"));
    assert!(remark(&world, "c").ends_with("requested PV is too small"));
    add_claim(&mut world, "b", json!({}));
    assert!(settled(&mut world).contains("b Bound kept"));
}

#[test]
fn a_volume_whose_claim_is_gone_follows_its_policy_and_is_not_given_to_a_namesake() {
    let made = json!({"annotations": {annotation::PROVISIONED_BY: "example.com/disks"}});
    for (policy, metadata, phase) in [
        ("Retain", json!({}), "Released"),
        ("Delete", made, "Released"),
        ("Delete", json!({}), "Failed"),
        ("Recycle", json!({}), "Released"),
    ] {
        let mut world = World::default();
        add_volume(
            &mut world,
            "v",
            "2",
            json!({"metadata": metadata, "spec": {"persistentVolumeReclaimPolicy": policy}}),
        );
        add_claim(&mut world, "a", json!({}));
        settled(&mut world);
        add_claim(&mut world, "a", json!({}));
        world.edit("a", |claim: &mut Claim| claim.metadata.uid = "later".into());
        assert_eq!(settled(&mut world), format!("a Pending, v {phase} a"));
        world.edit("v", |volume: &mut PersistentVolume| volume.spec.claim_ref = None);
        assert_eq!(settled(&mut world), "a Bound v, v Bound a");
    }
}

#[test]
fn a_claim_is_lost_with_its_volume_and_found_again() {
    let mut world = World::default();
    add_volume(&mut world, "v", "2", json!({}));
    add_claim(&mut world, "a", json!({}));
    settled(&mut world);
    world.remove::<PersistentVolume>("v");
    assert_eq!(settled(&mut world), "a Lost v");
    add_volume(&mut world, "v", "2", json!({}));
    assert_eq!(settled(&mut world), "a Bound v, v Bound a");
}

#[test]
fn a_second_volume_for_a_bound_claim_is_freed_or_released() {
    let mut world = World::default();
    add_volume(&mut world, "v", "2", json!({}));
    add_claim(&mut world, "a", json!({}));
    settled(&mut world);
    let spec =
        json!({"claimRef": {"namespace": "ns", "name": "a", "uid": "a"}, "persistentVolumeReclaimPolicy": "Delete"});
    for (name, key) in [("w", annotation::BOUND_BY_CONTROLLER), ("x", annotation::PROVISIONED_BY)] {
        add_volume(&mut world, name, "2", json!({"metadata": {"annotations": {key: "yes"}}, "spec": spec}));
    }
    assert_eq!(settled(&mut world), "a Bound v, v Bound a, w Available, x Released a");
}

#[test]
fn a_later_default_class_applies_and_its_claims_wait_for_the_scheduler_and_then_for_the_driver() {
    let mut world = World::default();
    add_claim(&mut world, "a", json!({}));
    add_claim(&mut world, "none", json!({"storageClassName": ""}));
    add_volume(&mut world, "v", "2", json!({"spec": {"storageClassName": "ebs"}}));
    let metadata = json!({"name": "ebs", "annotations": {annotation::DEFAULT_CLASS: "true"}});
    let mode = "WaitForFirstConsumer";
    world.add::<StorageClass>(
        json!({"metadata": metadata, "provisioner": "kubernetes.io/aws-ebs", "volumeBindingMode": mode}),
    );
    assert_eq!(settled(&mut world), "a Pending, none Pending, v Available");
    assert_eq!(["a", "none"].map(|name| class_of_claim(&world.get(name)).to_owned()), ["ebs", ""]);
    assert!(remark(&world, "a").starts_with(mode));

    world.patch::<Claim>("a", json!({"metadata": {"annotations": {annotation::SELECTED_NODE: "n"}}}));
    settled(&mut world);
    let annotations = world.get::<Claim>("a").metadata.annotations;
    assert_eq!([annotation::PROVISIONER, annotation::MIGRATED_TO].map(|key| &annotations[key]), ["ebs.csi.aws.com"; 2]);
}

#[test]
fn a_larger_request_is_left_to_the_drivers_resizer_and_the_capacity_to_the_node() {
    let mut world = World::default();
    let spec =
        json!({"hostPath": null, "awsElasticBlockStore": {"volumeID": "vol-1"}, "volumeAttributesClassName": "fast"});
    add_volume(&mut world, "v", "2", json!({"spec": spec}));
    add_claim(&mut world, "a", json!({"volumeAttributesClassName": "fast"}));
    settled(&mut world);
    world.patch::<Claim>("a", json!({"spec": {"resources": {"requests": {"storage": "5"}}}}));
    settled(&mut world);
    assert!(remark(&world, "a").starts_with("ExternalExpanding"));
    world.patch::<PersistentVolume>("v", json!({"spec": {"capacity": {"storage": "5"}}}));
    settled(&mut world);
    let Claim { metadata, status, .. } = world.get("a");
    assert_eq!(
        (&*metadata.annotations[annotation::RESIZER], status.capacity["storage"].value()),
        ("ebs.csi.aws.com", 2)
    );
    assert_eq!(status.current_volume_attributes_class_name.as_deref(), Some("fast"));
}
