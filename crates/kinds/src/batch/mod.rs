//! The kinds of the `batch` group.

use crate::AnyStrategy;

pub(crate) static KINDS: &[AnyStrategy] = &[];
