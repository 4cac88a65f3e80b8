//! The kinds of the `scheduling` group.

use crate::AnyStrategy;

pub(crate) static KINDS: &[AnyStrategy] = &[];
