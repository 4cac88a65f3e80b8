//! Requests about one built-in kind.

use std::marker::PhantomData;

use coracle_api::meta::DeleteOptions;
use coracle_api::{AnyKind, ApiError, Kind, Object};

use crate::{Collection, Patch, Selection};

const MODIFY_ATTEMPTS: usize = 10;

/// A [`Collection`] of kind `K`. Reads are decoded. Writes reply with the [`Object`], since most callers want no more
/// than its revision.
#[derive(Clone)]
pub struct Api<K> {
    collection: Collection,
    kind: PhantomData<K>,
}

impl<K: Kind> Api<K> {
    pub(crate) fn new(collection: Collection) -> Self {
        Self { collection, kind: PhantomData }
    }

    pub async fn get(&self, name: &str) -> Result<K, ApiError> {
        Ok(self.collection.get(name).await?.decode()?)
    }

    pub async fn get_opt(&self, name: &str) -> Result<Option<K>, ApiError> {
        Ok(self.collection.get_opt(name).await?.as_ref().map(Object::decode).transpose()?)
    }

    pub async fn list(&self, selection: &Selection) -> Result<Vec<K>, ApiError> {
        let (objects, _) = self.collection.list(selection).await?;
        Ok(objects.iter().map(Object::decode).collect::<Result<_, _>>()?)
    }

    pub async fn create(&self, new: &K) -> Result<Object, ApiError> {
        self.collection.create(new.boxed_clone()).await
    }

    /// Posts `body` to a subresource such as `binding` or `token`.
    pub async fn create_subresource(
        &self,
        name: &str,
        subresource: &'static str,
        body: &dyn AnyKind,
    ) -> Result<Option<Object>, ApiError> {
        self.collection.subresource(subresource).create_for(name, body.boxed_clone()).await
    }

    pub async fn update(&self, changed: &K) -> Result<Object, ApiError> {
        self.collection.update(changed.boxed_clone()).await
    }

    pub async fn update_status(&self, changed: &K) -> Result<Object, ApiError> {
        self.status().update(changed.boxed_clone()).await
    }

    pub async fn patch(&self, name: &str, patch: Patch) -> Result<Object, ApiError> {
        self.collection.patch(name, patch).await
    }

    pub async fn patch_status(&self, name: &str, patch: Patch) -> Result<Object, ApiError> {
        self.status().patch(name, patch).await
    }

    pub async fn delete(&self, name: &str, options: DeleteOptions) -> Result<Option<Object>, ApiError> {
        self.collection.delete(name, options).await
    }

    /// Reads the object, changes it and writes it back, afresh after each conflict. No change makes no write.
    pub async fn modify(&self, name: &str, change: impl FnMut(&mut K)) -> Result<Object, ApiError> {
        self.modify_through(&self.collection, name, change).await
    }

    /// As [`Self::modify`], through the `status` subresource.
    pub async fn modify_status(&self, name: &str, change: impl FnMut(&mut K)) -> Result<Object, ApiError> {
        self.modify_through(&self.status(), name, change).await
    }

    async fn modify_through(
        &self,
        writer: &Collection,
        name: &str,
        mut change: impl FnMut(&mut K),
    ) -> Result<Object, ApiError> {
        let mut attempts = 1;
        loop {
            let current = self.collection.get(name).await?;
            let mut changed: K = current.decode()?;
            change(&mut changed);
            if changed.encode() == current.bytes() {
                return Ok(current);
            }
            match writer.update(Box::new(changed)).await {
                Err(error) if error.is_conflict() && attempts < MODIFY_ATTEMPTS => attempts += 1,
                result => return result,
            }
        }
    }

    fn status(&self) -> Collection {
        self.collection.subresource("status")
    }
}

#[cfg(test)]
mod tests {
    use coracle_api::Revision;
    use coracle_api::core::ConfigMap;
    use coracle_api::request::{Action, Body, Reply};

    use super::*;
    use crate::scripted::{Script, config_map};

    #[tokio::test]
    async fn modify_reads_again_after_a_conflict() {
        let (client, mut script) = Script::new();
        let server = async {
            script.answer(Ok(Reply::Object(config_map("a", 1)))).await;
            script.answer(Err(ApiError::conflict(ConfigMap::RESOURCE, "a", "stale"))).await;
            script.answer(Ok(Reply::Object(config_map("a", 2)))).await;
            let write = script.answer(Ok(Reply::Object(config_map("a", 3)))).await;
            let Action::Update(Body::Typed(body), _) = write.action else { panic!("not an update") };
            assert_eq!(body.metadata().resource_version, "2");
        };
        let api = client.api::<ConfigMap>("ns");
        let (written, ()) = tokio::join!(api.modify("a", |map| map.immutable = Some(true)), server);
        assert_eq!(written.unwrap().revision(), Revision(3));
    }

    #[tokio::test]
    async fn modify_writes_nothing_if_nothing_changes() {
        let (client, mut script) = Script::new();
        let api = client.api::<ConfigMap>("ns");
        let (kept, _) = tokio::join!(api.modify("a", |_| ()), script.answer(Ok(Reply::Object(config_map("a", 1)))));
        assert_eq!(kept.unwrap(), config_map("a", 1));
    }
}
