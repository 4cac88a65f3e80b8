//! PersistentVolume.

mod sources;
mod spec;

use coracle_api::Time;
use coracle_api::core::{PersistentVolume, PersistentVolumeSpec, VolumeNodeAffinity};
use coracle_api::meta::ObjectMeta;

pub(crate) use self::spec::{check_inline_spec, default_volume_spec};
use super::pod_spec::fill;
use crate::check::{Checker, Omitted};
use crate::rules::node_selector::warn_of_term;
use crate::strategy::{Context, Part, Profile, Strategy, spec_and_status};
use crate::table::{AGE, Column, NAME, Row, age, joined, row};

/// Names the storage class of a volume or a claim, and overrides the field.
pub(super) const CLASS_ANNOTATION: &str = "volume.beta.kubernetes.io/storage-class";
const MOUNT_ANNOTATION: &str = "volume.beta.kubernetes.io/mount-options";
pub(super) const UNSET: &str = "<unset>";

/// Node labels from before they were stable, with their successors.
const RENAMED_LABELS: [(&str, &str); 5] = [
    ("failure-domain.beta.kubernetes.io/zone", "topology.kubernetes.io/zone"),
    ("failure-domain.beta.kubernetes.io/region", "topology.kubernetes.io/region"),
    ("beta.kubernetes.io/os", "kubernetes.io/os"),
    ("beta.kubernetes.io/arch", "kubernetes.io/arch"),
    ("beta.kubernetes.io/instance-type", "node.kubernetes.io/instance-type"),
];

impl Strategy for PersistentVolume {
    const PROFILE: Profile = Profile {
        delete_returns_object: true,
        columns: &[
            NAME,
            Column::text("Capacity"),
            Column::text("Access Modes"),
            Column::text("Reclaim Policy"),
            Column::text("Status"),
            Column::text("Claim"),
            Column::text("StorageClass"),
            Column::text("VolumeAttributesClass"),
            Column::text("Reason"),
            AGE,
            Column::text("VolumeMode").wide(),
        ],
        ..Profile::USUAL
    };

    spec_and_status!();

    fn set_defaults(&mut self) {
        fill(&mut self.status.phase, "Pending");
        fill(&mut self.spec.persistent_volume_reclaim_policy, "Retain");
        self.spec.volume_mode.get_or_insert_with(|| "Filesystem".into());
        default_volume_spec(&mut self.spec);
    }

    fn prepare_create(&mut self, context: Context) {
        self.status.last_phase_transition_time = Some(context.now);
    }

    /// The server keeps the time of the last change of phase, unless the client states one.
    fn prepare_update(&mut self, old: &Self, _part: Part, context: Context) {
        let (time, before) = (&mut self.status.last_phase_transition_time, old.status.last_phase_transition_time);
        if time.is_none() || *time == before {
            *time = if self.status.phase == old.status.phase { before } else { Some(context.now) };
        }
    }

    fn validate(&self, at: &Checker) {
        spec::check_spec(&self.spec, &self.metadata.name, &at.field("spec"));
        if self.metadata.annotations.contains_key(MOUNT_ANNOTATION) {
            let unfit = !sources::takes_mount_annotation(&self.spec.persistent_volume_source);
            let why = "may not specify mount options for this volume type";
            at.field("metadata.annotations").field(MOUNT_ANNOTATION).forbid_if(unfit, why);
        }
    }

    fn validate_update(&self, old: &Self, at: &Checker) {
        self.validate(at);
        check_change(&self.spec, &old.spec, at);
    }

    fn warn(&self, _old: Option<&Self>, root: &Checker) {
        warn_of_annotation(&self.metadata, CLASS_ANNOTATION, "storageClassName", root);
        warn_of_annotation(&self.metadata, MOUNT_ANNOTATION, "mountOptions", root);
        let (spec, at) = (&self.spec, root.field("spec"));
        if spec.persistent_volume_reclaim_policy == "Recycle" {
            at.field("persistentVolumeReclaimPolicy").warn("Recycle is deprecated; use dynamic provisioning");
        }
        if let Some(required) = spec.node_affinity.as_ref().and_then(|affinity| affinity.required.as_ref()) {
            at.field("nodeAffinity.required.nodeSelectorTerms").each(&required.node_selector_terms, warn_of_term);
        }
        sources::warn_of_removed(&spec.persistent_volume_source, &at);
    }

    fn row(&self, now: Time) -> Row {
        let (meta, spec) = (&self.metadata, &self.spec);
        row![
            meta.name,
            spec.capacity.get("storage").copied().unwrap_or_default().to_string(),
            access_cell(&spec.access_modes),
            spec.persistent_volume_reclaim_policy,
            phase_cell(meta, &self.status.phase),
            spec.claim_ref.as_ref().map(|claim| format!("{}/{}", claim.namespace, claim.name)).unwrap_or_default(),
            meta.annotations.get(CLASS_ANNOTATION).unwrap_or(&spec.storage_class_name),
            spec.volume_attributes_class_name.as_deref().unwrap_or(UNSET),
            self.status.reason,
            age(meta, now),
            spec.volume_mode,
        ]
    }
}

/// The paths are upstream's, which leaves out `spec` in two of them.
fn check_change(spec: &PersistentVolumeSpec, old: &PersistentVolumeSpec, root: &Checker) {
    let mut source = spec.persistent_volume_source.clone();
    // The secret for expansion may be added to a volume that was made before its driver could expand.
    if let (Some(csi), Some(old)) = (&mut source.csi, &old.persistent_volume_source.csi)
        && old.controller_expand_secret_ref.is_none()
    {
        csi.controller_expand_secret_ref = None;
    }
    root.field("spec.persistentvolumesource")
        .forbid_if(source != old.persistent_volume_source, "spec.persistentvolumesource is immutable after creation");
    root.field("volumeMode").immutable(&spec.volume_mode, &old.volume_mode);
    if let Some(before) = &old.node_affinity
        && !spec.node_affinity.as_ref().is_some_and(|affinity| same_but_for_renames(affinity, before))
    {
        root.field("nodeAffinity").invalid(Omitted, "field is immutable, except that a beta label may become stable");
    }
    let lost_class = old.volume_attributes_class_name.is_some() && spec.volume_attributes_class_name.is_none();
    root.field("spec.volumeAttributesClassName").forbid_if(lost_class, "may not be removed once set");
}

fn same_but_for_renames(affinity: &VolumeNodeAffinity, old: &VolumeNodeAffinity) -> bool {
    let mut old = old.clone();
    let terms = affinity.required.iter().flat_map(|selector| &selector.node_selector_terms);
    let old_terms = old.required.iter_mut().flat_map(|selector| &mut selector.node_selector_terms);
    let pairs =
        terms.zip(old_terms).flat_map(|(term, old)| term.match_expressions.iter().zip(&mut old.match_expressions));
    for (requirement, old) in pairs {
        let successor = RENAMED_LABELS.iter().find(|(beta, _)| *beta == old.key).map_or("", |(_, stable)| stable);
        if requirement.key == successor {
            old.key.clone_from(&requirement.key);
        }
    }
    *affinity == old
}

pub(super) fn warn_of_annotation(meta: &ObjectMeta, key: &str, successor: &str, root: &Checker) {
    if meta.annotations.contains_key(key) {
        root.field("metadata.annotations").key(key).warn(format_args!("deprecated; use spec.{successor}"));
    }
}

pub(super) fn access_cell(modes: &[String]) -> String {
    let short =
        [("ReadWriteOnce", "RWO"), ("ReadOnlyMany", "ROX"), ("ReadWriteMany", "RWX"), ("ReadWriteOncePod", "RWOP")];
    joined(short.into_iter().filter(|(long, _)| modes.iter().any(|mode| mode == long)).map(|(_, short)| short))
}

pub(super) fn phase_cell<'a>(meta: &ObjectMeta, phase: &'a str) -> &'a str {
    if meta.deletion_timestamp.is_some() { "Terminating" } else { phase }
}
