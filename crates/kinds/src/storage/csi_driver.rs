//! CSIDriver.

use std::collections::BTreeSet;

use coracle_api::Time;
use coracle_api::storage::CSIDriver;

use crate::check::Checker;
use crate::rules::numbers::between;
use crate::strategy::{Context, Part, Profile, Strategy};
use crate::table::{AGE, Column, NAME, Row, age, joined, row};

impl Strategy for CSIDriver {
    const PROFILE: Profile = Profile {
        unconditional_update: false,
        delete_returns_object: true,
        columns: &[
            NAME,
            Column::new("AttachRequired", "boolean"),
            Column::new("PodInfoOnMount", "boolean"),
            Column::new("StorageCapacity", "boolean"),
            Column::text("TokenRequests"),
            Column::new("RequiresRepublish", "boolean"),
            Column::text("Modes"),
            AGE,
        ],
        ..Profile::USUAL
    };

    fn set_defaults(&mut self) {
        let spec = &mut self.spec;
        spec.attach_required.get_or_insert(true);
        spec.pod_info_on_mount.get_or_insert(false);
        spec.storage_capacity.get_or_insert(false);
        spec.requires_republish.get_or_insert(false);
        spec.se_linux_mount.get_or_insert(false);
        spec.fs_group_policy.get_or_insert_with(|| "ReadWriteOnceWithFSType".into());
        if spec.volume_lifecycle_modes.is_empty() {
            spec.volume_lifecycle_modes.push("Persistent".into());
        }
    }

    fn drop_disabled(&mut self) {
        self.spec.node_allocatable_update_period_seconds = None;
    }

    /// The generation counts changes, but starts at 0.
    fn prepare_update(&mut self, old: &Self, _part: Part, _context: Context) {
        self.metadata.generation = old.metadata.generation.saturating_add((self.spec != old.spec).into());
    }

    fn validate(&self, at: &Checker) {
        let (spec, at) = (&self.spec, at.field("spec"));
        at.field("fsGroupPolicy").one_of(&spec.fs_group_policy, &["File", "None", "ReadWriteOnceWithFSType"]);
        for mode in &spec.volume_lifecycle_modes {
            at.field("volumeLifecycleModes").one_of(mode, &["Persistent", "Ephemeral"]);
        }
        let mut audiences = BTreeSet::new();
        at.field("tokenRequests").each(&spec.token_requests, |request, at| {
            if at.field("audience").unique(&mut audiences, &request.audience) {
                at.field("expirationSeconds").check(request.expiration_seconds, between(600, 1 << 32));
            }
        });
    }

    fn validate_update(&self, old: &Self, at: &Checker) {
        let (spec, old) = (&self.spec, &old.spec);
        // Upstream's cause misspells the field.
        at.field("spec.attachedRequired").immutable(&spec.attach_required, &old.attach_required);
        at.field("spec.volumeLifecycleModes").immutable(&spec.volume_lifecycle_modes, &old.volume_lifecycle_modes);
        self.validate(at);
    }

    fn row(&self, now: Time) -> Row {
        let spec = &self.spec;
        let audiences = joined(spec.token_requests.iter().map(|request| &request.audience));
        row![
            self.metadata.name,
            spec.attach_required,
            spec.pod_info_on_mount,
            spec.storage_capacity,
            if spec.token_requests.is_empty() { "<unset>" } else { &audiences },
            spec.requires_republish,
            joined(&spec.volume_lifecycle_modes),
            age(&self.metadata, now),
        ]
    }
}
