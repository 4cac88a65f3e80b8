//! Delays that grow while something keeps failing.

use std::time::Duration;

/// A delay that doubles with each failure in a row, up to a ceiling.
#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    pub first: Duration,
    pub longest: Duration,
}

impl Backoff {
    /// How long to wait after a failure that followed `earlier_failures` others.
    pub fn delay(self, earlier_failures: u32) -> Duration {
        self.first.saturating_mul(2u32.saturating_pow(earlier_failures)).min(self.longest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_delay_doubles_up_to_the_ceiling() {
        let backoff = Backoff { first: Duration::from_secs(1), longest: Duration::from_secs(5) };
        assert_eq!([0, 1, 2, 3, u32::MAX].map(|failures| backoff.delay(failures).as_secs()), [1, 2, 4, 5, 5]);
    }
}
