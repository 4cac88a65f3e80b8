//! The kinds of the `rbac` group.

mod bindings;
mod roles;

use coracle_api::rbac as api;

use crate::rules::metadata::NameRule;
use crate::{AnyStrategy, Profile};

pub(crate) static KINDS: &[AnyStrategy] = &[
    AnyStrategy::of::<api::ClusterRole>(),
    AnyStrategy::of::<api::ClusterRoleBinding>(),
    AnyStrategy::of::<api::Role>(),
    AnyStrategy::of::<api::RoleBinding>(),
];

const PROFILE: Profile = Profile { names: NameRule::PathSegment, put_creates: true, ..Profile::USUAL };

/// What sets each kind of this group apart from its twin.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Scope {
    Namespace,
    Cluster,
}
