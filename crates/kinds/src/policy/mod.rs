//! The kinds of the `policy` group.

use crate::AnyStrategy;

pub(crate) static KINDS: &[AnyStrategy] = &[];
