//! A priority level at work: its queues, its demand and what its configuration allows it.

use std::time::Duration;

use coracle_api::flowcontrol::{PriorityLevelConfigurationSpec, QueuingConfiguration};
use tokio::sync::oneshot;

use super::{
    borrowing::{Bid, Bounds},
    demand::Demand,
    queues::{FairQueues, Shape, WhenFull},
};

/// The part of its level's seats that one request may take.
const WIDEST_PERCENT: u32 = 15;

pub struct Level {
    pub queues: FairQueues<oneshot::Sender<()>>,
    pub demand: Demand,
    pub bounds: Bounds,
    /// Its object has been deleted, and it only finishes the requests that it has.
    pub is_retired: bool,
}

pub fn shares(spec: &PriorityLevelConfigurationSpec) -> u32 {
    let limited = spec.limited.as_ref().and_then(|limited| limited.nominal_concurrency_shares);
    limited.or_else(|| spec.exempt.as_ref()?.nominal_concurrency_shares).unwrap_or(0).unsigned_abs()
}

impl Level {
    pub fn new(now: Duration) -> Self {
        let queues = FairQueues::new(0, WhenFull::Reject);
        Self { queues, demand: Demand::new(now), bounds: Bounds::default(), is_retired: false }
    }

    /// `all_shares` is the sum over the levels among which the server's `seats` are divided.
    pub fn configure(&mut self, spec: &PriorityLevelConfigurationSpec, seats: u32, all_shares: u64) {
        let nominal = (u64::from(seats) * u64::from(shares(spec))).div_ceil(all_shares.max(1)) as u32;
        let percent = |percent: i32| (f64::from(nominal) * f64::from(percent) / 100.0).round() as u32;
        let limited = spec.limited.as_deref();
        let lendable = limited.and_then(|it| it.lendable_percent).or_else(|| spec.exempt.as_ref()?.lendable_percent);
        let borrowable = limited.and_then(|it| it.borrowing_limit_percent).map_or(seats, percent);
        let lower = nominal.saturating_sub(lendable.map_or(0, percent));
        self.bounds = Bounds { nominal, lower, upper: nominal.saturating_add(borrowable) };
        self.queues.when_full = match limited.map(|limited| limited.limit_response.queuing.as_deref()) {
            None => WhenFull::Proceed,
            Some(None) => WhenFull::Reject,
            Some(Some(&QueuingConfiguration { queues, hand_size, queue_length_limit })) => WhenFull::Queue(Shape {
                queues: queues.unsigned_abs(),
                hand_size: hand_size.unsigned_abs(),
                length_limit: queue_length_limit.unsigned_abs() as usize,
            }),
        };
        self.is_retired = false;
    }

    /// The seats that a request which asks for `wanted` gets, so that one flow's hand cannot take the whole level.
    pub fn width(&self, wanted: u32) -> u32 {
        let nominal = self.bounds.nominal;
        let part = nominal.saturating_mul(WIDEST_PERCENT).div_ceil(100);
        let widest = match self.queues.when_full {
            WhenFull::Proceed => wanted,
            WhenFull::Reject => part,
            WhenFull::Queue(shape) => part.min(nominal / shape.hand_size.max(1)),
        };
        wanted.min(widest).max(1)
    }

    pub fn bid(&self) -> Bid {
        let is_exempt = matches!(self.queues.when_full, WhenFull::Proceed);
        Bid { bounds: self.bounds, demand: self.demand.statistics, is_exempt }
    }

    /// Follows any change: wakes the requests that have room, and notes the demand.
    pub fn settle(&mut self, now: Duration) {
        while let Some(waker) = self.queues.start_next() {
            // A request that has just given up frees its seats when it hands back its claim.
            _ = waker.send(());
        }
        self.demand.set(self.queues.demand(), now);
    }
}
