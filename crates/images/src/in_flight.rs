use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

/// Gives everyone who works on the same key at the same time the same value, and drops it with the last of them.
pub struct InFlight<K, V>(Mutex<HashMap<K, Weak<V>>>);

impl<K, V> Default for InFlight<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, V: Default> InFlight<K, V> {
    pub fn join(&self, key: K) -> Arc<V> {
        let mut values = self.0.lock();
        values.retain(|_, value| value.strong_count() > 0);
        let slot = values.entry(key).or_default();
        let value = slot.upgrade().unwrap_or_default();
        *slot = Arc::downgrade(&value);
        value
    }
}
