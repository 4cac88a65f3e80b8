//! The queue between informers, which say what changed, and the workers that act on it.

mod figures;

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use self::figures::Measured;
pub use self::figures::{QueueFigures, QueueTotals};
use crate::Backoff;

const DEFAULT_BACKOFF: Backoff = Backoff { first: Duration::from_millis(5), longest: Duration::from_secs(300) };

/// Keys that need work, oldest first. Clones share one queue.
///
/// A key waits at most once however often it is added, which bounds the queue by the number of objects. No two workers
/// hold a key at the same time: one that is added while held is handed out again afterwards.
#[derive(Clone)]
pub struct WorkQueue<K> {
    shared: Arc<Shared<K>>,
}

struct Shared<K> {
    state: Mutex<State<K>>,
    changed: Notify,
    backoff: Backoff,
}

/// When a delayed key is due. The number keeps keys with the same deadline apart and in order.
type Timer = (Instant, u64);

struct State<K> {
    ready: VecDeque<K>,
    /// Each with the time since which it has been wanted or held.
    wanted: HashMap<K, Instant>,
    held: HashMap<K, Instant>,
    timers: BTreeMap<Timer, K>,
    timer_of: HashMap<K, Timer>,
    timers_set: u64,
    failures: HashMap<K, u32>,
    totals: QueueTotals,
}

impl<K: Clone + Eq + Hash> State<K> {
    /// Returns whether the key became ready.
    fn add(&mut self, key: K) -> bool {
        let Entry::Vacant(unwanted) = self.wanted.entry(key.clone()) else { return false };
        unwanted.insert(Instant::now());
        self.totals.adds.inc();
        let ready = !self.held.contains_key(&key);
        if ready {
            self.ready.push_back(key);
        }
        ready
    }

    fn add_at(&mut self, key: K, due: Instant) {
        if self.timer_of.get(&key).is_some_and(|(earlier, _)| *earlier <= due) {
            return;
        }
        self.timers_set += 1;
        let timer = (due, self.timers_set);
        if let Some(later) = self.timer_of.insert(key.clone(), timer) {
            self.timers.remove(&later);
        }
        self.timers.insert(timer, key);
    }

    /// The next key, or else the time at which one is due.
    fn take(&mut self, now: Instant) -> Result<K, Option<Instant>> {
        while let Some(timer) = self.timers.first_entry().filter(|timer| timer.key().0 <= now) {
            let key = timer.remove();
            self.timer_of.remove(&key);
            self.add(key);
        }
        let key = self.ready.pop_front().ok_or_else(|| self.timers.keys().next().map(|(due, _)| *due))?;
        if let Some(since) = self.wanted.remove(&key) {
            self.totals.waits.observe(now.duration_since(since).as_secs_f64());
        }
        self.held.insert(key.clone(), now);
        Ok(key)
    }
}

impl<K: Send> Measured for Shared<K> {
    fn figures(&self) -> QueueFigures {
        let state = self.state.lock();
        let held = || state.held.values().map(Instant::elapsed);
        let (unfinished, longest) = (held().sum(), held().max().unwrap_or_default());
        QueueFigures { totals: state.totals.clone(), depth: state.wanted.len(), unfinished, longest }
    }
}

impl<K: Send + 'static> WorkQueue<K> {
    /// Shows the queue in the process's metrics, in place of any other of this name.
    pub fn publish(&self, name: String) {
        figures::publish(name, Arc::<Shared<K>>::downgrade(&self.shared));
    }
}

impl<K: Clone + Eq + Hash> Default for WorkQueue<K> {
    fn default() -> Self {
        Self::with_backoff(DEFAULT_BACKOFF)
    }
}

impl<K: Clone + Eq + Hash> WorkQueue<K> {
    /// A queue whose failed keys come back after `backoff`.
    pub fn with_backoff(backoff: Backoff) -> Self {
        let state = State {
            ready: VecDeque::new(),
            wanted: HashMap::new(),
            held: HashMap::new(),
            timers: BTreeMap::new(),
            timer_of: HashMap::new(),
            timers_set: 0,
            failures: HashMap::new(),
            totals: QueueTotals::default(),
        };
        Self { shared: Arc::new(Shared { state: Mutex::new(state), changed: Notify::new(), backoff }) }
    }

    pub fn add(&self, key: K) {
        let became_ready = self.shared.state.lock().add(key);
        if became_ready {
            self.shared.changed.notify_waiters();
        }
    }

    /// Adds the key once `delay` has passed. Of several delays for one key, only the earliest counts.
    pub fn add_after(&self, key: K, delay: Duration) {
        // A deadline that the clock cannot express never comes.
        if let Some(due) = Instant::now().checked_add(delay) {
            self.shared.state.lock().add_at(key, due);
            self.shared.changed.notify_waiters();
        }
    }

    /// Adds all keys that wait for a delay.
    pub fn end_delays(&self) {
        let mut state = self.shared.state.lock();
        state.timer_of.clear();
        for key in std::mem::take(&mut state.timers).into_values() {
            state.add(key);
        }
        drop(state);
        self.shared.changed.notify_waiters();
    }

    /// Waits for a key. Cancelling the wait loses nothing.
    pub async fn next(&self) -> Work<K> {
        loop {
            let changed = self.shared.changed.notified();
            let taken = self.shared.state.lock().take(Instant::now());
            match taken {
                Ok(key) => return Work { key, queue: self.clone(), failed: false },
                Err(Some(due)) => drop(timeout_at(due, changed).await),
                Err(None) => changed.await,
            }
        }
    }
}

/// The right to work on one key. Dropping it reports success, except during a panic.
pub struct Work<K: Clone + Eq + Hash> {
    key: K,
    queue: WorkQueue<K>,
    failed: bool,
}

impl<K: Clone + Eq + Hash> Work<K> {
    pub fn key(&self) -> &K {
        &self.key
    }

    /// Reports failure: the key comes back after a delay that doubles with each failure in a row.
    pub fn retry(mut self) {
        self.failed = true;
    }
}

impl<K: Clone + Eq + Hash> Drop for Work<K> {
    fn drop(&mut self) {
        let shared = &self.queue.shared;
        let mut state = shared.state.lock();
        if let Some(since) = state.held.remove(&self.key) {
            state.totals.work.observe(since.elapsed().as_secs_f64());
        }
        if self.failed || std::thread::panicking() {
            state.totals.retries.inc();
            let failures = state.failures.entry(self.key.clone()).or_default();
            let delay = shared.backoff.delay(*failures);
            *failures = failures.saturating_add(1);
            state.add_at(self.key.clone(), Instant::now() + delay);
        } else {
            state.failures.remove(&self.key);
        }
        if state.wanted.contains_key(&self.key) {
            state.ready.push_back(self.key.clone());
        }
        drop(state);
        shared.changed.notify_waiters();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    /// The keys that come within an hour, each with the seconds that it took.
    async fn drain(queue: &WorkQueue<char>) -> Vec<(char, u64)> {
        let start = Instant::now();
        let mut keys = Vec::new();
        while let Ok(work) = timeout_at(start + 3600 * SECOND, queue.next()).await {
            keys.push((*work.key(), start.elapsed().as_secs()));
        }
        keys
    }

    #[tokio::test(start_paused = true)]
    async fn a_key_waits_once_and_keeps_its_place() {
        let queue = WorkQueue::default();
        "abab".chars().for_each(|key| queue.add(key));
        assert_eq!(drain(&queue).await, [('a', 0), ('b', 0)]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_key_added_while_held_comes_again_only_afterwards() {
        let queue = WorkQueue::default();
        queue.add('a');
        let held = queue.next().await;
        queue.add('a');
        assert_eq!(drain(&queue).await, []);
        drop(held);
        assert_eq!(drain(&queue).await, [('a', 0)]);
    }

    #[tokio::test(start_paused = true)]
    async fn only_the_earliest_delay_of_a_key_counts() {
        let queue = WorkQueue::default();
        for (key, seconds) in [('a', 9), ('a', 3), ('a', 5), ('b', 1)] {
            queue.add_after(key, seconds * SECOND);
        }
        queue.add_after('c', Duration::MAX);
        assert_eq!(drain(&queue).await, [('b', 1), ('a', 3)]);
    }

    #[tokio::test(start_paused = true)]
    async fn an_earlier_deadline_wakes_a_sleeping_worker() {
        let queue = WorkQueue::default();
        queue.add_after('a', 60 * SECOND);
        let add = async {
            tokio::time::sleep(SECOND).await;
            queue.add_after('b', SECOND);
        };
        assert_eq!(tokio::join!(drain(&queue), add).0, [('b', 2), ('a', 60)]);
    }

    #[tokio::test(start_paused = true)]
    async fn failures_double_the_delay_and_success_resets_it() {
        let queue = WorkQueue::with_backoff(Backoff { first: SECOND, longest: 4 * SECOND });
        queue.add('a');
        let start = Instant::now();
        for expected in [0, 1, 3, 7, 11] {
            let work = queue.next().await;
            assert_eq!(start.elapsed().as_secs(), expected);
            work.retry();
        }
        drop(queue.next().await);
        queue.add('a');
        queue.next().await.retry();
        assert_eq!(drain(&queue).await, [('a', 1)]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_published_queue_is_measured_while_it_exists() {
        let figures = || QueueFigures::of_all().into_iter().find_map(|(name, it)| (name == "measured").then_some(it));
        let queue = WorkQueue::default();
        queue.publish("measured".into());
        "abca".chars().for_each(|key| queue.add(key));
        tokio::time::sleep(SECOND).await;
        let (first, second) = (queue.next().await, queue.next().await);
        tokio::time::sleep(2 * SECOND).await;
        let QueueFigures { totals, depth, unfinished, longest } = figures().unwrap();
        assert_eq!((depth, unfinished, longest), (1, 4 * SECOND, 2 * SECOND));
        first.retry();
        drop((second, queue));
        assert_eq!((totals.adds.get(), totals.retries.get()), (3, 1));
        assert!(figures().is_none());
    }

    #[tokio::test(start_paused = true)]
    async fn a_key_whose_worker_panics_is_tried_again() {
        let queue = WorkQueue::default();
        queue.add('a');
        let work = queue.next().await;
        assert!(tokio::spawn(async move { panic!("working on {}", work.key()) }).await.is_err());
        assert_eq!(drain(&queue).await, [('a', 0)]);
    }
}
