//! Between the API's seconds and the clock that the runtime uses.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use coracle_api::Time;
use coracle_client::clock;

/// Longer than anything waits, and short enough to add to any time.
const LONGEST_SECONDS: i64 = 1 << 34;

/// A span from a spec, where any number can stand.
pub fn seconds(count: impl Into<i64>) -> Duration {
    Duration::from_secs(count.into().clamp(0, LONGEST_SECONDS).unsigned_abs())
}

pub fn to_api(time: SystemTime) -> Time {
    Time::from_seconds(between(UNIX_EPOCH, time).as_secs().cast_signed())
}

pub fn from_api(time: Time) -> SystemTime {
    UNIX_EPOCH + seconds(time.seconds())
}

/// Zero if `later` is not later.
pub fn between(earlier: SystemTime, later: SystemTime) -> Duration {
    later.duration_since(earlier).unwrap_or_default()
}

/// Waits for `time` or a jump of the clock, after which the caller plans again. Without a time it waits for ever.
pub async fn sleep_until(time: Option<SystemTime>) {
    match time {
        Some(time) => _ = tokio::time::timeout(between(SystemTime::now(), time), clock::jumped()).await,
        None => std::future::pending().await,
    }
}
