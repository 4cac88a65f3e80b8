//! The kinds of the `autoscaling` group.

mod autoscaler;
mod scale;

use coracle_api::{autoscaling as v2, autoscaling_v1 as v1};

use crate::AnyStrategy;

pub(crate) static KINDS: &[AnyStrategy] = &[
    AnyStrategy::of::<v2::HorizontalPodAutoscaler>(),
    AnyStrategy::of_view::<v1::HorizontalPodAutoscaler>(),
    AnyStrategy::of::<v1::Scale>(),
];
