//! The annotation in which client-side `kubectl apply` records what it applied.

use serde_json::Value;

use crate::fields::FieldSet;
use crate::schema::Schema;
use crate::tree::go_json;
use crate::walk::{claim, diff};

/// The manager for which the annotation is honoured and kept up.
pub const KUBECTL: &str = "kubectl";
const ANNOTATION: &str = "kubectl.kubernetes.io/last-applied-configuration";
const ANNOTATIONS: &str = "/metadata/annotations";
const MAX_ANNOTATION_BYTES: usize = 256 << 10;

fn text(object: &Value) -> Option<&str> {
    object.pointer(ANNOTATIONS)?.get(ANNOTATION)?.as_str().filter(|text| !text.is_empty())
}

/// The configuration that was last applied to `live` from the client's side, if it is of this API version.
pub fn read(live: &Value, api_version: &str) -> Option<Value> {
    serde_json::from_str(text(live)?).ok().filter(|last: &Value| last["apiVersion"] == api_version)
}

/// The fields that nobody has changed since `last` was applied. Kubectl may take these over without force.
pub fn undisturbed<'a>(schema: &dyn Schema, last: &'a Value, live: &Value) -> Option<FieldSet<'a>> {
    let mut fields = claim(schema, last).ok()?;
    let delta = diff(schema, Some(last), Some(live)).ok()?;
    fields.subtract(&delta.changed);
    fields.subtract(&delta.removed);
    Some(fields)
}

/// Brings an existing annotation up to date, so that a return to client-side apply starts from the right place.
pub fn refresh(object: &mut Value, applied: &Value) {
    if text(object).is_none() {
        return;
    }
    let mut applied = applied.clone();
    if let Some(Value::Object(annotations)) = applied.pointer_mut(ANNOTATIONS) {
        annotations.remove(ANNOTATION);
    }
    if let Some(Value::Object(metadata)) = applied.get_mut("metadata") {
        metadata.retain(|name, value| name != "annotations" || !value.is_null());
    }
    let Some(Value::Object(annotations)) = object.pointer_mut(ANNOTATIONS) else { return };
    annotations.insert(ANNOTATION.into(), Value::String(go_json(&applied) + "\n"));
    let size: usize = annotations.iter().map(|(key, value)| key.len() + value.as_str().map_or(0, str::len)).sum();
    if size > MAX_ANNOTATION_BYTES {
        annotations.remove(ANNOTATION);
    }
}
