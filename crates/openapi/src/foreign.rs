//! The parts of other servers' OpenAPI v2 documents that go into this one's.

use std::collections::{BTreeMap, HashSet};

use serde_json::{Map, Value};

use crate::gnostic::entries;

#[derive(Default)]
pub struct Foreign {
    paths: BTreeMap<String, Value>,
    definitions: BTreeMap<String, Value>,
}

impl Foreign {
    /// Takes the paths below `root`, such as `apis/G/V`, and the definitions that nobody else has brought.
    pub fn add(&mut self, root: &str, document: Value) {
        let root = format!("/{root}/");
        for (path, item) in entries(&document["paths"]).filter(|(path, _)| path.starts_with(&root)) {
            self.paths.insert(path.clone(), with_parameters(item, &document));
        }
        for (name, schema) in entries(&document["definitions"]) {
            self.definitions.entry(name.clone()).or_insert_with(|| schema.clone());
        }
    }

    pub(crate) fn paths(&self, own: impl Iterator<Item = (String, Value)>) -> impl Iterator<Item = (String, Value)> {
        own.filter(|(path, _)| !self.paths.contains_key(path)).chain(self.paths.clone())
    }

    /// Of two definitions with one name, such as that of `ObjectMeta`, the server's own counts.
    pub(crate) fn definitions(
        &self,
        own: impl Iterator<Item = (&'static str, Value)>,
    ) -> impl Iterator<Item = (&str, Value)> {
        let mut seen = HashSet::new();
        let foreign = self.definitions.iter().map(|(name, schema)| (name.as_str(), schema.clone()));
        own.map(|(name, schema)| (name as &str, schema)).chain(foreign).filter(move |(name, _)| seen.insert(*name))
    }
}

/// Spells out the parameters that `document` shares between its operations.
fn with_parameters(value: &Value, document: &Value) -> Value {
    let shared = value["$ref"].as_str().and_then(|link| link.strip_prefix("#/parameters/"));
    match (shared, value) {
        (Some(name), _) => document["parameters"][name].clone(),
        (_, Value::Array(items)) => items.iter().map(|item| with_parameters(item, document)).collect(),
        (_, Value::Object(fields)) => {
            Map::from_iter(fields.iter().map(|(key, it)| (key.clone(), with_parameters(it, document)))).into()
        }
        _ => value.clone(),
    }
}
