use std::ops::Deref;
use std::sync::Arc;

use bytes::Bytes;
use coracle_api::{Object, Revision};
use tokio::sync::OwnedMutexGuard;

use crate::contents::undo;
use crate::etcd::Claim;
use crate::key::key;
use crate::queue::{Operation, Write};
use crate::state::CollectionId;
use crate::{Expired, Filter, IndexedField, ReadError, Snapshot, Start, Store, Watch, WriteError};

type Transition = (Option<Object>, Option<Object>);

/// The objects of one resource, such as `deployments.apps`. The namespace of a cluster-scoped object is empty.
///
/// A write takes an object's canonical bytes without a resource version, which must carry the same namespace and name,
/// and returns the object with one once it is durable and visible. If its future is dropped, it is made in full or not
/// at all.
#[derive(Clone)]
pub struct Collection {
    store: Store,
    id: CollectionId,
    name: Arc<str>,
    claim: Option<Claim>,
}

/// A collection for one write that depends on other objects, such as those that share a quota with it.
///
/// What is read after the turn was taken shows every earlier write in a turn of the same scope. If another server makes
/// one meanwhile, this one fails with [`WriteError::Overtaken`].
pub struct Turn {
    collection: Collection,
    _held: OwnedMutexGuard<()>,
}

impl Deref for Turn {
    type Target = Collection;

    fn deref(&self) -> &Collection {
        &self.collection
    }
}

/// How much a collection holds.
#[derive(Clone, Copy, Debug)]
pub struct Usage {
    pub objects: usize,
    pub bytes: usize,
}

impl Collection {
    pub(crate) fn new(store: Store, id: CollectionId, name: &str) -> Self {
        Self { store, id, name: name.into(), claim: None }
    }

    pub fn get(&self, namespace: &str, name: &str) -> Option<Object> {
        let key = key(namespace, name);
        self.store.shared().state.read()[self.id].get(&key).cloned()
    }

    pub fn usage(&self) -> Usage {
        let contents = &self.store.shared().state.read()[self.id];
        Usage { objects: contents.objects().len(), bytes: contents.live_bytes() }
    }

    /// The collection at the store's current revision.
    pub fn snapshot(&self) -> Snapshot {
        let state = self.store.shared().state.read();
        Snapshot { objects: state[self.id].objects().clone(), revision: state.revision() }
    }

    /// Keeps the objects by the value of one field from now on, in place of any other.
    pub fn index_by(&self, field: IndexedField) {
        self.store.shared().state.write()[self.id].index_by(field);
    }

    /// A snapshot that may leave out objects whose fields differ from the values that `required` gives for their paths.
    pub fn snapshot_where<'a>(&self, required: impl Fn(&str) -> Option<&'a str>) -> Snapshot {
        let state = self.store.shared().state.read();
        Snapshot { objects: state[self.id].narrowed(required), revision: state.revision() }
    }

    /// The collection as it was at `revision`. This costs in proportion to its changes since then.
    pub fn snapshot_at(&self, revision: Revision) -> Result<Snapshot, ReadError> {
        let (mut objects, later) = {
            let state = self.store.shared().state.read();
            if revision > state.revision() {
                return Err(ReadError::Future { requested: revision, current: state.revision() });
            }
            if revision < state.oldest() {
                return Err(Expired { requested: revision, oldest: state.oldest() }.into());
            }
            (state[self.id].objects().clone(), state[self.id].changes_after(revision)?)
        };
        undo(&mut objects, later);
        Ok(Snapshot { objects, revision })
    }

    /// A revision since which the collection has not changed. It moves only when the collection does.
    pub fn last_change(&self) -> Revision {
        self.store.shared().state.read()[self.id].last_change()
    }

    /// The object before and after each change since `revision`, in order, and the revision that they lead to.
    pub fn changes_after(&self, revision: Revision) -> Result<(Vec<Transition>, Revision), Expired> {
        let state = self.store.shared().state.read();
        let changes = state[self.id].changes_after(revision)?.into_iter();
        Ok((changes.map(|change| (change.previous.clone(), change.current().cloned())).collect(), state.revision()))
    }

    /// Follows the objects that pass `filter`. Only [`Start::After`] can fail.
    pub fn watch(&self, start: Start, filter: Filter) -> Result<Watch, Expired> {
        Watch::start(self.store.shared().clone(), self.id, start, filter)
    }

    /// `None` unless the store is shared: a lone server knows of all writes that are under way.
    pub async fn turn(&self, scope: &str) -> Option<Turn> {
        let (claim, held) = self.store.etcd()?.claim(self.store.shared(), &[&*self.name, scope].join("/")).await;
        Some(Turn { collection: Self { claim: Some(claim), ..self.clone() }, _held: held })
    }

    /// Adds the object if there is none of that name.
    pub async fn create(&self, namespace: &str, name: &str, bytes: Bytes) -> Result<Object, WriteError> {
        self.write(namespace, name, Operation::Create, bytes).await
    }

    /// Replaces the object if it is at `expected`.
    pub async fn update(
        &self,
        namespace: &str,
        name: &str,
        expected: Revision,
        bytes: Bytes,
    ) -> Result<Object, WriteError> {
        self.write(namespace, name, Operation::Update { expected }, bytes).await
    }

    /// Removes the object if it is at `expected`. Watchers see `final_state` at the revision of the delete.
    pub async fn delete(
        &self,
        namespace: &str,
        name: &str,
        expected: Revision,
        final_state: Bytes,
    ) -> Result<Object, WriteError> {
        self.write(namespace, name, Operation::Delete { expected }, final_state).await
    }

    async fn write(
        &self,
        namespace: &str,
        name: &str,
        operation: Operation,
        bytes: Bytes,
    ) -> Result<Object, WriteError> {
        let key = key(namespace, name).into();
        let write = Write { collection: self.id, collection_name: self.name.clone(), key, operation, bytes };
        match self.store.etcd() {
            None => self.store.shared().queue.submit(write).await,
            Some(etcd) => Box::pin(etcd.write(self.store.shared(), write, self.claim)).await,
        }
    }
}
