//! The kinds of the `apps` group.

mod controller_revision;
mod daemon_set;
mod deployment;
mod replica_set;
mod stateful_set;

use coracle_api::apps as api;

use crate::AnyStrategy;

pub(crate) static KINDS: &[AnyStrategy] = &[
    AnyStrategy::of::<api::ControllerRevision>(),
    AnyStrategy::of::<api::DaemonSet>(),
    AnyStrategy::of::<api::Deployment>(),
    AnyStrategy::of::<api::ReplicaSet>(),
    AnyStrategy::of::<api::StatefulSet>(),
];
