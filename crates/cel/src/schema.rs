//! Declarations from the schemas of custom resources and from the API's table.

use std::collections::{BTreeMap, BTreeSet};

use coracle_api::apiextensions::JSONSchemaProps;
use coracle_api::table::{self, Field, FieldType, Form, MessageType};
use coracle_api::{Described, meta::ObjectMeta};

use crate::declared::{Identity, Shape};
use crate::limits::REQUEST_BYTES;
use crate::{Declared, Type};

/// What a request holds between two quotes or brackets.
const ROOM: u64 = REQUEST_BYTES - 2;

impl Declared {
    /// `None` if expressions cannot see such a value, as when its schema only preserves unknown fields.
    pub fn of_schema(schema: &JSONSchemaProps, resource_root: bool) -> Option<Self> {
        let plain = |r#type, max_size, min_json| Some(Self::new(Shape::Plain(r#type), max_size, min_json));
        if schema.x_kubernetes_int_or_string {
            return plain(Type::Dyn, max_text(schema).unwrap_or(ROOM), 1);
        }
        match (schema.r#type.as_str(), schema.format.as_str()) {
            ("boolean", _) => plain(Type::Bool, 0, 4),
            ("integer", _) => plain(Type::Int, 0, 1),
            ("number", _) => plain(Type::Double, 0, 1),
            ("string", "byte") => plain(Type::Bytes, bound(schema.max_length).unwrap_or(ROOM), 2),
            ("string", "duration") => plain(Type::Duration, 32, 3),
            ("string", "date") => plain(Type::Timestamp, 12, 12),
            ("string", "date-time") => plain(Type::Timestamp, 32, 21),
            ("string", _) => {
                plain(Type::String, max_text(schema).or_else(|| longest_choice(schema)).unwrap_or(ROOM), 2)
            }
            ("array", _) => list(schema),
            ("object", _) => match schema.additional_properties.as_ref().and_then(|it| it.schema.as_deref()) {
                Some(values) => {
                    let value = nested(values)?;
                    // Each entry has a key of two letters in quotes, a colon and a comma.
                    let most = bound(schema.max_properties).unwrap_or(ROOM / (value.min_size() + 6));
                    Some(Self::map(value, most))
                }
                None => Some(object(schema, resource_root || schema.x_kubernetes_embedded_resource)),
            },
            _ => None,
        }
    }

    /// A custom resource as a policy sees it, with all of its metadata. For type checks only.
    pub fn of_custom_resource(schema: &JSONSchemaProps) -> Option<Self> {
        let root = Self::of_schema(schema, true)?;
        let Shape::Object(fields) = root.shape() else { return None };
        let others = fields.iter().map(|(name, it)| (&**name, it.clone())).filter(|(name, _)| *name != "metadata");
        Some(Self::object(others.chain([("metadata", Self::of_message(ObjectMeta::TYPE))]), 2))
    }

    /// For type checks only: values are not read by it.
    pub fn of_message(message: &'static MessageType) -> Self {
        match message.form {
            None => Self::new(Shape::Message(message), 0, 2),
            Some(Form::Time | Form::MicroTime) => Self::plain(Type::Timestamp),
            Some(Form::Duration) => Self::plain(Type::String),
            Some(Form::Items) => Self::list(Self::plain(Type::String)),
            Some(_) => Self::plain(Type::Dyn),
        }
    }

    pub(crate) fn of_field(field: &Field) -> Self {
        let single = match field.r#type {
            FieldType::String => Self::plain(Type::String),
            FieldType::Bytes => Self::plain(Type::Bytes),
            FieldType::Bool => Self::plain(Type::Bool),
            FieldType::Int32 | FieldType::Int64 => Self::plain(Type::Int),
            FieldType::Double => Self::plain(Type::Double),
            FieldType::Any => Self::plain(Type::Dyn),
            FieldType::Message(message) => Self::of_message(message),
        };
        match field.shape {
            table::Shape::Single => single,
            table::Shape::List => Self::list(single),
            table::Shape::Map => Self::map(single, u64::MAX),
        }
    }
}

fn nested(schema: &JSONSchemaProps) -> Option<Declared> {
    Declared::of_schema(schema, false)
}

fn bound(most: Option<i64>) -> Option<u64> {
    most.map(|most| most.try_into().unwrap_or(0))
}

/// A schema counts characters, and each may take four bytes.
fn max_text(schema: &JSONSchemaProps) -> Option<u64> {
    bound(schema.max_length).map(|most| most.saturating_mul(4))
}

fn longest_choice(schema: &JSONSchemaProps) -> Option<u64> {
    let lengths = schema.r#enum.iter().map(|raw| serde_json::from_slice(&raw.0).map_or(0, |text: String| text.len()));
    lengths.max().map(|length| length as u64)
}

fn list(schema: &JSONSchemaProps) -> Option<Declared> {
    let item = nested(schema.items.as_ref()?.schema.as_ref()?)?;
    let most = bound(schema.max_items).unwrap_or(ROOM / (item.min_size() + 1));
    let identity = match schema.x_kubernetes_list_type.as_deref() {
        Some("set") => Identity::Value,
        Some("map") => Identity::Keys(schema.x_kubernetes_list_map_keys.as_slice().into()),
        _ => Identity::Position,
    };
    Some(Declared::new(Shape::List(item, identity), most, 2))
}

fn object(schema: &JSONSchemaProps, is_resource: bool) -> Declared {
    let properties = schema.properties.iter();
    let mut fields: BTreeMap<_, _> = properties.filter_map(|(name, it)| Some((name.as_str(), nested(it)?))).collect();
    if is_resource && !declares_identity(&fields) {
        let text = Declared::new(Shape::Plain(Type::String), ROOM, 2);
        let metadata = Declared::object([("name", text.clone()), ("generateName", text.clone())], 2);
        fields.extend([("apiVersion", text.clone()), ("kind", text), ("metadata", metadata)]);
    }
    let has_default = |name: &str| schema.properties.get(name).is_some_and(|it| it.default.is_some());
    let needed: BTreeSet<_> = schema.required.iter().map(String::as_str).filter(|name| !has_default(name)).collect();
    // Each has its name in quotes, a colon and a comma.
    let sizes = needed.into_iter().filter_map(|name| Some(name.len() as u64 + fields.get(name)?.min_size() + 4));
    let min_json = 2 + sizes.sum::<u64>();
    Declared::object(fields, min_json)
}

/// Whether a schema itself declares all the fields that every resource shows, perhaps with tighter bounds.
fn declares_identity(fields: &BTreeMap<&str, Declared>) -> bool {
    let in_metadata = |name| fields.get("metadata").and_then(|metadata| metadata.property(name));
    let all = [fields.get("apiVersion"), fields.get("kind"), in_metadata("name"), in_metadata("generateName")];
    all.into_iter().all(|field| field.is_some_and(|field| field.r#type() == Type::String))
}
