//! VolumeAttachment.

use coracle_api::Time;
use coracle_api::storage::{VolumeAttachment, VolumeAttachmentSpec};

use super::parameters::check_size;
use crate::check::Checker;
use crate::core::persistent_volume::{check_inline_spec, default_volume_spec};
use crate::core::volume_drivers::check_csi_driver_name;
use crate::rules::metadata::keep_metadata;
use crate::rules::names::dns_subdomain;
use crate::strategy::{Context, Part, Profile, Strategy, spec_and_status};
use crate::table::{AGE, Column, NAME, Row, age, row};

const MAX_MESSAGE: usize = 1024;

impl Strategy for VolumeAttachment {
    const PROFILE: Profile = Profile {
        unconditional_update: false,
        delete_returns_object: true,
        status_ignores: &["metadata", "spec"],
        columns: &[
            NAME,
            Column { format: "name", ..Column::text("Attacher") },
            Column::text("PV"),
            Column::text("Node"),
            Column::new("Attached", "boolean"),
            AGE,
        ],
        ..Profile::USUAL
    };

    spec_and_status!();

    fn set_defaults(&mut self) {
        if let Some(inline) = &mut self.spec.source.inline_volume_spec {
            default_volume_spec(inline);
        }
    }

    fn drop_disabled(&mut self) {
        for error in [&mut self.status.attach_error, &mut self.status.detach_error].into_iter().flatten() {
            error.error_code = None;
        }
    }

    fn prepare_update(&mut self, old: &Self, part: Part, _context: Context) {
        if part == Part::Status {
            keep_metadata(&mut self.metadata, &old.metadata);
        }
    }

    fn validate(&self, at: &Checker) {
        check_spec(&self.spec, &at.field("spec"));
        check_csi_driver_name(&self.spec.attacher, &at.field("spec.attacher"));
        at.field("spec.source.persistentVolumeName").check(&self.spec.source.persistent_volume_name, dns_subdomain);
    }

    fn validate_update(&self, old: &Self, at: &Checker) {
        check_spec(&self.spec, &at.field("spec"));
        at.field("spec").immutable(&self.spec, &old.spec);
    }

    fn validate_status(&self, _old: &Self, at: &Checker) {
        let (status, at) = (&self.status, at.field("status"));
        check_size(&status.attachment_metadata, &at.field("attachmentMetadata"));
        for (field, error) in [("attachError", &status.attach_error), ("detachError", &status.detach_error)] {
            at.field(field).nested(error, |error, at| {
                at.field("message").max_bytes(error.message.len(), MAX_MESSAGE);
            });
        }
    }

    fn row(&self, now: Time) -> Row {
        let spec = &self.spec;
        let volume = spec.source.persistent_volume_name.as_deref().unwrap_or_default();
        row![self.metadata.name, spec.attacher, volume, spec.node_name, self.status.attached, age(&self.metadata, now)]
    }
}

fn check_spec(spec: &VolumeAttachmentSpec, at: &Checker) {
    at.field("attacher").present(&spec.attacher);
    at.field("nodeName").check(&spec.node_name, dns_subdomain);
    let (at, why) = (at.field("source"), "must specify exactly one of inlineVolumeSpec and persistentVolumeName");
    match (&spec.source.persistent_volume_name, &spec.source.inline_volume_spec) {
        (Some(name), None) => {
            at.field("persistentVolumeName").present(name);
        }
        (None, Some(inline)) => check_inline_spec(inline, &at.field("inlineVolumeSpec")),
        (None, None) => at.missing(why),
        (Some(_), Some(_)) => at.forbidden(why),
    }
}
