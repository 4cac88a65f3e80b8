//! From counters of CPU time, read at whatever moments someone asked, to rates.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

/// A limit is enforced ten times a second, so a shorter window would show its bursts.
pub const SHORTEST: Duration = Duration::from_secs(1);
const PREFERRED: Duration = Duration::from_secs(10);
/// What is older says nothing about the present.
const LONGEST: Duration = Duration::from_secs(75);
const BETWEEN_MARKS: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rate {
    pub nano_cores: u64,
    pub window: Duration,
}

/// At most four earlier values of each counter, the oldest first.
#[derive(Default)]
pub struct History(HashMap<String, VecDeque<(Instant, u64)>>);

impl History {
    /// `age` is how long ago the counter was zero.
    pub fn record(&mut self, key: &str, now: Instant, nanos: u64, age: Option<Duration>) -> Option<Rate> {
        let marks = self.0.entry(key.into()).or_default();
        // A counter that has gone back belongs to a new cgroup of the same name.
        marks.retain(|&(at, earlier)| now - at <= LONGEST && (earlier <= nanos || at > now));
        while marks.get(1).is_some_and(|&(at, _)| now - at >= PREFERRED) {
            marks.pop_front();
        }
        let base = marks.front().map(|&(at, earlier)| (now - at, earlier)).filter(|(window, _)| *window >= SHORTEST);
        if marks.back().is_none_or(|&(at, _)| now - at >= BETWEEN_MARKS) {
            marks.push_back((now, nanos));
        }
        let (window, earlier) = base.or(age.filter(|age| (SHORTEST..=LONGEST).contains(age)).map(|age| (age, 0)))?;
        Some(Rate { nano_cores: ((nanos - earlier) as f64 / window.as_secs_f64()) as u64, window })
    }

    /// `None` if the counter has no mark that will still serve.
    pub fn wait_for_rate(&self, key: &str, now: Instant) -> Option<Duration> {
        let (oldest, _) = self.0.get(key)?.iter().find(|&&(at, _)| now - at + BETWEEN_MARKS <= LONGEST)?;
        Some(SHORTEST.saturating_sub(now - *oldest))
    }

    pub fn forget_old(&mut self, now: Instant) {
        self.0.retain(|_, marks| marks.back().is_some_and(|&(at, _)| now - at <= LONGEST));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A second, the counter in milliseconds, and the millicores and the window that it should give.
    type Step = (u64, u64, Option<(u64, u64)>);

    fn check(age_at_start: Option<u64>, steps: &[Step]) {
        let (mut history, start) = (History::default(), Instant::now());
        for &(second, millis, expected) in steps {
            let age = age_at_start.map(|age| Duration::from_secs(age + second));
            let rate = history.record("c", start + Duration::from_secs(second), millis * 1_000_000, age);
            assert_eq!(rate.map(|it| (it.nano_cores / 1_000_000, it.window.as_secs())), expected, "at {second}");
        }
    }

    #[test]
    fn the_window_is_the_shortest_that_is_at_least_ten_seconds() {
        let steps = [(0, 0, None), (1, 50, Some((50, 1))), (5, 500, Some((100, 5))), (12, 600, Some((50, 12)))];
        check(None, &[&steps[..], &[(15, 700, Some((20, 10))), (60, 5400, Some((100, 48)))]].concat());
    }

    #[test]
    fn a_young_container_is_measured_from_its_start_and_an_old_one_is_not() {
        check(Some(4), &[(0, 200, Some((50, 4)))]);
        check(Some(0), &[(0, 1, None)]);
        check(Some(3600), &[(0, 200, None), (500, 900, None)]);
    }

    #[test]
    fn a_counter_that_goes_back_starts_afresh() {
        check(None, &[(0, 900, None), (10, 5, None), (12, 25, Some((10, 2)))]);
    }

    #[test]
    fn frequent_questions_keep_few_marks_and_silence_leaves_none() {
        let (mut history, start) = (History::default(), Instant::now());
        assert_eq!(history.wait_for_rate("c", start), None);
        for tick in 0..1000 {
            history.record("c", start + Duration::from_millis(100 * tick), tick, None);
            assert!(history.0["c"].len() <= 4);
        }
        assert_eq!(history.wait_for_rate("c", start + Duration::from_secs(101)), Some(Duration::ZERO));
        history.forget_old(start + Duration::from_secs(200));
        assert!(history.0.is_empty());
    }
}
