//! Watches: every change that passes a filter, in order.

mod event;
mod filter;
mod inbox;
mod watchers;

use std::sync::Arc;
use std::vec;

use coracle_api::Revision;
pub use event::{Event, EventKind};
pub use filter::Filter;
use watchers::Watcher;
pub(crate) use watchers::Watchers;

use crate::contents::Change;
use crate::state::CollectionId;
use crate::store::Shared;
use crate::{Expired, Range, Snapshot, WatchEnded};

/// A batch takes events until their objects have this many bytes.
const BATCH_BYTES: usize = 128 << 10;

/// Where a watch begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// With the first change after this revision, which may lie in the future.
    After(Revision),
    /// With the next change.
    Now,
    /// With an `Added` event for each object that exists, then [`Delivery::InitialEventsEnd`].
    WithInitialEvents,
}

#[derive(Debug)]
pub enum Delivery {
    /// One event or more.
    Events(Vec<Arc<Event>>),
    /// The events so far were the whole collection at this revision.
    InitialEventsEnd(Revision),
}

/// A running watch, which stops when it is dropped. It delivers every event in order or ends, and never skips one.
pub struct Watch {
    shared: Arc<Shared>,
    watcher: Arc<Watcher>,
    phase: Phase,
    delivered: Revision,
}

/// Where the next events come from. Live ones gather in the inbox from the start.
enum Phase {
    Initial { snapshot: Snapshot, rest: Range },
    Replay(vec::IntoIter<Change>),
    Live,
}

impl Watch {
    pub(crate) fn start(shared: Arc<Shared>, id: CollectionId, start: Start, filter: Filter) -> Result<Self, Expired> {
        let mut watchers = shared.watchers.lock();
        let state = shared.state.read();
        let (phase, delivered) = match start {
            Start::After(revision) => (Phase::Replay(state[id].changes_after(revision)?.into_iter()), revision),
            Start::Now => (Phase::Live, state.revision()),
            Start::WithInitialEvents => {
                let objects = state[id].narrowed(|path| filter.required(path));
                let snapshot = Snapshot { objects, revision: state.revision() };
                (Phase::Initial { snapshot, rest: filter.range() }, state.revision())
            }
        };
        let watcher = watchers.add(id, delivered, filter);
        drop((state, watchers));
        Ok(Self { shared, watcher, phase, delivered })
    }

    /// Waits for what comes next. Nothing is lost if the future is dropped.
    pub async fn next(&mut self) -> Result<Delivery, WatchEnded> {
        let filter = &self.watcher.filter;
        let mut events = Vec::new();
        match &mut self.phase {
            Phase::Initial { snapshot, rest } => {
                let passing = snapshot.iter(rest).filter(|object| filter.passes(object));
                events = batch(passing.map(|object| Event::new(EventKind::Added, object.clone())));
                let Some(last) = events.last() else {
                    self.phase = Phase::Live;
                    return Ok(Delivery::InitialEventsEnd(self.delivered));
                };
                *rest = filter.range().after(last.object.namespace(), last.object.name());
                return Ok(Delivery::Events(events));
            }
            Phase::Replay(changes) => {
                events = batch(changes.filter_map(|change| Some(Event::of(&change, filter.sees(&change)?))));
                if changes.as_slice().is_empty() {
                    self.phase = Phase::Live;
                }
            }
            Phase::Live => {}
        }
        if events.is_empty() {
            events = self.watcher.inbox.take().await?;
        }
        self.delivered = events.last().map_or(self.delivered, |event| event.object.revision());
        Ok(Delivery::Events(events))
    }

    /// The newest revision up to which every event has been delivered, for a bookmark. There is none until the
    /// initial events have ended.
    pub fn revision(&self) -> Option<Revision> {
        // Read before the inbox, which by then has been given everything up to here.
        let dispatched = *self.shared.dispatched.borrow();
        match &self.phase {
            Phase::Initial { .. } => None,
            Phase::Live if self.watcher.inbox.is_caught_up() => Some(dispatched.max(self.delivered)),
            Phase::Replay(_) | Phase::Live => Some(self.delivered),
        }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.shared.watchers.lock().remove(&self.watcher);
    }
}

fn batch(mut events: impl Iterator<Item = Arc<Event>>) -> Vec<Arc<Event>> {
    let (mut batch, mut bytes) = (Vec::new(), 0);
    while bytes < BATCH_BYTES
        && let Some(event) = events.next()
    {
        bytes += event.object.bytes().len();
        batch.push(event);
    }
    batch
}
