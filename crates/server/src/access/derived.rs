//! An index of a collection that is never behind the store.
//!
//! Nothing keeps it up to date in the background. Each reader compares it with the collection's last change and, if
//! need be, catches up first. So a grant is in force as soon as it is acknowledged, and so is its removal.

use coracle_api::{Object, Revision};
use coracle_store::{Collection, Range};
use parking_lot::{MappedRwLockReadGuard, RwLock, RwLockReadGuard, RwLockWriteGuard};

pub trait Index: Default {
    fn insert(&mut self, object: &Object);
    /// Takes an object that was inserted.
    fn remove(&mut self, object: &Object);
}

pub struct Derived<I> {
    collection: Collection,
    state: RwLock<State<I>>,
}

#[derive(Default)]
struct State<I> {
    /// `None` until the first read.
    revision: Option<Revision>,
    index: I,
}

impl<I: Index> Derived<I> {
    pub fn new(collection: Collection) -> Self {
        Self { collection, state: RwLock::default() }
    }

    pub fn read(&self) -> MappedRwLockReadGuard<'_, I> {
        let last_change = self.collection.last_change();
        let mut state = self.state.read();
        if state.revision < Some(last_change) {
            drop(state);
            let mut stale = self.state.write();
            stale.catch_up(&self.collection);
            state = RwLockWriteGuard::downgrade(stale);
        }
        RwLockReadGuard::map(state, |state| &state.index)
    }
}

impl<I: Index> State<I> {
    fn catch_up(&mut self, collection: &Collection) {
        if let Some((changes, revision)) = self.revision.and_then(|known| collection.changes_after(known).ok()) {
            for (before, after) in changes {
                before.inspect(|object| self.index.remove(object));
                after.inspect(|object| self.index.insert(object));
            }
            self.revision = Some(revision);
        } else {
            let snapshot = collection.snapshot();
            *self = Self { revision: Some(snapshot.revision()), index: I::default() };
            snapshot.iter(&Range::namespace("")).for_each(|object| self.index.insert(object));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use coracle_api::{Message, core::ConfigMap};
    use coracle_store::{Limits, Store};
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;
    use crate::tests::named;

    impl Index for BTreeSet<Revision> {
        fn insert(&mut self, object: &Object) {
            assert!(self.insert(object.revision()));
        }

        fn remove(&mut self, object: &Object) {
            assert!(self.remove(&object.revision()));
        }
    }

    #[tokio::test]
    async fn every_read_shows_every_write_even_when_the_history_has_moved_on() {
        let folder = tempfile::tempdir().unwrap();
        let limits = Limits { history_bytes: 400, ..Limits::default() };
        let store = Store::open_with(folder.path(), &folder.path().join("key"), limits).unwrap();
        let (maps, mut random) = (store.collection("configmaps"), StdRng::seed_from_u64(1));
        let derived = Derived::<BTreeSet<Revision>>::new(maps.clone());
        for _ in 0..120 {
            let name = format!("m{}", random.random_range(0..5));
            let bytes = ConfigMap { metadata: named(&name), ..ConfigMap::default() }.encode().into();
            match maps.get("", &name) {
                None => maps.create("", &name, bytes).await,
                Some(old) if random.random() => maps.update("", &name, old.revision(), bytes).await,
                Some(old) => maps.delete("", &name, old.revision(), bytes).await,
            }
            .unwrap();
            if random.random_ratio(1, 4) {
                let stored = BTreeSet::from_iter(maps.snapshot().iter(&Range::namespace("")).map(Object::revision));
                assert_eq!(*derived.read(), stored);
            }
        }
    }
}
