//! Finding a cache's entries by something other than their key.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;
use std::sync::Arc;

use parking_lot::RwLock;

use super::{Entry, Key};

type Buckets<S, K> = HashMap<K, BTreeMap<Key, Arc<Entry<S>>>>;

/// The entries of a cache, filed under terms of type `K`. It follows the cache for as long as that lives, and does not
/// keep it alive, so change handlers can hold indexes freely.
pub struct Index<S, K> {
    buckets: Arc<RwLock<Buckets<S, K>>>,
}

impl<S, K> Clone for Index<S, K> {
    fn clone(&self) -> Self {
        Self { buckets: self.buckets.clone() }
    }
}

impl<S, K: Eq + Hash> Index<S, K> {
    pub(super) fn new() -> Self {
        Self { buckets: Arc::default() }
    }

    /// The entries filed under `term`, in the order of their keys.
    pub fn get(&self, term: &K) -> Vec<Arc<Entry<S>>> {
        self.buckets.read().get(term).map(|bucket| bucket.values().cloned().collect()).unwrap_or_default()
    }

    /// How many entries are filed under `term`, in constant time.
    pub fn count(&self, term: &K) -> usize {
        self.buckets.read().get(term).map_or(0, BTreeMap::len)
    }

    /// Replaces `old` by `new` in one step, so that a reader never misses an entry that keeps its term.
    pub(super) fn refile<I: IntoIterator<Item = K>>(
        &self,
        old: Option<&Arc<Entry<S>>>,
        new: Option<&Arc<Entry<S>>>,
        terms: impl Fn(&Entry<S>) -> I,
    ) {
        let [old_terms, new_terms] = [old, new].map(|entry| Vec::from_iter(entry.into_iter().flat_map(|it| terms(it))));
        let mut buckets = self.buckets.write();
        if let Some(old) = old.filter(|_| old_terms != new_terms) {
            for term in old_terms {
                let Some(bucket) = buckets.get_mut(&term) else { continue };
                bucket.remove(&old.key);
                if bucket.is_empty() {
                    buckets.remove(&term);
                }
            }
        }
        if let Some(new) = new {
            for term in new_terms {
                buckets.entry(term).or_default().insert(new.key.clone(), new.clone());
            }
        }
    }
}
