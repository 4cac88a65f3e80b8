//! What a kind's module declares. `core/config_map.rs` is a small example and `apps/deployment.rs` a fuller one.

use coracle_api::authentication::UserInfo;
use coracle_api::autoscaling_v1::{ScaleSpec, ScaleStatus};
use coracle_api::{AnyKind, Described, Kind, Object, Time};

use crate::check::Checker;
use crate::rules::metadata::NameRule;
use crate::table::{CREATED_AT, Column, NAME, Row, created_at};

/// Who is writing, and when.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub user: &'a UserInfo,
    pub now: Time,
}

/// The part of an object that an update addresses: its main resource or a subresource with the same body.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Main,
    Status,
    Finalize,
    Approval,
    Resize,
    EphemeralContainers,
}

impl Part {
    pub fn of_subresource(name: &str) -> Option<Self> {
        Some(match name {
            "" => Self::Main,
            "status" => Self::Status,
            "finalize" => Self::Finalize,
            "approval" => Self::Approval,
            "resize" => Self::Resize,
            "ephemeralcontainers" => Self::EphemeralContainers,
            _ => return None,
        })
    }
}

/// The fields that a writer can come to own, as dotted paths in which `*` stands for any item of a list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ownable {
    AllBut(&'static [&'static str]),
    Only(&'static [&'static str]),
}

/// A field that a field selector may name. An absent field compares as its zero value: ``, `0` or `false`.
#[derive(Clone, Copy, Debug)]
pub struct Selectable {
    pub label: &'static str,
    /// A dotted JSON path in the stored object.
    pub path: &'static str,
    /// Where to look if `path` is empty.
    pub fallback: Option<&'static str>,
}

impl Selectable {
    pub const fn at(path: &'static str) -> Self {
        Self::named(path, path)
    }

    pub const fn named(label: &'static str, path: &'static str) -> Self {
        Self { label, path, fallback: None }
    }
}

/// The facts about a kind that do not depend on the object.
#[derive(Debug)]
pub struct Profile {
    /// The body is answered and never stored, so the rules for `metadata` and `status` do not apply.
    pub is_question: bool,
    pub names: NameRule,
    /// Finalizers other than the standard ones need a domain prefix.
    pub prefixed_finalizers: bool,
    /// `metadata.generation` starts at 1 and grows whenever the spec changes.
    pub counts_generations: bool,
    /// A PUT to a name that is free creates the object.
    pub put_creates: bool,
    /// A PUT may leave out `resourceVersion`.
    pub unconditional_update: bool,
    /// A DELETE answers with the object and not with a Status.
    pub delete_returns_object: bool,
    /// A DELETE may leave a finalizer for the garbage collector.
    pub collects_dependents: bool,
    /// A DELETE without a propagation policy orphans the dependents.
    pub orphans_by_default: bool,
    /// The warning for a DELETE without a propagation policy.
    pub orphan_warning: Option<&'static str>,
    /// The warning for every request.
    pub deprecation: Option<&'static str>,
    /// What a writer of the status cannot come to own.
    pub status_ignores: &'static [&'static str],
    /// The lists that get a default when they are absent, and are refused when they are `[]`.
    pub never_empty: &'static [&'static str],
    /// Besides `metadata.name` and `metadata.namespace`.
    pub selectable: &'static [Selectable],
    pub columns: &'static [Column],
}

impl Profile {
    pub const USUAL: Self = Self {
        is_question: false,
        names: NameRule::Subdomain,
        prefixed_finalizers: true,
        counts_generations: false,
        put_creates: false,
        unconditional_update: true,
        delete_returns_object: false,
        collects_dependents: true,
        orphans_by_default: false,
        orphan_warning: None,
        deprecation: None,
        status_ignores: &["spec"],
        never_empty: &[],
        selectable: &[],
        columns: &[NAME, CREATED_AT],
    };

    pub const QUESTION: Self = Self { is_question: true, ..Self::USUAL };
}

/// What is particular to a kind. Metadata is checked for every kind and needs no rule here.
///
/// A write goes through `set_defaults`, admission, one `prepare_*`, one `validate*`, `warn` and `canonicalize`.
/// Checkers start at the root of the object. A stored object is known to be valid.
pub(crate) trait Strategy: AnyKind + Described {
    const PROFILE: Profile = Profile::USUAL;

    /// Runs on every decoded body and again before it is stored, so it must be idempotent.
    fn set_defaults(&mut self) {}

    /// Sets the status to that of `old`, or clears it. This and the next two come from [`spec_and_status`].
    fn reset_status(&mut self, _old: Option<&Self>) {}

    fn reset_spec(&mut self, _old: &Self) {}

    /// Whether the generation stays.
    fn same_spec(&self, _old: &Self) -> bool {
        true
    }

    /// Drops the fields of features that are off in 1.34. Runs before each `prepare_*`.
    fn drop_disabled(&mut self) {}

    /// Runs after `reset_status`.
    fn prepare_create(&mut self, _context: Context) {}

    /// Runs after `reset_status` for the main resource, after `reset_spec` for the status, and after neither for
    /// other parts.
    fn prepare_update(&mut self, _old: &Self, _part: Part, _context: Context) {}

    fn validate(&self, _at: &Checker) {}

    fn validate_update(&self, _old: &Self, at: &Checker) {
        self.validate(at);
    }

    fn validate_status(&self, _old: &Self, _at: &Checker) {}

    /// For the parts other than the main resource and the status.
    fn validate_part(&self, _old: &Self, _part: Part, _at: &Checker) {}

    /// Runs on a valid create, and on a valid update of the main resource unless it leaves a counted generation as it
    /// was. A `validate*` method may warn as well.
    fn warn(&self, _old: Option<&Self>, _at: &Checker) {}

    fn canonicalize(&mut self) {}

    fn ownable(part: Part) -> Ownable {
        Ownable::AllBut(match part {
            _ if Self::PROFILE.is_question => &[],
            Part::Status => Self::PROFILE.status_ignores,
            _ => &["status"],
        })
    }

    /// The seconds that the object gets to shut down, for a kind that is deleted gracefully.
    fn grace_period(&self, _requested: Option<i64>) -> Option<i64> {
        None
    }

    /// Runs on the first DELETE. True if that only marks the object, for a controller to clean up after.
    fn begin_deletion(&mut self) -> bool {
        false
    }

    /// Whether something besides its finalizers keeps a deleted object.
    fn outlives_deletion(&self) -> bool {
        false
    }

    /// One cell for each of the profile's columns.
    fn row(&self, _now: Time) -> Row {
        created_at(self.metadata())
    }

    fn scale(&self) -> Option<(ScaleSpec, ScaleStatus)> {
        None
    }

    fn set_replicas(&mut self, _replicas: i32) {}
}

/// Declares, in an `impl Strategy`, that users write `spec` and that `status` is written only through its subresource.
macro_rules! spec_and_status {
    () => {
        fn reset_status(&mut self, old: Option<&Self>) {
            self.status = old.map(|old| old.status.clone()).unwrap_or_default();
        }

        fn reset_spec(&mut self, old: &Self) {
            if self.spec != old.spec {
                self.spec = old.spec.clone();
            }
        }

        fn same_spec(&self, old: &Self) -> bool {
            self.spec == old.spec
        }
    };
}
pub(crate) use spec_and_status;

/// A kind that shows the stored objects of another. Its strategy sees objects in its own form.
pub trait View: Kind {
    type Stored: Kind;

    fn from_stored(stored: Self::Stored) -> Self;
    fn into_stored(self) -> Self::Stored;

    /// Gives back what the view could not show of `previous`, where a write has not changed it.
    fn restore(_stored: &mut Self::Stored, _previous: &Object) {}
}
