//! The facts that everything else is derived from. `table/README.md` says where they come from.

use std::fmt;

use crate::{AnyKind, Custom, custom};

include!(concat!(env!("OUT_DIR"), "/statics.rs"));

/// A collection that the API serves at one group and version.
#[derive(Debug)]
pub struct Resource {
    pub group: &'static str,
    pub version: &'static str,
    /// The plural, as it stands in a path.
    pub name: &'static str,
    pub singular: &'static str,
    pub kind: &'static str,
    pub message: &'static MessageType,
    pub list: Option<&'static MessageType>,
    pub namespaced: bool,
    pub verbs: &'static [&'static str],
    pub short_names: &'static [&'static str],
    pub categories: &'static [&'static str],
    pub storage_version_hash: &'static str,
    pub subresources: &'static [Subresource],
}

#[derive(Debug)]
pub struct Subresource {
    /// Empty, as is `version`, unless the body belongs to another group than the resource.
    pub group: &'static str,
    pub version: &'static str,
    pub name: &'static str,
    pub kind: &'static str,
    pub message: &'static MessageType,
    pub verbs: &'static [&'static str],
}

pub struct MessageType {
    /// The OpenAPI name, such as `io.k8s.api.core.v1.Pod`.
    pub name: &'static str,
    /// The last part of `name`.
    pub kind: &'static str,
    /// Empty unless the message can stand alone, with `kind` and `apiVersion`.
    pub api_version: &'static str,
    pub form: Option<Form>,
    pub json_only: bool,
    /// Whether upstream publishes a schema of this name.
    pub openapi: bool,
    pub map_type: Option<MapType>,
    /// `x-kubernetes-unions`, as JSON.
    pub unions: Option<&'static str>,
    /// In JSON's order, without `kind` and `apiVersion`.
    pub fields: &'static [Field],
    /// How many fields the messages have that come before it in [`MESSAGES`]. Those of custom resources come last.
    pub(crate) fields_before: u16,
}

#[derive(Debug)]
pub struct Field {
    pub name: &'static str,
    pub number: u32,
    /// For a list or a map, the type of its elements.
    pub r#type: FieldType,
    pub shape: Shape,
    pub pointer: bool,
    pub omit_empty: bool,
    pub omit_zero: bool,
    /// Nested in protobuf and in structs, flattened into its parent in JSON.
    pub inline: bool,
    pub required: bool,
    /// The values of an enumeration.
    pub values: &'static [&'static str],
    /// The default that OpenAPI publishes, as JSON. It is not the server's defaulting.
    pub default: Option<&'static str>,
    pub list_type: Option<ListType>,
    pub list_map_keys: &'static [&'static str],
    pub map_type: Option<MapType>,
    pub patch_strategy: Option<PatchStrategy>,
    pub patch_merge_key: Option<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FieldType {
    String,
    Bytes,
    Bool,
    Int32,
    Int64,
    Double,
    Any,
    Message(&'static MessageType),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Single,
    List,
    Map,
}

/// How JSON shows a message that is not a plain object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Time,
    MicroTime,
    Duration,
    Quantity,
    IntOrString,
    Raw,
    Items,
    SchemaOrArray,
    SchemaOrStrings,
    SchemaOrBool,
    Envelope,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ListType {
    Atomic,
    Set,
    Map,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MapType {
    Atomic,
    Granular,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PatchStrategy {
    Merge,
    MergeRetainKeys,
    RetainKeys,
    Replace,
}

impl Resource {
    pub fn find(group: &str, version: &str, name: &str) -> Option<&'static Self> {
        RESOURCES.iter().find(|it| it.name == name && it.group == group && it.version == version)
    }

    pub fn of_kind(api_version: &str, kind: &str) -> Option<&'static Self> {
        RESOURCES.iter().find(|it| it.kind == kind && it.api_version() == api_version)
    }

    pub fn api_version(&self) -> &'static str {
        self.message.api_version
    }

    pub fn subresource(&self, name: &str) -> Option<&'static Subresource> {
        // Most requests name none.
        if name.is_empty() { None } else { self.subresources.iter().find(|subresource| subresource.name == name) }
    }

    pub fn allows(&self, verb: &str) -> bool {
        self.verbs.contains(&verb)
    }
}

/// `pods` or `deployments.apps`.
impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.group {
            "" => f.write_str(self.name),
            group => write!(f, "{}.{group}", self.name),
        }
    }
}

impl PartialEq for Resource {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Eq for Resource {}

impl MessageType {
    pub fn find(name: &str) -> Option<&'static Self> {
        MESSAGES.binary_search_by(|message| message.name.cmp(name)).ok().map(|at| MESSAGES[at])
    }

    /// The field with this JSON key, which may belong to an inline message.
    pub fn field(&self, key: &str) -> Option<&'static Field> {
        self.fields.iter().find_map(|field| match field.inlined() {
            Some(inner) => inner.field(key),
            None => (field.name == key).then_some(field),
        })
    }

    pub fn group(&self) -> &'static str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    /// A struct of this type with zero values, if it is a kind with object metadata.
    pub fn blank(&'static self) -> Option<Box<dyn AnyKind>> {
        if self.is_custom() { Some(Box::new(Custom::blank(self))) } else { crate::generated::blank(self.name) }
    }

    /// Whether this is the kind, or the list, of a custom resource.
    pub fn is_custom(&self) -> bool {
        std::ptr::eq(self.fields, &custom::FIELDS[..])
    }
}

impl Field {
    pub fn message(&self) -> Option<&'static MessageType> {
        match self.r#type {
            FieldType::Message(message) => Some(message),
            _ => None,
        }
    }

    /// The message whose fields JSON shows in place of this one.
    pub fn inlined(&self) -> Option<&'static MessageType> {
        if self.inline { self.message() } else { None }
    }
}

/// Only the name: schemas refer to themselves.
impl fmt::Debug for MessageType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

impl PartialEq for MessageType {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Eq for MessageType {}
