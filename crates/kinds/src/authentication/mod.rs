//! The kinds of the `authentication` group.

mod token_request;

use coracle_api::authentication as api;

use crate::AnyStrategy;

pub(crate) static KINDS: &[AnyStrategy] = &[AnyStrategy::of::<api::TokenRequest>()];
