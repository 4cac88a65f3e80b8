//! How many normal events about their pods all simulated nodes together record. Each container that starts has three,
//! which in a large cluster would cost more memory than anything but the pods themselves.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

const AT_ONCE: u32 = 15_000;
const REFILL: Duration = Duration::from_millis(4);

pub static EVENTS: Ration = Ration(Mutex::new(None));

/// It holds the time at which it is whole again.
pub struct Ration(Mutex<Option<Instant>>);

impl Ration {
    pub fn take_one(&self, now: Instant) -> bool {
        let mut whole_at = self.0.lock();
        let afterwards = whole_at.map_or(now, |at| at.max(now)) + REFILL;
        let is_allowed = afterwards <= now + AT_ONCE * REFILL;
        if is_allowed {
            *whole_at = Some(afterwards);
        }
        is_allowed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_is_followed_by_a_steady_rate() {
        let (ration, start) = (Ration(Mutex::new(None)), Instant::now());
        let taken = |second| (0..20_000).filter(|_| ration.take_one(start + Duration::from_secs(second))).count();
        assert_eq!([0, 1, 1000].map(taken), [15_000, 250, 15_000]);
    }
}
