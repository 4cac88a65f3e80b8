//! The kinds of the `scheduling` group.

mod priority_class;

use coracle_api::scheduling as api;

use crate::AnyStrategy;

pub(crate) static KINDS: &[AnyStrategy] = &[AnyStrategy::of::<api::PriorityClass>()];
