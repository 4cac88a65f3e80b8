//! The resources that are served, each with its strategy and its place in the store.

mod conversion;
mod custom;
mod definitions;

use std::{borrow::Cow, collections::HashMap, sync::Arc};

use coracle_api::{
    AnyKind, ApiError, Kind, Object,
    request::{ResourceName, Target},
    selector::FieldReader,
    table::{MessageType, RESOURCES, Resource, Subresource},
};
use coracle_kinds::{AnyStrategy, Selectable, custom::preference};
use coracle_store::{Collection, Range, Store};
use foldhash::fast::FixedState;

pub use self::definitions::{Defined, Edition};
use self::{custom::Custom, definitions::Definitions};
use crate::apart::apart;

pub struct Catalog {
    /// In the table's order.
    built_in: Vec<Arc<Served>>,
    /// Clients add no keys, so a quick hash is safe.
    by_name: HashMap<ResourceName, Arc<Served>, FixedState>,
    pub definitions: Definitions,
}

pub struct Served {
    pub resource: &'static Resource,
    pub strategy: AnyStrategy,
    /// For a view, the objects of the resource that it shows.
    pub collection: Collection,
    pub custom: Option<Custom>,
}

/// A resource, or one of its subresources.
#[derive(Clone, Copy)]
pub struct Endpoint<'a> {
    pub served: &'a Arc<Served>,
    pub subresource: Option<&'static Subresource>,
}

impl Catalog {
    pub fn new(store: &Store) -> Self {
        let serve = |resource: &'static Resource| {
            let strategy = coracle_kinds::strategy(resource);
            let collection = store.collection(&strategy.view.map_or(resource, |view| view.stored).to_string());
            Arc::new(Served { resource, strategy, collection, custom: None })
        };
        let built_in = Vec::from_iter(RESOURCES.iter().map(serve));
        let by_name = built_in.iter().map(|served| (served.resource.into(), served.clone())).collect();
        Self { built_in, by_name, definitions: Definitions::new(store) }
    }

    pub fn find(&self, name: &ResourceName) -> Result<Arc<Served>, ApiError> {
        match self.by_name.get(name) {
            Some(served) => Ok(served.clone()),
            None => self.definitions.find(name)?.ok_or_else(ApiError::no_such_path),
        }
    }

    /// Only for a resource of the table.
    pub fn of(&self, resource: &Resource) -> &Arc<Served> {
        &self.built_in[RESOURCES.element_offset(resource).expect("the resource is one of the table")]
    }

    /// Every version of a custom resource that is served, by group and then as clients should prefer them.
    pub fn custom(&self) -> Vec<Arc<Served>> {
        let mut all = Vec::from_iter(self.definitions.all().iter().flat_map(|defined| defined.served()).cloned());
        all.sort_by_key(|served| (served.resource.group, preference(served.resource.version)));
        all
    }

    /// All that is served, in the order of discovery.
    pub fn resources(&self) -> Vec<&'static Resource> {
        RESOURCES.iter().chain(self.custom().iter().map(|served| served.resource)).collect()
    }

    /// One stored object of a kind that is not a view.
    pub fn get<K: Kind>(&self, namespace: &str, name: &str) -> Result<Option<K>, ApiError> {
        Ok(self.stored::<K>(namespace, name).map(|object| object.decode()).transpose()?)
    }

    /// The same without decoding.
    pub fn stored<K: Kind>(&self, namespace: &str, name: &str) -> Option<Object> {
        self.of(K::RESOURCE).collection.get(namespace, name)
    }

    /// The stored objects of a kind that is not a view, in one namespace or in all.
    pub fn list<K: Kind>(&self, namespace: &str) -> Result<Vec<K>, ApiError> {
        let snapshot = self.of(K::RESOURCE).collection.snapshot();
        Ok(snapshot.iter(&Range::namespace(namespace)).map(Object::decode).collect::<Result<_, _>>()?)
    }
}

impl Endpoint<'_> {
    /// The type of this endpoint's bodies.
    pub fn message(self) -> &'static MessageType {
        self.subresource.map_or(self.served.resource.message, |subresource| subresource.message)
    }

    pub fn subresource_name(self) -> &'static str {
        self.subresource.map_or("", |subresource| subresource.name)
    }

    /// The strategy of this endpoint's bodies.
    pub fn strategy(self) -> AnyStrategy {
        if self.message() == self.served.resource.message {
            self.served.strategy.clone()
        } else {
            coracle_kinds::body_strategy(self.message())
        }
    }

    /// Whether its objects can be shown as a Table.
    pub fn has_table(self) -> bool {
        self.allows("get") && matches!(self.subresource_name(), "" | "status" | "scale")
    }

    pub fn allows(self, verb: &str) -> bool {
        self.subresource.map_or(self.served.resource.verbs, |subresource| subresource.verbs).contains(&verb)
    }
}

impl Served {
    pub fn endpoint(self: &Arc<Self>, target: &Target) -> Result<Endpoint<'_>, ApiError> {
        let is_misplaced = match (self.resource.namespaced, target.namespace.is_empty()) {
            (true, true) => !target.name.is_empty(),
            (namespaced, everywhere) => !namespaced && !everywhere,
        };
        let subresource = self.resource.subresource(&target.subresource);
        if is_misplaced || (subresource.is_none() && !target.subresource.is_empty()) {
            return Err(ApiError::no_such_path());
        }
        Ok(Endpoint { served: self, subresource })
    }

    /// The resource itself, and no subresource.
    pub fn main(self: &Arc<Self>) -> Endpoint<'_> {
        Endpoint { served: self, subresource: None }
    }

    pub fn stored_type(&self) -> &'static MessageType {
        self.strategy.view.map_or(self.resource, |view| view.stored).message
    }

    /// A stored object as a struct of this resource's kind.
    pub async fn load(&self, stored: &Object) -> Result<Box<dyn AnyKind>, ApiError> {
        if let Some(custom) = &self.custom {
            return Ok(Box::new(custom.load(&[stored]).await?.pop().ok_or_else(|| self.inconvertible())?));
        }
        let object = stored.decode_as(self.stored_type())?;
        match self.strategy.view {
            Some(view) => (view.from_stored)(object).ok_or_else(|| self.inconvertible()),
            None => Ok(object),
        }
    }

    /// A stored object as this resource shows it.
    pub async fn present(&self, stored: Object) -> Result<Object, ApiError> {
        let mut one = [stored];
        if self.custom.is_some() || self.strategy.view.is_some() {
            apart(self.present_all(&mut one)).await?;
        }
        let [shown] = one;
        Ok(shown)
    }

    /// The same for many, in place. Those that need a conversion webhook share its calls.
    pub async fn present_all(&self, objects: &mut [Object]) -> Result<(), ApiError> {
        /// How many are held decoded at once.
        const BATCH: usize = 500;
        if let Some(custom) = &self.custom {
            let mut foreign: Vec<_> = objects.iter_mut().filter(|stored| !custom.shows_as_stored(stored)).collect();
            for batch in foreign.chunks_mut(BATCH) {
                let stored = Vec::from_iter(batch.iter().map(|stored| &**stored));
                let shown = custom.load(&stored).await?;
                batch.iter_mut().zip(&shown).for_each(|(stored, shown)| **stored = Object::new(shown));
            }
        } else if self.strategy.view.is_some() {
            for stored in objects {
                *stored = Object::new(&*self.load(stored).await?);
            }
        }
        Ok(())
    }

    /// Whether the object is stored in this very resource and version, so that only this one shows it unchanged.
    pub fn is_native(&self, stored: &Object) -> bool {
        self.custom.as_ref().map_or(self.strategy.view.is_none(), |custom| custom.is_native(stored))
    }

    /// Whether what [`Self::encode`] gave would change nothing.
    pub fn holds(&self, stored: &Object, bytes: &[u8]) -> bool {
        if self.custom.is_some() { custom::holds(stored, bytes) } else { stored.has_content(bytes) }
    }

    /// Ends when the resource stops being served as it is.
    pub async fn retired(&self) {
        match &self.custom {
            Some(custom) => custom.retired().await,
            None => std::future::pending().await,
        }
    }

    /// The bytes to store for a struct of this resource's kind.
    pub async fn encode(&self, object: &mut dyn AnyKind) -> Result<Vec<u8>, ApiError> {
        if let Some(custom) = &self.custom {
            return custom.encode(object.downcast_ref().ok_or_else(|| self.inconvertible())?).await;
        }
        let version = std::mem::take(&mut object.metadata_mut().resource_version);
        let bytes = match self.strategy.view {
            Some(view) => {
                let mut stored = (view.into_stored)(object.boxed_clone()).ok_or_else(|| self.inconvertible())?;
                // If this is not the object that the write began with, its commit fails.
                if let Some(previous) = self.collection.get(&object.metadata().namespace, &object.metadata().name) {
                    (view.restore)(&mut *stored, &previous);
                }
                stored.encode()
            }
            None => object.encode(),
        };
        object.metadata_mut().resource_version = version;
        Ok(bytes)
    }

    /// What reads a field selector's label from stored objects, if this kind has that label.
    pub fn field(&self, label: &str) -> Option<SelectedField> {
        const COMMON: [Selectable; 2] = [Selectable::at("metadata.name"), Selectable::at("metadata.namespace")];
        let field = COMMON.iter().chain(self.strategy.profile.selectable).find(|field| field.label == label)?;
        let reader = |path| FieldReader::new(self.stored_type(), path);
        Some(SelectedField { reader: reader(field.path)?, fallback: field.fallback.and_then(reader) })
    }

    fn inconvertible(&self) -> ApiError {
        ApiError::internal(format_args!("an object of {} has the wrong type", self.resource))
    }
}

pub struct SelectedField {
    reader: FieldReader,
    fallback: Option<FieldReader>,
}

impl SelectedField {
    pub fn read<'a>(&self, stored: &'a Object) -> Cow<'a, str> {
        match (self.reader.read(stored), &self.fallback) {
            (value, Some(fallback)) if value.is_empty() => fallback.read(stored),
            (value, _) => value,
        }
    }
}
