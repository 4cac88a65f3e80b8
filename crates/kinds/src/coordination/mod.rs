//! The kinds of the `coordination` group.

mod lease;

use coracle_api::coordination as api;

use crate::AnyStrategy;

pub(crate) static KINDS: &[AnyStrategy] = &[AnyStrategy::of::<api::Lease>()];
