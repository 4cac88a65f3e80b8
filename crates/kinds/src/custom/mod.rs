//! Custom resources: the strategy that a definition gives to each of its versions.

mod columns;
mod json_path;
mod scale;
mod steps;

use std::cmp::Reverse;
use std::mem;
use std::sync::{Arc, OnceLock};

use coracle_api::apiextensions::{CustomResourceDefinition, CustomResourceDefinitionVersion, JSONSchemaProps};
use coracle_api::custom::{Content, Description};
use coracle_api::table::Resource;
use coracle_api::wire::{self, Fields};
use coracle_api::{DecodeError, Object, protobuf};
use serde_json::Value;

use self::columns::Columns;
use crate::AnyStrategy;
use crate::check::Findings;
use crate::schema::Schema;

/// The protobuf numbers on the way from a definition to the schema of a version.
const SPEC: u32 = 2;
const VERSIONS: u32 = 7;
const SCHEMA: u32 = 4;
const OPEN_API: u32 = 1;

/// A stored CustomResourceDefinition. Its schemas, which are nearly all of it, stay bytes until they are needed.
pub struct Definition {
    /// The definition without its schemas.
    pub outline: CustomResourceDefinition,
    pub versions: Vec<Arc<Version>>,
}

pub struct Version {
    /// Without its schema.
    pub outline: CustomResourceDefinitionVersion,
    definition: Object,
    index: usize,
    deprecation: Option<String>,
    schema: OnceLock<Schema>,
    columns: OnceLock<Columns>,
}

impl Definition {
    pub fn read(stored: &Object) -> Result<Self, DecodeError> {
        let mut bytes = Vec::new();
        copy_without(stored.bytes(), &[SPEC, VERSIONS, SCHEMA], &mut bytes);
        let outline: CustomResourceDefinition = protobuf::decode_canonical(&bytes)?;
        let version = |(index, version): (usize, &CustomResourceDefinitionVersion)| Version {
            outline: version.clone(),
            definition: stored.clone(),
            index,
            deprecation: version.deprecated.then(|| deprecation(&outline, version)),
            schema: OnceLock::new(),
            columns: OnceLock::new(),
        };
        Ok(Self { versions: outline.spec.versions.iter().enumerate().map(version).map(Arc::new).collect(), outline })
    }

    /// One version, under the names that have been accepted.
    pub fn describe(&self, version: &Version) -> Description {
        let (spec, names) = (&self.outline.spec, self.outline.status.accepted_names.clone());
        let subresources = version.outline.subresources.as_deref();
        Description {
            group: spec.group.clone(),
            version: version.outline.name.clone(),
            plural: names.plural,
            singular: names.singular,
            kind: names.kind,
            list_kind: names.list_kind,
            short_names: names.short_names,
            categories: names.categories,
            storage_version_hash: String::new(),
            namespaced: spec.scope == "Namespaced",
            has_status: subresources.is_some_and(|it| it.status.is_some()),
            has_scale: subresources.is_some_and(|it| it.scale.is_some()),
        }
    }
}

impl Version {
    pub fn strategy(self: &Arc<Self>, resource: &'static Resource) -> AnyStrategy {
        AnyStrategy::custom(resource, &steps::PROFILE, self.clone())
    }

    /// The schema as canonical protobuf.
    pub fn schema_bytes(&self) -> &[u8] {
        let inner = |bytes, number| Fields(bytes).get(number).map_or(&[][..], wire::Value::bytes);
        let version = Fields(inner(self.definition.bytes(), SPEC)).all(VERSIONS).nth(self.index);
        inner(inner(version.map_or(&[], wire::Value::bytes), SCHEMA), OPEN_API)
    }

    /// The schema as its author wrote it, decoded anew.
    pub fn props(&self) -> JSONSchemaProps {
        protobuf::decode_canonical(self.schema_bytes()).expect("a stored definition can be decoded")
    }

    fn schema(&self) -> &Schema {
        self.schema.get_or_init(|| Schema::new(&self.props()))
    }

    /// Drops the fields that the schema does not declare.
    pub fn prune(&self, content: &mut Content) {
        self.prune_noting(content, &mut Vec::new());
    }

    /// Fills in the defaults, and prunes.
    pub fn normalize(&self, content: &mut Content) {
        as_value(content, |value| self.schema().fill_defaults(value));
        self.prune(content);
    }

    fn prune_noting(&self, content: &mut Content, complaints: &mut Vec<String>) -> Findings {
        as_value(content, |value| Findings::of(|at| self.schema().prune(value, complaints, at)))
    }

    /// What reads the field that a field selector names by `label`, if this version offers it.
    pub fn selectable(&self, label: &str) -> Option<impl Fn(&Content) -> String + Send + Sync + use<>> {
        let path = self.outline.selectable_fields.iter().find(|it| it.json_path.strip_prefix('.') == Some(label))?;
        let path = path.json_path.clone();
        Some(move |content: &Content| match lookup(content, &path) {
            None | Some(Value::Null) => String::new(),
            Some(Value::String(text)) => text.clone(),
            Some(other) => other.to_string(),
        })
    }
}

fn as_value<T>(content: &mut Content, work: impl FnOnce(&mut Value) -> T) -> T {
    let mut value = Value::Object(mem::take(content));
    let outcome = work(&mut value);
    if let Value::Object(members) = value {
        *content = members;
    }
    outcome
}

/// The value at a path such as `.spec.replicas`.
fn lookup<'a>(content: &'a Content, path: &str) -> Option<&'a Value> {
    let mut names = path.split('.').skip(1);
    let first = content.get(names.next()?)?;
    names.try_fold(first, |value, name| value.get(name))
}

/// Copies a message of texts, integers and messages, but for the field that `path` leads to.
fn copy_without(message: &[u8], path: &[u32], out: &mut Vec<u8>) {
    for (number, value) in Fields(message) {
        match (path, value) {
            ([last], _) if number == *last => {}
            ([next, rest @ ..], _) if number == *next => {
                wire::put_nested(number, out, |out| copy_without(value.bytes(), rest, out));
            }
            (_, wire::Value::Bytes(bytes)) => wire::put_bytes(number, bytes, out),
            (_, other) => wire::put_varint(number, other.bits(), out),
        }
    }
}

/// Sorts the names of versions as clients prefer them: `v2`, `v1`, `v1beta2`, `v1alpha1`, and then any others.
pub fn preference(version: &str) -> impl Ord + use<'_> {
    let number = |text: &str| text.parse::<u64>().ok().filter(|_| !text.starts_with('+'));
    let rank = version.strip_prefix('v').and_then(|rest| {
        let staged = |(stage, word)| rest.split_once(word).map(|(major, minor)| (stage, major, minor));
        let (stage, major, minor) = [(1, "beta"), (0, "alpha")].into_iter().find_map(staged).unwrap_or((2, rest, "0"));
        Some((stage, number(major)?, number(minor)?))
    });
    (Reverse(rank), version)
}

fn deprecation(definition: &CustomResourceDefinition, version: &CustomResourceDefinitionVersion) -> String {
    let (group, kind) = (&definition.spec.group, &definition.spec.names.kind);
    let current = definition.spec.versions.iter().filter(|it| it.served && !it.deprecated).map(|it| &it.name);
    let successor = current.min_by_key(|name| preference(name)).filter(|it| preference(it) < preference(&version.name));
    let advice = successor.map(|name| format!("; use {group}/{name} {kind}")).unwrap_or_default();
    version
        .deprecation_warning
        .clone()
        .unwrap_or_else(|| format!("{group}/{} {kind} is deprecated{advice}", version.name))
}

#[cfg(test)]
mod tests {
    #[test]
    fn versions_are_preferred_by_stability_and_then_by_number() {
        let wanted = ["v10", "v2", "v1", "v11beta2", "v10beta3", "v3beta1", "v12alpha1", "v11alpha2", "foo1", "foo10"];
        let mut versions = wanted;
        versions.reverse();
        versions.sort_by_key(|version| super::preference(version));
        assert_eq!(versions, wanted);
    }
}
