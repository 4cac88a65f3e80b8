//! The kinds of the `core` group.

mod config_map;

use coracle_api::core as api;

use crate::AnyStrategy;

pub(crate) static KINDS: &[AnyStrategy] = &[
    // Configuration.
    AnyStrategy::of::<api::ConfigMap>(),
];
