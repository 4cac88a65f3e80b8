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
}

impl Event {
    pub fn new(kind: EventKind, object: Object) -> Arc<Self> {
        Arc::new(Self { kind, object, json: OnceLock::new() })
    }

    pub(super) fn of(change: &Change, kind: EventKind) -> Arc<Self> {
        match &change.previous {
            Some(previous) if kind == EventKind::Deleted && !change.deleted => {
                Self::new(kind, Object::stamp(previous.bytes(), change.revision()))
            }
            _ => Self::new(kind, change.object.clone()),
        }
    }

    /// Where the first watcher to encode this event leaves the result for the others. The history does not keep it.
    pub fn json(&self) -> &OnceLock<Bytes> {
        &self.json
    }
}
