//! The kinds of the `core` group.

mod binding;
pub(crate) mod claim_spec;
mod component_status;
mod config_map;
mod endpoints;
mod event;
mod limit_range;
mod namespace;
mod node;
pub(crate) mod persistent_volume;
mod persistent_volume_claim;
pub(crate) mod pod;
pub(crate) mod pod_spec;
mod pod_template;
mod replication_controller;
mod resource_quota;
mod secret;
mod service;
mod service_account;
pub(crate) mod volume_drivers;

use coracle_api::core as api;

pub use self::binding::bind;
pub(crate) use self::event::check_event;
pub use self::service::check_service_addresses;
use crate::AnyStrategy;

pub(crate) static KINDS: &[AnyStrategy] = &[
    AnyStrategy::of::<api::Pod>(),
    AnyStrategy::of::<api::Binding>(),
    AnyStrategy::of::<api::PodTemplate>(),
    AnyStrategy::of::<api::ReplicationController>(),
    AnyStrategy::of::<api::ConfigMap>(),
    // The cluster and its services.
    AnyStrategy::of::<api::Event>(),
    AnyStrategy::of::<api::Namespace>(),
    AnyStrategy::of::<api::Node>(),
    AnyStrategy::of::<api::Secret>(),
    AnyStrategy::of::<api::Service>(),
    AnyStrategy::of::<api::ServiceAccount>(),
    // Endpoints and limits.
    AnyStrategy::of::<api::ComponentStatus>(),
    AnyStrategy::of::<api::Endpoints>(),
    AnyStrategy::of::<api::LimitRange>(),
    AnyStrategy::of::<api::ResourceQuota>(),
    // Storage.
    AnyStrategy::of::<api::PersistentVolume>(),
    AnyStrategy::of::<api::PersistentVolumeClaim>(),
];
