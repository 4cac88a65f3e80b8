//! What is particular to each kind of object: defaults, validation, status rules and table columns. No I/O.
//!
//! The server finds a kind's [`AnyStrategy`] with [`strategy`]. Each kind implements `Strategy` in a module of its
//! own, from the [`rules`] that kinds share, and is listed in the `KINDS` of its group's folder.

mod any_strategy;
pub mod check;
pub mod custom;
mod erased;
pub mod rules;
mod schema;
mod strategy;
pub mod table;
mod workload;

pub mod admissionregistration;
pub mod apiextensions;
pub mod apiregistration;
pub mod apps;
pub mod authentication;
pub mod authorization;
pub mod autoscaling;
pub mod batch;
pub mod certificates;
pub mod coordination;
pub mod core;
pub mod discovery;
pub mod events;
pub mod flowcontrol;
pub mod networking;
pub mod node;
pub mod policy;
pub mod rbac;
pub mod resource;
pub mod scheduling;
pub mod storage;

use coracle_api::meta::PartialObjectMetadata;
use coracle_api::table::{MessageType, Resource};

pub use crate::any_strategy::{AnyStrategy, Judgement, judge};
pub use crate::erased::Conversion;
pub use crate::strategy::{Context, Ownable, Part, Profile, Selectable, View};

static GROUPS: &[&[AnyStrategy]] = &[
    core::KINDS,
    apps::KINDS,
    coordination::KINDS,
    discovery::KINDS,
    admissionregistration::KINDS,
    apiextensions::KINDS,
    apiregistration::KINDS,
    authentication::KINDS,
    authorization::KINDS,
    autoscaling::KINDS,
    batch::KINDS,
    certificates::KINDS,
    events::KINDS,
    flowcontrol::KINDS,
    networking::KINDS,
    node::KINDS,
    policy::KINDS,
    rbac::KINDS,
    resource::KINDS,
    scheduling::KINDS,
    storage::KINDS,
];

impl strategy::Strategy for PartialObjectMetadata {
    const PROFILE: Profile = Profile { names: rules::metadata::NameRule::PathSegment, ..Profile::USUAL };
}

pub fn strategy(resource: &Resource) -> AnyStrategy {
    let mut found = body_strategy(resource.message);
    found.namespaced = resource.namespaced;
    found
}

/// The strategy for the body of a subresource, such as a Scale. A kind without rules has only its metadata checked.
pub fn body_strategy(message: &MessageType) -> AnyStrategy {
    let listed = GROUPS.iter().copied().flatten().find(|strategy| strategy.message == message);
    listed.cloned().unwrap_or(AnyStrategy::of::<PartialObjectMetadata>())
}
