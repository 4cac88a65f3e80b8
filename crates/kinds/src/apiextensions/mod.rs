//! The kinds of the `apiextensions` group.

pub mod conditions;
mod conversion;
mod definition;
mod keywords;
mod structure;
mod versions;

use coracle_api::apiextensions::CustomResourceDefinition;

use crate::AnyStrategy;

pub(crate) static KINDS: &[AnyStrategy] = &[AnyStrategy::of::<CustomResourceDefinition>()];
