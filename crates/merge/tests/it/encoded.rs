//! Ownership from canonical protobuf, held against that from trees, on random objects of every kind.

use coracle_api::meta::ManagedFieldsEntry as Entry;
use coracle_api::table::{Field, FieldType, Form, MessageType, RESOURCES, Shape};
use coracle_api::{AnyKind, json};
use coracle_merge::Change;
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use serde_json::{Map, Value, json};

use crate::world::World;

const DEEPEST: usize = 7;

/// Makes values that resemble earlier ones, from so few names that lists have namesakes.
struct Variations(StdRng);

impl Variations {
    fn message(&mut self, r#type: &MessageType, earlier: &Value, depth: usize) -> Value {
        let mut members = Map::new();
        for field in r#type.fields.iter().filter(|field| field.name != "managedFields" && depth < DEEPEST) {
            let was_there = earlier.get(field.name).is_some();
            if let Some(inner) = field.inlined() {
                members.append(self.message(inner, earlier, depth + 1).as_object_mut().expect("an object"));
            } else if self.0.random_bool(if was_there { 0.9 } else { 0.9 / (depth + 1) as f64 }) {
                members.insert(field.name.into(), self.field(field, &earlier[field.name], depth));
            }
        }
        members.into()
    }

    fn field(&mut self, field: &Field, earlier: &Value, depth: usize) -> Value {
        let count = self.0.random_range(0..3);
        match field.shape {
            Shape::Single => self.element(field, earlier, depth),
            Shape::List => (0..count).map(|at| self.element(field, &earlier[at], depth)).collect(),
            Shape::Map => {
                let keys = Vec::from_iter(["", "a", "b\"<"].sample(&mut self.0, count));
                keys.into_iter().map(|key| (*key, self.element(field, &earlier[key], depth))).collect()
            }
        }
    }

    fn element(&mut self, field: &Field, earlier: &Value, depth: usize) -> Value {
        let choices = match field.r#type {
            FieldType::Message(inner) => match inner.form {
                None => return self.message(inner, earlier, depth + 1),
                Some(Form::Time) => json!([null, "1970-01-01T00:00:00Z", "2025-03-01T10:00:00Z"]),
                Some(Form::MicroTime) => json!([null, "2025-03-01T10:00:00.000001Z"]),
                Some(Form::Quantity) => json!(["0", "0Mi", "1Gi", "1024Mi"]),
                Some(Form::IntOrString) => json!([0, 1, "1", ""]),
                Some(Form::Raw) => json!([null, {}, {"a": 1}, {"a": 1.0}]),
                Some(Form::Items) => json!([null, ["a"]]),
                Some(_) => json!([null]),
            },
            FieldType::String | FieldType::Any => json!(["", "a", "é\"&\u{2028}"]),
            FieldType::Bytes => json!(["", "AAEC"]),
            FieldType::Bool => json!([false, true]),
            FieldType::Int32 | FieldType::Int64 | FieldType::Double => json!([0, -1, 80]),
        };
        let fresh = choices.as_array().and_then(|all| all.choose(&mut self.0)).expect("a choice");
        if earlier.is_null() || self.0.random_bool(0.2) { fresh } else { earlier }.clone()
    }
}

fn read(r#type: &'static MessageType, sent: &Value) -> Box<dyn AnyKind> {
    let mut object = r#type.blank().expect("a kind");
    json::read_value_into(&mut *object, sent).expect("a valid object");
    object
}

#[test]
fn bytes_give_the_same_owners_as_trees() {
    let (mut variations, mut tracked) = (Variations(StdRng::seed_from_u64(1)), 0);
    for resource in RESOURCES.iter().cycle().take(20 * RESOURCES.len()) {
        let (r#type, world) = (resource.message, World::new(resource.api_version(), resource.kind));
        let (mut sent, mut entries) = (json!({}), Vec::<Entry>::new());
        for manager in ["a", "b", "c"] {
            let old = read(r#type, &sent);
            sent = variations.message(r#type, &sent, 0);
            let new = read(r#type, &sent);
            let track = |change| {
                // Nothing is ignored through this subresource, so statuses are compared too.
                World { subresource: "any".into(), ..world.clone() }.write(manager, |writer| match &entries[..] {
                    [] => writer.track_create(change, Vec::new()),
                    _ => writer.track_update(change, entries.clone(), None),
                })
            };
            let (trees, bytes) = ([&old, &new].map(|it| json::to_value(&**it).unwrap()), [old.encode(), new.encode()]);
            let expected = track(Change::Trees { old: &trees[0], new: &trees[1] });
            let found = track(Change::Encoded { r#type, old: &bytes[0], new: &bytes[1] });
            assert_eq!(found, expected, "{old:?} became {new:?}");
            tracked += usize::from(expected.len() > 1);
            entries = expected;
        }
    }
    assert!(tracked > 20 * RESOURCES.len(), "only {tracked} changes have left an object with several owners");
}
