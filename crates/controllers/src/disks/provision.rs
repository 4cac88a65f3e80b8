//! Has a node make a claim's disk, and then creates the volume for it.

use coracle_api::Quantity;
use coracle_api::core::{
    CSIPersistentVolumeSource, NodeSelector, NodeSelectorRequirement, NodeSelectorTerm, PersistentVolume,
    PersistentVolumeClaim, VolumeNodeAffinity,
};
use coracle_api::storage::StorageClass;
use coracle_client::reference_to;
use coracle_rules::storage::disks::{Handle, NODE_LABEL, Order, Reply, Source, is_copy, source_of};
use coracle_rules::storage::{DISK_DRIVER, STORAGE, annotation, bound_to, is_block, request};

use super::errands::Desk;
use super::reclaim::FINALIZER;
use crate::plan::{Action, Note, Plan};

const FILE_SYSTEM: &str = "ext4";
const FILE_SYSTEM_KEYS: [&str; 3] = ["csi.storage.k8s.io/fstype", "fsType", "fstype"];

/// Where a disk is made, and from which other one there.
pub struct Site {
    pub desk: Desk,
    pub source: Option<String>,
}

pub enum Obstacle {
    Claim(String),
    /// Another node may do.
    Node(String),
}

pub fn is_due(claim: &PersistentVolumeClaim) -> bool {
    claim.spec.volume_name.is_empty()
        && claim.metadata.deletion_timestamp.is_none()
        && source_of(claim) != Some(Source::Other)
}

pub fn plan(claim: &PersistentVolumeClaim, class: &StorageClass, site: Result<Site, Obstacle>) -> Plan {
    let plan = Plan::about(reference_to(claim));
    let failed = |plan, why: &str| Plan { warning: Some(Note::new("ProvisioningFailed", why)), ..plan };
    let Site { desk, source } = match unsupported(claim, class).map(Obstacle::Claim).map_or(site, Err) {
        Ok(site) => site,
        Err(Obstacle::Claim(why)) => return failed(plan, &why),
        Err(Obstacle::Node(why)) => return failed(plan, &why).then(reschedule(claim)),
    };
    let order = Order::Create { bytes: bytes(request(claim)), is_block: is_block(&claim.spec.volume_mode), source };
    match desk.reply_to(&order) {
        Some(Reply::Done(size)) => {
            let message = format!("Successfully provisioned volume {} on the node {}", desk.disk, desk.node);
            let create =
                Action::create(volume(claim, class, &desk, *size)).on_success("ProvisioningSucceeded", message);
            plan.then([create.on_failure("ProvisioningFailed", "")]).then(desk.clear())
        }
        Some(Reply::Failed(why)) => failed(plan, &format!("On {}: {why}", desk.node)),
        Some(Reply::Infeasible(why)) => failed(plan, &format!("On {}: {why}", desk.node)).then(reschedule(claim)),
        Some(Reply::AtNextMount) | None => plan.then(desk.ask(&order)),
    }
}

pub fn bytes(size: Quantity) -> u64 {
    size.value().try_into().unwrap_or_default()
}

pub fn quantity(bytes: u64) -> Quantity {
    Quantity::from_bytes(bytes.try_into().unwrap_or(i64::MAX))
}

fn unsupported(claim: &PersistentVolumeClaim, class: &StorageClass) -> Option<String> {
    let is_known = |key: &str, value: &str| FILE_SYSTEM_KEYS.contains(&key) && value == FILE_SYSTEM;
    if let Some((key, value)) = class.parameters.iter().find(|(key, value)| !is_known(key, value)) {
        Some(format!("{DISK_DRIVER} has no parameter {key}={value}; its one file system is {FILE_SYSTEM}"))
    } else if claim.spec.volume_attributes_class_name.as_ref().is_some_and(|name| !name.is_empty()) {
        Some(format!("{DISK_DRIVER} has no attributes for a VolumeAttributesClass to set"))
    } else {
        claim.spec.selector.as_ref().map(|_| "a claim with a selector can only get a volume that exists".into())
    }
}

/// Has the scheduler choose a node again.
fn reschedule(claim: &PersistentVolumeClaim) -> Option<Action> {
    let mut freed = Some(claim).filter(|claim| !is_copy(claim))?.clone();
    freed.metadata.annotations.remove(annotation::SELECTED_NODE).map(|_| Action::update(freed))
}

fn volume(claim: &PersistentVolumeClaim, class: &StorageClass, desk: &Desk, size: u64) -> PersistentVolume {
    let mut volume = bound_to(&PersistentVolume::default(), claim);
    let PersistentVolume { metadata, spec, .. } = &mut volume;
    (metadata.name, metadata.finalizers) = (desk.disk.clone(), vec![FINALIZER.into()]);
    metadata.annotations = [(annotation::PROVISIONED_BY.into(), DISK_DRIVER.into())].into();
    spec.capacity = [(STORAGE.into(), quantity(size))].into();
    (spec.access_modes, spec.volume_mode) = (claim.spec.access_modes.clone(), claim.spec.volume_mode.clone());
    (spec.storage_class_name, spec.mount_options) = (class.metadata.name.clone(), class.mount_options.clone());
    spec.persistent_volume_reclaim_policy = class.reclaim_policy.clone().unwrap_or_else(|| "Delete".into());
    spec.persistent_volume_source.csi = Some(Box::new(CSIPersistentVolumeSource {
        driver: DISK_DRIVER.into(),
        volume_handle: Handle { node: desk.node.clone(), disk: desk.disk.clone() }.to_string(),
        fs_type: if is_block(&claim.spec.volume_mode) { "" } else { FILE_SYSTEM }.into(),
        ..Default::default()
    }));
    let here =
        NodeSelectorRequirement { key: NODE_LABEL.into(), operator: "In".into(), values: vec![desk.node.clone()] };
    let node_selector_terms = vec![NodeSelectorTerm { match_expressions: vec![here], ..Default::default() }];
    spec.node_affinity =
        Some(VolumeNodeAffinity { required: Some(NodeSelector { node_selector_terms }.into()) }.into());
    volume
}
