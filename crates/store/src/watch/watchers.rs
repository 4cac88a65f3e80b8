//! Finds the watchers that a change concerns.

use std::collections::{BTreeMap, HashMap};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use coracle_api::Revision;

use super::inbox::Inbox;
use super::{Event, Filter};
use crate::WatchEnded;
use crate::contents::Change;
use crate::state::CollectionId;

pub(super) struct Watcher {
    id: u64,
    collection: CollectionId,
    /// Changes up to here are not for it. It may lie in the future.
    after: Revision,
    pub filter: Filter,
    pub inbox: Inbox,
}

type Group = BTreeMap<u64, Arc<Watcher>>;

/// The watchers of one collection.
#[derive(Default)]
struct Index {
    unindexed: Group,
    /// By the path of a field, then by the value that they wait for. No map within it is empty.
    by_field: HashMap<String, HashMap<String, Group>>,
}

pub(crate) struct Watchers {
    indexes: HashMap<CollectionId, Index>,
    next_id: u64,
    inbox_limit: usize,
    closed: bool,
}

impl Watchers {
    pub fn new(inbox_limit: usize) -> Self {
        Self { indexes: HashMap::new(), next_id: 0, inbox_limit, closed: false }
    }

    pub(super) fn add(&mut self, collection: CollectionId, after: Revision, filter: Filter) -> Arc<Watcher> {
        self.next_id += 1;
        let watcher =
            Arc::new(Watcher { id: self.next_id, collection, after, filter, inbox: Inbox::new(self.inbox_limit) });
        if self.closed {
            watcher.inbox.end(WatchEnded::Closed);
        }
        let index = self.indexes.entry(collection).or_default();
        let group = match watcher.filter.indexed_by() {
            Some(field) => {
                index.by_field.entry(field.path.clone()).or_default().entry(field.value.clone()).or_default()
            }
            None => &mut index.unindexed,
        };
        group.insert(watcher.id, watcher.clone());
        watcher
    }

    pub(super) fn remove(&mut self, watcher: &Watcher) {
        let Some(index) = self.indexes.get_mut(&watcher.collection) else { return };
        index.unindexed.remove(&watcher.id);
        if let Some(field) = watcher.filter.indexed_by()
            && let Some(by_value) = index.by_field.get_mut(&field.path)
            && let Some(group) = by_value.get_mut(&field.value)
        {
            group.remove(&watcher.id);
            if group.is_empty() {
                by_value.remove(&field.value);
            }
            if by_value.is_empty() {
                index.by_field.remove(&field.path);
            }
        }
    }

    pub fn dispatch(&self, changes: &[(CollectionId, Change)]) {
        // Watchers are woken last, so that each takes its share of the commit as one batch.
        let mut to_wake = Vec::new();
        for (collection, change) in changes {
            let Some(index) = self.indexes.get(collection) else { continue };
            let mut events = [None, None, None];
            for watcher in index.candidates(change).filter(|watcher| watcher.after < change.revision()) {
                match catch_unwind(AssertUnwindSafe(|| watcher.filter.sees(change))) {
                    Ok(Some(kind)) => {
                        let event = events[kind as usize].get_or_insert_with(|| Event::of(change, kind));
                        to_wake.extend(watcher.inbox.push(event).then_some(watcher));
                    }
                    Ok(None) => {}
                    Err(_) => watcher.inbox.end(WatchEnded::FilterPanicked),
                }
            }
        }
        to_wake.iter().for_each(|watcher| watcher.inbox.wake());
    }

    /// Ends every watch, and those that start later.
    pub fn close(&mut self) {
        self.closed = true;
        self.end_all(WatchEnded::Closed);
    }

    pub fn end_all(&self, reason: WatchEnded) {
        for index in self.indexes.values() {
            let groups = index.by_field.values().flat_map(HashMap::values).chain([&index.unindexed]);
            groups.flat_map(Group::values).for_each(|watcher| watcher.inbox.end(reason));
        }
    }
}

impl Index {
    fn candidates<'a>(&'a self, change: &Change) -> impl Iterator<Item = &'a Arc<Watcher>> {
        let indexed = self.by_field.values().flat_map(|by_value| {
            // A reader that panics leaves all its watchers to find that out for themselves.
            catch_unwind(AssertUnwindSafe(|| groups_for(by_value, change)))
                .unwrap_or_else(|_| by_value.values().collect())
        });
        indexed.chain([&self.unindexed]).flat_map(Group::values)
    }
}

/// The watchers of the field's value before the change and of its value after it.
fn groups_for<'a>(by_value: &'a HashMap<String, Group>, change: &Change) -> Vec<&'a Group> {
    let any_watcher = by_value.values().flat_map(Group::values).next();
    let Some(field) = any_watcher.and_then(|watcher| watcher.filter.indexed_by()) else { return Vec::new() };
    let before = change.previous.as_ref().map(&*field.read);
    let after = change.current().map(&*field.read).filter(|after| before.as_ref() != Some(after));
    [before, after].iter().flatten().filter_map(|value| by_value.get(value.as_ref())).collect()
}
