//! The kinds of the `node` group.

mod runtime_class;

use coracle_api::node as api;

use crate::AnyStrategy;

pub(crate) static KINDS: &[AnyStrategy] = &[AnyStrategy::of::<api::RuntimeClass>()];
