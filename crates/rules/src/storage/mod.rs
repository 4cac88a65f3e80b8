//! Persistent storage: how volumes and attachments are named, which volume suits a claim, and what becomes of the
//! volume types that CSI has replaced.

pub mod disks;
mod matching;
mod migration;
#[cfg(test)]
mod tests;
mod topology;

use coracle_api::core::{PersistentVolume, PersistentVolumeClaim, Pod, Volume};
use ring::digest::{SHA256, digest};

pub use self::matching::{
    allows_node, best_match, bound_to, capacity, class_of_claim, class_of_volume, default_class, has_class, is_block,
    is_reachable, is_reserved_for, mismatch, request, waits_for_consumer,
};
pub use self::migration::{Untranslatable, inline_to_csi, migrated_driver, to_csi};

/// The annotations by which the controllers, the scheduler, the node and drivers' sidecars hand work to each other.
pub mod annotation {
    pub const BIND_COMPLETED: &str = "pv.kubernetes.io/bind-completed";
    pub const BOUND_BY_CONTROLLER: &str = "pv.kubernetes.io/bound-by-controller";
    pub const PROVISIONED_BY: &str = "pv.kubernetes.io/provisioned-by";
    pub const MIGRATED_TO: &str = "pv.kubernetes.io/migrated-to";
    pub const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
    pub const PROVISIONER: &str = "volume.kubernetes.io/storage-provisioner";
    pub const BETA_PROVISIONER: &str = "volume.beta.kubernetes.io/storage-provisioner";
    pub const RESIZER: &str = "volume.kubernetes.io/storage-resizer";
    pub const BETA_CLASS: &str = "volume.beta.kubernetes.io/storage-class";
    pub const DEFAULT_CLASS: &str = "storageclass.kubernetes.io/is-default-class";
    pub const BETA_DEFAULT_CLASS: &str = "storageclass.beta.kubernetes.io/is-default-class";
    /// On a node whose volumes the attach and detach controller looks after.
    pub const MANAGED_ATTACHMENTS: &str = "volumes.kubernetes.io/controller-managed-attach-detach";
}

/// The key of a size among the resources of a claim or a volume.
pub const STORAGE: &str = "storage";

/// The driver of the built-in class, whose volumes are files on a node's disk. They need no attaching.
pub const DISK_DRIVER: &str = "disk.coracle.dev";

const CSI_PREFIX: &str = "kubernetes.io/csi/";

/// What a CSI volume is called in a node's `volumesAttached` and `volumesInUse`.
pub fn unique_name(driver: &str, handle: &str) -> String {
    format!("{CSI_PREFIX}{driver}^{handle}")
}

/// The [`unique_name`] of a volume that has a `csi` source.
pub fn unique_name_of(volume: &PersistentVolume) -> Option<String> {
    volume.spec.persistent_volume_source.csi.as_ref().map(|csi| unique_name(&csi.driver, &csi.volume_handle))
}

/// The driver and the handle in a [`unique_name`].
pub fn split_unique_name(name: &str) -> Option<(&str, &str)> {
    name.strip_prefix(CSI_PREFIX)?.split_once('^')
}

/// The name of the VolumeAttachment of a CSI volume to a node.
pub fn attachment_name(driver: &str, handle: &str, node: &str) -> String {
    format!("csi-{}", hex::encode(digest(&SHA256, [handle, driver, node].concat().as_bytes())))
}

/// The name of the claim behind one of the pod's volumes: the one that it names, or the one that is made for it.
pub fn claim_name(pod: &Pod, volume: &Volume) -> Option<String> {
    match &volume.volume_source.ephemeral {
        Some(_) => Some(format!("{}-{}", pod.metadata.name, volume.name)),
        None => volume.volume_source.persistent_volume_claim.as_ref().map(|claim| claim.claim_name.clone()),
    }
}

/// The claim of an ephemeral volume must have been made for the pod. Otherwise a pod could be given another's data by
/// a clash of names.
pub fn check_owner(pod: &Pod, claim: &PersistentVolumeClaim) -> Result<(), String> {
    let (pod, claim) = (&pod.metadata, &claim.metadata);
    if claim.owner_references.iter().any(|owner| owner.controller == Some(true) && owner.uid == pod.uid) {
        return Ok(());
    }
    let namespace = &pod.namespace;
    Err(format!("PVC {namespace}/{} was not created for pod {namespace}/{} (pod is not owner)", claim.name, pod.name))
}
