//! JSON merge patch (RFC 7386). Unlike the RFC, upstream also drops null fields from the items of a list.

use serde_json::{Map, Value};

use super::into_object;
use crate::Error;
use crate::tree::drop_null_fields;

pub fn merge_patch(target: &mut Value, patch: Value) -> Result<(), Error> {
    merge(target, Value::Object(into_object("a merge patch", patch)?));
    Ok(())
}

fn merge(target: &mut Value, patch: Value) {
    match (target, patch) {
        (Value::Object(target), Value::Object(patch)) => merge_fields(target, patch),
        (target, mut patch) => {
            drop_null_fields(&mut patch);
            *target = patch;
        }
    }
}

fn merge_fields(target: &mut Map<String, Value>, patch: Map<String, Value>) {
    for (name, value) in patch {
        if value.is_null() {
            target.remove(&name);
        } else {
            merge(target.entry(name).or_insert(Value::Null), value);
        }
    }
}
