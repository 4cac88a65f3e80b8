//! The kinds of the `discovery` group.

use crate::AnyStrategy;

pub(crate) static KINDS: &[AnyStrategy] = &[];
