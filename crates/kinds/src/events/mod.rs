//! The kinds of the `events` group.

use crate::AnyStrategy;

pub(crate) static KINDS: &[AnyStrategy] = &[];
