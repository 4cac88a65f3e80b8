//! A case has a `target`, a `patch`, and the `result` or the status `code`.

use coracle_api::ApiError;
use coracle_merge::{Error, json_patch, merge_patch, strategic_merge_patch};
use serde_json::{Value, json};

use crate::world::{cases, schema};

fn check(text: &str, patch: impl Fn(&mut Value, Value) -> Result<(), Error>) {
    for (name, mut case) in cases(text) {
        let mut target = case["target"].take();
        match patch(&mut target, case["patch"].take()) {
            Ok(()) => assert_eq!(target, case["result"], "{name}"),
            Err(error) => assert_eq!(ApiError::from(error.clone()).code(), case["code"], "{name}: {error}"),
        }
    }
}

#[test]
fn json_patch_cases() {
    check(include_str!("cases/json-patch.yaml"), json_patch);
}

#[test]
fn merge_patch_cases() {
    check(include_str!("cases/merge-patch.yaml"), merge_patch);
}

#[test]
fn strategic_merge_cases() {
    check(include_str!("cases/strategic.yaml"), |target, patch| {
        let budget = target["kind"] == "PodDisruptionBudget";
        let schema = if budget { schema("policy/v1", "PodDisruptionBudget") } else { schema("v1", "Pod") };
        strategic_merge_patch(target, patch, schema)
    });
}

fn repeat(count: usize, operations: &[Value]) -> Result<(), ApiError> {
    let patch = operations.iter().cycle().take(count).cloned().collect();
    Ok(json_patch(&mut json!({ "a": { "b": "text" } }), patch)?)
}

#[test]
fn a_json_patch_may_have_ten_thousand_operations() {
    let add = [json!({ "op": "add", "path": "/c", "value": 1 })];
    assert_eq!(repeat(10_000, &add), Ok(()));
    assert_eq!(repeat(10_001, &add).unwrap_err().code(), 413);
}

#[test]
fn copies_cannot_grow_a_document_without_bound() {
    let double =
        [json!({ "op": "copy", "from": "/a", "path": "/a/b" }), json!({ "op": "copy", "from": "/a", "path": "/a/c" })];
    assert!(repeat(100, &double).unwrap_err().to_string().contains("copies more than the limit"));
}

#[test]
fn moves_cannot_nest_a_document_without_bound() {
    let wrap = [
        json!({ "op": "add", "path": "/outer", "value": {} }),
        json!({ "op": "move", "from": "/a", "path": "/outer/a" }),
        json!({ "op": "move", "from": "/outer", "path": "/a" }),
    ];
    assert!(repeat(9_999, &wrap).unwrap_err().to_string().contains("nested deeper than the limit"));
}
