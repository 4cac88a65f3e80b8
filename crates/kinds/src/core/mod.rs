//! The kinds of the `core` group.

mod config_map;
mod event;
mod node;
mod secret;
mod service;
mod service_account;

use coracle_api::core as api;

pub(crate) use self::event::check_event;
pub use self::service::check_service_addresses;
use crate::AnyStrategy;

pub(crate) static KINDS: &[AnyStrategy] = &[
    // Configuration.
    AnyStrategy::of::<api::ConfigMap>(),
    // The cluster and its services.
    AnyStrategy::of::<api::Event>(),
    AnyStrategy::of::<api::Node>(),
    AnyStrategy::of::<api::Secret>(),
    AnyStrategy::of::<api::Service>(),
    AnyStrategy::of::<api::ServiceAccount>(),
];
