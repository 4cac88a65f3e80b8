//! Which volume suits a claim.

use std::collections::BTreeMap;

use coracle_api::Quantity;
use coracle_api::core::{ObjectReference, PersistentVolume, PersistentVolumeClaim};
use coracle_api::meta::ObjectMeta;
use coracle_api::selector::Selector;
use coracle_api::storage::StorageClass;

use super::{STORAGE, annotation};
use crate::NodeTerm;

pub fn request(claim: &PersistentVolumeClaim) -> Quantity {
    claim.spec.resources.requests.get(STORAGE).copied().unwrap_or_default()
}

pub fn capacity(volume: &PersistentVolume) -> Quantity {
    volume.spec.capacity.get(STORAGE).copied().unwrap_or_default()
}

/// Whether a `volumeMode` asks for a device in place of a file system.
pub fn is_block(mode: &Option<String>) -> bool {
    mode.as_deref() == Some("Block")
}

/// A claim that names the empty class has one, and is never given the default.
pub fn has_class(claim: &PersistentVolumeClaim) -> bool {
    claim.spec.storage_class_name.is_some() || claim.metadata.annotations.contains_key(annotation::BETA_CLASS)
}

pub fn class_of_claim(claim: &PersistentVolumeClaim) -> &str {
    let annotated = claim.metadata.annotations.get(annotation::BETA_CLASS);
    annotated.or(claim.spec.storage_class_name.as_ref()).map_or("", String::as_str)
}

pub fn class_of_volume(volume: &PersistentVolume) -> &str {
    volume.metadata.annotations.get(annotation::BETA_CLASS).unwrap_or(&volume.spec.storage_class_name)
}

/// Of several that are marked as the default, the newest counts.
pub fn default_class<'a>(classes: impl IntoIterator<Item = &'a StorageClass>) -> Option<&'a StorageClass> {
    let is_marked = |class: &&StorageClass| {
        let marks = [annotation::DEFAULT_CLASS, annotation::BETA_DEFAULT_CLASS];
        marks.iter().any(|mark| class.metadata.annotations.get(*mark).is_some_and(|value| value == "true"))
    };
    let marked = classes.into_iter().filter(is_marked);
    marked.max_by_key(|class| (class.metadata.creation_timestamp, std::cmp::Reverse(&class.metadata.name)))
}

/// Whether the scheduler, and not the controller, finds volumes for the claims of this class.
pub fn waits_for_consumer(class: &StorageClass) -> bool {
    class.volume_binding_mode.as_deref() == Some("WaitForFirstConsumer")
}

/// Whether the class may provision a volume for a node with these labels.
pub fn allows_node(class: &StorageClass, labels: &BTreeMap<String, String>) -> bool {
    let mut terms = class.allowed_topologies.iter().map(|term| &term.match_label_expressions);
    class.allowed_topologies.is_empty()
        || terms.any(|term| term.iter().all(|it| labels.get(&it.key).is_some_and(|value| it.values.contains(value))))
}

/// Whether the volume names this claim. A user reserves one by leaving out the uid.
pub fn is_reserved_for(volume: &PersistentVolume, claim: &PersistentVolumeClaim) -> bool {
    let ObjectMeta { namespace, name, uid, .. } = &claim.metadata;
    let is_it =
        |it: &ObjectReference| it.namespace == *namespace && it.name == *name && (it.uid.is_empty() || it.uid == *uid);
    volume.spec.claim_ref.as_deref().is_some_and(is_it)
}

/// The volume as it is once it has been given to the claim.
pub fn bound_to(volume: &PersistentVolume, claim: &PersistentVolumeClaim) -> PersistentVolume {
    let (mut bound, is_reserved) = (volume.clone(), is_reserved_for(volume, claim));
    if !is_reserved {
        bound.metadata.annotations.entry(annotation::BOUND_BY_CONTROLLER.into()).or_insert_with(|| "yes".into());
    }
    if !is_reserved || volume.spec.claim_ref.as_ref().is_some_and(|it| it.uid.is_empty()) {
        bound.spec.claim_ref = Some(Box::new(ObjectReference {
            api_version: "v1".into(),
            kind: "PersistentVolumeClaim".into(),
            namespace: claim.metadata.namespace.clone(),
            name: claim.metadata.name.clone(),
            uid: claim.metadata.uid.clone(),
            resource_version: claim.metadata.resource_version.clone(),
            ..Default::default()
        }));
    }
    bound
}

/// Whether the volume's node affinity admits a node.
pub fn is_reachable(volume: &PersistentVolume, node: &str, labels: &BTreeMap<String, String>) -> bool {
    let Some(required) = volume.spec.node_affinity.as_ref().and_then(|it| it.required.as_ref()) else { return true };
    required.node_selector_terms.iter().filter_map(NodeTerm::new).any(|term| term.matches(node, labels))
}

/// Why a free volume cannot serve the claim, in the words of upstream's events.
pub fn mismatch(volume: &PersistentVolume, claim: &PersistentVolumeClaim) -> Option<&'static str> {
    let is_of_other_class = class_of_volume(volume) != class_of_claim(claim);
    unfit(volume, claim).or(is_of_other_class.then_some("storageClassName does not match"))
}

/// What rules out even a volume that is reserved for the claim.
fn unfit(volume: &PersistentVolume, claim: &PersistentVolumeClaim) -> Option<&'static str> {
    let (offered, asked) = (&volume.spec, &claim.spec);
    let attributes = [&offered.volume_attributes_class_name, &asked.volume_attributes_class_name];
    let [offered_attributes, asked_attributes] = attributes.map(|name| name.as_deref().unwrap_or_default());
    let faults = [
        (volume.metadata.deletion_timestamp.is_some(), "the volume is marked for deletion"),
        (capacity(volume) < request(claim), "requested PV is too small"),
        (offered_attributes != asked_attributes, "volumeAttributesClassName does not match"),
        (is_block(&offered.volume_mode) != is_block(&asked.volume_mode), "incompatible volumeMode"),
        (asked.access_modes.iter().any(|mode| !offered.access_modes.contains(mode)), "incompatible accessMode"),
    ];
    faults.into_iter().find_map(|(holds, fault)| holds.then_some(fault))
}

/// The volume that is reserved for the claim, or else the free one that wastes least: first by access modes, then by
/// size. `is_eligible` narrows down the free ones.
pub fn best_match<'a>(
    claim: &PersistentVolumeClaim,
    volumes: impl IntoIterator<Item = &'a PersistentVolume>,
    is_eligible: impl Fn(&PersistentVolume) -> bool,
) -> Option<&'a PersistentVolume> {
    let selector = claim.spec.selector.as_deref().map(Selector::try_from).transpose().ok()?.unwrap_or_default();
    let is_free = |volume: &PersistentVolume| {
        volume.spec.claim_ref.is_none()
            && volume.status.phase == "Available"
            && class_of_volume(volume) == class_of_claim(claim)
            && selector.matches(&volume.metadata.labels)
            && is_eligible(volume)
    };
    let candidates = volumes.into_iter().filter(|volume| is_reserved_for(volume, claim) || is_free(volume));
    candidates
        .filter(|volume| unfit(volume, claim).is_none())
        .min_by_key(|volume| (volume.spec.claim_ref.is_none(), volume.spec.access_modes.len(), capacity(volume)))
}
