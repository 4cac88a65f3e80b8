//! What the work queues of this process have done and are doing, for its metrics.

use std::collections::BTreeMap;
use std::sync::Weak;
use std::time::Duration;

use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};

static PUBLISHED: Mutex<BTreeMap<String, Weak<dyn Measured>>> = Mutex::new(BTreeMap::new());

pub(super) trait Measured: Send + Sync {
    fn figures(&self) -> QueueFigures;
}

pub(super) fn publish(name: String, queue: Weak<dyn Measured>) {
    PUBLISHED.lock().insert(name, queue);
}

/// Clones share their counts. Times are in seconds.
#[derive(Clone)]
pub struct QueueTotals {
    pub adds: Counter,
    pub retries: Counter,
    pub waits: Histogram,
    pub work: Histogram,
}

impl Default for QueueTotals {
    fn default() -> Self {
        let seconds = || Histogram::new(exponential_buckets(1e-6, 10.0, 8));
        Self { adds: Counter::default(), retries: Counter::default(), waits: seconds(), work: seconds() }
    }
}

pub struct QueueFigures {
    pub totals: QueueTotals,
    /// The keys that wait, without those whose time has not come.
    pub depth: usize,
    /// How long the keys that workers hold have been held: all together, and the longest.
    pub unfinished: Duration,
    pub longest: Duration,
}

impl QueueFigures {
    /// Of each published queue that still exists, with its name.
    pub fn of_all() -> Vec<(String, Self)> {
        PUBLISHED.lock().iter().filter_map(|(name, queue)| Some((name.clone(), queue.upgrade()?.figures()))).collect()
    }
}
