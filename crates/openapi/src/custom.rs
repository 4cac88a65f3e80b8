//! The schema of a custom resource, as each version of OpenAPI can say it.

use coracle_api::apiextensions::{JSONSchemaProps, SelectableField};
use coracle_api::json;
use coracle_api::table::Resource;
use serde_json::{Map, Value, json};

use crate::schemas::{Dialect, listed, set};

const PRESERVE: &str = "x-kubernetes-preserve-unknown-fields";

/// What a definition says of one version.
pub struct CustomSchema {
    pub props: JSONSchemaProps,
    pub selectable: Vec<SelectableField>,
}

/// Gives the schema of a custom resource when its turn comes, so that only one is held at a time.
pub type Definitions<'a> = &'a dyn Fn(&Resource) -> Option<CustomSchema>;

impl CustomSchema {
    /// `envelope` has the schemas of `apiVersion`, `kind` and `metadata`.
    pub(crate) fn publish(self, dialect: Dialect, envelope: &Value) -> Option<Value> {
        let mut schema = json::to_value(&self.props).ok()?;
        if dialect == Dialect::V2 && schema[PRESERVE] == true {
            schema = json!({ "type": "object" });
        } else {
            adapt(&mut schema, dialect, envelope);
            add_envelope(&mut schema, envelope);
        }
        let selectable = self.selectable.iter().map(|it| json!({ "fieldPath": it.json_path.trim_start_matches('.') }));
        set(&mut schema, "x-kubernetes-selectable-fields", listed(selectable.collect()));
        Some(schema)
    }
}

fn adapt(schema: &mut Value, dialect: Dialect, envelope: &Value) {
    let is_embedded = schema["x-kubernetes-embedded-resource"] == true;
    let is_opaque = dialect == Dialect::V2 && (schema[PRESERVE] == true || schema["nullable"] == true);
    let Value::Object(keywords) = schema else { return };
    keywords.retain(|keyword, _| !matches!(keyword.as_str(), "example" | "externalDocs"));
    match dialect {
        Dialect::V2 => keep_what_version_2_has(keywords, is_opaque),
        Dialect::V3 => spell_int_or_string(keywords),
    }
    for (keyword, inner) in keywords {
        match (keyword.as_str(), inner) {
            ("properties", Value::Object(all)) => all.values_mut().for_each(|it| adapt(it, dialect, envelope)),
            ("items" | "additionalProperties", inner) => adapt(inner, dialect, envelope),
            _ => {}
        }
    }
    if is_embedded && !is_opaque {
        add_envelope(schema, envelope);
        let mut required = schema["required"].as_array().cloned().unwrap_or_default();
        required.retain(|name| name != "kind" && name != "apiVersion");
        schema["required"] = required.into_iter().chain(["kind".into(), "apiVersion".into()]).collect();
    }
}

/// Clients validate by this schema, so what it cannot say has to be left open.
fn keep_what_version_2_has(keywords: &mut Map<String, Value>, is_opaque: bool) {
    let properties = keywords.remove("properties").unwrap_or_default();
    if let Some(Value::Array(required)) = keywords.get_mut("required") {
        required.retain(|name| properties[name.as_str().unwrap_or_default()]["nullable"] != true);
    }
    keywords.insert("properties".into(), properties);
    keywords.retain(|keyword, value| match keyword.as_str() {
        "allOf" | "anyOf" | "oneOf" | "not" | "nullable" | "default" => false,
        "type" | "items" | "properties" => !is_opaque && !value.is_null(),
        "required" => *value != json!([]),
        _ => true,
    });
}

fn spell_int_or_string(keywords: &mut Map<String, Value>) {
    if keywords.contains_key("x-kubernetes-int-or-string") && !keywords.contains_key("allOf") {
        keywords.entry("anyOf").or_insert_with(|| json!([{ "type": "integer" }, { "type": "string" }]));
    }
}

fn add_envelope(schema: &mut Value, envelope: &Value) {
    for (name, field) in envelope.as_object().into_iter().flatten() {
        schema["properties"][name] = field.clone();
    }
}
