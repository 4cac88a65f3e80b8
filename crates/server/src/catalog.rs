//! The resources that are served, each with its strategy and its place in the store.

use std::{borrow::Cow, collections::HashMap, sync::Arc};

use coracle_api::{
    AnyKind, ApiError, Kind, Object,
    request::{ResourceName, Target},
    selector::FieldReader,
    table::{MessageType, RESOURCES, Resource, Subresource},
};
use coracle_kinds::{AnyStrategy, Selectable};
use coracle_store::{Collection, Range, Store};

pub struct Catalog(HashMap<ResourceName, Arc<Served>>);

pub struct Served {
    pub resource: &'static Resource,
    pub strategy: AnyStrategy,
    /// For a view, the objects of the resource that it shows.
    pub collection: Collection,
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
            (resource.into(), Arc::new(Served { resource, strategy, collection }))
        };
        Self(RESOURCES.iter().map(serve).collect())
    }

    pub fn resolve(&self, target: &Target) -> Result<Endpoint<'_>, ApiError> {
        let served = self.0.get(&target.resource).ok_or_else(ApiError::no_such_path)?;
        let is_misplaced = match (served.resource.namespaced, target.namespace.is_empty()) {
            (true, true) => !target.name.is_empty(),
            (namespaced, everywhere) => !namespaced && !everywhere,
        };
        let subresource = served.resource.subresource(&target.subresource);
        if is_misplaced || (subresource.is_none() && !target.subresource.is_empty()) {
            return Err(ApiError::no_such_path());
        }
        Ok(Endpoint { served, subresource })
    }

    pub fn of(&self, resource: &Resource) -> &Arc<Served> {
        &self.0[&resource.into()]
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

    /// Whether its objects can be shown as a Table.
    pub fn has_table(self) -> bool {
        self.allows("get") && matches!(self.subresource_name(), "" | "status" | "scale")
    }

    pub fn allows(self, verb: &str) -> bool {
        self.subresource.map_or(self.served.resource.verbs, |subresource| subresource.verbs).contains(&verb)
    }
}

impl Served {
    pub fn stored_type(&self) -> &'static MessageType {
        self.strategy.view.map_or(self.resource, |view| view.stored).message
    }

    /// A stored object as a struct of this resource's kind.
    pub fn load(&self, stored: &Object) -> Result<Box<dyn AnyKind>, ApiError> {
        let object = stored.decode_as(self.stored_type())?;
        match self.strategy.view {
            Some(view) => (view.from_stored)(object).ok_or_else(|| self.inconvertible()),
            None => Ok(object),
        }
    }

    /// A stored object as this resource shows it.
    pub fn present(&self, stored: Object) -> Result<Object, ApiError> {
        if self.strategy.view.is_some() { Ok(Object::new(&*self.load(&stored)?)) } else { Ok(stored) }
    }

    /// The bytes to store for a struct of this resource's kind.
    pub fn encode(&self, object: &mut dyn AnyKind) -> Result<Vec<u8>, ApiError> {
        let version = std::mem::take(&mut object.metadata_mut().resource_version);
        let bytes = match self.strategy.view {
            Some(view) => (view.into_stored)(object.boxed_clone()).ok_or_else(|| self.inconvertible())?.encode(),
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
