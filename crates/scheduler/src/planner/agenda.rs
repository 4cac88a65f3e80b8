//! Which pod is tried next.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use coracle_client::Key;
use tokio::time::Instant;

/// Ready pods go by priority, and then in the order in which they became ready. So a pod that is tried again and again
/// cannot keep a newer one of its priority waiting.
type Turn = (Reverse<i32>, u64);
type Timer = (Instant, u64);

#[derive(Clone, Copy)]
enum Slot {
    Ready(Turn),
    Delayed(Timer),
}

/// Holds each pod at most once.
#[derive(Default)]
pub struct Agenda {
    ready: BTreeMap<Turn, Key>,
    delayed: BTreeMap<Timer, Key>,
    slots: HashMap<Key, Slot>,
    additions: u64,
}

impl Agenda {
    pub fn add(&mut self, pod: &Key, priority: i32) {
        if !matches!(self.slots.get(pod), Some(Slot::Ready(_))) {
            self.remove(pod);
            self.additions += 1;
            let turn = (Reverse(priority), self.additions);
            self.ready.insert(turn, pod.clone());
            self.slots.insert(pod.clone(), Slot::Ready(turn));
        }
    }

    /// Does nothing if the pod is on the agenda already.
    pub fn add_at(&mut self, pod: &Key, due: Instant) {
        if !self.slots.contains_key(pod) {
            self.additions += 1;
            let timer = (due, self.additions);
            self.delayed.insert(timer, pod.clone());
            self.slots.insert(pod.clone(), Slot::Delayed(timer));
        }
    }

    pub fn remove(&mut self, pod: &Key) {
        match self.slots.remove(pod) {
            Some(Slot::Ready(turn)) => self.ready.remove(&turn),
            Some(Slot::Delayed(timer)) => self.delayed.remove(&timer),
            None => None,
        };
    }

    pub fn take_ready(&mut self) -> Option<Key> {
        let (_, pod) = self.ready.pop_first()?;
        self.slots.remove(&pod);
        Some(pod)
    }

    pub fn take_due(&mut self, now: Instant) -> Option<Key> {
        let pod = self.delayed.first_entry().filter(|first| first.key().0 <= now)?.remove();
        self.slots.remove(&pod);
        Some(pod)
    }

    pub fn next_due(&self, now: Instant) -> Option<Instant> {
        if self.ready.is_empty() { self.delayed.first_key_value().map(|(&(due, _), _)| due) } else { Some(now) }
    }
}
