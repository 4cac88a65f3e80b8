//! The spec of a PersistentVolume, which a VolumeAttachment can also hold inline.

use coracle_api::core::PersistentVolumeSpec;

use super::sources::{check_source, default_source};
use crate::check::{Checker, Omitted};
use crate::core::claim_spec::{VOLUME_MODES, check_access_modes};
use crate::rules::names::dns_subdomain;
use crate::rules::node_selector::check_node_selector;
use crate::rules::resources::{positive_amount, round_to_millis};

/// The defaults that an inline spec gets too.
pub(crate) fn default_volume_spec(spec: &mut PersistentVolumeSpec) {
    round_to_millis(&mut spec.capacity);
    default_source(&mut spec.persistent_volume_source);
}

pub(super) fn check_spec(spec: &PersistentVolumeSpec, name: &str, at: &Checker) {
    check_common(spec, name, at);
    let capacity = at.field("capacity");
    capacity.present(&spec.capacity);
    if !spec.capacity.keys().eq(["storage"]) {
        capacity.unsupported(Omitted, &["storage"]);
    }
    for (resource, amount) in &spec.capacity {
        capacity.key(resource).check(amount, positive_amount);
    }
    at.field("persistentVolumeReclaimPolicy")
        .one_of(&spec.persistent_volume_reclaim_policy, &["Delete", "Recycle", "Retain"]);
    at.field("nodeAffinity.required").nested(&spec.node_affinity, |affinity, at| {
        at.present(&affinity.required);
        at.nested(&affinity.required, check_node_selector);
    });
    at.field("storageClassName").optional(&spec.storage_class_name, dns_subdomain);
    at.field("volumeMode").one_of(&spec.volume_mode, VOLUME_MODES);
    if let Some(class) = &spec.volume_attributes_class_name {
        at.field("volumeAttributesClassName").required(class, dns_subdomain);
        if spec.persistent_volume_source.csi.is_none() {
            at.field("csi").missing("has to be specified when using volumeAttributesClassName");
        }
    }
}

/// An inline spec describes a pod's own volume to a CSI driver, so nothing in it may concern binding.
pub(crate) fn check_inline_spec(spec: &PersistentVolumeSpec, at: &Checker) {
    check_common(spec, "", at);
    at.field("csi").present(&spec.persistent_volume_source.csi);
    let why = "may not be specified for an inline volume";
    at.field("claimRef").absent(&spec.claim_ref, why);
    at.field("capacity").absent(&spec.capacity, why);
    at.field("nodeAffinity").absent(&spec.node_affinity, why);
    at.field("storageClassName").absent(&spec.storage_class_name, why);
    let reclaims = !matches!(spec.persistent_volume_reclaim_policy.as_str(), "" | "Retain");
    at.field("persistentVolumeReclaimPolicy").forbid_if(reclaims, "may only be Retain for an inline volume");
    let is_raw = spec.volume_mode.as_ref().is_some_and(|mode| mode != "Filesystem");
    at.field("volumeMode").forbid_if(is_raw, "may only be Filesystem for an inline volume");
}

fn check_common(spec: &PersistentVolumeSpec, name: &str, at: &Checker) {
    check_access_modes(&spec.access_modes, &at.field("accessModes"));
    check_source(spec, name, at);
    let is_root = spec.persistent_volume_source.host_path.as_ref().is_some_and(|source| leads_to_root(&source.path));
    at.field("persistentVolumeReclaimPolicy").forbid_if(
        is_root && spec.persistent_volume_reclaim_policy == "Recycle",
        "may not be Recycle for a hostPath of '/'",
    );
}

fn leads_to_root(path: &str) -> bool {
    let depth = path.split('/').fold(0_usize, |depth, step| match step {
        "" | "." => depth,
        ".." => depth.saturating_sub(1),
        _ => depth + 1,
    });
    path.starts_with('/') && depth == 0
}
