//! The table as it is stored. `table/README.md` explains each key.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

#[derive(Deserialize)]
pub struct Table {
    pub version: String,
    pub resources: Vec<Resource>,
    pub messages: BTreeMap<String, Message>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Resource {
    pub group: String,
    pub version: String,
    pub name: String,
    pub singular: String,
    pub kind: String,
    pub message: String,
    pub list: Option<String>,
    pub namespaced: bool,
    pub verbs: Vec<String>,
    pub short_names: Vec<String>,
    pub categories: Vec<String>,
    pub storage_version_hash: String,
    pub subresources: Vec<Resource>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Message {
    pub api_version: String,
    pub form: Option<String>,
    pub json_only: bool,
    pub openapi: bool,
    pub map_type: Option<String>,
    pub unions: Option<Value>,
    pub fields: Vec<Field>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Field {
    pub name: String,
    pub number: u32,
    pub r#type: String,
    pub shape: Option<String>,
    pub pointer: bool,
    pub omitempty: bool,
    pub omitzero: bool,
    pub inline: bool,
    pub required: bool,
    pub r#enum: Vec<String>,
    pub default: Option<Value>,
    pub list_type: Option<String>,
    pub list_map_keys: Vec<String>,
    pub map_type: Option<String>,
    pub patch_strategy: Option<String>,
    pub patch_merge_key: Option<String>,
}

impl Message {
    /// A kind's `typeMeta` is left out: its type already says what it would hold.
    pub fn own_fields(&self) -> impl Iterator<Item = &Field> {
        self.fields.iter().filter(|field| self.api_version.is_empty() || field.name != "typeMeta")
    }

    /// The hand-written type that stands for this message, if JSON shows it as a single value.
    pub fn scalar(&self) -> Option<&'static str> {
        match self.form.as_deref()? {
            "time" => Some("Time"),
            "micro-time" => Some("MicroTime"),
            "duration" => Some("Duration"),
            "quantity" => Some("Quantity"),
            "int-or-string" => Some("IntOrString"),
            "raw" => Some("RawJson"),
            _ => None,
        }
    }

    pub fn has_struct(&self) -> bool {
        !self.json_only && self.scalar().is_none()
    }
}
