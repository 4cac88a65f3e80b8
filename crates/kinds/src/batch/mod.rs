//! The kinds of the `batch` group.

mod cron_job;
mod job;
mod schedule;
mod timetable;

use coracle_api::batch as api;

pub use self::job::indexes::Indexes;
pub use self::timetable::Timetable;
use crate::AnyStrategy;

pub(crate) static KINDS: &[AnyStrategy] = &[AnyStrategy::of::<api::CronJob>(), AnyStrategy::of::<api::Job>()];
