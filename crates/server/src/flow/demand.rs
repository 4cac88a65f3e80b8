//! How many seats a priority level wants, over time. Times count from any fixed moment.

use std::time::Duration;

/// How often the seats are shared out again.
pub const PERIOD: Duration = Duration::from_secs(10);
/// How much of the smoothed demand outlasts a period, for a half-life of five minutes.
const SMOOTHING: f64 = 0.977;

/// The demand in the last period that was closed.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Statistics {
    pub high_watermark: u32,
    pub average: f64,
    pub deviation: f64,
    /// Follows the average plus the deviation at once upwards, and slowly downwards.
    pub smoothed: f64,
}

#[derive(Default)]
pub struct Demand {
    pub statistics: Statistics,
    seats: u32,
    since: Duration,
    period_start: Duration,
    highest: u32,
    /// The integrals over time of the seats and of their square.
    sum: f64,
    squares: f64,
}

impl Demand {
    pub fn new(now: Duration) -> Self {
        Self { since: now, period_start: now, ..Self::default() }
    }

    pub fn set(&mut self, seats: u32, now: Duration) {
        let (held, seconds) = (f64::from(self.seats), now.saturating_sub(self.since).as_secs_f64());
        self.sum += held * seconds;
        self.squares += held * held * seconds;
        (self.seats, self.since, self.highest) = (seats, now, self.highest.max(seats));
    }

    /// Ends the period. No timer calls this, so several may have passed, in which the demand did not change.
    pub fn close(&mut self, now: Duration) {
        if now >= self.period_start + 2 * PERIOD {
            self.summarize(self.since.max(self.period_start + PERIOD));
        }
        self.summarize(now);
    }

    fn summarize(&mut self, end: Duration) {
        self.set(self.seats, end);
        let length = end.saturating_sub(self.period_start);
        if length.is_zero() {
            return;
        }
        let average = self.sum / length.as_secs_f64();
        let deviation = (self.squares / length.as_secs_f64() - average * average).max(0.0).sqrt();
        let (envelope, kept) = (average + deviation, SMOOTHING.powf(length.div_duration_f64(PERIOD)));
        let smoothed = envelope.max(kept * self.statistics.smoothed + (1.0 - kept) * envelope);
        let statistics = Statistics { high_watermark: self.highest, average, deviation, smoothed };
        *self = Self { statistics, seats: self.seats, highest: self.seats, ..Self::new(end) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn burst() -> Demand {
        let mut demand = Demand::new(Duration::ZERO);
        demand.set(8, Duration::ZERO);
        demand.set(0, PERIOD / 2);
        demand
    }

    #[test]
    fn demand_is_weighted_by_time() {
        let mut demand = burst();
        demand.close(PERIOD);
        assert_eq!(demand.statistics, Statistics { high_watermark: 8, average: 4.0, deviation: 4.0, smoothed: 8.0 });
    }

    #[test]
    fn closing_late_gives_what_a_timer_would_have() {
        let (mut timed, mut late) = (burst(), burst());
        (1..=31).for_each(|period| timed.close(period * PERIOD));
        late.close(31 * PERIOD);
        assert_eq!((late.statistics.high_watermark, late.statistics.average), (0, 0.0));
        assert!((late.statistics.smoothed - timed.statistics.smoothed).abs() < 1e-9);
        assert_eq!(late.statistics.smoothed.round(), 4.0);
    }
}
