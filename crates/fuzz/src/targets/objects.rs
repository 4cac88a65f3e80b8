//! The steps of a write for every kind, with the parsers that validation and tables use, and JSONPath.

use coracle_api::{
    AnyKind, Object, Time, apiextensions::CustomResourceDefinition, authentication::UserInfo, json, table::Resource,
};
use coracle_kinds::{AnyStrategy, Context, Part, custom::Definition, strategy};
use serde_json::{Value, json};

use super::{
    EDGES, JSON_WORDS,
    codecs::{FIELD_WORDS, check_round_trips},
    values,
};
use crate::{Target, seeds};

const SCHEMA_WORDS: &str = r#""format":"email" "format":"isbn" "format":"creditcard" "format":"rgbcolor" "format":"mac"
 "multipleOf": "maxLength": "nullable":true "x-kubernetes-embedded-resource":true "fieldPath":"['a\\n']" "oneOf":[{}]"#;

pub const WRITES: Target = Target {
    name: "writes",
    check: |input| _ = check_writes(&values(input)),
    writes_files: false,
    examples: || seeds::lines(seeds::writes()),
    words: &[EDGES, JSON_WORDS, FIELD_WORDS, SCHEMA_WORDS],
};

pub const JSON_PATH: Target = Target {
    name: "json-path",
    check: |input| check_json_path(&String::from_utf8_lossy(input)),
    writes_files: false,
    examples: || seeds::texts(&[r".a.b\.c", ".l[?(@.t != 'x')].n", "..l[-1,1:,::2,*,'t']..*", ".l[?(@..n>=2.5)]"]),
    words: &[EDGES, r#". .. [ ] [?( )] @ * : , ' " \ == != <= > true .l .a .n"#],
};

struct Subject {
    resource: &'static Resource,
    strategy: AnyStrategy,
}

impl Subject {
    fn defined_by(mut definition: CustomResourceDefinition) -> Option<Self> {
        definition.status.accepted_names = definition.spec.names.clone();
        let definition = Definition::read(&Object::new(&definition)).expect("a valid definition can be read");
        let version = definition.versions.first().expect("a valid definition has a version");
        let resource = definition.describe(version).intern().ok()?;
        Some(Self { resource, strategy: version.strategy(resource) })
    }

    fn decode(&self, sent: &Value) -> Option<Box<dyn AnyKind>> {
        let mut object = self.resource.message.blank()?;
        json::read_value_into(&mut *object, sent).ok()?;
        self.strategy.conform(&mut *object).ok()?;
        self.strategy.set_defaults(&mut *object);
        object.metadata_mut().namespace = if self.resource.namespaced { "default" } else { "" }.into();
        Some(object)
    }

    /// The object as it is stored, if it is valid.
    fn write(&self, sent: &Value, old: Option<(&dyn AnyKind, Part)>) -> Option<Box<dyn AnyKind>> {
        let (strategy, mut object) = (&self.strategy, self.decode(sent)?);
        let context = Context { user: &UserInfo::default(), now: Time::default() };
        let judgement = if let Some((old, part)) = old {
            strategy.prepare_update(&mut *object, old, part, context);
            strategy.validate_update(&*object, old, part)
        } else {
            object.metadata_mut().uid = "uid".into();
            strategy.prepare_create(&mut *object, context);
            strategy.validate_create(&*object)
        };
        judgement.ok()?;
        strategy.canonicalize(&mut *object);
        self.check_stored(&*object);
        Some(object)
    }

    fn check_stored(&self, object: &dyn AnyKind) {
        check_round_trips(object);
        assert_eq!(self.strategy.row(object, Time::default()).len(), self.strategy.headings().len());
        self.strategy.scale(object).inspect(|scale| check_round_trips(scale));
        if let Some(view) = self.strategy.view {
            let stored = (view.into_stored)(object.boxed_clone()).expect("it is of the view's kind");
            check_round_trips(&*stored);
            check_round_trips(&*(view.from_stored)(stored).expect("it is of the stored kind"));
        }
    }
}

/// The first value is created. The next is an update of it, or else an object of the kind that it defines.
fn check_writes(values: &[Value]) -> Option<()> {
    let (first, mut rest) = values.split_first()?;
    let resource = Resource::of_kind(first["apiVersion"].as_str()?, first["kind"].as_str()?)?;
    let mut subject = Subject { resource, strategy: strategy(resource) };
    let mut stored = subject.write(first, None)?;
    if let Some(definition) = stored.downcast_ref::<CustomResourceDefinition>()
        && rest.first().is_some_and(|next| next["kind"] != first["kind"])
    {
        subject = Subject::defined_by(definition.clone())?;
        stored = subject.write(rest.split_off_first()?, None)?;
    }
    let parts = subject.resource.subresources.iter().filter_map(|it| Part::of_subresource(it.name));
    for part in parts.chain([Part::Main]) {
        subject.write(rest.first()?, Some((&*stored, part)));
    }
    Some(())
}

/// A column shows nothing, or something that the object holds.
fn check_json_path(path: &str) {
    let version = json!({
        "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
        "additionalPrinterColumns": [{"name": "Found", "type": "string", "jsonPath": path}],
    });
    let definition = json::from_value(&seeds::definition(&version)).expect("it is a definition");
    let subject = Subject::defined_by(definition).expect("there is room for one kind");
    let content = json!({"a": {"b.c": 1, "é": [[], [0]]}, "l": [{"t": "x", "n": 1}, {"t": "y", "n": 2.5}, true]});
    let object = subject.decode(&content).expect("it is an object");
    let cell = subject.strategy.row(&*object, Time::default()).remove(1);
    let whole = json::to_value(&*object).expect("it is JSON").to_string();
    assert!(cell.is_null() || cell.as_str().is_some_and(|text| whole.contains(text)), "{cell}");
}
