//! The kinds of the `apiregistration` group.

mod api_service;

use coracle_api::apiregistration as api;

use crate::AnyStrategy;

pub(crate) static KINDS: &[AnyStrategy] = &[AnyStrategy::of::<api::APIService>()];
