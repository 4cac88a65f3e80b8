//! The queue between informers, which say what changed, and the workers that act on it.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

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
    wanted: HashSet<K>,
    held: HashSet<K>,
    timers: BTreeMap<Timer, K>,
    timer_of: HashMap<K, Timer>,
    timers_set: u64,
    failures: HashMap<K, u32>,
}

impl<K: Clone + Eq + Hash> State<K> {
    /// Returns whether the key became ready.
    fn add(&mut self, key: K) -> bool {
        let ready = self.wanted.insert(key.clone()) && !self.held.contains(&key);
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
        self.wanted.remove(&key);
        self.held.insert(key.clone());
        Ok(key)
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
            wanted: HashSet::new(),
            held: HashSet::new(),
            timers: BTreeMap::new(),
            timer_of: HashMap::new(),
            timers_set: 0,
            failures: HashMap::new(),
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
        state.held.remove(&self.key);
        if self.failed || std::thread::panicking() {
            let failures = state.failures.entry(self.key.clone()).or_default();
            let delay = shared.backoff.delay(*failures);
            *failures = failures.saturating_add(1);
            state.add_at(self.key.clone(), Instant::now() + delay);
        } else {
            state.failures.remove(&self.key);
        }
        if state.wanted.contains(&self.key) {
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
    async fn a_key_whose_worker_panics_is_tried_again() {
        let queue = WorkQueue::default();
        queue.add('a');
        let work = queue.next().await;
        assert!(tokio::spawn(async move { panic!("working on {}", work.key()) }).await.is_err());
        assert_eq!(drain(&queue).await, [('a', 0)]);
    }
}
