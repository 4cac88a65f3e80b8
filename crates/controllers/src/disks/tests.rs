use coracle_api::Object;
use coracle_api::core::{PersistentVolume, PersistentVolumeClaim};
use coracle_api::storage::StorageClass;
use coracle_rules::storage::disks::{Errand, Order, Reply, is_growing};
use coracle_rules::storage::{annotation, default_class};
use serde_json::json;

use super::errands::Desk;
use super::provision::Site;
use super::*;
use crate::plan::{Operation, Plan};
use crate::testing::{NOW, World, outline};

type Claim = PersistentVolumeClaim;

fn desk(order: Option<Order>, reply: Option<Reply>) -> Desk {
    Desk { node: "n".into(), disk: "v".into(), errand: order.map(|order| Errand { order: Some(order), reply }) }
}

/// Carries out all but the orders, and returns those. A cleared desk is `null`.
fn carry_out(world: &mut World, mut plan: Plan) -> String {
    let to_node = plan.stages.iter_mut().flat_map(|it| it.extract_if(.., |it| it.target.resource.plural == "nodes"));
    let orders = String::from_iter(to_node.map(|action| match action.operation {
        Operation::Merge(patch) => patch["metadata"]["annotations"]["order.disk.coracle.dev/v"].to_string(),
        other => panic!("{other:?}"),
    }));
    world.carry_out(plan);
    orders.replace('"', "")
}

/// The claim `c` asks for 10 bytes, and the node replies to the order for them.
fn provide(reply: Option<Reply>) -> (World, String) {
    let (mut world, spec) = (World::default(), json!({"resources": {"requests": {"storage": "10"}}}));
    world.add::<Claim>(
        json!({"metadata": {"name": "c", "annotations": {annotation::SELECTED_NODE: "n"}}, "spec": spec}),
    );
    let order = reply.as_ref().map(|_| Order::Create { bytes: 10, is_block: false, source: None });
    let plan =
        provision::plan(&world.get("c"), &furnish::class(&[]), Ok(Site { desk: desk(order, reply), source: None }));
    let orders = carry_out(&mut world, plan);
    (world, orders)
}

#[test]
fn a_volume_exists_only_once_its_disk_does_and_a_node_that_cannot_make_it_is_given_up() {
    for (reply, expected) in [
        (None, ("create 10 filesystem", 0, 1, "")),
        (Some(Reply::Failed("no mkfs.ext4".into())), ("", 0, 1, "On n: no mkfs.ext4")),
        (Some(Reply::Infeasible("too large".into())), ("", 0, 0, "On n: too large")),
        (Some(Reply::Done(16)), ("null", 1, 1, "Successfully provisioned volume v on the node n")),
    ] {
        let (world, orders) = provide(reply);
        let (volumes, selected) =
            (world.all::<PersistentVolume>().len(), world.get::<Claim>("c").metadata.annotations.len());
        assert_eq!((&*orders, volumes, selected, &*world.events.concat()), expected);
    }
}

#[test]
fn a_disk_that_was_made_for_nothing_is_deleted_and_no_other() {
    let (create, grow) =
        (Order::Create { bytes: 1, is_block: true, source: None }, Order::Grow { bytes: 1, is_block: true });
    for (order, reply, expected) in [
        (create, None, "delete"),
        (grow, None, "null"),
        (Order::Delete, None, ""),
        (Order::Delete, Some(Reply::Done(0)), "null"),
    ] {
        assert_eq!(
            carry_out(&mut World::default(), Plan::default().then(desk(Some(order), reply).discard())),
            expected
        );
    }
}

#[test]
fn a_failed_expansion_is_recovered_by_asking_for_less() {
    let (mut world, _) = provide(Some(Reply::Done(10)));
    world.patch::<Claim>(
        "c",
        json!({"spec": {"volumeName": "v"}, "status": {"phase": "Bound", "capacity": {"storage": "10"}}}),
    );
    let mut step = |size: u64, reply: Option<Reply>| {
        world.patch::<Claim>("c", json!({"spec": {"resources": {"requests": {"storage": size.to_string()}}}}));
        let desk = desk(reply.as_ref().map(|_| Order::Grow { bytes: size, is_block: false }), reply);
        let plan = resize::plan(&world.get("v"), Some(&world.get("c")), &desk);
        let (orders, claim) = (carry_out(&mut world, plan), world.get::<Claim>("c"));
        let (status, volume) = (&claim.status, world.get::<PersistentVolume>("v").spec.capacity["storage"]);
        let stage = String::from_iter(status.allocated_resource_statuses.values().cloned());
        let sizes = [status.allocated_resources["storage"], volume, status.capacity["storage"]];
        let conditions = Vec::from_iter(status.conditions.iter().map(|it| it.r#type.as_str())).join("+");
        (format!("{orders}; {stage} {conditions} {}", sizes.map(|it| it.to_string()).join(" ")), is_growing(&claim))
    };
    for (size, reply, expected, holds_pods) in [
        (900, None, "grow 900 filesystem; ControllerResizeInProgress Resizing 900 10 10", true),
        (
            900,
            Some(Reply::Infeasible("no".into())),
            "; ControllerResizeInfeasible ControllerResizeError 900 10 10",
            false,
        ),
        (20, None, "grow 20 filesystem; ControllerResizeInProgress Resizing 20 10 10", true),
        (20, Some(Reply::Done(20)), "null;   20 20 20", false),
        (30, Some(Reply::AtNextMount), "null; NodeResizePending FileSystemResizePending 30 30 20", false),
        (25, None, "; NodeResizePending FileSystemResizePending 30 30 20", false),
    ] {
        assert_eq!(step(size, reply), (expected.into(), holds_pods));
    }
}

#[test]
fn data_is_deleted_only_under_the_policy_delete_and_only_once_no_claim_has_it() {
    let done = desk(Some(Order::Delete), Some(Reply::Done(0)));
    let (idle, freed) = (desk(None, None), "finalizers persistentvolumes/v []");
    for (policy, phase, is_deleted, desk, expected) in [
        ("Delete", "Bound", true, Some(&idle), ""),
        ("Delete", "Available", false, Some(&idle), ""),
        ("Retain", "Released", false, Some(&idle), ""),
        ("Retain", "Released", true, Some(&idle), freed),
        ("Delete", "Released", false, Some(&idle), "merge nodes/n"),
        ("Delete", "Released", false, Some(&done), &format!("{freed}; delete persistentvolumes/v; merge nodes/n")),
        ("Delete", "Released", false, None, ""),
        ("Delete", "Released", true, None, freed),
    ] {
        let mut volume = provide(Some(Reply::Done(10))).0.get::<PersistentVolume>("v");
        (volume.spec.persistent_volume_reclaim_policy, volume.status.phase) = (policy.into(), phase.into());
        volume.metadata.deletion_timestamp = is_deleted.then_some(*NOW);
        let plan = reclaim::plan(&Object::new(&volume), &volume, desk).unwrap_or_default();
        assert_eq!(outline(&plan), expected, "{policy} {phase} {is_deleted}");
    }
}

#[test]
fn the_built_in_class_is_the_default_while_no_other_is_unless_a_user_unmarks_it() {
    let mut other = furnish::class(&[]);
    other.metadata.name = "other".into();
    let is_default = |class: &StorageClass| default_class([class]).is_some();
    assert!(!is_default(&furnish::class(std::slice::from_ref(&other))));
    let stood_back = furnish::settle_default(&[furnish::class(&[]), other.clone()]).unwrap();
    assert!(!is_default(&stood_back) && furnish::settle_default(&[stood_back.clone(), other]).is_none());
    let mut returned = furnish::settle_default(&[stood_back]).unwrap();
    assert!(is_default(&returned));
    returned.metadata.annotations.insert(annotation::DEFAULT_CLASS.into(), "false".into());
    assert_eq!(furnish::settle_default(&[returned]), None);
}
