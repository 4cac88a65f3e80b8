//! The kinds of the `policy` group.

mod pod_disruption_budget;

use coracle_api::policy as api;

use crate::AnyStrategy;

pub(crate) static KINDS: &[AnyStrategy] = &[AnyStrategy::of::<api::PodDisruptionBudget>()];
