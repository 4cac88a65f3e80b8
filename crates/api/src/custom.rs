//! Kinds that are defined while the server runs.
//!
//! Their objects are protobuf like any other: field 1 is the metadata, and field 2 the JSON of the rest. Their
//! descriptions are interned, so that they stand wherever those of the table do.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{LazyLock, Mutex, PoisonError};

use serde_json::{Map, Value};

use crate::meta::ObjectMeta;
use crate::reflect::{Plain, Slot};
use crate::table::{Field, FieldType, MessageType, Resource, Shape, Subresource};
use crate::{AnyKind, DecodeError, Described, Message, autoscaling_v1::Scale};

pub const METADATA: u32 = 1;
pub const CONTENT: u32 = 2;

/// Descriptions are never freed. One takes under a kilobyte, and is made again only if its names change.
const MAX_INTERNED_BYTES: usize = 32 << 20;

const VERBS: &[&str] = &["delete", "deletecollection", "get", "list", "patch", "create", "update", "watch"];
const SUBRESOURCE_VERBS: &[&str] = &["get", "patch", "update"];

/// The top-level fields of a custom object, apart from `apiVersion`, `kind` and `metadata`.
pub type Content = Map<String, Value>;

/// A decoded object of a custom kind.
#[derive(Clone, Debug, PartialEq)]
pub struct Custom {
    pub r#type: &'static MessageType,
    pub metadata: ObjectMeta,
    pub content: Content,
}

impl Custom {
    pub fn blank(r#type: &'static MessageType) -> Self {
        Self { r#type, metadata: ObjectMeta::default(), content: Content::new() }
    }
}

impl Message for Custom {
    fn message_type(&self) -> &'static MessageType {
        self.r#type
    }

    fn write(&self, out: &mut Vec<u8>) {
        Plain::write(&self.metadata, METADATA, out);
        Plain::write(&self.content, CONTENT, out);
    }

    fn slot(&mut self, number: u32) -> Option<Slot<'_>> {
        match number {
            METADATA => Some(Slot::Plain(&mut self.metadata)),
            CONTENT => Some(Slot::Plain(&mut self.content)),
            _ => None,
        }
    }
}

impl AnyKind for Custom {
    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn metadata_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }

    fn boxed_clone(&self) -> Box<dyn AnyKind> {
        Box::new(self.clone())
    }
}

const fn field(name: &'static str, number: u32, r#type: FieldType, inline: bool) -> Field {
    Field {
        name,
        number,
        r#type,
        shape: Shape::Single,
        pointer: false,
        omit_empty: true,
        omit_zero: false,
        inline,
        required: false,
        values: &[],
        default: None,
        list_type: None,
        list_map_keys: &[],
        map_type: None,
        patch_strategy: None,
        patch_merge_key: None,
    }
}

pub(crate) static FIELDS: [Field; 2] = [
    field("metadata", METADATA, FieldType::Message(ObjectMeta::TYPE), false),
    field("", CONTENT, FieldType::Any, true),
];

/// What discovery says of one version of a custom resource.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Description {
    pub group: String,
    pub version: String,
    pub plural: String,
    pub singular: String,
    pub kind: String,
    pub list_kind: String,
    pub short_names: Vec<String>,
    pub categories: Vec<String>,
    pub storage_version_hash: String,
    pub namespaced: bool,
    pub has_status: bool,
    pub has_scale: bool,
}

#[derive(Default)]
struct Interned {
    texts: BTreeSet<&'static str>,
    /// By `apiVersion` and `kind`.
    types: BTreeMap<(&'static str, &'static str), &'static MessageType>,
    resources: BTreeMap<Description, &'static Resource>,
    bytes: usize,
}

impl Description {
    /// Equal descriptions give the same resource, and equal kinds the same type.
    pub fn intern(self) -> Result<&'static Resource, DecodeError> {
        static INTERNED: LazyLock<Mutex<Interned>> = LazyLock::new(Mutex::default);
        INTERNED.lock().unwrap_or_else(PoisonError::into_inner).intern(self)
    }
}

impl Interned {
    fn intern(&mut self, description: Description) -> Result<&'static Resource, DecodeError> {
        if let Some(known) = self.resources.get(&description) {
            return Ok(known);
        }
        if self.bytes > MAX_INTERNED_BYTES {
            let limit = MAX_INTERNED_BYTES >> 20;
            let cause =
                format!("the names of the custom resources defined since the server started exceed {limit} MiB");
            return Err(DecodeError::new(cause));
        }
        let resource = self.resource(&description);
        self.resources.insert(description, resource);
        Ok(resource)
    }

    fn keep<T>(&mut self, value: T) -> &'static T {
        self.bytes += size_of::<T>();
        Box::leak(Box::new(value))
    }

    /// Each use is counted, for the copy that its description holds.
    fn text(&mut self, text: &str) -> &'static str {
        self.bytes += text.len() + size_of::<String>() + size_of::<&str>();
        self.texts.get(text).copied().unwrap_or_else(|| {
            let kept: &str = text.to_owned().leak();
            self.texts.insert(kept);
            kept
        })
    }

    fn texts(&mut self, texts: &[String]) -> &'static [&'static str] {
        Vec::from_iter(texts.iter().map(|text| self.text(text))).leak()
    }

    fn message(&mut self, Description { group, version, .. }: &Description, kind: &str) -> &'static MessageType {
        let (api_version, kind) = (self.text(&format!("{group}/{version}")), self.text(kind));
        if let Some(known) = self.types.get(&(api_version, kind)) {
            return known;
        }
        let name = self.text(&Vec::from_iter(group.rsplit('.').chain([&**version, kind])).join("."));
        let message = self.keep(MessageType {
            name,
            kind,
            api_version,
            form: None,
            json_only: true,
            openapi: true,
            map_type: None,
            unions: None,
            fields: &FIELDS,
            fields_before: crate::table::FIELD_COUNT,
        });
        self.types.insert((api_version, kind), message);
        message
    }

    fn resource(&mut self, it: &Description) -> &'static Resource {
        let (message, verbs) = (self.message(it, &it.kind), SUBRESOURCE_VERBS);
        let scale = Subresource {
            group: "autoscaling",
            version: "v1",
            name: "scale",
            kind: "Scale",
            message: Scale::TYPE,
            verbs,
        };
        let status = Subresource { group: "", version: "", name: "status", kind: message.kind, message, verbs };
        let subresources = it.has_status.then_some(status).into_iter().chain(it.has_scale.then_some(scale));
        let resource = Resource {
            group: self.text(&it.group),
            version: self.text(&it.version),
            name: self.text(&it.plural),
            singular: self.text(&it.singular),
            kind: message.kind,
            message,
            list: Some(self.message(it, &it.list_kind)),
            namespaced: it.namespaced,
            verbs: VERBS,
            short_names: self.texts(&it.short_names),
            categories: self.texts(&it.categories),
            storage_version_hash: self.text(&it.storage_version_hash),
            subresources: Vec::from_iter(subresources).leak(),
        };
        self.keep(resource)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{Object, json};

    fn ropes() -> Description {
        let [group, version, plural, kind] = ["shop.example.com", "v1", "ropes", "Rope"].map(String::from);
        Description { group, version, plural, kind, ..Description::default() }
    }

    #[test]
    fn a_description_is_kept_once_and_its_type_outlives_a_change_of_names() {
        let (first, again) = (ropes().intern().unwrap(), ropes().intern().unwrap());
        let renamed = Description { singular: "cord".into(), ..ropes() }.intern().unwrap();
        assert!(first == again && first != renamed && first.message == renamed.message);
        assert_eq!(first.message.name, "com.example.shop.v1.Rope");
    }

    #[test]
    fn an_object_goes_from_json_through_its_bytes_and_back() {
        let r#type = ropes().intern().unwrap().message;
        let mut object = r#type.blank().unwrap();
        let body = br#"{"kind": "Rope", "metadata": {"name": "a", "b": 1}, "": null,
            "spec": {"n": 1, "n": 9007199254740993, "whole": 2.0, "list": [0.5]}}"#;
        let findings = json::read_into(&mut *object, body).unwrap();
        assert_eq!(findings.complaints, [r#"unknown field "metadata.b""#, r#"duplicate field "spec.n""#]);

        let decoded = Object::new(&*object).decode_as(r#type).unwrap();
        let expected = json!({"apiVersion": "shop.example.com/v1", "kind": "Rope", "metadata": {"name": "a"}, "": null,
            "spec": {"n": 9_007_199_254_740_993_i64, "whole": 2, "list": [0.5]}});
        assert_eq!(json::to_value(&*decoded).unwrap(), expected);
    }

    #[test]
    fn content_obeys_the_nesting_limit() {
        let body = format!(r#"{{"spec":{}{}}}"#, "[".repeat(json::MAX_DEPTH), "]".repeat(json::MAX_DEPTH));
        let mut object = Custom::blank(ropes().intern().unwrap().message);
        assert!(json::read_into(&mut object, body.as_bytes()).unwrap_err().to_string().contains("nesting"));
    }

    #[test]
    fn past_the_limit_on_names_only_known_ones_are_served() {
        let (mut interned, named) =
            (Interned::default(), |number| Description { kind: format!("K{number}"), ..ropes() });
        let refused = (0..1_000_000).find_map(|number| Some((number, interned.intern(named(number)).err()?)));
        let (count, refusal) = refused.unwrap();
        assert!((20_000..100_000).contains(&count) && refusal.to_string().contains("exceed 32 MiB"), "{count}");
        assert_eq!(interned.intern(named(0)).unwrap().kind, "K0");
    }
}
