//! The kinds of the `admissionregistration` group.

use crate::AnyStrategy;

pub(crate) static KINDS: &[AnyStrategy] = &[];
