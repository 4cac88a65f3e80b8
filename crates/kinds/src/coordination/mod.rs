//! The kinds of the `coordination` group.

use crate::AnyStrategy;

pub(crate) static KINDS: &[AnyStrategy] = &[];
