//! When a probe runs, and what its results add up to. Times are the age of the container.

use std::time::Duration;

use coracle_api::core::Probe;

use crate::time::seconds;

const FIRST_EARLY_GAP: Duration = Duration::from_millis(50);

/// A container is probed milliseconds after its start, when few programs are up. So until a probe that is waiting for
/// success has had one, it also runs early, at doubling gaps. An early failure counts for nothing.
pub struct Schedule {
    period: Duration,
    thresholds: (i32, i32),
    verdict: Option<bool>,
    /// The last result, and how often it came in a row.
    streak: (bool, i32),
    regular_at: Duration,
    /// When the next early run is, and the gap before it.
    early: Option<(Duration, Duration)>,
}

impl Schedule {
    /// `verdict` is what holds until the results say otherwise.
    pub fn new(probe: &Probe, verdict: Option<bool>, age: Duration) -> Self {
        let (period, delay) = (seconds(probe.period_seconds.max(1)), seconds(probe.initial_delay_seconds));
        let regular_at = if delay > age { delay } else { age + period };
        Self {
            period,
            thresholds: (probe.success_threshold, probe.failure_threshold),
            verdict,
            streak: (false, 0),
            regular_at,
            early: (verdict != Some(true)).then_some((delay.max(age) + FIRST_EARLY_GAP, FIRST_EARLY_GAP)),
        }
    }

    fn early_at(&self) -> Option<Duration> {
        self.early.map(|(at, _)| at).filter(|at| *at < self.regular_at)
    }

    /// Whether the next run is an early one.
    pub fn is_early(&self) -> bool {
        self.early_at().is_some()
    }

    /// How long it is until the next run.
    pub fn wait(&self, age: Duration) -> Duration {
        self.early_at().unwrap_or(self.regular_at).saturating_sub(age)
    }

    /// Passes over a run that had no result.
    pub fn skip(&mut self, age: Duration) {
        let before = (self.verdict, self.streak);
        self.record(false, age);
        (self.verdict, self.streak) = before;
    }

    /// Takes the result of the next run, and gives the verdict if that changes it.
    pub fn record(&mut self, success: bool, age: Duration) -> Option<bool> {
        if let Some((_, gap)) = self.early.filter(|_| self.is_early() && !success) {
            self.early = Some((age + gap, gap * 2)).filter(|_| gap < self.period);
            return None;
        }
        self.regular_at = if self.is_early() { age + self.period } else { (self.regular_at + self.period).max(age) };
        self.early = self.early.filter(|_| !success).map(|(at, gap)| (at.max(age + gap), gap));
        self.streak = (success, if self.streak.0 == success { self.streak.1.saturating_add(1) } else { 1 });
        let threshold = if success { self.thresholds.0 } else { self.thresholds.1 };
        if self.streak.1 < threshold || self.verdict == Some(success) {
            return None;
        }
        self.verdict = Some(success);
        self.verdict
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::parse;

    /// The first verdicts with the millisecond of each, for a program that is healthy during `healthy`.
    fn verdicts(probe: &str, initial: Option<bool>, healthy: std::ops::Range<u128>) -> Vec<(u128, bool)> {
        let mut schedule = Schedule::new(&parse(&format!("periodSeconds: 10, {probe}")), initial, Duration::ZERO);
        let mut age = Duration::ZERO;
        let run = |_| {
            age += schedule.wait(age);
            schedule.record(healthy.contains(&age.as_millis()), age).map(|verdict| (age.as_millis(), verdict))
        };
        (0..50).filter_map(run).collect()
    }

    #[test]
    fn readiness_is_seen_early_and_lost_after_the_threshold() {
        assert_eq!(verdicts("failureThreshold: 2", Some(false), 300..15_000), [(400, true), (30_400, false)]);
        assert_eq!(verdicts("successThreshold: 2", Some(false), 0..15_000), [(10_050, true), (20_050, false)]);
    }

    #[test]
    fn early_failures_take_nothing_from_the_time_allowed_to_start() {
        assert_eq!(verdicts("failureThreshold: 3", None, 0..0), [(30_000, false)]);
    }

    #[test]
    fn only_results_in_a_row_count_and_a_run_without_one_changes_nothing() {
        let mut schedule = Schedule::new(&parse("periodSeconds: 1, failureThreshold: 2"), Some(true), Duration::ZERO);
        let mut age = Duration::ZERO;
        let verdicts = [Some(false), Some(true), None, None, Some(false), None, Some(false)].map(|result| {
            age += schedule.wait(age);
            match result {
                Some(success) => return schedule.record(success, age),
                None => schedule.skip(age),
            }
            None
        });
        assert_eq!((verdicts, age.as_secs()), ([None, None, None, None, None, None, Some(false)], 7));
    }

    #[test]
    fn nothing_runs_before_the_initial_delay() {
        assert_eq!(verdicts("initialDelaySeconds: 4", Some(false), 0..5000)[0], (4000, true));
        assert_eq!(verdicts("initialDelaySeconds: 4, failureThreshold: 2", Some(true), 0..0), [(14_000, false)]);
    }
}
