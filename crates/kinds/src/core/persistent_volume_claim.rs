//! PersistentVolumeClaim.

use coracle_api::core::{
    PersistentVolumeClaim, PersistentVolumeClaimSpec, TypedLocalObjectReference, TypedObjectReference,
};
use coracle_api::{Quantity, Time};

use super::claim_spec::{
    check_all_but_groups, check_claim_spec, default_claim_spec, source_groups, warn_of_claim_spec,
};
use super::persistent_volume::{CLASS_ANNOTATION, UNSET, access_cell, phase_cell, warn_of_annotation};
use super::pod_spec::fill;
use crate::check::Checker;
use crate::rules::names::qualified_name;
use crate::rules::resources::{ResourceList, is_native, non_negative_amount, round_to_millis};
use crate::strategy::{Context, Part, Profile, Strategy, spec_and_status};
use crate::table::{AGE, Column, NAME, Row, age, row};

const RESIZE_STATES: &[&str] = &[
    "ControllerResizeInProgress",
    "ControllerResizeInfeasible",
    "NodeResizeInProgress",
    "NodeResizeInfeasible",
    "NodeResizePending",
];

impl Strategy for PersistentVolumeClaim {
    const PROFILE: Profile = Profile {
        delete_returns_object: true,
        columns: &[
            NAME,
            Column::text("Status"),
            Column::text("Volume"),
            Column::text("Capacity"),
            Column::text("Access Modes"),
            Column::text("StorageClass"),
            Column::text("VolumeAttributesClass"),
            AGE,
            Column::text("VolumeMode").wide(),
        ],
        ..Profile::USUAL
    };

    spec_and_status!();

    fn set_defaults(&mut self) {
        default_claim_spec(&mut self.spec);
        fill(&mut self.status.phase, "Pending");
        round_to_millis(&mut self.status.capacity);
        round_to_millis(&mut self.status.allocated_resources);
    }

    fn prepare_create(&mut self, _context: Context) {
        drop_unusable_sources(&mut self.spec);
        mirror_sources(&mut self.spec);
    }

    fn prepare_update(&mut self, old: &Self, _part: Part, _context: Context) {
        if old.spec.data_source_ref.is_none() {
            drop_unusable_sources(&mut self.spec);
        }
        mirror_sources(&mut self.spec);
    }

    fn validate(&self, at: &Checker) {
        check_claim_spec(&self.spec, &at.field("spec"));
    }

    fn validate_update(&self, old: &Self, at: &Checker) {
        // A group that was stated cannot change, so its form needs no cause of its own.
        let check = if source_groups(&old.spec).next().is_some() { check_all_but_groups } else { check_claim_spec };
        check(&self.spec, &at.field("spec"));
        let why =
            "spec is immutable after creation except resources.requests and volumeAttributesClassName for bound claims";
        at.field("spec").forbid_if(without_allowed_changes(self, old) != old.spec, why);
        at.field("volumeMode").immutable(&self.spec.volume_mode, &old.spec.volume_mode);

        let (annotated, before) = (annotated_class(self), annotated_class(old));
        if !(annotated.is_none() && gains_class(self, old)) {
            let (annotated, before) = (annotated.unwrap_or_default(), before.unwrap_or_default());
            at.field("metadata.annotations").field(CLASS_ANNOTATION).immutable(annotated, before);
        }
        // A request may shrink back after an expansion failed.
        let size = storage(&self.spec.resources.requests);
        let shrinks = size < storage(&old.spec.resources.requests) && size <= storage(&old.status.capacity);
        at.field("spec.resources.requests.storage").forbid_if(shrinks, "field can not be less than status.capacity");

        let class = &self.spec.volume_attributes_class_name;
        let is_removed = *class != old.spec.volume_attributes_class_name && class.as_deref().is_none_or(str::is_empty);
        let is_applied = old.status.current_volume_attributes_class_name.is_some();
        at.field("spec.volumeAttributesClassName")
            .forbid_if(is_removed && is_applied, "may not be removed once applied");
    }

    fn validate_status(&self, _old: &Self, at: &Checker) {
        for (name, amount) in &self.status.capacity {
            at.field("status.capacity").key(name).check(amount, non_negative_amount);
        }
        let states = at.field("status.allocatedResourceStatuses");
        for (name, state) in &self.status.allocated_resource_statuses {
            check_resource_name(name, &states);
            states.one_of(state, RESIZE_STATES);
        }
        let allocated = at.field("status.allocatedResources");
        for (name, amount) in &self.status.allocated_resources {
            if check_resource_name(name, &allocated) {
                allocated.key(name).check(amount, non_negative_amount);
            }
        }
    }

    fn warn(&self, _old: Option<&Self>, at: &Checker) {
        warn_of_annotation(&self.metadata, CLASS_ANNOTATION, "storageClassName", at);
        warn_of_claim_spec(&self.spec, &at.field("spec"));
    }

    fn row(&self, now: Time) -> Row {
        let (spec, status) = (&self.spec, &self.status);
        let if_bound = |cell: String| if spec.volume_name.is_empty() { String::new() } else { cell };
        row![
            self.metadata.name,
            phase_cell(&self.metadata, &status.phase),
            spec.volume_name,
            if_bound(storage(&status.capacity).to_string()),
            if_bound(access_cell(&status.access_modes)),
            annotated_class(self).or(spec.storage_class_name.as_deref()).unwrap_or_default(),
            spec.volume_attributes_class_name.as_deref().unwrap_or(UNSET),
            age(&self.metadata, now),
            spec.volume_mode,
        ]
    }
}

fn storage(list: &ResourceList) -> Quantity {
    list.get("storage").copied().unwrap_or_default()
}

fn annotated_class(claim: &PersistentVolumeClaim) -> Option<&str> {
    claim.metadata.annotations.get(CLASS_ANNOTATION).map(String::as_str)
}

fn is_local(reference: &TypedObjectReference) -> bool {
    reference.namespace.as_deref().is_none_or(str::is_empty)
}

/// Sources in other namespaces are a feature that is off, and `dataSource` alone knows only claims and snapshots.
fn drop_unusable_sources(spec: &mut PersistentVolumeClaimSpec) {
    spec.data_source_ref.take_if(|reference| !is_local(reference));
    if spec.data_source_ref.is_none() {
        spec.data_source.take_if(|source| {
            let kind = (source.api_group.as_deref().unwrap_or_default(), source.kind.as_str());
            !matches!(kind, ("", "PersistentVolumeClaim") | ("snapshot.storage.k8s.io", "VolumeSnapshot"))
        });
    }
}

/// Either field fills in the other.
fn mirror_sources(spec: &mut PersistentVolumeClaimSpec) {
    match (spec.data_source.as_deref().cloned(), spec.data_source_ref.as_deref().cloned()) {
        (Some(TypedLocalObjectReference { api_group, kind, name }), None) => {
            spec.data_source_ref = Some(Box::new(TypedObjectReference { api_group, kind, name, namespace: None }));
        }
        (None, Some(reference)) if is_local(&reference) => {
            let TypedObjectReference { api_group, kind, name, .. } = reference;
            spec.data_source = Some(Box::new(TypedLocalObjectReference { api_group, kind, name }));
        }
        _ => {}
    }
}

/// A claim without a class may get one, which must be the one in its annotation if it has that.
fn gains_class(claim: &PersistentVolumeClaim, old: &PersistentVolumeClaim) -> bool {
    let agrees = |class: &str| annotated_class(old).is_none_or(|annotated| annotated == class);
    old.spec.storage_class_name.is_none() && claim.spec.storage_class_name.as_deref().is_some_and(agrees)
}

fn without_allowed_changes(claim: &PersistentVolumeClaim, old: &PersistentVolumeClaim) -> PersistentVolumeClaimSpec {
    let mut spec = claim.spec.clone();
    if old.spec.volume_name.is_empty() {
        spec.volume_name.clear();
    }
    if gains_class(claim, old) {
        spec.storage_class_name = None;
    }
    if old.status.phase == "Bound" {
        if let Some(size) = spec.resources.requests.get_mut("storage") {
            *size = storage(&old.spec.resources.requests);
        }
        spec.volume_attributes_class_name.clone_from(&old.spec.volume_attributes_class_name);
    }
    spec
}

fn check_resource_name(name: &str, at: &Checker) -> bool {
    at.check(name, qualified_name) && (!is_native(name) || at.one_of(name, &["storage"]))
}
