//! The rules for `metadata`, which hold for every kind.

use std::collections::BTreeSet;

use coracle_api::meta::{ManagedFieldsEntry, ObjectMeta, OwnerReference};

use super::labels::{check_annotations, check_labels};
use super::names::{dns_1035_label, dns_label, dns_subdomain, path_segment, qualified_name};
use super::numbers::non_negative;
use crate::check::{Checker, Omitted, Presence, Verdict, must};

const ORPHAN: &str = "orphan";
const FOREGROUND: &str = "foregroundDeletion";

/// The form of the names of a kind's objects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NameRule {
    Subdomain,
    Label,
    Label1035,
    /// Whatever fits in a URL. A kind whose name depends on its content adds its own check.
    PathSegment,
}

impl NameRule {
    pub fn name(self, name: &str) -> Verdict {
        match self {
            Self::Subdomain => dns_subdomain(name),
            Self::Label => dns_label(name),
            Self::Label1035 => dns_1035_label(name),
            Self::PathSegment => path_segment(name),
        }
    }

    /// The start of a name, which may end in a dash because more follows.
    pub fn prefix(self, prefix: &str) -> Verdict {
        match prefix.strip_suffix('-') {
            Some(stem) if !stem.is_empty() => self.name(&format!("{stem}a")),
            _ if self == Self::PathSegment => self.name(&format!("{prefix}a")),
            _ => self.name(prefix),
        }
    }
}

pub fn check_metadata(meta: &ObjectMeta, names: NameRule, namespaced: bool, at: &Checker) {
    at.field("generateName").optional(&meta.generate_name, |prefix| names.prefix(prefix));
    if meta.name.is_empty() {
        at.field("name").missing("name or generateName is required");
    }
    at.field("name").optional(&meta.name, |name| names.name(name));
    if namespaced {
        at.field("namespace").required(&meta.namespace, dns_label);
    } else {
        at.field("namespace").absent(&meta.namespace, "not allowed on this type");
    }
    at.field("generation").check(meta.generation, non_negative);
    check_labels(&meta.labels, &at.field("labels"));
    check_annotations(&meta.annotations, &at.field("annotations"));
    check_owners(&meta.owner_references, &at.field("ownerReferences"));
    check_finalizers(&meta.finalizers, &at.field("finalizers"));
    at.field("managedFields").each(&meta.managed_fields, check_manager);
}

/// What may not change. [`check_metadata`] applies to the new metadata as well.
pub fn check_metadata_update(meta: &ObjectMeta, old: &ObjectMeta, at: &Checker) {
    if old.deletion_timestamp.is_some() {
        let kept: BTreeSet<_> = old.finalizers.iter().collect();
        if let Some(added) = meta.finalizers.iter().find(|finalizer| !kept.contains(finalizer)) {
            let why = format_args!("no new finalizers can be added if the object is being deleted: {added:?}");
            at.field("finalizers").forbidden(why);
        }
    }
    at.field("name").immutable(&meta.name, &old.name);
    at.field("namespace").immutable(&meta.namespace, &old.namespace);
    at.field("uid").immutable(&meta.uid, &old.uid);
    at.field("deletionTimestamp").immutable(&meta.deletion_timestamp, &old.deletion_timestamp);
    at.field("deletionGracePeriodSeconds")
        .immutable(&meta.deletion_grace_period_seconds, &old.deletion_grace_period_seconds);
}

fn check_owners(owners: &[OwnerReference], at: &Checker) {
    let filled = |text: &str| must(!text.is_empty(), "must not be empty");
    for owner in owners {
        let version = owner.api_version.split_once('/').map_or(owner.api_version.as_str(), |(_, version)| version);
        if version.is_empty() || version.contains('/') {
            at.field("apiVersion").invalid(&owner.api_version, "must be a version, or a group and a version");
        }
        at.field("kind").check(&owner.kind, filled);
        at.field("name").check(&owner.name, filled);
        at.field("uid").check(&owner.uid, filled);
        if owner.api_version == "v1" && owner.kind == "Event" {
            at.invalid(&owner.name, "an Event cannot be an owner");
        }
    }
    if owners.iter().filter(|owner| owner.controller == Some(true)).count() > 1 {
        at.invalid(Omitted, "Only one reference can have Controller set to true");
    }
}

fn check_finalizers(finalizers: &[String], at: &Checker) {
    for finalizer in finalizers {
        at.check(finalizer, qualified_name);
    }
    if [ORPHAN, FOREGROUND].iter().all(|name| finalizers.iter().any(|finalizer| finalizer == name)) {
        at.invalid(finalizers, format_args!("may not hold both {ORPHAN} and {FOREGROUND}"));
    }
}

pub fn standard_or_prefixed_finalizer(name: &str) -> Verdict {
    let holds = name.contains('/') || ["kubernetes", ORPHAN, FOREGROUND].contains(&name);
    must(holds, "must be a standard finalizer or have a domain prefix, as in 'example.com/name'")
}

fn check_manager(entry: &ManagedFieldsEntry, at: &Checker) {
    at.field("operation")
        .check(&entry.operation, |op| must(matches!(op, "Apply" | "Update"), "must be Apply or Update"));
    at.field("fieldsType").optional(&entry.fields_type, |form| must(form == "FieldsV1", "must be FieldsV1"));
    check_field_manager(&entry.manager, &at.field("manager"));
    at.field("subresource").max_bytes(entry.subresource.len(), 256);
}

pub fn check_field_manager(manager: &str, at: &Checker) {
    let unprintable = |letter: char| letter.is_control() || (letter.is_whitespace() && letter != ' ');
    at.max_bytes(manager.len(), 128);
    at.check(manager, |name| must(!name.contains(unprintable), "must have only printable characters"));
}

/// Undoes a client's changes to metadata, for a subresource through which it may not change.
pub fn keep_metadata(meta: &mut ObjectMeta, old: &ObjectMeta) {
    meta.deletion_timestamp = old.deletion_timestamp;
    meta.labels.clone_from(&old.labels);
    meta.annotations.clone_from(&old.annotations);
    meta.finalizers.clone_from(&old.finalizers);
    meta.owner_references.clone_from(&old.owner_references);
}

/// The metadata of a template for claims, of which only labels and annotations are used.
pub fn check_template_metadata(meta: &ObjectMeta, at: &Checker) {
    check_labels(&meta.labels, &at.field("labels"));
    check_annotations(&meta.annotations, &at.field("annotations"));
    let others: [(&str, &dyn Presence); 13] = [
        ("name", &meta.name),
        ("generateName", &meta.generate_name),
        ("namespace", &meta.namespace),
        ("selfLink", &meta.self_link),
        ("uID", &meta.uid),
        ("resourceVersion", &meta.resource_version),
        ("generation", &meta.generation),
        ("creationTimestamp", &meta.creation_timestamp),
        ("deletionTimestamp", &meta.deletion_timestamp),
        ("deletionGracePeriodSeconds", &meta.deletion_grace_period_seconds),
        ("ownerReferences", &meta.owner_references),
        ("finalizers", &meta.finalizers),
        ("managedFields", &meta.managed_fields),
    ];
    others
        .into_iter()
        .for_each(|(field, value)| at.field(field).absent(value, "only labels and annotations can be set"));
}
