//! The kinds of the `flowcontrol` group.

use crate::AnyStrategy;

pub(crate) static KINDS: &[AnyStrategy] = &[];
