//! Server-side apply.

use serde_json::Value;

use super::entries::{self, Operation};
use super::versions::translate;
use super::{Change, Entry, Writer, ignored, last_applied};
use crate::fields::FieldSet;
use crate::tree::same;
use crate::walk::{claim, merge, prune};
use crate::{Conflict, Error};

/// The manager of all that an untracked object holds when it is first applied to.
const BEFORE_FIRST_APPLY: &str = "before-first-apply";
/// As many as any refusal has causes.
const MAX_CONFLICTS: usize = 128;

#[derive(Clone, Debug, PartialEq)]
pub struct Applied {
    /// Not yet defaulted, and null where a field is to be unset.
    pub object: Value,
    pub entries: Vec<Entry>,
}

impl Writer<'_> {
    /// Applies a configuration to the `live` object with these `entries`, or to `blank`, the JSON of the kind's zero value.
    /// With `force`, fields that conflict are taken from their owners.
    pub fn apply(
        &self,
        blank: &Value,
        live: Option<&Value>,
        mut entries: Vec<Entry>,
        applied: &Value,
        force: bool,
    ) -> Result<Applied, Error> {
        self.check_envelope(applied)?;
        let mut claimed = claim(self.schema, applied).map_err(Error::AppliedMisfit)?;
        self.ignored.remove_from(&mut claimed);
        if let Some(live) = live.filter(|_| entries.is_empty()) {
            let unknown = Self { manager: BEFORE_FIRST_APPLY, ..*self };
            entries = unknown.record(Change::Trees { old: blank, new: live }, entries).map_err(Error::LiveMisfit)?;
        }
        let live = live.unwrap_or(blank);
        let mut own = self.entry(Operation::Apply);
        let previous = entries::remove(&mut entries, &own);

        let mut object = live.clone();
        merge(self.schema, &mut object, applied).map_err(Error::LiveMisfit)?;
        if let Some(previous) = &previous {
            self.remove_abandoned(&mut object, previous, &claimed, &entries);
        }

        if !entries.is_empty() {
            let delta = self.delta(Change::Trees { old: live, new: &object }).map_err(Error::LiveMisfit)?;
            if !force {
                self.check_conflicts(&entries, &delta.changed, live)?;
            }
            self.take_from(&mut entries, &[&delta.changed, &delta.removed]);
        }
        ignored::remove_unowned(&mut claimed);
        if !claimed.is_empty() {
            own.time = if same(live, &object) { previous.and_then(|entry| entry.time) } else { Some(self.now) };
            entries.push(entries::with_fields(own, &claimed));
        }
        entries::sort(&mut entries);
        if self.manager == last_applied::KUBECTL {
            last_applied::refresh(&mut object, applied);
        }
        Ok(Applied { object, entries })
    }

    fn check_envelope(&self, applied: &Value) -> Result<(), Error> {
        let (api_version, kind) = (&applied["apiVersion"], &applied["kind"]);
        if api_version != self.api_version || kind != self.kind {
            let expected = format_args!("apiVersion {:?} and kind {:?}", self.api_version, self.kind);
            return Err(Error::Malformed(format!(
                "invalid object type: expected {expected}, got {api_version} and {kind}"
            )));
        }
        if applied["metadata"]["managedFields"].is_array() {
            return Err(Error::Malformed("metadata.managedFields must be nil".into()));
        }
        Ok(())
    }

    /// Removes what this manager applied before, does not apply now, and shares with none of the `others`.
    fn remove_abandoned(&self, object: &mut Value, previous: &Entry, claimed: &FieldSet<'_>, others: &[Entry]) {
        let previous = self.fields_here(previous);
        let mut abandoned = previous.clone();
        abandoned.subtract(claimed);
        if abandoned.is_empty() {
            return;
        }
        let mut owned = FieldSet::union(others.iter().map(|other| self.fields_here(other)).collect());
        owned.add(claimed.clone());
        prune(self.schema, object, &previous, Some(&owned));
    }

    /// An entry's fields, as this writer's API version names them.
    fn fields_here<'e>(&self, entry: &'e Entry) -> FieldSet<'e> {
        let held = entries::fields(entry);
        if entry.api_version == self.api_version {
            return held;
        }
        translate(&held, &entry.api_version, self.api_version).into_owned()
    }

    fn check_conflicts(&self, others: &[Entry], changed: &FieldSet<'_>, live: &Value) -> Result<(), Error> {
        let last =
            (self.manager == last_applied::KUBECTL).then(|| last_applied::read(live, self.api_version)).flatten();
        let mut contested = changed.clone();
        if let Some(inherited) = last.as_ref().and_then(|last| last_applied::undisturbed(self.schema, last, live)) {
            contested.subtract(&inherited);
        }
        let mut conflicts = Vec::new();
        for other in others {
            let contested = translate(&contested, self.api_version, &other.api_version);
            if entries::may_hold(other, &contested) {
                let paths = contested.intersection(&entries::fields(other)).paths(MAX_CONFLICTS - conflicts.len());
                conflicts.extend(paths.into_iter().map(|path| Conflict { owner: describe(other), path }));
            }
        }
        conflicts.sort_by(|a, b| a.owner.cmp(&b.owner));
        if conflicts.is_empty() { Ok(()) } else { Err(Error::Conflicts(conflicts)) }
    }
}

fn describe(entry: &Entry) -> String {
    let mut text = format!("{:?}", entry.manager);
    if !entry.subresource.is_empty() {
        text += &format!(" with subresource {:?}", entry.subresource);
    }
    if Operation::Update.made(entry) {
        text += &format!(" using {}", entry.api_version);
    }
    text
}
