//! The kinds of the `apiregistration` group.

use crate::AnyStrategy;

pub(crate) static KINDS: &[AnyStrategy] = &[];
