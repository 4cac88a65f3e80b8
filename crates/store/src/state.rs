//! Everything that readers see, and the rules for how much history it keeps.

use std::collections::{HashMap, VecDeque};
use std::ops::{Index, IndexMut};
use std::sync::Arc;
use std::time::Instant;

use coracle_api::{Object, Revision};
use imbl::OrdMap;

use crate::Limits;
use crate::contents::{Change, Contents};
use crate::key::Key;

/// History may take this fraction of the live objects' size, where that is more than its fixed allowance.
const HISTORY_SHARE: usize = 8;
/// History ages in this many steps.
const EPOCHS: u32 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct CollectionId(usize);

type Objects = OrdMap<Key, Object>;

/// A span of time in which there were writes.
struct Epoch {
    ends: Instant,
    last_revision: Revision,
}

pub(crate) struct State {
    limits: Limits,
    revision: Revision,
    /// Revisions before this one are too old to list at, even in a collection that has not changed since.
    oldest: Revision,
    ids: HashMap<Arc<str>, CollectionId>,
    collections: Vec<Contents>,
    epochs: VecDeque<Epoch>,
    opened_at: Revision,
}

impl State {
    pub fn new(revision: Revision, limits: Limits) -> Self {
        let (ids, collections, epochs) = Default::default();
        Self { limits, revision, oldest: revision, ids, collections, epochs, opened_at: revision }
    }

    pub fn revision(&self) -> Revision {
        self.revision
    }

    pub fn oldest(&self) -> Revision {
        self.oldest
    }

    /// Finds a collection, or adds an empty one.
    pub fn collection(&mut self, name: &str) -> CollectionId {
        self.ids.get(name).copied().unwrap_or_else(|| {
            let id = CollectionId(self.collections.len());
            self.collections.push(Contents::new(self.opened_at));
            self.ids.insert(name.into(), id);
            id
        })
    }

    /// The revision, and each collection's name and objects. It copies none of them.
    pub fn everything(&self) -> (Revision, Vec<(Arc<str>, Objects)>) {
        (self.revision, self.ids.iter().map(|(name, id)| (name.clone(), self[*id].objects().clone())).collect())
    }

    /// Takes on the revision and the objects of another state. Collections keep their identity and lose their history.
    pub fn replace(&mut self, mut other: Self) {
        (self.revision, self.oldest, self.opened_at) = (other.revision, other.revision, other.revision);
        self.epochs.clear();
        let indexed = Vec::from_iter(self.collections.iter().map(Contents::indexed_field));
        self.collections.fill_with(|| Contents::new(other.revision));
        for (name, theirs) in &other.ids {
            let ours = self.collection(name);
            std::mem::swap(&mut self[ours], &mut other.collections[theirs.0]);
        }
        for (contents, field) in self.collections.iter_mut().zip(indexed) {
            field.into_iter().for_each(|field| contents.index_by(field));
        }
    }

    pub fn apply(&mut self, changes: &[(CollectionId, Change)], now: Instant) {
        for (id, change) in changes {
            self.revision = change.revision();
            self[*id].apply(change.clone());
        }
        match self.epochs.back_mut() {
            Some(epoch) if now < epoch.ends => epoch.last_revision = self.revision,
            _ => self
                .epochs
                .push_back(Epoch { ends: now + self.limits.history_age / EPOCHS, last_revision: self.revision }),
        }
        self.forget_excess();
    }

    /// When [`State::forget_aged`] next has something to do.
    pub fn next_expiry(&self) -> Option<Instant> {
        self.epochs.front().and_then(|epoch| epoch.ends.checked_add(self.limits.history_age))
    }

    pub fn forget_aged(&mut self, now: Instant) {
        while self.next_expiry().is_some_and(|expiry| expiry <= now)
            && let Some(epoch) = self.epochs.pop_front()
        {
            self.oldest = epoch.last_revision;
            self.collections.iter_mut().for_each(|contents| contents.forget_through(epoch.last_revision));
        }
    }

    /// Takes from whichever collection has the most history, so that one of large or busy objects spares the others.
    fn forget_excess(&mut self) {
        let live: usize = self.collections.iter().map(Contents::live_bytes).sum();
        let mut history: usize = self.collections.iter().map(Contents::history_bytes).sum();
        while history > self.limits.history_bytes.max(live / HISTORY_SHARE)
            && let Some(heaviest) = self.collections.iter_mut().max_by_key(|contents| contents.history_bytes())
        {
            history -= heaviest.forget_one();
        }
    }
}

impl Index<CollectionId> for State {
    type Output = Contents;

    fn index(&self, id: CollectionId) -> &Contents {
        &self.collections[id.0]
    }
}

impl IndexMut<CollectionId> for State {
    fn index_mut(&mut self, id: CollectionId) -> &mut Contents {
        &mut self.collections[id.0]
    }
}
