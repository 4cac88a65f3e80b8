//! The kinds of the `authentication` group.

use crate::AnyStrategy;

pub(crate) static KINDS: &[AnyStrategy] = &[];
