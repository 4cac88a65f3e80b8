//! One request on its way through the pipeline, and the steps that all verbs share.

use std::time::Instant;

use coracle_api::{AnyKind, ApiError, Object, Revision, Time, request::WriteOptions, table::Resource};
use coracle_kinds::Context;
use coracle_store::WriteError;
use parking_lot::Mutex;

use super::{Pipeline, turns::Takings};
use crate::{
    Caller,
    admission::Share,
    allocation::Reservation,
    apart::apart,
    catalog::{Endpoint, Served},
};

/// What etcd allows, so that any cluster can move to it.
const MAX_OBJECT_BYTES: usize = 3 << 19;
/// Room for the marks of a deletion, so that the largest object can still be deleted.
const DELETION_BYTES: usize = 1024;
/// Each is a header, and the HTTP clients of Rust and Python refuse an answer that has more than 100 of those.
const MAX_WARNINGS: usize = 80;
/// The limit on each warning holds only once all together have this size.
const UNCUT_WARNING_BYTES: usize = 4096;
const MAX_WARNING_BYTES: usize = 1024;

#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub pipeline: &'a Pipeline,
    pub endpoint: Endpoint<'a>,
    pub caller: &'a Caller,
    pub namespace: &'a str,
    pub name: &'a str,
    pub options: &'a WriteOptions,
    pub warnings: &'a Warnings,
}

/// What to do to the stored object. An existing one must still be at the revision that was read.
#[derive(Clone, Copy)]
pub enum Commit {
    Create,
    Update(Revision),
    Delete(Revision),
}

impl Commit {
    fn name(self) -> &'static str {
        match self {
            Self::Create => "create",
            Self::Update(_) => "update",
            Self::Delete(_) => "delete",
        }
    }
}

impl<'a> Call<'a> {
    /// A call by the same caller, with the same options, to another object.
    pub fn redirect(self, resource: &Resource, namespace: &'a str, name: &'a str, subresource: &str) -> Self {
        let endpoint =
            Endpoint { served: self.pipeline.catalog.of(resource), subresource: resource.subresource(subresource) };
        Self { endpoint, namespace, name, ..self }
    }

    pub fn served(&self) -> &'a Served {
        self.endpoint.served
    }

    pub fn resource(&self) -> &'static Resource {
        self.served().resource
    }

    pub fn context(&self) -> Context<'a> {
        Context { user: &self.caller.user, now: Time::now() }
    }

    pub fn stored(&self) -> Result<Object, ApiError> {
        let stored = self.served().collection.get(self.namespace, self.name);
        stored.ok_or_else(|| ApiError::not_found(self.resource(), self.name))
    }

    pub async fn get(&self) -> Result<Object, ApiError> {
        self.present(self.stored()?).await
    }

    /// A stored object as this endpoint shows it.
    pub(super) async fn present(&self, stored: Object) -> Result<Object, ApiError> {
        if self.is_scale() {
            Ok(Object::new(&self.scale_of(&*apart(self.served().load(&stored)).await?)?))
        } else {
            self.served().present(stored).await
        }
    }

    /// Stores the encoded object, and gives it as this endpoint shows it. `None` means that another write came first, and that nothing was stored.
    pub(super) async fn commit(
        &self,
        commit: Commit,
        bytes: Vec<u8>,
        reserved: Reservation<'_>,
        share: Option<Share<'_>>,
    ) -> Result<Option<Object>, ApiError> {
        let takings = Takings { reserved: &reserved, share: share.as_ref() };
        let Some(stored) = self.settle(&reserved, commit, self.write(commit, bytes, takings)).await? else {
            return Ok(None);
        };
        drop(reserved);
        if let Some(share) = share {
            share.publish(stored.revision()).await;
        }
        self.present(stored).await.map(Some)
    }

    async fn write(&self, commit: Commit, bytes: Vec<u8>, takings: Takings<'_>) -> Result<Option<Object>, ApiError> {
        if is_too_large(&bytes) && !matches!(commit, Commit::Delete(_)) {
            let size = bytes.len();
            return Err(ApiError::too_large(format!(
                "the object has {size} bytes, and the limit is {MAX_OBJECT_BYTES}"
            )));
        }
        let (collection, namespace, name) = (&self.served().collection, self.namespace, self.name);
        let _admitted = match commit {
            Commit::Create => self.pipeline.catalog.definitions.admit_create(self.served(), name).await?,
            _ => None,
        };
        let start = Instant::now();
        let written = match (commit, self.options.dry_run) {
            (Commit::Create, true) if collection.get(namespace, name).is_some() => Err(WriteError::AlreadyExists),
            (Commit::Create, true) => Ok(Object::unversioned(&bytes)),
            (Commit::Update(read) | Commit::Delete(read), true) => Ok(Object::stamp(&bytes, read)),
            _ if self.pipeline.store.is_shared() && !takings.is_empty() => {
                Box::pin(self.store_in_turn(commit, bytes.into(), takings)).await?
            }
            _ => self.store(collection, commit, bytes.into()).await,
        };
        if !self.options.dry_run {
            self.pipeline.metrics.storage.note_write(self.resource(), commit.name(), start.elapsed());
        }
        match written {
            Ok(object) => Ok(Some(object)),
            Err(WriteError::AlreadyExists | WriteError::NotFound | WriteError::Conflict { .. }) => Ok(None),
            Err(WriteError::Closed) => Err(ApiError::unavailable("the server is shutting down")),
            Err(WriteError::Unreachable(cause)) => Err(ApiError::unavailable(cause)),
            Err(cause @ WriteError::Full(_)) => Err(ApiError::new(507, "InsufficientStorage", cause)),
            Err(cause) => Err(ApiError::internal(cause)),
        }
    }

    /// Gives the object the namespace of the path, which it may leave out but not contradict.
    pub fn place(&self, object: &mut dyn AnyKind) -> Result<(), ApiError> {
        let namespace = &mut object.metadata_mut().namespace;
        if !namespace.is_empty() && !self.namespace.is_empty() && namespace != self.namespace {
            let message = "the namespace of the provided object does not match the namespace sent on the request";
            return Err(ApiError::bad_request(message));
        }
        self.namespace.clone_into(namespace);
        Ok(())
    }

    /// Drops owner references that are repeated exactly.
    pub(super) fn deduplicate_owners(&self, object: &mut dyn AnyKind) {
        let mut seen = std::collections::HashMap::new();
        object.metadata_mut().owner_references.retain(|owner| {
            let is_repeat = seen.insert(owner.uid.clone(), owner.clone()).as_ref() == Some(owner);
            if is_repeat {
                self.warnings
                    .extend([format!(".metadata.ownerReferences contains duplicate entries for {}", owner.uid)]);
            }
            !is_repeat
        });
    }
}

fn is_too_large(canonical: &[u8]) -> bool {
    let is_ending = || Object::stamp(canonical, Revision(0)).meta().deletion_timestamp().is_some();
    canonical.len() > MAX_OBJECT_BYTES && (canonical.len() > MAX_OBJECT_BYTES + DELETION_BYTES || !is_ending())
}

/// What a client is told beside its answer. A write that is tried again says each thing once.
#[derive(Default)]
pub struct Warnings(Mutex<Vec<String>>);

impl Warnings {
    pub fn extend(&self, warnings: impl IntoIterator<Item = String>) {
        for mut warning in warnings {
            let mut kept = self.0.lock();
            let room =
                UNCUT_WARNING_BYTES.saturating_sub(kept.iter().filter(|it| **it != warning).map(String::len).sum());
            warning.truncate(warning.floor_char_boundary(room.max(MAX_WARNING_BYTES)));
            if kept.len() < MAX_WARNINGS && !kept.contains(&warning) {
                kept.push(warning);
            }
        }
    }

    pub fn into_vec(self) -> Vec<String> {
        self.0.into_inner()
    }
}

#[cfg(test)]
mod tests {
    use coracle_api::{Message, core::ConfigMap};

    use super::*;

    #[test]
    fn warnings_are_cut_only_when_together_they_are_long() {
        let warnings = Warnings::default();
        warnings.extend(["a", "a", "b", "c"].map(|letter| letter.repeat(3000)));
        assert_eq!(Vec::from_iter(warnings.into_vec().iter().map(String::len)), [3000, 1096, 1024]);
    }

    #[test]
    fn the_largest_object_has_room_to_be_marked_as_deleted() {
        let mut map = ConfigMap::default();
        map.data.insert("k".into(), "x".repeat(MAX_OBJECT_BYTES));
        assert!(is_too_large(&map.encode()));
        map.metadata.deletion_timestamp = Some(Time::from_seconds(1));
        assert!(!is_too_large(&map.encode()));
        map.data.insert("more".into(), "x".repeat(DELETION_BYTES));
        assert!(is_too_large(&map.encode()));
    }
}
