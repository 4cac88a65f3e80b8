//! One collection's objects, and the recent changes that led to them.

use std::collections::{HashMap, VecDeque};

use coracle_api::{Object, Revision};
use foldhash::fast::RandomState;
use imbl::OrdMap;

use crate::error::Expired;
use crate::field_index::{FieldIndex, IndexedField};
use crate::key::Key;

pub(crate) fn size(object: &Object) -> usize {
    object.bytes().len()
}

/// One committed write.
#[derive(Clone)]
pub(crate) struct Change {
    pub key: Key,
    /// What was written, at the write's revision. For a delete it is the object's final state.
    pub object: Object,
    pub previous: Option<Object>,
    pub deleted: bool,
}

impl Change {
    pub fn revision(&self) -> Revision {
        self.object.revision()
    }

    /// The object that exists after the change.
    pub fn current(&self) -> Option<&Object> {
        (!self.deleted).then_some(&self.object)
    }

    /// The memory that only the history holds. The current object is either live or a later change's previous one.
    fn weight(&self) -> usize {
        let final_state = if self.deleted { size(&self.object) } else { 0 };
        size_of::<Self>() + self.key.len() + self.previous.as_ref().map_or(0, size) + final_state
    }
}

pub(crate) struct Contents {
    objects: OrdMap<Key, Object>,
    /// The same again, since a search of the ordered map fetches a dozen cold keys.
    by_key: HashMap<Key, Object, RandomState>,
    index: Option<FieldIndex>,
    live_bytes: usize,
    /// Every change after `oldest`, in order.
    history: VecDeque<Change>,
    history_bytes: usize,
    /// Moves only when a change of this collection is forgotten, so that a busy collection does not expire the
    /// watchers of a quiet one.
    oldest: Revision,
}

impl Contents {
    pub fn new(oldest: Revision) -> Self {
        let (objects, by_key, history) = Default::default();
        Self { objects, by_key, index: None, live_bytes: 0, history, history_bytes: 0, oldest }
    }

    pub fn get(&self, key: &str) -> Option<&Object> {
        self.by_key.get(key)
    }

    pub fn objects(&self) -> &OrdMap<Key, Object> {
        &self.objects
    }

    pub fn indexed_field(&self) -> Option<IndexedField> {
        self.index.as_ref().map(|index| index.field)
    }

    pub fn index_by(&mut self, field: IndexedField) {
        self.index = Some(FieldIndex::new(field, &self.objects));
    }

    /// At least the objects whose fields have the values that `required` gives for their paths.
    pub fn narrowed<'a>(&self, required: impl Fn(&str) -> Option<&'a str>) -> OrdMap<Key, Object> {
        let indexed = self.index.as_ref().and_then(|index| index.objects(required(index.field.path)?));
        indexed.unwrap_or_else(|| self.objects.clone())
    }

    pub fn live_bytes(&self) -> usize {
        self.live_bytes
    }

    pub fn history_bytes(&self) -> usize {
        self.history_bytes
    }

    pub fn insert(&mut self, key: Key, object: Object) {
        self.live_bytes += size(&object);
        // Both maps share the first copy of a key.
        let key = self.by_key.entry(key).insert_entry(object.clone()).key().clone();
        self.objects.insert(key, object);
    }

    fn remove(&mut self, key: &str) {
        self.objects.remove(key);
        self.by_key.remove(key);
        if self.by_key.capacity() > 4 * self.by_key.len() {
            self.by_key.shrink_to(2 * self.by_key.len());
        }
    }

    pub fn apply(&mut self, change: Change) {
        self.live_bytes -= change.previous.as_ref().map_or(0, size);
        if let Some(index) = &mut self.index {
            index.refile(&change.key, change.previous.as_ref(), change.current());
        }
        match change.current() {
            Some(object) => self.insert(change.key.clone(), object.clone()),
            None => self.remove(&change.key),
        }
        self.history_bytes += change.weight();
        self.history.push_back(change);
    }

    /// No change came after this revision.
    pub fn last_change(&self) -> Revision {
        self.history.back().map_or(self.oldest, Change::revision)
    }

    pub fn changes_after(&self, revision: Revision) -> Result<Vec<Change>, Expired> {
        if revision < self.oldest {
            return Err(Expired { requested: revision, oldest: self.oldest });
        }
        let first = self.history.partition_point(|change| change.revision() <= revision);
        Ok(self.history.range(first..).cloned().collect())
    }

    /// Forgets the oldest change, and returns the bytes that this frees.
    pub fn forget_one(&mut self) -> usize {
        let Some(change) = self.history.pop_front() else { return 0 };
        self.oldest = change.revision();
        self.history_bytes -= change.weight();
        change.weight()
    }

    pub fn forget_through(&mut self, revision: Revision) {
        while self.history.front().is_some_and(|change| change.revision() <= revision) {
            self.forget_one();
        }
        self.history.shrink_to(2 * self.history.len());
    }
}

/// Turns the objects after `changes` into the objects before them.
pub(crate) fn undo(objects: &mut OrdMap<Key, Object>, changes: Vec<Change>) {
    for change in changes.into_iter().rev() {
        match change.previous {
            Some(previous) => objects.insert(change.key, previous),
            None => objects.remove(&change.key),
        };
    }
}
