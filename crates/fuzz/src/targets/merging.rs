//! Patches, server-side apply and `managedFields`. An input is JSON values, one after another.

use coracle_api::{
    Kind, Time,
    core::Pod,
    json,
    meta::{ManagedFieldsEntry, ObjectMeta},
    table::Resource,
};
use coracle_merge::{
    Change, Ignored, Schema, Writer, accept_entries, json_patch, merge_patch, same_ownership, scale, schema::Shape,
    strategic_merge_patch,
};
use serde_json::{Value, json};

use super::{EDGES, JSON_WORDS, values};
use crate::{Target, seeds};

const POD_WORDS: &str =
    r#""containers":[{"name":"a"}] "name": "ports":[{"containerPort":1}] "finalizers":["f"] "env":"#;

pub const JSON_PATCH: Target = Target {
    name: "json-patch",
    check: |input| with_pair(input, check_json_patch),
    writes_files: false,
    examples: || pairs("json-patch"),
    words: &[EDGES, JSON_WORDS, r#"add remove replace move copy test "from": "value": /- /0 /-1 /a ~0 ~1 ~ /"#],
};

pub const MERGE_PATCH: Target = Target {
    name: "merge-patch",
    check: |input| with_pair(input, check_merge_patch),
    writes_files: false,
    examples: || pairs("merge-patch"),
    words: &[JSON_WORDS, r#""a": {"a":null}"#],
};

pub const STRATEGIC_PATCH: Target = Target {
    name: "strategic-patch",
    check: |input| with_pair(input, check_strategic_patch),
    writes_files: false,
    examples: || pairs("strategic"),
    words: &[
        JSON_WORDS,
        POD_WORDS,
        r#""$patch":"delete" "$patch":"replace" "$retainKeys":[] $setElementOrder/ $deleteFromPrimitiveList/"#,
    ],
};

pub const OWNERSHIP: Target = Target {
    name: "ownership",
    check: check_ownership,
    writes_files: false,
    examples: || {
        let cases = [seeds::merge_cases("apply"), seeds::merge_cases("update")].concat();
        seeds::lines(cases.into_iter().filter_map(|steps| steps.as_array().cloned()))
    },
    words: &[
        JSON_WORDS,
        POD_WORDS,
        r#"f: k: v: i: ".":{} "k:{\"name\":\"a\"}":{} "v:1.0":{} "i:0":{} "apply":"kubectl""#,
    ],
};

fn pairs(cases: &str) -> Vec<Vec<u8>> {
    seeds::lines(seeds::merge_cases(cases).iter().map(|case| vec![case["target"].clone(), case["patch"].clone()]))
}

fn with_pair(input: &[u8], check: fn(&Value, &Value)) {
    if let [target, patch] = &values(input)[..] {
        check(target, patch);
    }
}

/// Ours takes more liberties than the RFC, and must agree with it wherever that gives a result.
fn check_json_patch(target: &Value, patch: &Value) {
    let (mut ours, mut standard) = (target.clone(), target.clone());
    let outcome = json_patch(&mut ours, patch.clone());
    let is_past_a_limit = outcome.as_ref().is_err_and(|refusal| refusal.to_string().contains("the limit of"));
    let is_plain = |operation: &Value| operation.is_object() && operation.get("from").is_none_or(Value::is_string);
    if !is_past_a_limit
        && patch.as_array().is_some_and(|operations| operations.iter().all(is_plain))
        && let Ok(operations) = serde_json::from_value::<json_patch::Patch>(patch.clone())
        && json_patch::patch(&mut standard, &operations).is_ok()
    {
        assert_eq!(outcome.map(|()| ours), Ok(standard));
    }
}

fn check_merge_patch(target: &Value, patch: &Value) {
    let mut once = target.clone();
    if merge_patch(&mut once, patch.clone()).is_ok() {
        let mut twice = once.clone();
        assert_eq!(merge_patch(&mut twice, patch.clone()).map(|()| twice), Ok(once.clone()));
        // Within lists, upstream's drops nulls and the RFC's does not.
        if !patch.to_string().contains('[') {
            let mut standard = target.clone();
            json_patch::merge(&mut standard, patch);
            assert_eq!(once, standard);
        }
    }
}

/// The fields that a patch does not name stay as they are.
fn check_strategic_patch(target: &Value, patch: &Value) {
    let mut patched = target.clone();
    if strategic_merge_patch(&mut patched, patch.clone(), Pod::RESOURCE.message).is_ok()
        && patch.as_object().is_some_and(|fields| !fields.keys().any(|name| name.starts_with('$')))
    {
        let mut unnamed = target.as_object().into_iter().flatten().filter(|(name, _)| patch.get(name).is_none());
        assert!(unnamed.all(|(name, value)| patched.get(name) == Some(value)), "{patched}");
    }
}

/// Each value is a step as the cases of the `merge` crate have them. The entries must always be such as a client may
/// send back, and an applier must never conflict with what it has just applied.
fn check_ownership(input: &[u8]) {
    let (blank, mut live, mut entries) = (json!({"metadata": {}}), None, Vec::new());
    let steps = values(input);
    let stated = |key, usual| steps.first().and_then(|step| step[key].as_str()).unwrap_or(usual);
    let (api_version, kind) = (stated("apiVersion", "v1"), stated("kind", "Pod"));
    let schema = Resource::of_kind(api_version, kind).map_or(&Shape::Deduced as &dyn Schema, |it| it.message);
    for step in steps.iter().filter(|step| step["with"].is_object() && !api_version.is_empty()) {
        let manager = step["apply"].as_str().or(step["update"].as_str()).unwrap_or_default();
        let (ignored, now) = (Ignored::Paths(&["status"]), Time::default());
        let writer = Writer { schema, api_version, kind, subresource: "", ignored, manager, now };
        let mut sent = step["with"].clone();
        (sent["apiVersion"], sent["kind"]) = (api_version.into(), kind.into());
        if step["apply"].is_null() {
            let submitted = json::from_value::<ObjectMeta>(&json!({"managedFields": step["submits"]}));
            let submitted = submitted.ok().map(|it| it.managed_fields).filter(|it| !it.is_empty());
            entries = match &live {
                Some(old) => writer.track_update(Change::Trees { old, new: &sent }, entries, submitted),
                None => writer.track_create(Change::Trees { old: &blank, new: &sent }, submitted.unwrap_or_default()),
            };
            live = Some(sent);
        } else if let Ok(applied) = writer.apply(&blank, live.as_ref(), entries.clone(), &sent, step["force"] == true) {
            let again = writer.apply(&blank, Some(&applied.object), applied.entries.clone(), &sent, false);
            // A null asks for nothing, so what stands in its place may be another's. The server rewrites kubectl's note.
            let is_excused = ["null", "last-applied-configuration"].iter().any(|text| sent.to_string().contains(text));
            assert!(again.is_ok() || is_excused, "{again:?}");
            (live, entries) = (Some(applied.object), applied.entries);
        }
        check_entries(&entries, api_version);
    }
}

fn check_entries(entries: &[ManagedFieldsEntry], api_version: &str) {
    let accepted = accept_entries(entries.to_vec()).expect("the server's own entries are valid");
    assert!(same_ownership(&accepted, entries), "{entries:?} became {accepted:?}");
    let of_scale = scale::project(entries, "spec.replicas");
    let written_back = scale::write_back(accepted, &of_scale, api_version, "spec.replicas");
    assert!(accept_entries(written_back).is_some());
}
