//! The kinds of the `node` group.

use crate::AnyStrategy;

pub(crate) static KINDS: &[AnyStrategy] = &[];
