//! The kinds of the `batch` group.

mod cron_job;
mod job;
mod schedule;

use coracle_api::batch as api;

use crate::AnyStrategy;

pub(crate) static KINDS: &[AnyStrategy] = &[AnyStrategy::of::<api::CronJob>(), AnyStrategy::of::<api::Job>()];
