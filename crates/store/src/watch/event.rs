use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use coracle_api::Object;

use crate::contents::Change;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventKind {
    Added,
    Modified,
    Deleted,
}

/// A change as a watcher sees it. Watchers that see the same change in the same way share one event.
#[derive(Debug)]
pub struct Event {
    pub kind: EventKind,
    /// At the revision of the change. An object that stops passing the filter is `Deleted` in its last state that did.
    pub object: Object,
    json: OnceLock<Bytes>,
    audience: AtomicU32,
}

impl Event {
    pub fn new(kind: EventKind, object: Object) -> Arc<Self> {
        Arc::new(Self { kind, object, json: OnceLock::new(), audience: AtomicU32::new(0) })
    }

    pub(super) fn of(change: &Change, kind: EventKind) -> Arc<Self> {
        match &change.previous {
            Some(previous) if kind == EventKind::Deleted && !change.deleted => {
                Self::new(kind, Object::stamp(previous.bytes(), change.revision()))
            }
            _ => Self::new(kind, change.object.clone()),
        }
    }

    /// How many watchers it was handed to as it happened.
    pub fn audience(&self) -> u32 {
        self.audience.load(Relaxed)
    }

    pub(super) fn count_watcher(&self) {
        self.audience.fetch_add(1, Relaxed);
    }

    /// Where the first watcher to encode this event leaves the result for the others. The history does not keep it.
    pub fn json(&self) -> &OnceLock<Bytes> {
        &self.json
    }
}
