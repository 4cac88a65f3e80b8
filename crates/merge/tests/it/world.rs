//! One object and the writes to it, with no server around them.

use std::collections::BTreeMap;

use coracle_api::meta::ManagedFieldsEntry as Entry;
use coracle_api::table::Resource;
use coracle_api::{Time, json, yaml};
use coracle_merge::schema::Shape;
use coracle_merge::{Change, Error, Ignored, Schema, Writer};
use serde_json::{Value, json};

/// The cases of a file, by name.
pub fn cases(text: &str) -> impl Iterator<Item = (String, Value)> {
    let Ok((Value::Object(cases), None)) = yaml::parse(text.as_bytes()) else { panic!("the cases are not a YAML map") };
    cases.into_iter()
}

/// A kind that is not built in stands for a custom resource without a schema.
pub fn schema(api_version: &str, kind: &str) -> &'static dyn Schema {
    Resource::of_kind(api_version, kind).map_or(&Shape::Deduced, |resource| resource.message)
}

fn blank() -> Value {
    json!({ "metadata": {}, "spec": {}, "status": {} })
}

#[derive(Clone, Debug, Default)]
pub struct World {
    pub api_version: String,
    pub kind: String,
    pub subresource: String,
    pub object: Option<Value>,
    pub entries: Vec<Entry>,
    pub seconds: i64,
}

impl World {
    pub fn new(api_version: &str, kind: &str) -> Self {
        Self { api_version: api_version.into(), kind: kind.into(), ..Self::default() }
    }

    pub fn write<T>(&self, manager: &str, write: impl FnOnce(&Writer<'_>) -> T) -> T {
        write(&Writer {
            schema: schema(&self.api_version, &self.kind),
            api_version: &self.api_version,
            kind: &self.kind,
            subresource: &self.subresource,
            ignored: match self.subresource.as_str() {
                "" => Ignored::Paths(&["status"]),
                "resize" => Ignored::AllBut(&["spec.containers.*.resources"]),
                "status" => Ignored::Paths(&["spec"]),
                _ => Ignored::Paths(&[]),
            },
            manager,
            now: Time::from_seconds(self.seconds),
        })
    }

    /// `fields`, with what every stored object has.
    pub fn whole(&self, fields: &Value) -> Value {
        let mut object = self.named(fields);
        for part in ["spec", "status"] {
            if object[part].is_null() {
                object[part] = json!({});
            }
        }
        object
    }

    fn named(&self, fields: &Value) -> Value {
        let mut object = json!({ "apiVersion": self.api_version, "kind": self.kind });
        for (name, value) in fields.as_object().into_iter().flatten() {
            object[name] = value.clone();
        }
        object["metadata"]["name"] = "x".into();
        object
    }

    pub fn update(&mut self, manager: &str, fields: &Value, submitted: Option<Vec<Entry>>) {
        self.seconds += 1;
        let new = self.whole(fields);
        self.entries = self.write(manager, |writer| match &self.object {
            Some(old) => writer.track_update(Change::Trees { old, new: &new }, self.entries.clone(), submitted),
            None => writer.track_create(Change::Trees { old: &blank(), new: &new }, submitted.unwrap_or_default()),
        });
        self.object = Some(new);
    }

    pub fn apply(&mut self, manager: &str, fields: &Value, force: bool) -> Result<(), Error> {
        self.seconds += 1;
        let config = self.named(fields);
        let applied =
            self.write(manager, |it| it.apply(&blank(), self.object.as_ref(), self.entries.clone(), &config, force))?;
        (self.object, self.entries) = (Some(self.whole(&applied.object)), applied.entries);
        Ok(())
    }

    /// The paths that each `MANAGER[/SUBRESOURCE]` owns, sorted.
    pub fn owners(&self) -> BTreeMap<String, Vec<String>> {
        let owner = |entry: &Entry| format!("{}/{}", entry.manager, entry.subresource).trim_end_matches('/').into();
        let dotted =
            |entry| paths(entry).iter().map(|path| path.join(".").replace("f:", "").replace('"', "")).collect();
        let mut owners: BTreeMap<_, Vec<_>> = self.entries.iter().map(|entry| (owner(entry), dotted(entry))).collect();
        owners.values_mut().for_each(|paths| paths.sort());
        owners
    }
}

/// The members of an entry, each as its FieldsV1 keys.
pub fn paths(entry: &Entry) -> Vec<Vec<String>> {
    fn walk(set: &Value, path: &[String], found: &mut Vec<Vec<String>>) {
        let children = set.as_object().expect("FieldsV1 holds only objects");
        if children.is_empty() || children.contains_key(".") {
            found.push(path.to_vec());
        }
        for (key, child) in children.iter().filter(|(key, _)| *key != ".") {
            walk(child, &[path, std::slice::from_ref(key)].concat(), found);
        }
    }
    let mut found = Vec::new();
    let bytes = &entry.fields_v1.as_ref().expect("an entry has fields").0;
    walk(&json::parse(bytes).expect("FieldsV1 is JSON"), &[], &mut found);
    found
}
