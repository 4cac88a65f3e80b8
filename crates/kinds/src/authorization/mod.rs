//! The kinds of the `authorization` group.

use crate::AnyStrategy;

pub(crate) static KINDS: &[AnyStrategy] = &[];
