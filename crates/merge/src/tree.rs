//! Small operations on JSON trees that need no schema.

use serde_json::Value;

/// Equality by which `1` and `1.0` are the same number.
pub fn same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => a.as_f64() == b.as_f64(),
        (Value::Array(a), Value::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b)),
        (Value::Object(a), Value::Object(b)) => {
            // Equal objects nearly always list their keys in one order, which spares the lookups.
            let mut pairs = a.iter().zip(b);
            a.len() == b.len()
                && pairs.all(
                    |((key, a), (other_key, other))| {
                        if key == other_key { same(a, other) } else { b.get(key).is_some_and(|b| same(a, b)) }
                    },
                )
        }
        _ => a == b,
    }
}

/// Whether `value` is an object or a list with something in it.
pub fn has_content(value: &Value) -> bool {
    match value {
        Value::Object(fields) => !fields.is_empty(),
        Value::Array(items) => !items.is_empty(),
        _ => false,
    }
}

/// The items of a list. Anything else has none.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Removes null fields at every depth. In a patch they ask for a deletion, which a new value has no use for.
pub fn drop_null_fields(value: &mut Value) {
    match value {
        Value::Object(fields) => fields.retain(|_, field| {
            drop_null_fields(field);
            !field.is_null()
        }),
        Value::Array(items) => items.iter_mut().for_each(drop_null_fields),
        _ => {}
    }
}

/// Compact JSON with the escapes that Go adds, for text that clients compare as text.
pub fn go_json(value: &Value) -> String {
    go_escaped(serde_json::to_string(value).expect("a tree has only string keys"))
}

/// Adds those escapes to JSON.
pub fn go_escaped(text: String) -> String {
    const ESCAPED: [char; 5] = ['<', '>', '&', '\u{2028}', '\u{2029}'];
    if !text.contains(ESCAPED) {
        return text;
    }
    ESCAPED.iter().fold(text, |text, &c| text.replace(c, &format!("\\u{:04x}", u32::from(c))))
}

/// The name of a value's JSON type, for messages.
pub fn type_name(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "list",
        Value::Object(_) => "map",
    }
}
