//! The kinds of the `autoscaling` group.

mod scale;

use coracle_api::autoscaling_v1 as v1;

use crate::AnyStrategy;

pub(crate) static KINDS: &[AnyStrategy] = &[AnyStrategy::of::<v1::Scale>()];
