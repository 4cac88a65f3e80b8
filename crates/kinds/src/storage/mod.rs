//! The kinds of the `storage` group.

use crate::AnyStrategy;

pub(crate) static KINDS: &[AnyStrategy] = &[];
