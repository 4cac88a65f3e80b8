//! Waits that began at a recorded time, and must end although the clock has been set back since.

use coracle_api::Time;

/// The clocks of two machines may differ by this much.
const SKEW_SECONDS: i64 = 600;

/// A wait that has yet to begin is taken to be over. Use this only where ending early destroys nothing.
pub fn end_of_wait(start: Time, seconds: i64, now: Time) -> Time {
    if start > now.plus_seconds(SKEW_SECONDS) { now } else { start.plus_seconds(seconds) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_is_over_if_it_begins_further_ahead_than_clocks_differ() {
        let end = |start| end_of_wait(Time::from_seconds(start), 30, Time::from_seconds(1000)).seconds();
        assert_eq!([990, 1600, 1601].map(end), [1020, 1630, 1000]);
    }
}
