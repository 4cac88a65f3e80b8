//! Configuration objects in the form in which requests use them.

use std::{collections::HashMap, sync::Arc};

use coracle_api::{Object, Revision};
use coracle_store::{Collection, Range, Snapshot};
use parking_lot::Mutex;

/// What has been made of each object of one collection. It is brought up to date when it is read, so a change is in
/// force as soon as it is acknowledged, and each revision of an object is compiled once.
pub struct Compiled<T>(Mutex<Option<Made<T>>>);

struct Made<T> {
    from: Snapshot,
    items: Arc<[Arc<T>]>,
}

impl<T> Default for Compiled<T> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<T> Compiled<T> {
    /// In the order of the objects' names.
    pub fn current(&self, collection: &Collection, compile: impl Fn(&Object) -> T) -> Arc<[Arc<T>]> {
        let mut made = self.0.lock();
        let (snapshot, all) = (collection.snapshot(), Range::namespace(""));
        let mut known: HashMap<Revision, &Arc<T>> = match &*made {
            Some(Made { from, items }) if from.is_unchanged_in(&snapshot) => return items.clone(),
            Some(Made { from, items }) => from.iter(&all).map(Object::revision).zip(&**items).collect(),
            None => HashMap::new(),
        };
        let item =
            |object: &Object| known.remove(&object.revision()).map_or_else(|| compile(object).into(), Arc::clone);
        let items: Arc<[_]> = snapshot.iter(&all).map(item).collect();
        *made = Some(Made { from: snapshot, items: items.clone() });
        items
    }
}
