//! OpenAPI v2 in the protobuf form of Google's gnostic, which is the only one that kubectl reads.
//!
//! Gnostic wraps most values in further messages, so each JSON key maps to a path of field numbers.

use coracle_api::wire::{put_bytes, put_double, put_nested, put_varint};
use serde_json::Value;

use self::Form::{Double, Each, Named, Object, Parameter, Plain, Yaml};

/// Field numbers, from the outermost message inward.
type Path = &'static [u32];

enum Form {
    /// A string, an integer or a boolean.
    Plain,
    Double,
    /// Any value, as YAML, of which JSON is a subset.
    Yaml,
    /// A list, with the whole path repeated for each item.
    Each(&'static Form),
    Object(&'static Layout),
    /// An object with free keys: repeated in this field, each with its name in 1 and its value at this path.
    Named(u32, Path, &'static Form),
    /// Its layout depends on where it is sent.
    Parameter,
}

struct Layout {
    fields: &'static [(&'static str, Path, Form)],
    /// The field that holds the `x-` keys.
    extensions: Option<u32>,
}

const fn plain(fields: &'static [(&'static str, Path, Form)]) -> Layout {
    Layout { fields, extensions: None }
}

const PATHS: u32 = 8;
const DEFINITIONS: u32 = 9;

static HEAD: Layout = plain(&[
    ("swagger", &[1], Plain),
    ("info", &[2], Object(&plain(&[("title", &[1], Plain), ("version", &[2], Plain)]))),
    ("security", &[12], Each(&Named(1, &[2], &Object(&plain(&[]))))),
    ("securityDefinitions", &[13], Named(1, &[2, 2], &Object(&API_KEY))),
]);

static API_KEY: Layout =
    plain(&[("type", &[1], Plain), ("name", &[2], Plain), ("in", &[3], Plain), ("description", &[4], Plain)]);

static PATH_ITEM: Layout = plain(&[
    ("get", &[2], Object(&OPERATION)),
    ("put", &[3], Object(&OPERATION)),
    ("post", &[4], Object(&OPERATION)),
    ("delete", &[5], Object(&OPERATION)),
    ("options", &[6], Object(&OPERATION)),
    ("head", &[7], Object(&OPERATION)),
    ("patch", &[8], Object(&OPERATION)),
    ("parameters", &[9, 1], Each(&Parameter)),
]);

static OPERATION: Layout = Layout {
    fields: &[
        ("tags", &[1], Each(&Plain)),
        ("description", &[3], Plain),
        ("operationId", &[5], Plain),
        ("produces", &[6], Each(&Plain)),
        ("consumes", &[7], Each(&Plain)),
        ("parameters", &[8, 1], Each(&Parameter)),
        ("responses", &[9], Named(1, &[2, 1], &Object(&RESPONSE))),
        ("schemes", &[10], Each(&Plain)),
    ],
    extensions: Some(13),
};

static RESPONSE: Layout = plain(&[("description", &[1], Plain), ("schema", &[2, 1], Object(&SCHEMA))]);

static BODY_PARAMETER: Layout =
    plain(&[("name", &[2], Plain), ("in", &[3], Plain), ("required", &[4], Plain), ("schema", &[5], Object(&SCHEMA))]);

static QUERY_PARAMETER: Layout = plain(&[
    ("in", &[2], Plain),
    ("description", &[3], Plain),
    ("name", &[4], Plain),
    ("type", &[6], Plain),
    ("uniqueItems", &[20], Plain),
]);

static PATH_PARAMETER: Layout = plain(&[
    ("required", &[1], Plain),
    ("in", &[2], Plain),
    ("description", &[3], Plain),
    ("name", &[4], Plain),
    ("type", &[5], Plain),
    ("uniqueItems", &[19], Plain),
]);

static SCHEMA: Layout = Layout {
    fields: &[
        ("$ref", &[1], Plain),
        ("format", &[2], Plain),
        ("title", &[3], Plain),
        ("description", &[4], Plain),
        ("multipleOf", &[6], Double),
        ("maximum", &[7], Double),
        ("exclusiveMaximum", &[8], Plain),
        ("minimum", &[9], Double),
        ("exclusiveMinimum", &[10], Plain),
        ("maxLength", &[11], Plain),
        ("minLength", &[12], Plain),
        ("pattern", &[13], Plain),
        ("maxItems", &[14], Plain),
        ("minItems", &[15], Plain),
        ("maxProperties", &[17], Plain),
        ("minProperties", &[18], Plain),
        ("required", &[19], Each(&Plain)),
        ("enum", &[20, 2], Each(&Yaml)),
        ("additionalProperties", &[21, 1], Object(&SCHEMA)),
        ("type", &[22, 1], Plain),
        ("items", &[23, 1], Object(&SCHEMA)),
        ("properties", &[25], Named(1, &[2], &Object(&SCHEMA))),
    ],
    extensions: Some(31),
};

pub fn document<'a>(
    head: &Value,
    paths: impl Iterator<Item = (String, Value)>,
    definitions: impl Iterator<Item = (&'a str, Value)>,
) -> Vec<u8> {
    let mut out = Vec::new();
    write_fields(&HEAD, head, &mut out);
    put_nested(PATHS, &mut out, |out| {
        paths.for_each(|(path, item)| write_named(2, &path, &[2], &Object(&PATH_ITEM), &item, out));
    });
    put_nested(DEFINITIONS, &mut out, |out| {
        definitions.for_each(|(name, schema)| write_named(1, name, &[2], &Object(&SCHEMA), &schema, out));
    });
    out.shrink_to_fit();
    out
}

fn write(path: &[u32], form: &Form, value: &Value, out: &mut Vec<u8>) {
    let Some((&number, inner)) = path.split_first() else { return };
    match (form, value) {
        (Each(form), _) => value.as_array().into_iter().flatten().for_each(|item| write(path, form, item, out)),
        _ if !inner.is_empty() => _ = put_nested(number, out, |out| write(inner, form, value, out)),
        (Plain, Value::Bool(flag)) => put_varint(number, u64::from(*flag), out),
        (Plain, Value::String(text)) => put_bytes(number, text.as_bytes(), out),
        (Plain, Value::Number(it)) => put_varint(number, it.as_i64().unwrap_or_default().cast_unsigned(), out),
        (Double, _) => put_double(number, value.as_f64().unwrap_or_default(), out),
        (Plain | Yaml, _) => put_bytes(number, value.to_string().as_bytes(), out),
        (Object(layout), _) => _ = put_nested(number, out, |out| write_fields(layout, value, out)),
        (Named(entry, path, form), _) => {
            put_nested(number, out, |out| {
                entries(value).for_each(|(name, it)| write_named(*entry, name, path, form, it, out))
            });
        }
        (Parameter, _) => match value["in"].as_str() {
            Some("body") => write(&[number, 1], &Object(&BODY_PARAMETER), value, out),
            Some("path") => write(&[number, 2, 4], &Object(&PATH_PARAMETER), value, out),
            _ => write(&[number, 2, 3], &Object(&QUERY_PARAMETER), value, out),
        },
    }
}

fn write_fields(layout: &Layout, object: &Value, out: &mut Vec<u8>) {
    for (key, value) in entries(object) {
        match (layout.fields.iter().find(|(name, ..)| name == key), layout.extensions) {
            (Some((_, path, form)), _) => write(path, form, value, out),
            (None, Some(number)) if key.starts_with("x-") => write_named(number, key, &[2, 2], &Yaml, value, out),
            (None, _) => debug_assert!(false, "{key} has no place in its layout"),
        }
    }
}

fn write_named(number: u32, name: &str, path: Path, form: &Form, value: &Value, out: &mut Vec<u8>) {
    put_nested(number, out, |out| {
        put_bytes(1, name.as_bytes(), out);
        write(path, form, value, out);
    });
}

pub fn entries(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}
