//! A request and its reply, whether they travel over HTTPS or stay in the process.

use std::borrow::Cow;

use bytes::Bytes;
use futures_util::stream::BoxStream;

use crate::{
    AnyKind, ApiError, Object, Revision,
    meta::{DeleteOptions, ListMeta, ListOptions, Status},
    table::{MessageType, Resource},
};

/// Names a resource, which need not be one of the table's.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ResourceName {
    pub group: Cow<'static, str>,
    pub version: Cow<'static, str>,
    pub plural: Cow<'static, str>,
}

impl ResourceName {
    pub fn built_in(&self) -> Option<&'static Resource> {
        Resource::find(&self.group, &self.version, &self.plural)
    }
}

impl From<&Resource> for ResourceName {
    fn from(resource: &Resource) -> Self {
        Self { group: resource.group.into(), version: resource.version.into(), plural: resource.name.into() }
    }
}

/// What a request's path names. Parts that it does not have are empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    pub resource: ResourceName,
    pub namespace: String,
    pub name: String,
    pub subresource: Cow<'static, str>,
}

impl Target {
    pub fn new(resource: impl Into<ResourceName>, namespace: &str, name: &str) -> Self {
        Self { resource: resource.into(), namespace: namespace.into(), name: name.into(), subresource: "".into() }
    }

    pub fn subresource(self, name: &'static str) -> Self {
        Self { subresource: name.into(), ..self }
    }
}

#[derive(Debug)]
pub struct Request {
    pub target: Target,
    pub action: Action,
}

#[derive(Debug)]
pub enum Action {
    Get,
    List(ListOptions),
    Watch(ListOptions),
    Create(Body, WriteOptions),
    Update(Body, WriteOptions),
    Patch(PatchType, Bytes, WriteOptions),
    Delete(DeleteOptions),
    DeleteCollection(DeleteOptions, ListOptions),
}

impl Action {
    /// The verb as discovery and authorization spell it.
    pub fn verb(&self) -> &'static str {
        match self {
            Self::Get => "get",
            Self::List(_) => "list",
            Self::Watch(_) => "watch",
            Self::Create(..) => "create",
            Self::Update(..) => "update",
            Self::Patch(..) => "patch",
            Self::Delete(_) => "delete",
            Self::DeleteCollection(..) => "deletecollection",
        }
    }
}

#[derive(Debug)]
pub enum Body {
    /// From inside the process, where nothing needs encoding.
    Typed(Box<dyn AnyKind>),
    Json(Bytes),
    Yaml(Bytes),
    /// With its envelope.
    Protobuf(Bytes),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PatchType {
    Json,
    Merge,
    Strategic,
    Apply,
}

impl PatchType {
    pub const ALL: [Self; 4] = [Self::Json, Self::Merge, Self::Strategic, Self::Apply];

    /// Those that a kind takes. A strategic merge needs the table's facts, which a custom kind lacks.
    pub fn of(kind: &MessageType) -> &'static [Self] {
        if kind.is_custom() { &[Self::Json, Self::Merge, Self::Apply] } else { &Self::ALL }
    }

    pub fn media_type(self) -> &'static str {
        match self {
            Self::Json => "application/json-patch+json",
            Self::Merge => "application/merge-patch+json",
            Self::Strategic => "application/strategic-merge-patch+json",
            Self::Apply => "application/apply-patch+yaml",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct WriteOptions {
    pub dry_run: bool,
    /// The owner of the fields that are written; if empty, the caller's program.
    pub field_manager: String,
    pub field_validation: FieldValidation,
    /// Makes an apply take over fields that others own.
    pub force: bool,
}

/// What becomes of unknown and duplicate fields.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FieldValidation {
    Ignore,
    #[default]
    Warn,
    Strict,
}

pub enum Reply {
    Object(Object),
    Created(Object),
    /// From deletes that do not answer with the object, and from bindings and evictions.
    Status(Box<Status>),
    Page(Page),
    Watch(WatchStream),
}

/// A list, or part of one, from a single snapshot.
#[derive(Debug, Default)]
pub struct Page {
    pub metadata: ListMeta,
    pub items: Vec<Object>,
}

/// Every event in order. It ends after an error, or when the server has had enough.
pub type WatchStream = BoxStream<'static, Result<WatchEvent, ApiError>>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum WatchEvent {
    Added(Object),
    Modified(Object),
    Deleted(Object),
    Bookmark { revision: Revision, ends_initial_events: bool },
}

/// Marks the bookmark that follows the initial events of a watch.
pub const INITIAL_EVENTS_END: &str = "k8s.io/initial-events-end";
