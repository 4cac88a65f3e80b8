//! What is to be done for a claim.

use coracle_api::core::{PersistentVolume, PersistentVolumeClaim, PersistentVolumeClaimStatus};
use coracle_api::storage::StorageClass;
use coracle_client::reference_to;
use coracle_rules::storage::{
    self as rules, DISK_DRIVER, STORAGE, annotation, best_match, bound_to, class_of_claim, is_reserved_for,
    migrated_driver,
};

use super::volume;
use crate::plan::{Action, Event, Note, Plan};

type Claim = PersistentVolumeClaim;

pub fn is_complete(claim: &Claim) -> bool {
    claim.metadata.annotations.contains_key(annotation::BIND_COMPLETED)
}

/// `volumes` are the one that the claim names, those that name it, and the free ones of its class.
pub fn plan(claim: &Claim, volumes: &[PersistentVolume], classes: &[StorageClass]) -> Plan {
    let (plan, name) = (Plan::about(reference_to(claim)), &claim.spec.volume_name);
    let warn = |plan, reason, message| Plan { warning: Some(Note::new(reason, message)), ..plan };
    match volumes.iter().find(|volume| volume.metadata.name == *name) {
        Some(volume) if is_reserved_for(volume, claim) => bind(plan, claim, volume),
        Some(volume) if volume.spec.claim_ref.is_none() => match rules::mismatch(volume, claim) {
            Some(why) if !is_complete(claim) => {
                warn(plan, "VolumeMismatch", format!("Cannot bind to requested volume {name:?}: {why}"))
            }
            _ => bind(plan, claim, volume),
        },
        Some(_) if is_complete(claim) => {
            plan.then(lose(claim, "ClaimMisbound", "Its volume is bound to another claim"))
        }
        Some(_) => warn(plan, "FailedBinding", format!("volume {name:?} already bound to a different claim.")),
        None if is_complete(claim) => plan.then(lose(claim, "ClaimLost", "Its volume is gone, and the data with it")),
        None if name.is_empty() && claim.metadata.deletion_timestamp.is_none() => seek(plan, claim, volumes, classes),
        None => plan,
    }
}

fn seek(plan: Plan, claim: &Claim, volumes: &[PersistentVolume], classes: &[StorageClass]) -> Plan {
    let name = class_of_claim(claim);
    let class = classes.iter().find(|class| class.metadata.name == name);
    let waits = class.is_some_and(rules::waits_for_consumer);
    let has_block_mismatch =
        |it: &&PersistentVolume| rules::is_block(&it.spec.volume_mode) != rules::is_block(&claim.spec.volume_mode);
    if let Some(volume) = best_match(claim, volumes, |_| !waits) {
        return bind(plan, claim, volume);
    }
    if let Some(volume) = volumes.iter().filter(|volume| is_reserved_for(volume, claim)).find(has_block_mismatch) {
        let message = format!("Cannot bind to the volume {:?}: incompatible volumeMode", volume.metadata.name);
        return Plan { warning: Some(Note::new("VolumeMismatch", message)), ..plan };
    }
    if let Some(default) = rules::default_class(classes).filter(|_| !rules::has_class(claim)) {
        let mut classed = claim.clone();
        classed.spec.storage_class_name = Some(default.metadata.name.clone());
        return plan.then([Action::update(classed)]);
    }
    let notice = |plan, reason, message: &str| Plan { notice: Some(Note::new(reason, message)), ..plan };
    let is_placed = |class: &StorageClass| {
        claim.metadata.annotations.contains_key(annotation::SELECTED_NODE)
            || (class.provisioner == DISK_DRIVER && rules::disks::is_copy(claim))
    };
    match class {
        Some(class) if waits && !is_placed(class) => {
            notice(plan, "WaitForFirstConsumer", "waiting for first consumer to be created before binding")
        }
        Some(class) => hand_over(plan, claim, class),
        None if name.is_empty() => {
            notice(plan, "FailedBinding", "no persistent volumes available for this claim and no storage class is set")
        }
        None => {
            let message = format!("storageclass.storage.k8s.io {name:?} not found");
            Plan { warning: Some(Note::new("ProvisioningFailed", message)), ..plan }
        }
    }
}

/// Provisioners take up the claims that are annotated with their name.
fn hand_over(plan: Plan, claim: &Claim, class: &StorageClass) -> Plan {
    let migrated = migrated_driver(&class.provisioner);
    let provisioner = migrated.unwrap_or(&class.provisioner);
    if provisioner.starts_with("kubernetes.io/") {
        let message = format!("{provisioner} provisions nothing: create a volume, or use the class of a CSI driver");
        return Plan { warning: Some(Note::new("ProvisioningFailed", message)), ..plan };
    }
    let mut marked = claim.clone();
    let keys = [annotation::PROVISIONER, annotation::BETA_PROVISIONER].into_iter();
    let keys = keys.chain(migrated.map(|_| annotation::MIGRATED_TO));
    marked.metadata.annotations.extend(keys.map(|key| (key.into(), provisioner.into())));
    let message = format!("Waiting for a volume to be created by the external provisioner '{provisioner}'");
    let waiting = (provisioner != DISK_DRIVER).then(|| Event::normal("ExternalProvisioning", message));
    plan.then((marked != *claim).then(|| Action::update(marked).announce(waiting)))
}

/// One step at a time, since each write needs the version that the one before has made.
fn bind(plan: Plan, claim: &Claim, volume: &PersistentVolume) -> Plan {
    let taken = bound_to(volume, claim);
    if taken != *volume {
        return plan.then([Action::update(taken)]);
    }
    let mut bound = claim.clone();
    let annotations = &mut bound.metadata.annotations;
    if bound.spec.volume_name.is_empty() {
        bound.spec.volume_name.clone_from(&volume.metadata.name);
        annotations.entry(annotation::BOUND_BY_CONTROLLER.into()).or_insert_with(|| "yes".into());
    }
    annotations.entry(annotation::BIND_COMPLETED.into()).or_insert_with(|| "yes".into());
    let is_too_small = claim.status.phase == "Bound" && rules::capacity(volume) < rules::request(claim);
    if let Some(driver) = volume::migrated_to(volume).filter(|_| is_too_small) {
        annotations.insert(annotation::RESIZER.into(), driver);
    }
    if bound != *claim {
        return plan.then([Action::update(bound)]);
    }
    if let Some(phase) = volume::set_phase(volume, "Bound", "") {
        return plan.then([phase]);
    }
    let status = &mut bound.status;
    status.access_modes.clone_from(&volume.spec.access_modes);
    // From here on, these are for resizers and nodes to change.
    if status.phase != "Bound" {
        status.capacity.clone_from(&volume.spec.capacity);
        status.current_volume_attributes_class_name.clone_from(&volume.spec.volume_attributes_class_name);
        status.phase = "Bound".into();
    }
    let is_taken_up = status.allocated_resources.get(STORAGE) == Some(&rules::request(claim));
    let notice = expansion_notice(volume).filter(|_| is_too_small && !is_taken_up);
    Plan { notice, ..plan }.then((bound != *claim).then(|| Action::update_status(bound)))
}

fn expansion_notice(volume: &PersistentVolume) -> Option<Note> {
    let message = match volume.spec.persistent_volume_source.csi.as_ref().map(|csi| csi.driver.as_str()) {
        Some(DISK_DRIVER) => return None,
        None if volume::migrated_to(volume).is_none() => "No driver can expand a volume of this type",
        _ => "waiting for an external controller to expand this PVC",
    };
    Some(Note::new("ExternalExpanding", message))
}

fn lose(claim: &Claim, reason: &'static str, message: &str) -> Option<Action> {
    let (phase, access_modes, capacity) = ("Lost".into(), Vec::new(), Default::default());
    let status = PersistentVolumeClaimStatus { phase, access_modes, capacity, ..claim.status.clone() };
    let lost = Claim { status, ..claim.clone() };
    (lost != *claim).then(|| Action::update_status(lost).announce([Event::warning(reason, message)]))
}
