//! The kinds of the `apps` group.

use crate::AnyStrategy;

pub(crate) static KINDS: &[AnyStrategy] = &[];
