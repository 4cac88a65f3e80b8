//! The three classic patches. Each changes its target in place, and may leave it half changed when it fails.

mod json;
mod merge;
mod strategic;
mod strategic_list;

use serde_json::{Map, Value};

pub use self::json::json_patch;
pub use self::merge::merge_patch;
pub use self::strategic::strategic_merge_patch;
use crate::Error;
use crate::tree::type_name;

fn into_object(what: &str, value: Value) -> Result<Map<String, Value>, Error> {
    match value {
        Value::Object(fields) => Ok(fields),
        other => Err(Error::Malformed(format!("{what} must be a JSON object, not a {}", type_name(&other)))),
    }
}
