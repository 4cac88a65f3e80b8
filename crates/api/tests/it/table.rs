//! Facts about the table that the codecs rely on, and every field of it through every codec.

use coracle_api::{
    Described, Object, json,
    meta::ObjectMeta,
    table::{Field, FieldType, Form, MESSAGES, MessageType, RESOURCES, Shape},
};
use serde_json::{Map, Value, json};

#[test]
fn no_message_has_two_inline_fields() {
    assert!(MESSAGES.iter().all(|message| message.fields.iter().filter(|field| field.inline).count() < 2));
}

#[test]
fn metadata_comes_first_and_is_ordered_by_number() {
    assert!(ObjectMeta::TYPE.fields.is_sorted_by_key(|field| field.number));
    for resource in &RESOURCES {
        let first = &resource.message.fields[0];
        assert_eq!((first.number, first.message()), (1, Some(ObjectMeta::TYPE)), "{resource}");
    }
}

/// JSON in which every field has a value, apart from those that would recurse for ever.
fn filled(message: &'static MessageType, above: &[&MessageType]) -> Value {
    let above = [above, &[message]].concat();
    match message.form {
        Some(Form::Time) => json!("1970-01-01T00:00:00Z"),
        Some(Form::MicroTime) => json!("2025-03-01T10:00:00.000001Z"),
        Some(Form::Quantity) => json!("1536Mi"),
        Some(Form::IntOrString) => json!("25%"),
        Some(Form::Raw) => json!({"a": [9_007_199_254_740_993_i64, " "]}),
        Some(Form::Items | Form::SchemaOrStrings) => json!(["a"]),
        Some(Form::SchemaOrArray) => json!([{"type": "string"}]),
        Some(Form::SchemaOrBool) => json!(false),
        _ => {
            let mut members = Map::new();
            for field in
                message.fields.iter().filter(|field| field.message().is_none_or(|inner| !above.contains(&inner)))
            {
                match filled_field(field, &above) {
                    Value::Object(inner) if field.inline => members.extend(inner),
                    value => _ = members.insert(field.name.into(), value),
                }
            }
            Value::Object(members)
        }
    }
}

fn filled_field(field: &Field, above: &[&MessageType]) -> Value {
    let mut element = match field.r#type {
        FieldType::String | FieldType::Any => json!("\"größe\"\n\\"),
        FieldType::Bytes => json!("AAEC"),
        FieldType::Bool => json!(true),
        FieldType::Int32 => json!(i32::MIN),
        FieldType::Int64 => json!(i64::MAX),
        FieldType::Double => json!(-1.5),
        FieldType::Message(message) => filled(message, above),
    };
    if field.name == "volumeClaimTemplates" {
        (element["kind"], element["apiVersion"]) = (json!("PersistentVolumeClaim"), json!("v1"));
    }
    match field.shape {
        Shape::Single => element,
        Shape::List => json!([element, element]),
        Shape::Map => json!({"b": element, "a": element}),
    }
}

#[test]
fn every_field_of_every_resource_survives_json_and_protobuf() {
    for resource in &RESOURCES {
        let mut sent = filled(resource.message, &[]);
        (sent["kind"], sent["apiVersion"]) = (json!(resource.kind), json!(resource.api_version()));
        let mut decoded = resource.message.blank().unwrap();
        let findings = json::read_into(&mut *decoded, sent.to_string().as_bytes()).unwrap();
        assert_eq!((&*findings.kind, findings.complaints), (resource.kind, vec![]));

        let stored = Object::from_foreign(resource.message, &decoded.encode()).unwrap();
        assert_eq!(stored.bytes(), decoded.encode(), "{resource}");
        assert_eq!(json::to_value(&*stored.decode_as(resource.message).unwrap()).unwrap(), sent, "{resource}");
    }
}
