//! Has a node grow the disk of a claim that asks for more, and shows in the claim's status how far that has come.
//!
//! `allocatedResources` is the size that is being worked towards. It follows the request down again, which is how a
//! user recovers from an expansion that cannot succeed. A disk never shrinks.

use coracle_api::core::{ModifyVolumeStatus, PersistentVolume, PersistentVolumeClaim, PersistentVolumeClaimCondition};
use coracle_api::{Quantity, Time};
use coracle_client::reference_to;
use coracle_rules::storage::disks::{Order, RESIZE_ERROR, Reply};
use coracle_rules::storage::{DISK_DRIVER, STORAGE, capacity, is_block, request};

use super::errands::Desk;
use super::provision::{bytes, quantity};
use crate::plan::{Action, Event, Plan};

type Claim = PersistentVolumeClaim;

const RESIZING: &str = "Resizing";
const AWAITING_MOUNT: &str = "FileSystemResizePending";
const CONDITIONS: [&str; 4] = [RESIZING, AWAITING_MOUNT, RESIZE_ERROR, "NodeResizeError"];

pub fn plan(volume: &PersistentVolume, claim: Option<&Claim>, desk: &Desk) -> Plan {
    let is_bound = |claim: &&Claim| {
        let is_its = volume.spec.claim_ref.as_ref().is_some_and(|it| it.uid == claim.metadata.uid);
        is_its && claim.spec.volume_name == volume.metadata.name && claim.status.phase == "Bound"
    };
    let Some(claim) = claim.filter(is_bound) else { return Plan::default().then(desk.clear()) };
    let (plan, wanted, status) = (Plan::about(reference_to(claim)), request(claim), &claim.status);
    if let Some(refusal) = refuse_attributes(claim) {
        return plan.then([refusal]);
    }
    let is_left_to_mount = status.allocated_resource_statuses.get(STORAGE).is_some_and(|it| it.starts_with("Node"))
        && status.allocated_resources.get(STORAGE).is_some_and(|size| *size >= wanted);
    if is_left_to_mount || status.capacity.get(STORAGE).is_none_or(|size| *size >= wanted) {
        return plan.then(desk.clear());
    }
    let order = Order::Grow { bytes: bytes(wanted), is_block: is_block(&volume.spec.volume_mode) };
    let stage = |stage, condition, message: &str, event| {
        show(claim, at_stage(claim, wanted, Some((stage, condition, message))), event)
    };
    let grow_volume = |size: Quantity| {
        let mut grown = volume.clone();
        grown.spec.capacity.insert(STORAGE.into(), size);
        (capacity(volume) < size).then(|| Action::update(grown))
    };
    let failure = |why: &str| Event::warning("VolumeResizeFailed", format!("On {}: {why}", desk.node));
    match desk.reply_to(&order) {
        None => {
            let begun = Event::normal(RESIZING, format!("Growing the volume to {wanted}"));
            plan.then(stage("ControllerResizeInProgress", RESIZING, "", begun)).then(desk.ask(&order))
        }
        Some(Reply::Failed(why)) => plan.then(stage("ControllerResizeInProgress", RESIZE_ERROR, why, failure(why))),
        Some(Reply::Infeasible(why)) => plan.then(stage("ControllerResizeInfeasible", RESIZE_ERROR, why, failure(why))),
        Some(Reply::AtNextMount) => {
            let message = "The file system grows when it is next mounted: restart the pods that use it";
            let waiting = Event::normal("FileSystemResizeRequired", message);
            plan.then(grow_volume(wanted))
                .then(stage("NodeResizePending", AWAITING_MOUNT, message, waiting))
                .then(desk.clear())
        }
        Some(Reply::Done(size)) => {
            let (size, mut done) = (quantity(*size), at_stage(claim, wanted, None));
            done.status.capacity.insert(STORAGE.into(), size);
            let event = Event::normal("VolumeResizeSuccessful", format!("The volume has {size}"));
            plan.then(grow_volume(size)).then(show(claim, done, event)).then(desk.clear())
        }
    }
}

fn show(claim: &Claim, changed: Claim, event: Event) -> Option<Action> {
    (changed != *claim).then(|| Action::update_status(changed).announce([event]))
}

/// A stage is given with the type and the message of its condition. With none, the expansion is over.
fn at_stage(claim: &Claim, size: Quantity, stage: Option<(&str, &str, &str)>) -> Claim {
    let mut changed = claim.clone();
    let status = &mut changed.status;
    status.allocated_resources.insert(STORAGE.into(), size);
    status.allocated_resource_statuses.remove(STORAGE);
    let is_current = |it: &PersistentVolumeClaimCondition| {
        stage.is_some_and(|(_, r#type, message)| it.r#type == r#type && it.message == message)
    };
    status.conditions.retain(|it| is_current(it) || !CONDITIONS.contains(&it.r#type.as_str()));
    if let Some((stage, r#type, message)) = stage {
        status.allocated_resource_statuses.insert(STORAGE.into(), stage.into());
        if !status.conditions.iter().any(is_current) {
            status.conditions.push(PersistentVolumeClaimCondition {
                r#type: r#type.into(),
                status: "True".into(),
                message: message.into(),
                last_transition_time: Some(Time::now()),
                ..Default::default()
            });
        }
    }
    changed
}

fn refuse_attributes(claim: &Claim) -> Option<Action> {
    let asked = claim.spec.volume_attributes_class_name.clone().filter(|name| !name.is_empty());
    let asked = asked.filter(|name| claim.status.current_volume_attributes_class_name.as_ref() != Some(name));
    let warning =
        asked.is_some().then(|| Event::warning("VolumeModifyFailed", format!("{DISK_DRIVER} has no attributes")));
    let mut changed = claim.clone();
    changed.status.modify_volume_status = asked.map(|name| {
        Box::new(ModifyVolumeStatus { target_volume_attributes_class_name: name, status: "Infeasible".into() })
    });
    (changed != *claim).then(|| Action::update_status(changed).announce(warning))
}
