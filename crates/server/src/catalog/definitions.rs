//! The custom resources, as the stored definitions have them at this moment.
//!
//! Each lookup compares what it remembers with the store, so a resource is served from the very revision that
//! establishes it.

use std::{collections::HashMap, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use coracle_api::{
    ApiError, Kind, Object, Revision, apiextensions::CustomResourceDefinition, custom::Description,
    request::ResourceName, table::RESOURCES,
};
use coracle_kinds::{apiextensions::conditions::is_established, custom::Definition};
use coracle_store::{Collection, Range, Store};
use parking_lot::Mutex;
use ring::digest::{SHA256, digest};
use tokio::sync::{RwLock, RwLockReadGuard};
use tokio_util::sync::CancellationToken;

use super::{
    Served,
    custom::{Custom, Versions},
};
use crate::services::Services;

pub struct Definitions {
    store: Store,
    stored: Collection,
    known: Mutex<HashMap<String, Arc<Defined>>>,
    /// Each create holds this while it is stored, so that the clean-up of a definition can wait for them all.
    creates: RwLock<()>,
}

/// One revision of a definition.
pub struct Defined {
    pub stored: Object,
    pub definition: Definition,
    /// One for each of the definition's versions, once it is established.
    pub versions: Vec<Arc<Served>>,
    /// Shared by the revisions that serve their objects alike.
    retired: CancellationToken,
}

/// Changes whenever a definition does.
pub type Edition = (usize, Revision);

impl Definitions {
    pub(super) fn new(store: &Store) -> Self {
        let stored = store.collection(&CustomResourceDefinition::RESOURCE.to_string());
        Self { store: store.clone(), stored, known: Mutex::default(), creates: RwLock::default() }
    }

    pub(super) fn find(&self, name: &ResourceName) -> Result<Option<Arc<Served>>, ApiError> {
        let defined = self.get(&format!("{}.{}", name.plural, name.group))?;
        let is_it =
            |served: &&Arc<Served>| served.resource.version == name.version && served.resource.name == name.plural;
        Ok(defined.and_then(|defined| defined.served().find(is_it).cloned()))
    }

    pub fn get(&self, name: &str) -> Result<Option<Arc<Defined>>, ApiError> {
        let mut known = self.known.lock();
        let (before, stored) = (known.get(name), self.stored.get("", name));
        if before.map(|it| it.stored.revision()) == stored.as_ref().map(Object::revision) {
            return Ok(before.cloned());
        }
        let before = known.remove(name);
        let fresh = stored.map(|stored| self.define(stored, before.as_deref())).transpose();
        match &fresh {
            Ok(Some(fresh)) => _ = known.insert(name.into(), fresh.clone()),
            _ => before.iter().for_each(|before| before.retired.cancel()),
        }
        fresh
    }

    /// In the order of their names. Those that are gone are forgotten, which ends their watches.
    pub fn all(&self) -> Vec<Arc<Defined>> {
        let mut names = Vec::from_iter(self.known.lock().keys().cloned());
        names.extend(self.stored.snapshot().iter(&Range::all()).map(|stored| stored.name().to_owned()));
        names.sort_unstable();
        names.dedup();
        let report = |error: &ApiError| tracing::warn!("cannot serve a custom resource: {error}");
        names.iter().filter_map(|name| self.get(name).inspect_err(report).ok()?).collect()
    }

    pub fn edition(&self) -> Edition {
        let snapshot = self.stored.snapshot();
        (snapshot.len(), snapshot.iter(&Range::all()).map(Object::revision).max().unwrap_or_default())
    }

    /// Lets an object be stored for as long as the guard is held, unless its definition is on its way out.
    pub async fn admit_create(&self, served: &Served, name: &str) -> Result<Option<RwLockReadGuard<'_, ()>>, ApiError> {
        if served.custom.is_none() {
            return Ok(None);
        }
        let guard = self.creates.read().await;
        if self.is_ending(served) {
            let cause = "create not allowed while custom resource definition is terminating";
            return Err(ApiError::forbidden(served.resource, name, cause));
        }
        Ok(Some(guard))
    }

    /// Whether the resource is a custom one whose definition is gone or going.
    pub fn is_ending(&self, served: &Served) -> bool {
        let definition = || self.stored.get("", &served.resource.to_string());
        served.custom.is_some() && definition().is_none_or(|it| it.meta().deletion_timestamp().is_some())
    }

    /// Waits for the creates that were admitted before this call.
    pub async fn finish_creates(&self) {
        drop(self.creates.write().await);
    }

    fn define(&self, stored: Object, before: Option<&Defined>) -> Result<Arc<Defined>, ApiError> {
        let definition = Definition::read(&stored)?;
        let retired = match before {
            Some(before) if serves_alike(&before.definition.outline, &definition.outline) => before.retired.clone(),
            _ => {
                before.inspect(|before| before.retired.cancel());
                CancellationToken::new()
            }
        };
        let versions =
            if is_established(&definition.outline) { self.serve(&definition, &retired)? } else { Vec::new() };
        Ok(Arc::new(Defined { stored, definition, versions, retired }))
    }

    fn serve(&self, definition: &Definition, retired: &CancellationToken) -> Result<Vec<Arc<Served>>, ApiError> {
        let (outline, versions) =
            (&definition.outline, Arc::new(Versions::new(definition, &Services::new(&self.store), retired.clone())?));
        // With a prefix, so that no definition can reach the objects of a built-in resource.
        let collection = self.store.collection(&format!("custom/{}", outline.metadata.name));
        let stored_as = format!("{}/{}/{}", outline.spec.group, versions.storage_name(), outline.spec.names.kind);
        let hash = BASE64_STANDARD.encode(&digest(&SHA256, stored_as.as_bytes()).as_ref()[..8]);
        let serve = |(index, version): (usize, &Arc<_>)| {
            let resource =
                Description { storage_version_hash: hash.clone(), ..definition.describe(version) }.intern()?;
            let (strategy, custom) =
                (version.strategy(resource), Custom::new(versions.clone(), index, resource.message));
            Ok(Arc::new(Served { resource, strategy, collection: collection.clone(), custom: Some(custom) }))
        };
        definition.versions.iter().enumerate().map(serve).collect()
    }
}

fn serves_alike(old: &CustomResourceDefinition, new: &CustomResourceDefinition) -> bool {
    (&old.metadata.uid, old.metadata.generation, &old.status.accepted_names)
        == (&new.metadata.uid, new.metadata.generation, &new.status.accepted_names)
}

impl Defined {
    /// A group and version that is built in cannot be extended.
    pub fn served(&self) -> impl Iterator<Item = &Arc<Served>> {
        let offered = self.versions.iter().zip(&self.definition.versions).filter(|(_, it)| it.outline.served);
        offered
            .map(|(served, _)| served)
            .filter(|served| !RESOURCES.iter().any(|it| it.api_version() == served.resource.api_version()))
    }

    /// The version in which objects are written, whether it is served or not.
    pub fn storage(&self) -> Option<&Arc<Served>> {
        self.versions.get(self.definition.versions.iter().position(|version| version.outline.storage)?)
    }
}
