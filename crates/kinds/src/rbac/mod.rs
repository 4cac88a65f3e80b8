//! The kinds of the `rbac` group.

use crate::AnyStrategy;

pub(crate) static KINDS: &[AnyStrategy] = &[];
