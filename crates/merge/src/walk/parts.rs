//! How a value divides into parts that have owners of their own.

use serde_json::Value;

use crate::Misfit;
use crate::fields::Step;
use crate::schema::{ListKey, ListType, Schema, Shape, field_type};
use crate::tree::{go_json, type_name};

pub enum Parts<'a> {
    Whole,
    Fields,
    Items(Items<'a>),
}

/// A list whose items have an identity.
pub struct Items<'a> {
    pub schema: &'a dyn Schema,
    /// Sorted by name. A set has none.
    keys: Vec<ListKey<'a>>,
}

impl<'a> Parts<'a> {
    pub fn of(schema: &'a dyn Schema) -> Self {
        match schema.shape() {
            Shape::Deduced | Shape::Object { atomic: false, .. } => Self::Fields,
            Shape::List { list_type: ListType::Set | ListType::Map, items } => {
                let mut keys = schema.list_keys();
                keys.sort_unstable_by_key(|key| key.name);
                Self::Items(Items { schema: items, keys })
            }
            _ => Self::Whole,
        }
    }
}

/// The type of a field in a tree that the server has accepted. What the schema does not know is one piece.
pub fn accepted_field<'a>(schema: &'a dyn Schema, name: &str) -> &'a dyn Schema {
    field_type(schema, name).unwrap_or(&Shape::Opaque)
}

impl Items<'_> {
    /// The step that leads to `item`.
    pub fn step(&self, item: &Value) -> Result<Step<'static>, Misfit> {
        match item {
            Value::Object(_) if !self.keys.is_empty() => {
                self.key(|key| item.get(key.name).or(key.default.as_ref()).map(go_json))
            }
            Value::String(_) | Value::Number(_) | Value::Bool(_) if self.keys.is_empty() => {
                Ok(Step::Value(go_json(item)))
            }
            _ => Err(Misfit::new(format!("this list cannot have a {} as an item", type_name(item)))),
        }
    }

    /// The step that leads to an item, given the JSON that it has for each key.
    pub fn key(&self, json_of: impl Fn(&ListKey<'_>) -> Option<String>) -> Result<Step<'static>, Misfit> {
        let mut text = String::with_capacity(48);
        for key in &self.keys {
            if let Some(value) = json_of(key) {
                text.extend([if text.is_empty() { "{\"" } else { ",\"" }, key.name, "\":", &value]);
            }
        }
        if text.is_empty() {
            let names: Vec<_> = self.keys.iter().map(|key| key.name).collect();
            return Err(Misfit::new(format!("an item omits all of its key fields {names:?}")));
        }
        Ok(Step::Key(text + "}"))
    }
}
