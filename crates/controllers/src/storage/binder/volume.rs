//! What is to be done for a volume. Deleting one is left to the provisioner that made it.

use coracle_api::core::{PersistentVolume, PersistentVolumeClaim};
use coracle_client::reference_to;
use coracle_rules::storage::{annotation, migrated_driver, to_csi};

use crate::plan::{Action, Event, Plan};

pub fn is_released(volume: &PersistentVolume) -> bool {
    matches!(volume.status.phase.as_str(), "Released" | "Failed")
}

pub fn is_recyclable(PersistentVolume { spec, .. }: &PersistentVolume) -> bool {
    let source = &spec.persistent_volume_source;
    spec.persistent_volume_reclaim_policy == "Recycle" && (source.host_path.is_some() || source.nfs.is_some())
}

/// `claim` is the one with the uid that the volume names.
pub fn plan(volume: &PersistentVolume, claim: Option<&PersistentVolumeClaim>) -> Plan {
    let (plan, annotations) = (Plan::about(reference_to(volume)), &volume.metadata.annotations);
    let provisioner = annotations.get(annotation::PROVISIONED_BY);
    if let Some(driver) = provisioner.and_then(|it| migrated_driver(it))
        && annotations.get(annotation::MIGRATED_TO).is_none_or(|it| it != driver)
    {
        let mut marked = volume.clone();
        marked.metadata.annotations.insert(annotation::MIGRATED_TO.into(), driver.into());
        return plan.then([Action::update(marked)]);
    }
    let is_disposable = provisioner.is_some() && volume.spec.persistent_volume_reclaim_policy == "Delete";
    plan.then(match claim.map(|claim| claim.spec.volume_name.as_str()) {
        _ if volume.spec.claim_ref.as_ref().is_none_or(|it| it.uid.is_empty()) => set_phase(volume, "Available", ""),
        None => release(volume),
        // The claim's own plan completes the binding.
        Some("") => None,
        Some(name) if name == volume.metadata.name => set_phase(volume, "Bound", ""),
        Some(_) if is_disposable => release(volume),
        Some(_) => Some(unbind(volume)),
    })
}

fn release(volume: &PersistentVolume) -> Option<Action> {
    let provisioner = volume.metadata.annotations.get(annotation::PROVISIONED_BY);
    let has_deleter = volume.spec.persistent_volume_source.csi.is_some()
        || provisioner.is_some_and(|it| !it.starts_with("kubernetes.io/") || migrated_driver(it).is_some());
    let (reason, message) = match volume.spec.persistent_volume_reclaim_policy.as_str() {
        "Recycle" if !is_recyclable(volume) => ("VolumeFailedRecycle", "Only hostPath and NFS volumes can be recycled"),
        "Delete" if !has_deleter => ("VolumeFailedDelete", "No provisioner made this volume, so none deletes its data"),
        _ if is_released(volume) => return None,
        _ => return set_phase(volume, "Released", ""),
    };
    set_phase(volume, "Failed", message).map(|action| action.announce([Event::warning(reason, message)]))
}

/// A user's reservation stays.
pub fn unbind(volume: &PersistentVolume) -> Action {
    let mut freed = volume.clone();
    match freed.metadata.annotations.remove(annotation::BOUND_BY_CONTROLLER) {
        Some(_) => freed.spec.claim_ref = None,
        None => freed.spec.claim_ref.iter_mut().for_each(|claim| claim.uid.clear()),
    }
    Action::update(freed)
}

pub fn set_phase(volume: &PersistentVolume, phase: &str, message: &str) -> Option<Action> {
    (volume.status.phase != phase).then(|| {
        let mut changed = volume.clone();
        (changed.status.phase, changed.status.message) = (phase.into(), message.into());
        Action::update_status(changed)
    })
}

/// The driver that has taken over a volume of an in-tree type.
pub fn migrated_to(volume: &PersistentVolume) -> Option<String> {
    let in_tree = Some(volume).filter(|it| it.spec.persistent_volume_source.csi.is_none())?;
    Some(to_csi(in_tree.clone()).ok()?.spec.persistent_volume_source.csi?.driver)
}
