//! Namespace.

use coracle_api::Time;
use coracle_api::core::Namespace;

use super::pod_spec::fill;
use crate::check::{Checker, Verdict};
use crate::rules::metadata::{NameRule, standard_or_prefixed_finalizer};
use crate::rules::names::qualified_name;
use crate::strategy::{Context, Part, Profile, Selectable, Strategy, spec_and_status};
use crate::table::{AGE, Column, NAME, Row, age, row};

/// Held until the namespace controller has deleted the content.
const CONTENT_FINALIZER: &str = "kubernetes";
/// Lets a label selector pick a namespace by name.
const NAME_LABEL: &str = "kubernetes.io/metadata.name";

impl Strategy for Namespace {
    const PROFILE: Profile = Profile {
        names: NameRule::Label,
        delete_returns_object: true,
        selectable: &[Selectable::at("status.phase")],
        columns: &[NAME, Column::text("Status"), AGE],
        ..Profile::USUAL
    };

    spec_and_status!();

    fn set_defaults(&mut self) {
        if !self.metadata.name.is_empty() {
            self.metadata.labels.insert(NAME_LABEL.into(), self.metadata.name.clone());
        }
        fill(&mut self.status.phase, "Active");
    }

    fn prepare_create(&mut self, _: Context) {
        self.status.phase = "Active".into();
        if !self.spec.finalizers.iter().any(|name| name == CONTENT_FINALIZER) {
            self.spec.finalizers.push(CONTENT_FINALIZER.into());
        }
    }

    fn prepare_update(&mut self, old: &Self, part: Part, _: Context) {
        if part == Part::Finalize { self.reset_status(Some(old)) } else { self.reset_spec(old) }
    }

    fn validate(&self, at: &Checker) {
        for name in &self.spec.finalizers {
            at.field("spec.finalizers").check(name, finalizer);
        }
    }

    fn validate_status(&self, _: &Self, at: &Checker) {
        let phase = if self.metadata.deletion_timestamp.is_some() { "Terminating" } else { "Active" };
        if self.status.phase != phase {
            // Upstream's cause has a capital here.
            at.field("status.Phase")
                .invalid(&self.status.phase, format_args!("must be {phase}, by `deletionTimestamp`"));
        }
    }

    fn validate_part(&self, _: &Self, _: Part, at: &Checker) {
        at.field("spec.finalizers").each(&self.spec.finalizers, |name, at| _ = at.check(name, finalizer));
    }

    fn begin_deletion(&mut self) -> bool {
        self.status.phase = "Terminating".into();
        true
    }

    fn outlives_deletion(&self) -> bool {
        !self.spec.finalizers.is_empty()
    }

    fn row(&self, now: Time) -> Row {
        row![self.metadata.name, self.status.phase, age(&self.metadata, now)]
    }
}

fn finalizer(name: &str) -> Verdict {
    qualified_name(name)?;
    standard_or_prefixed_finalizer(name)
}
