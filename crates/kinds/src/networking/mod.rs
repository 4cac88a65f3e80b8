//! The kinds of the `networking` group.

use crate::AnyStrategy;

pub(crate) static KINDS: &[AnyStrategy] = &[];
