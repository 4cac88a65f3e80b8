//! One user's view of a feed.

use std::collections::BTreeMap;
use std::hash::Hash;
use std::sync::Arc;

use coracle_api::{Object, Revision};
use parking_lot::{Mutex, RwLock};

use super::feed::{Feed, Incoming, Sink, shielded};
use super::{Index, Key, toil};

/// One version of an object, and what the cache's user wants to know of it without decoding.
#[derive(Debug)]
pub struct Entry<S> {
    pub key: Key,
    pub object: Object,
    pub summary: S,
}

type Summarize<S> = Box<dyn Fn(&Incoming) -> Option<S> + Send + Sync>;
type Listener<S> = Box<dyn FnMut(Option<&Arc<Entry<S>>>, Option<&Arc<Entry<S>>>) + Send>;

/// The objects of a watch. Clones share one cache.
pub struct Cache<S> {
    contents: Arc<Contents<S>>,
    feed: Arc<Feed>,
}

struct Contents<S> {
    summarize: Summarize<S>,
    entries: RwLock<BTreeMap<Key, Arc<Entry<S>>>>,
    /// Indexes, then handlers. It is locked throughout a change, so that a new listener sees each change exactly once.
    listeners: Mutex<Vec<Listener<S>>>,
}

impl<S> Clone for Cache<S> {
    fn clone(&self) -> Self {
        Self { contents: self.contents.clone(), feed: self.feed.clone() }
    }
}

impl<S: Send + Sync + 'static> Cache<S> {
    pub(super) fn new(feed: Arc<Feed>, summarize: Summarize<S>) -> Self {
        let contents = Arc::new(Contents { summarize, entries: RwLock::default(), listeners: Mutex::default() });
        feed.attach(&(contents.clone() as Arc<dyn Sink>));
        Self { contents, feed }
    }

    pub fn get(&self, key: &Key) -> Option<Arc<Entry<S>>> {
        self.contents.entries.read().get(key).cloned()
    }

    /// All entries, in the order of their keys.
    pub fn list(&self) -> Vec<Arc<Entry<S>>> {
        self.contents.entries.read().values().cloned().collect()
    }

    pub fn in_namespace(&self, namespace: &str) -> Vec<Arc<Entry<S>>> {
        let entries = self.contents.entries.read();
        let onwards = entries.range(Key::new(namespace, "")..).map(|(_, entry)| entry);
        onwards.take_while(|entry| entry.key.namespace() == namespace).cloned().collect()
    }

    /// Files each entry under the terms that `terms` gives, which must depend on nothing but the entry.
    pub fn index<K, I>(&self, terms: impl Fn(&Entry<S>) -> I + Send + 'static) -> Index<S, K>
    where
        K: Eq + Hash + Send + Sync + 'static,
        I: IntoIterator<Item = K>,
    {
        let index = Index::new();
        let filer = index.clone();
        self.listen(Box::new(move |old, new| filer.refile(old, new, &terms)), |all, this| all.insert(0, this));
        index
    }

    /// Calls `handler` with `(None, entry)` for each entry that exists, and then with `(old, new)` after each change,
    /// once the cache and its indexes show it.
    ///
    /// The handler runs on the watch's task. It may read any cache or index, but it must be quick, and must not make
    /// caches, indexes or handlers. If it holds a clone of its own cache, the watch never ends.
    pub fn on_change(&self, handler: impl FnMut(Option<&Arc<Entry<S>>>, Option<&Arc<Entry<S>>>) + Send + 'static) {
        self.listen(Box::new(handler), Vec::push);
    }

    /// Whether the first list has arrived.
    pub fn is_synced(&self) -> bool {
        self.feed.progress.has_listed()
    }

    /// Waits for the first list.
    pub async fn synced(&self) {
        self.caught_up(Revision::default()).await;
    }

    /// Waits until the cache, its indexes and its handlers have seen everything up to `revision`.
    ///
    /// Pass the revision of a write that the cache selects. It learns of other revisions only by chance.
    pub async fn caught_up(&self, revision: Revision) {
        self.feed.progress.reach(revision).await;
    }

    fn listen(&self, mut listener: Listener<S>, place: fn(&mut Vec<Listener<S>>, Listener<S>)) {
        let mut listeners = toil::lock(&self.contents.listeners);
        let entries = self.list();
        toil::pass(entries.len(), || {
            entries.iter().for_each(|entry| shielded(&entry.key, || listener(None, Some(entry))));
        });
        place(&mut listeners, listener);
    }
}

impl<S: Send + Sync> Sink for Contents<S> {
    fn set(&self, key: &Key, incoming: Option<&Incoming>) {
        let new = incoming.and_then(|incoming| {
            let summary = (self.summarize)(incoming)?;
            Some(Arc::new(Entry { key: key.clone(), object: incoming.object.clone(), summary }))
        });
        let mut listeners = toil::lock(&self.listeners);
        let old = match &new {
            Some(entry) => self.entries.write().insert(key.clone(), entry.clone()),
            None => self.entries.write().remove(key),
        };
        if old.is_some() || new.is_some() {
            listeners.iter_mut().for_each(|listener| shielded(key, || listener(old.as_ref(), new.as_ref())));
        }
    }
}
