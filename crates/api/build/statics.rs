//! The table as statics, which cost nothing at start.

use serde_json::Value;

use crate::{
    facts::{Field, Message, Resource, Table},
    naming::{short, static_name, variant},
};

pub fn generate(table: &Table) -> String {
    let (mut messages, mut field_count) = (String::new(), 0);
    for (name, facts) in &table.messages {
        messages += &message(name, facts, field_count);
        field_count += facts.own_fields().count();
    }
    let names = joined(table.messages.keys(), |name| format!("&{}", static_name(name)));
    let resources = joined(&table.resources, resource);
    let (version, message_count, resource_count) = (&table.version, table.messages.len(), table.resources.len());
    format!(
        "{messages}
        /// The Kubernetes release that the table describes.
        pub const KUBERNETES_VERSION: &str = {version:?};
        pub(crate) const FIELD_COUNT: u16 = {field_count};
        /// Every message, ordered by name.
        pub static MESSAGES: [&MessageType; {message_count}] = [{names}];
        /// Every resource, in discovery's order of preference.
        pub static RESOURCES: [Resource; {resource_count}] = [{resources}];"
    )
}

fn joined<T>(items: impl IntoIterator<Item = T>, code: impl Fn(T) -> String) -> String {
    items.into_iter().map(|item| code(item) + ",\n").collect()
}

fn optional(r#enum: &str, value: &Option<String>) -> String {
    value.as_ref().map_or("None".into(), |value| format!("Some({enum}::{})", variant(value)))
}

fn json(value: &Option<Value>) -> Option<String> {
    value.as_ref().map(Value::to_string)
}

fn message(name: &str, facts: &Message, fields_before: usize) -> String {
    let Message { api_version, json_only, openapi, .. } = facts;
    let (item, count) = (static_name(name), facts.own_fields().count());
    format!(
        "pub(crate) static {item}: MessageType = MessageType {{ name: {name:?}, kind: {:?}, \
         api_version: {api_version:?}, form: {}, json_only: {json_only}, openapi: {openapi}, map_type: {}, \
         unions: {:?}, fields: &{item}_FIELDS, fields_before: {fields_before} }};
         static {item}_FIELDS: [Field; {count}] = [\n{}];\n",
        short(name),
        optional("Form", &facts.form),
        optional("MapType", &facts.map_type),
        json(&facts.unions),
        joined(facts.own_fields(), field),
    )
}

fn field(facts: &Field) -> String {
    let Field { name, number, pointer, omitempty, omitzero, inline, required, r#enum, list_map_keys, .. } = facts;
    let r#type = match &facts.r#type {
        message if message.contains('.') => format!("Message(&{})", static_name(message)),
        scalar => variant(scalar),
    };
    format!(
        "Field {{ name: {name:?}, number: {number}, r#type: FieldType::{type}, shape: Shape::{}, pointer: {pointer}, \
         omit_empty: {omitempty}, omit_zero: {omitzero}, inline: {inline}, required: {required}, values: &{enum:?}, \
         default: {:?}, list_type: {}, list_map_keys: &{list_map_keys:?}, map_type: {}, patch_strategy: {}, \
         patch_merge_key: {:?} }}",
        variant(facts.shape.as_deref().unwrap_or("single")),
        json(&facts.default),
        optional("ListType", &facts.list_type),
        optional("MapType", &facts.map_type),
        optional("PatchStrategy", &facts.patch_strategy),
        facts.patch_merge_key,
    )
}

fn resource(facts: &Resource) -> String {
    let Resource { singular, namespaced, short_names, categories, storage_version_hash, .. } = facts;
    format!(
        "Resource {{ {}, singular: {singular:?}, list: {}, namespaced: {namespaced}, short_names: &{short_names:?}, \
         categories: &{categories:?}, storage_version_hash: {storage_version_hash:?}, subresources: &[{}] }}",
        endpoint(facts),
        facts.list.as_ref().map_or("None".into(), |list| format!("Some(&{})", static_name(list))),
        joined(&facts.subresources, |subresource| format!("Subresource {{ {} }}", endpoint(subresource))),
    )
}

/// The fields that resources and subresources share.
fn endpoint(Resource { group, version, name, kind, verbs, message, .. }: &Resource) -> String {
    let message = static_name(message);
    format!(
        "group: {group:?}, version: {version:?}, name: {name:?}, kind: {kind:?}, verbs: &{verbs:?}, message: &{message}"
    )
}
