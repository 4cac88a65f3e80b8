//! The list of `managedFields`. An entry's fields stay bytes until somebody needs to look into them.

use std::collections::HashMap;

use coracle_api::RawJson;

use super::Entry;
use crate::fields::FieldSet;

const FIELDS_TYPE: &str = "FieldsV1";
const MAX_UPDATERS: usize = 10;
/// The manager that stands for the updaters for which there is no room.
const ANCIENT: &str = "ancient-changes";

#[derive(Clone, Copy)]
pub enum Operation {
    Apply,
    Update,
}

impl Operation {
    fn name(self) -> &'static str {
        match self {
            Self::Apply => "Apply",
            Self::Update => "Update",
        }
    }

    pub fn made(self, entry: &Entry) -> bool {
        entry.operation == self.name()
    }
}

pub fn new(manager: &str, operation: Operation, api_version: &str) -> Entry {
    Entry {
        manager: manager.into(),
        operation: operation.name().into(),
        api_version: api_version.into(),
        fields_type: FIELDS_TYPE.into(),
        ..Entry::default()
    }
}

/// What tells managers apart. An applier has one entry in all, and an updater one for each API version.
pub fn identity(entry: &Entry) -> [&str; 4] {
    let api_version = if Operation::Apply.made(entry) { "" } else { &entry.api_version };
    [&entry.manager, &entry.operation, api_version, &entry.subresource]
}

/// Takes the entry that has the identity of `like` out of the list.
pub fn remove(entries: &mut Vec<Entry>, like: &Entry) -> Option<Entry> {
    entries.iter().position(|entry| identity(entry) == identity(like)).map(|position| entries.remove(position))
}

/// Whether two lists differ in nothing but times and order. A write that changes no more than that is no change.
pub fn same_ownership(a: &[Entry], b: &[Entry]) -> bool {
    fn timeless(entries: &[Entry]) -> Vec<([&str; 4], &str, &str)> {
        let mut all: Vec<_> = entries.iter().map(|it| (identity(it), it.api_version.as_str(), json(it))).collect();
        all.sort_unstable();
        all
    }
    a.len() == b.len() && timeless(a) == timeless(b)
}

fn json(entry: &Entry) -> &str {
    match &entry.fields_v1 {
        Some(RawJson(bytes)) if !bytes.is_empty() => str::from_utf8(bytes).unwrap_or_default(),
        _ => "{}",
    }
}

pub fn fields(entry: &Entry) -> FieldSet<'_> {
    FieldSet::decode(json(entry)).unwrap_or_default()
}

pub fn with_fields(entry: Entry, fields: &FieldSet<'_>) -> Entry {
    Entry { fields_v1: Some(RawJson(fields.encode())), ..entry }
}

/// False if the entry certainly holds none of these paths. This is much cheaper than [`fields`].
pub fn may_hold(entry: &Entry, paths: &FieldSet<'_>) -> bool {
    !paths.is_empty() && paths.may_overlap(json(entry))
}

/// Lets `change` alter an entry's fields and say whether it did. Tells whether the entry still has any.
pub fn edit(entry: &mut Entry, change: impl FnOnce(&mut FieldSet<'_>) -> bool) -> bool {
    let mut held = fields(entry);
    let changed = change(&mut held);
    let occupied = !held.is_empty();
    if changed {
        entry.fields_v1 = Some(RawJson(held.encode()));
    }
    occupied
}

/// Adds paths to an entry, and leaves its bytes alone if it has them all.
pub fn extend(entry: &mut Entry, paths: FieldSet<'_>) {
    if entry.fields_v1.is_none() {
        entry.fields_v1 = Some(RawJson(paths.encode()));
        return;
    }
    let mut held = fields(entry);
    if held.add(paths) {
        entry.fields_v1 = Some(RawJson(held.encode()));
    }
}

/// Entries that a client wrote, in our spelling and without the empty or the repeated. `None` if any is not valid.
pub fn accept(submitted: Vec<Entry>) -> Option<Vec<Entry>> {
    let mut accepted = Vec::with_capacity(submitted.len());
    for mut entry in submitted.into_iter().rev() {
        let known = Operation::Apply.made(&entry) || Operation::Update.made(&entry);
        if !known || entry.api_version.is_empty() || entry.fields_type != FIELDS_TYPE {
            return None;
        }
        let held = FieldSet::decode(json(&entry))?.respell()?;
        if !held.is_empty() {
            entry.fields_v1 = Some(RawJson(held.encode()));
            accepted.push(entry);
        }
    }
    accepted.sort_by(|a, b| identity(a).cmp(&identity(b)));
    accepted.dedup_by(|a, b| identity(a) == identity(b));
    Some(accepted)
}

/// Appliers first, and the oldest first among them and among the updaters.
pub fn sort(entries: &mut [Entry]) {
    fn rank(entry: &Entry) -> impl Ord {
        (&entry.operation, entry.time.unwrap_or_default(), &entry.manager, &entry.api_version, &entry.subresource)
    }
    entries.sort_by(|a, b| rank(a).cmp(&rank(b)));
}

/// Folds the oldest updaters of each API version into one, until few enough are left. The list must be sorted.
pub fn cap_updaters(entries: &mut Vec<Entry>) {
    let first_updater = entries.partition_point(|entry| Operation::Apply.made(entry));
    let mut surplus = (entries.len() - first_updater).saturating_sub(MAX_UPDATERS);
    if surplus == 0 {
        return;
    }
    let updaters = entries.split_off(first_updater);
    let mut groups: Vec<Vec<&Entry>> = Vec::new();
    let mut oldest_of_version = HashMap::new();
    for entry in &updaters {
        let oldest = *oldest_of_version.entry(&entry.api_version).or_insert(groups.len());
        match groups.get_mut(oldest) {
            Some(group) if surplus > 0 || entry.manager == ANCIENT && group.len() > 1 => {
                group.push(entry);
                surplus = surplus.saturating_sub(1);
            }
            _ => groups.push(vec![entry]),
        }
    }
    entries.extend(groups.iter().filter_map(|group| fold(group)));
    sort(entries);
}

fn fold(group: &[&Entry]) -> Option<Entry> {
    let (&newest, older) = group.split_last()?;
    if older.is_empty() {
        return Some(newest.clone());
    }
    let held = FieldSet::union(group.iter().map(|entry| fields(entry)).collect());
    Some(with_fields(Entry { time: newest.time, ..new(ANCIENT, Operation::Update, &newest.api_version) }, &held))
}
