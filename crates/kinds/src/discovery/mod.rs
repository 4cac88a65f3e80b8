//! The kinds of the `discovery` group.

mod endpoint_slice;

use coracle_api::discovery as api;

use crate::AnyStrategy;

pub(crate) static KINDS: &[AnyStrategy] = &[AnyStrategy::of::<api::EndpointSlice>()];
