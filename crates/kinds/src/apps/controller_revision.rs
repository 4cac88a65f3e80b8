//! ControllerRevision.

use coracle_api::Time;
use coracle_api::apps::ControllerRevision;
use coracle_api::meta::OwnerReference;

use crate::check::Checker;
use crate::rules::numbers::non_negative;
use crate::strategy::{Profile, Strategy};
use crate::table::{AGE, Column, NAME, NONE, Row, age, row};

impl Strategy for ControllerRevision {
    const PROFILE: Profile =
        Profile { columns: &[NAME, Column::text("Controller"), Column::text("Revision"), AGE], ..Profile::USUAL };

    fn validate(&self, at: &Checker) {
        at.field("revision").check(self.revision, non_negative);
        if !self.data.0.trim_ascii_start().starts_with(b"{") {
            at.field("data").missing("must be a JSON object");
        }
    }

    fn validate_update(&self, old: &Self, at: &Checker) {
        at.field("revision").check(self.revision, non_negative);
        // A patch rewrites the text, so it is the value that has to stay.
        let value = |revision: &Self| coracle_api::json::parse(&revision.data.0).ok();
        if self.data != old.data {
            at.field("data").immutable(&value(self), &value(old));
        }
    }

    fn row(&self, now: Time) -> Row {
        let controller = self.metadata.owner_references.iter().find(|owner| owner.controller == Some(true));
        row![
            self.metadata.name,
            controller.map_or_else(|| NONE.into(), kubectl_name),
            self.revision,
            age(&self.metadata, now)
        ]
    }
}

/// Such as `daemonset.apps/agent`.
fn kubectl_name(owner: &OwnerReference) -> String {
    let group = owner.api_version.split_once('/').map(|(group, _)| format!(".{group}")).unwrap_or_default();
    format!("{}{group}/{}", owner.kind.to_lowercase(), owner.name)
}
