//! The kinds of the `certificates` group.

use crate::AnyStrategy;

pub(crate) static KINDS: &[AnyStrategy] = &[];
