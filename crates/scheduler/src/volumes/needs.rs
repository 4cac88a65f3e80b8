//! What one pod's claims need of a node, and what must be written for them once a node is chosen.

use coracle_api::core::{PersistentVolume, PersistentVolumeClaim};
use coracle_api::storage::StorageClass;
use coracle_rules::storage::disks::{self, Handle};
use coracle_rules::storage::{
    DISK_DRIVER, allows_node, annotation, best_match, bound_to, class_of_claim, class_of_volume, is_reachable,
    is_reserved_for, migrated_driver, request, waits_for_consumer,
};

use super::{Held, Provision, VolumeUse, Volumes};
use crate::case::Case;
use crate::cluster::Offer;

const IMMEDIATE: &str = "pod has unbound immediate PersistentVolumeClaims";
const MISSING: &str = "node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)";
const UNREACHABLE: &str = "node(s) didn't match PersistentVolume's node affinity";
const NO_VOLUME: &str = "node(s) didn't find available persistent volumes to bind";
const NO_ROOM: &str = "node(s) did not have enough free storage";

pub struct Needs<'a> {
    known: &'a Volumes,
    /// The volume of each claim that has one, if it exists.
    bound: Vec<Option<&'a PersistentVolume>>,
    /// The smallest first, so that each leaves the larger volumes to the others.
    open: Vec<Open<'a>>,
    /// A controller is in the middle of binding or growing a volume.
    is_settling: bool,
}

/// A claim that waits for its first consumer.
struct Open<'a> {
    claim: &'a Held<PersistentVolumeClaim>,
    class: &'a StorageClass,
    candidates: Vec<&'a PersistentVolume>,
}

impl Volumes {
    /// The error is what stops the pod on every node.
    pub fn needs<'a>(&'a self, case: &Case) -> Result<Needs<'a>, String> {
        let mut needs = Needs { known: self, bound: Vec::new(), open: Vec::new(), is_settling: false };
        for used in &case.pod.footprint.usage.volumes {
            let VolumeUse::Claim { key, is_ephemeral } = used else { continue };
            let name = key.name();
            let held = self.claims.get(key).ok_or_else(|| match is_ephemeral {
                true => format!("waiting for ephemeral volume controller to create the persistentvolumeclaim {name:?}"),
                false => format!("persistentvolumeclaim {name:?} not found"),
            })?;
            let claim = &held.value;
            if claim.status.phase == "Lost" {
                let volume = &claim.spec.volume_name;
                return Err(format!(
                    "persistentvolumeclaim {name:?} bound to non-existent persistentvolume {volume:?}"
                ));
            } else if claim.metadata.deletion_timestamp.is_some() {
                return Err(format!("persistentvolumeclaim {name:?} is being deleted"));
            } else if *is_ephemeral
                && held.object.meta().controller().is_none_or(|it| it.uid != case.object.meta().uid())
            {
                return Err(format!("PVC {key} was not created for pod {} (pod is not owner)", case.key));
            }
            needs.add(held, self.volume_of(key))?;
        }
        needs.open.sort_by_key(|open| request(&open.claim.value));
        Ok(needs)
    }
}

impl<'a> Needs<'a> {
    fn add(
        &mut self,
        held: &'a Held<PersistentVolumeClaim>,
        volume: Option<&'a PersistentVolume>,
    ) -> Result<(), &'static str> {
        let (claim, is_bound) = (&held.value, held.value.status.phase == "Bound");
        if is_bound || volume.is_some_and(|volume| is_reserved_for(volume, claim)) {
            // Without the right to grow a mounted file system, a disk that is mounted too early would stay small.
            self.is_settling |= !is_bound || (volume.and_then(Handle::of).is_some() && disks::is_growing(claim));
            self.bound.push(volume);
            return Ok(());
        }
        let class = self.known.classes.get(class_of_claim(claim)).filter(|class| waits_for_consumer(class));
        let is_left_to_us = |class: &&StorageClass| {
            let is_selected = claim.metadata.annotations.contains_key(annotation::SELECTED_NODE);
            (claim.spec.volume_name.is_empty() || is_selected)
                && !(class.provisioner == DISK_DRIVER && disks::is_copy(claim))
        };
        let class = class.filter(is_left_to_us).ok_or(IMMEDIATE)?;
        let may_serve = |volume: &&PersistentVolume| match volume.spec.claim_ref {
            Some(_) => is_reserved_for(volume, claim),
            None => class_of_volume(volume) == class.metadata.name,
        };
        if !self.open.iter().any(|open| std::ptr::eq(open.claim, held)) {
            let candidates = self.known.volumes.values().map(|held| &held.value).filter(may_serve).collect();
            self.open.push(Open { claim: held, class, candidates });
        }
        Ok(())
    }

    /// Whether the pod can be bound without waiting for anything.
    pub fn are_met(&self) -> bool {
        self.open.is_empty() && !self.is_settling
    }

    /// For each open claim the volume that it would get on the node, or none if one would be provisioned.
    pub fn choose(&self, node: &Offer) -> Result<Vec<Option<&'a PersistentVolume>>, &'static str> {
        let reaches = |volume: &PersistentVolume| is_reachable(volume, &node.name, &node.labels);
        for volume in &self.bound {
            volume.ok_or(MISSING).and_then(|volume| reaches(volume).then_some(()).ok_or(UNREACHABLE))?;
        }
        let mut chosen = Vec::<Option<&PersistentVolume>>::new();
        for Open { claim: Held { value: claim, .. }, class, candidates } in &self.open {
            let is_taken = |volume| chosen.iter().flatten().any(|taken| std::ptr::eq(*taken, volume));
            let choice = match claim.metadata.annotations.get(annotation::SELECTED_NODE) {
                Some(selected) if **selected == *node.name => None,
                Some(_) => return Err(NO_VOLUME),
                None => match best_match(claim, candidates.iter().copied().filter(|it| !is_taken(*it)), reaches) {
                    Some(volume) => Some(Some(volume).filter(|volume| reaches(volume)).ok_or(NO_VOLUME)?),
                    None => self.check_provisioning(claim, class, node).map(|()| None)?,
                },
            };
            chosen.push(choice);
        }
        Ok(chosen)
    }

    fn check_provisioning(
        &self,
        claim: &PersistentVolumeClaim,
        class: &StorageClass,
        node: &Offer,
    ) -> Result<(), &'static str> {
        let driver = migrated_driver(&class.provisioner).unwrap_or(&class.provisioner);
        let lacks_disks = driver == DISK_DRIVER && !node.labels.contains_key(disks::NODE_LABEL);
        if driver == "kubernetes.io/no-provisioner" || lacks_disks || !allows_node(class, &node.labels) {
            return Err(NO_VOLUME);
        }
        let mut capacities = self.known.capacities.values().filter(|it| it.class == class.metadata.name);
        let has_room = !self.known.measured.contains(driver)
            || capacities.any(|it| it.largest >= request(claim) && it.nodes.matches(&node.labels));
        has_room.then_some(()).ok_or(NO_ROOM)
    }

    /// What has not been written yet. Each write names the version that was seen.
    pub fn writes(&self, node: &Offer) -> Vec<Provision> {
        let write = |(Open { claim, .. }, volume): (&Open, Option<&PersistentVolume>)| match volume {
            Some(volume) if volume.spec.claim_ref.is_some() => None,
            Some(volume) => {
                let stored = self.known.volumes.get(&volume.metadata.name)?.object.decode().ok()?;
                Some(Provision::Volume(bound_to(&stored, &claim.value).into()))
            }
            None if claim.value.metadata.annotations.contains_key(annotation::SELECTED_NODE) => None,
            None => {
                let mut placed: PersistentVolumeClaim = claim.object.decode().ok()?;
                placed.metadata.annotations.insert(annotation::SELECTED_NODE.into(), node.name.to_string());
                Some(Provision::Claim(placed.into()))
            }
        };
        self.open.iter().zip(self.choose(node).unwrap_or_default()).filter_map(write).collect()
    }
}
