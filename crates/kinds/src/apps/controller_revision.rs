//! ControllerRevision.

use coracle_api::apps::ControllerRevision;
use coracle_api::meta::OwnerReference;
use coracle_api::{Time, json};
use serde_json::Value;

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
        if self.data != old.data {
            at.field("data").immutable(&compact_value(self), &json::parse(&old.data.0).ok());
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

/// Upstream compares the text of the data, spaces included. The order of keys and the escapes in strings are let go,
/// because a patch of any other field rewrites them.
fn compact_value(revision: &ControllerRevision) -> Option<Value> {
    let rewritten: ControllerRevision = json::from_slice(&json::to_vec(revision)).ok()?;
    json::parse(&revision.data.0).ok().filter(|_| rewritten.data == revision.data)
}

/// Such as `daemonset.apps/agent`.
fn kubectl_name(owner: &OwnerReference) -> String {
    let group = owner.api_version.split_once('/').map(|(group, _)| format!(".{group}")).unwrap_or_default();
    format!("{}{group}/{}", owner.kind.to_lowercase(), owner.name)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::check::Findings;

    #[test]
    fn the_data_may_be_encoded_anew_but_not_spaced() {
        let with = |data: &str| ControllerRevision { data: coracle_api::RawJson(data.into()), ..Default::default() };
        let old = with(r#"{"b":"\u0026","a":1}"#);
        let refusals = |data| Findings::of(|at| with(data).validate_update(&old, at)).causes.len();
        assert_eq!((refusals(r#"{"a":1,"b":"&"}"#), refusals(r#"{"a": 1,"b":"&"}"#)), (0, 1));
    }
}
