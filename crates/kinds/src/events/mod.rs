//! The kinds of the `events` group.

mod event;

use coracle_api::events as api;

use crate::AnyStrategy;

pub(crate) static KINDS: &[AnyStrategy] = &[AnyStrategy::of_view::<api::Event>()];
