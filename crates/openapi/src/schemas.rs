//! The table's messages as OpenAPI schemas.

use std::collections::BTreeMap;

use coracle_api::Described;
use coracle_api::core::PodTemplate;
use coracle_api::meta::PartialObjectMetadataList;
use coracle_api::table::{Field, FieldType, Form, ListType, MapType, MessageType, PatchStrategy, Resource, Shape};
use serde_json::{Map, Value, json};

use crate::Definitions;
use crate::descriptions::Descriptions;
use crate::groups::groups;
use crate::operation::GroupVersionKind;
use crate::routes::Section;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    V2,
    V3,
}

impl Dialect {
    /// A reference to a message's schema, or else the schema of text.
    pub fn refer(self, message: Option<&MessageType>) -> Value {
        match (self, message) {
            (_, None) => json!({ "type": "string" }),
            (Self::V2, Some(message)) => json!({ "$ref": format!("#/definitions/{}", message.name) }),
            (Self::V3, Some(message)) => json!({ "$ref": format!("#/components/schemas/{}", message.name) }),
        }
    }
}

/// The schemas of one document: of every message that its operations lead to.
pub struct Schemas<'a> {
    dialect: Dialect,
    messages: BTreeMap<&'static str, &'static MessageType>,
    descriptions: Descriptions,
    resources: &'a [&'static Resource],
    definitions: Definitions<'a>,
    /// The group and version of everything that is built in.
    served: Vec<(&'static str, &'static str)>,
}

impl<'a> Schemas<'a> {
    pub fn new(
        dialect: Dialect,
        sections: &[Section],
        resources: &'a [&'static Resource],
        definitions: Definitions<'a>,
    ) -> Self {
        let operations = sections.iter().flat_map(Section::routes).flat_map(|route| route.operations);
        let mut pending: Vec<_> =
            operations.flat_map(|it| [it.result, it.body.map(|body| body.message)]).flatten().collect();
        let mut messages = BTreeMap::new();
        while let Some(message) = pending.pop() {
            if messages.insert(message.name, message).is_none() {
                pending.extend(properties(message).into_iter().filter_map(Field::message).filter(|it| it.openapi));
            }
        }
        let built_in = Vec::from_iter(resources.iter().copied().filter(|it| !it.message.is_custom()));
        let served = groups(&built_in).into_iter().flat_map(|group| group.versions).map(|it| (it.group, it.version));
        Self { dialect, messages, descriptions: Descriptions::load(), resources, definitions, served: served.collect() }
    }

    pub fn all(&self) -> impl Iterator<Item = (&'static str, Value)> {
        self.messages.iter().map(|(&name, message)| (name, self.message(message)))
    }

    fn message(&self, message: &'static MessageType) -> Value {
        if message.is_custom() {
            let mut schema = self.custom(message).unwrap_or_else(|| json!({ "type": "object" }));
            schema["x-kubernetes-group-version-kind"] = self.kinds(message).into();
            return schema;
        }
        let mut schema = match message.form {
            None => self.object(message),
            Some(form) => self.special(message, form),
        };
        set(&mut schema, "description", self.descriptions.of_type(message));
        set(&mut schema, "x-kubernetes-map-type", message.map_type.map(map_type));
        set(&mut schema, "x-kubernetes-unions", message.unions.and_then(parse));
        set(&mut schema, "x-kubernetes-group-version-kind", listed(self.kinds(message)));
        schema
    }

    /// The kind or the list of a custom resource.
    fn custom(&self, message: &MessageType) -> Option<Value> {
        let resource = self.resources.iter().find(|it| it.message == message || it.list == Some(message))?;
        if resource.message != message {
            let mut list = self.object(PartialObjectMetadataList::TYPE);
            list["description"] = format!("A list of {} objects.", resource.kind).into();
            list["properties"]["items"] =
                json!({ "type": "array", "items": self.dialect.refer(Some(resource.message)) });
            list["required"] = json!(["items"]);
            return Some(list);
        }
        // Any kind has these three fields, and this one describes them in the words that custom kinds have upstream.
        let mut envelope = self.object(PodTemplate::TYPE)["properties"].take();
        envelope.as_object_mut()?.retain(|name, _| matches!(name.as_str(), "apiVersion" | "kind" | "metadata"));
        envelope["metadata"].as_object_mut()?.remove("default");
        (self.definitions)(resource)?.publish(self.dialect, &envelope)
    }

    fn object(&self, message: &MessageType) -> Value {
        let fields = properties(message);
        let type_fields = ["apiVersion", "kind"].into_iter().filter(|_| !message.api_version.is_empty());
        let type_fields = type_fields.map(|name| (name, json!({ "type": "string" })));
        let all = type_fields.chain(fields.iter().map(|field| (field.name, self.field(field))));
        let described = all.map(|(name, mut schema)| {
            set(&mut schema, "description", self.descriptions.of_field(message, name));
            (name.to_owned(), self.isolate_reference(schema))
        });
        let mut schema = json!({ "type": "object" });
        set(&mut schema, "properties", Some(described.collect::<Map<_, _>>()).filter(|all| !all.is_empty()));
        set(&mut schema, "required", listed(fields.iter().filter(|it| it.required).map(|it| it.name).collect()));
        schema
    }

    fn special(&self, message: &MessageType, form: Form) -> Value {
        match (form, self.dialect) {
            (Form::Time | Form::MicroTime, _) => json!({ "type": "string", "format": "date-time" }),
            (Form::Duration, _) | (Form::Quantity, Dialect::V2) => json!({ "type": "string" }),
            (Form::Quantity, Dialect::V3) => json!({ "oneOf": [{ "type": "string" }, { "type": "number" }] }),
            (Form::IntOrString, Dialect::V2) => json!({ "type": "string", "format": "int-or-string" }),
            (Form::IntOrString, Dialect::V3) => {
                json!({ "oneOf": [{ "type": "integer" }, { "type": "string" }], "format": "int-or-string" })
            }
            (Form::Items, _) => message.fields.first().map_or_else(|| json!({}), |items| self.field(items)),
            (Form::Raw, _) if message.kind != "JSON" => json!({ "type": "object" }),
            _ => json!({}),
        }
    }

    fn field(&self, field: &Field) -> Value {
        let mut element = self.element(field.r#type);
        set(&mut element, "enum", listed(field.values.to_vec()));
        let contained = |mut element: Value| {
            self.set_default(&mut element, zero(field.r#type));
            self.isolate_reference(element)
        };
        let mut schema = match field.shape {
            Shape::Single => element,
            Shape::List => json!({ "type": "array", "items": contained(element) }),
            Shape::Map => json!({ "type": "object", "additionalProperties": contained(element) }),
        };
        self.set_default(&mut schema, field.default.and_then(parse));
        set(&mut schema, "x-kubernetes-list-type", field.list_type.map(list_type));
        set(&mut schema, "x-kubernetes-list-map-keys", listed(field.list_map_keys.to_vec()));
        set(&mut schema, "x-kubernetes-map-type", field.map_type.map(map_type));
        set(&mut schema, "x-kubernetes-patch-strategy", field.patch_strategy.map(patch_strategy));
        set(&mut schema, "x-kubernetes-patch-merge-key", field.patch_merge_key);
        schema
    }

    fn element(&self, r#type: FieldType) -> Value {
        match r#type {
            FieldType::String => json!({ "type": "string" }),
            FieldType::Bytes => json!({ "type": "string", "format": "byte" }),
            FieldType::Bool => json!({ "type": "boolean" }),
            FieldType::Int32 => json!({ "type": "integer", "format": "int32" }),
            FieldType::Int64 => json!({ "type": "integer", "format": "int64" }),
            FieldType::Double => json!({ "type": "number", "format": "double" }),
            FieldType::Any => json!({}),
            FieldType::Message(message @ &MessageType { openapi: false, form: Some(form), .. }) => {
                self.special(message, form)
            }
            FieldType::Message(message) => self.dialect.refer(Some(message)),
        }
    }

    fn set_default(&self, schema: &mut Value, default: Option<Value>) {
        set(schema, "default", default.filter(|_| self.dialect == Dialect::V3));
    }

    /// Version 3 ignores whatever stands beside a `$ref`.
    fn isolate_reference(&self, mut schema: Value) -> Value {
        if let Some(keys) = schema.as_object_mut().filter(|keys| self.dialect == Dialect::V3 && keys.len() > 1)
            && let Some(target) = keys.remove("$ref")
        {
            schema["allOf"] = json!([{ "$ref": target }]);
        }
        schema
    }

    fn kinds(&self, message: &MessageType) -> Vec<Value> {
        let kind = |&(group, version): &_| GroupVersionKind { group, version, kind: message.kind }.to_json();
        match message.kind {
            "DeleteOptions" | "WatchEvent" => self.served.iter().map(kind).collect(),
            _ if message.api_version.is_empty() => Vec::new(),
            _ => vec![kind(&message.api_version.split_once('/').unwrap_or(("", message.api_version)))],
        }
    }
}

/// The fields that JSON shows, with those of inline messages.
fn properties(message: &MessageType) -> Vec<&'static Field> {
    let own = if message.form.is_some() { &[] } else { message.fields };
    own.iter().flat_map(|field| field.inlined().map_or_else(|| vec![field], properties)).collect()
}

/// The default that is published for the elements of lists and maps.
fn zero(r#type: FieldType) -> Option<Value> {
    match r#type {
        FieldType::String => Some(json!("")),
        FieldType::Int32 | FieldType::Int64 | FieldType::Double => Some(json!(0)),
        FieldType::Bool => Some(json!(false)),
        FieldType::Message(message) if message.form.is_none() => Some(json!({})),
        _ => None,
    }
}

pub fn set(object: &mut Value, key: &str, value: Option<impl Into<Value>>) {
    if let Some(value) = value {
        object[key] = value.into();
    }
}

/// OpenAPI leaves out empty lists.
pub fn listed<T>(items: Vec<T>) -> Option<Vec<T>> {
    (!items.is_empty()).then_some(items)
}

fn parse(json: &str) -> Option<Value> {
    serde_json::from_str(json).ok()
}

fn list_type(list_type: ListType) -> &'static str {
    match list_type {
        ListType::Atomic => "atomic",
        ListType::Set => "set",
        ListType::Map => "map",
    }
}

fn map_type(map_type: MapType) -> &'static str {
    match map_type {
        MapType::Atomic => "atomic",
        MapType::Granular => "granular",
    }
}

fn patch_strategy(strategy: PatchStrategy) -> &'static str {
    match strategy {
        PatchStrategy::Merge => "merge",
        PatchStrategy::MergeRetainKeys => "merge,retainKeys",
        PatchStrategy::RetainKeys => "retainKeys",
        PatchStrategy::Replace => "replace",
    }
}
