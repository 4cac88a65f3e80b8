//! The events that wait for one watcher.

use std::collections::VecDeque;
use std::iter;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{Event, batch};
use crate::WatchEnded;

pub(super) struct Inbox {
    waiting: Mutex<Waiting>,
    limit: usize,
    changed: Notify,
}

#[derive(Default)]
struct Waiting {
    events: VecDeque<Arc<Event>>,
    bytes: usize,
    ended: Option<WatchEnded>,
}

impl Inbox {
    pub fn new(limit: usize) -> Self {
        Self { waiting: Mutex::default(), limit, changed: Notify::new() }
    }

    /// Returns whether the watcher has to be woken for it.
    pub fn push(&self, event: &Arc<Event>) -> bool {
        let mut waiting = self.waiting.lock();
        if waiting.ended.is_some() {
            return false;
        }
        if waiting.bytes > self.limit {
            // A watcher that has stopped reading must not hold on to its events.
            *waiting = Waiting { ended: Some(WatchEnded::Lagged), ..Waiting::default() };
            return true;
        }
        waiting.bytes += event.object.bytes().len();
        event.count_watcher();
        waiting.events.push_back(event.clone());
        waiting.events.len() == 1
    }

    pub fn wake(&self) {
        self.changed.notify_one();
    }

    /// Ends the watch after the events that wait.
    pub fn end(&self, reason: WatchEnded) {
        self.waiting.lock().ended.get_or_insert(reason);
        self.wake();
    }

    /// Whether every event that was meant for this inbox has been taken from it.
    pub fn is_caught_up(&self) -> bool {
        let waiting = self.waiting.lock();
        waiting.events.is_empty() && waiting.ended.is_none()
    }

    /// Waits for at least one event.
    pub async fn take(&self) -> Result<Vec<Arc<Event>>, WatchEnded> {
        loop {
            if let Some(taken) = self.try_take() {
                return taken;
            }
            self.changed.notified().await;
        }
    }

    fn try_take(&self) -> Option<Result<Vec<Arc<Event>>, WatchEnded>> {
        let mut waiting = self.waiting.lock();
        if waiting.events.is_empty() {
            return waiting.ended.map(Err);
        }
        let events = batch(iter::from_fn(|| waiting.events.pop_front()));
        waiting.bytes -= events.iter().map(|event| event.object.bytes().len()).sum::<usize>();
        Some(Ok(events))
    }
}
