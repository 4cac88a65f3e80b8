//! The kinds of the `apiextensions` group.

use crate::AnyStrategy;

pub(crate) static KINDS: &[AnyStrategy] = &[];
