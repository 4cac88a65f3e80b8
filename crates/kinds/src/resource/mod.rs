//! The kinds of the `resource` group.

use crate::AnyStrategy;

pub(crate) static KINDS: &[AnyStrategy] = &[];
