//! The paths that take no part in ownership.

use std::mem::take;

use crate::fields::{FieldSet, Step};

/// The fields of the envelope and the metadata that identify an object or that only the server writes.
const UNOWNED: [&str; 2] = ["apiVersion", "kind"];
const UNOWNED_METADATA: [&str; 8] =
    ["name", "namespace", "creationTimestamp", "selfLink", "uid", "generation", "managedFields", "resourceVersion"];

/// What an endpoint discards from its input, so that writing it there gives no ownership and causes no conflict.
/// Paths are dotted field names, and include all that lies below them.
#[derive(Clone, Copy, Debug)]
pub enum Ignored<'a> {
    Paths(&'a [&'a str]),
    /// Everything but these, in which `*` stands for any item of a list.
    AllBut(&'a [&'a str]),
}

impl Ignored<'_> {
    pub(crate) fn remove_from(self, set: &mut FieldSet<'_>) {
        match self {
            Self::Paths(paths) => paths.iter().for_each(|path| _ = set.take(path)),
            Self::AllBut(paths) => keep_only(set, paths),
        }
    }
}

fn keep_only(set: &mut FieldSet<'_>, paths: &[&str]) {
    set.edit_children(|step, child| {
        let below: Vec<_> = paths
            .iter()
            .map(|path| path.split_once('.').unwrap_or((path, "")))
            .filter_map(|(first, rest)| (first == "*" || *step == Step::field(first)).then_some(rest))
            .collect();
        if below.is_empty() {
            take(child);
        } else if !below.contains(&"") {
            keep_only(child, &below);
        }
    });
}

pub fn remove_unowned(set: &mut FieldSet<'_>) {
    set.edit_children(|step, child| match step {
        Step::Field(name) if name == "metadata" => {
            child.member = false;
            Ignored::Paths(&UNOWNED_METADATA).remove_from(child);
        }
        Step::Field(name) if UNOWNED.contains(&name.as_ref()) => child.member = false,
        _ => {}
    });
}
