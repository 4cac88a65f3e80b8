//! A case is a list of steps on one object, which is a Pod unless a step gives an `apiVersion` and a `kind`.
//!
//! A step has `apply` or `update` with a manager, the fields `with`, and optionally `force`, `subresource` and the
//! entries that it `submits`. It may expect an `error`, parts of the `object`, all `owners`, or their `times`, which
//! count steps from 1.

use coracle_api::meta::ManagedFieldsEntry as Entry;
use coracle_api::{ApiError, Time, json};
use coracle_merge::{same_ownership, scale};
use serde_json::{Value, json};

use crate::world::{World, cases};

fn run(world: &mut World, step: &Value, at: &str) {
    if let (Some(api_version), Some(kind)) = (step["apiVersion"].as_str(), step["kind"].as_str()) {
        (world.api_version, world.kind) = (api_version.into(), kind.into());
        world.object = step.get("converted").map(|fields| world.whole(fields));
    }
    world.subresource = step["subresource"].as_str().unwrap_or_default().into();
    let mut error = Value::Null;
    if let Some(manager) = step["update"].as_str() {
        let entry = |entry| json::from_value(entry).expect("an entry is valid JSON");
        world.update(manager, &step["with"], step["submits"].as_array().map(|all| all.iter().map(entry).collect()));
    } else if let Some(manager) = step["apply"].as_str() {
        error = world.apply(manager, &step["with"], step["force"] == true).err().map(|it| it.to_string()).into();
    }
    assert_eq!(error, step["error"], "{at}");
    for (pointer, expected) in step["object"].as_object().into_iter().flatten() {
        let found = world.object.as_ref().and_then(|object| object.pointer(pointer));
        assert_eq!(found.unwrap_or(&Value::Null), expected, "{at}: {pointer}");
    }
    if let Some(expected) = step.get("owners") {
        assert_eq!(&json!(world.owners()), expected, "{at}");
    }
    if let Some(expected) = step.get("times") {
        let times: Value = world.entries.iter().map(|it| json!([it.manager, it.time.map(Time::seconds)])).collect();
        assert_eq!(&times, expected, "{at}");
    }
}

fn check(text: &str) {
    for (name, steps) in cases(text) {
        let mut world = World::new("v1", "Pod");
        for (index, step) in steps.as_array().expect("a case is a list").iter().enumerate() {
            run(&mut world, step, &format!("{name}, step {}", index + 1));
        }
    }
}

#[test]
fn update_cases() {
    check(include_str!("cases/update.yaml"));
}

#[test]
fn apply_cases() {
    check(include_str!("cases/apply.yaml"));
}

fn labels(count: usize) -> Value {
    json!({ "metadata": { "labels": (0..count).map(|n| (format!("l{n}"), "v")).collect::<Value>() } })
}

#[test]
fn the_oldest_of_more_than_ten_updaters_are_folded_into_one() {
    let mut world = World::new("v1", "Pod");
    for n in 0..12 {
        world.update(&format!("m{n}"), &labels(n + 1), None);
    }
    assert_eq!(world.entries.len(), 10);
    assert_eq!(
        (world.entries[0].manager.as_str(), world.entries[0].time),
        ("ancient-changes", Some(Time::from_seconds(3)))
    );
    let expected = ["metadata.labels", "metadata.labels.l0", "metadata.labels.l1", "metadata.labels.l2"];
    assert_eq!(world.owners()["ancient-changes"], expected);
}

#[test]
fn a_conflict_is_a_status_with_a_cause_for_each_field() {
    let mut world = World::new("v1", "Pod");
    world.apply("a", &json!({ "spec": { "hostname": "a" } }), false).unwrap();
    let status = ApiError::from(world.apply("b", &json!({ "spec": { "hostname": "b" } }), false).unwrap_err());
    assert!(status.code() == 409 && status.is_conflict());
    let causes: Vec<_> = status.causes().iter().map(|it| [&it.reason, &it.field, &it.message]).collect();
    assert_eq!(causes, [["FieldManagerConflict", ".spec.hostname", "conflict with \"a\""]]);
}

#[test]
fn times_make_no_difference_to_ownership() {
    let mut world = World::new("v1", "Pod");
    world.update("a", &labels(1), None);
    let before = world.entries.clone();
    assert!(same_ownership(&before, &[Entry { time: None, ..before[0].clone() }]));
    world.update("a", &labels(2), None);
    assert!(!same_ownership(&before, &world.entries));
}

#[test]
fn an_annotation_that_would_be_too_large_is_dropped() {
    let mut world = World::new("v1", "Pod");
    world.update(
        "a",
        &json!({ "metadata": { "annotations": { "kubectl.kubernetes.io/last-applied-configuration": "{}" } } }),
        None,
    );
    world.apply("kubectl", &json!({ "spec": { "hostname": "h".repeat(256 << 10) } }), false).unwrap();
    assert_eq!(world.object.unwrap()["metadata"]["annotations"], json!({}));
}

/// Writes to the Scale of `parent`, which has one replica.
fn through_scale(parent: &mut World, write: impl FnOnce(&mut World)) {
    let mut scale = World::new("autoscaling/v1", "Scale");
    scale.object = Some(scale.whole(&json!({ "spec": { "replicas": 1 } })));
    (scale.subresource, scale.entries) = ("scale".into(), scale::project(&parent.entries, "spec.replicas"));
    write(&mut scale);
    parent.entries = scale::write_back(parent.entries.clone(), &scale.entries, "apps/v1", "spec.replicas");
}

#[test]
fn scaling_moves_only_the_replicas() {
    let mut parent = World::new("apps/v1", "Deployment");
    parent.update("creator", &json!({ "spec": { "replicas": 1, "paused": true } }), None);
    let before = parent.entries.clone();
    through_scale(&mut parent, |scale| scale.update("scaler", &json!({ "spec": { "replicas": 1 } }), None));
    assert_eq!(parent.entries, before);

    through_scale(&mut parent, |scale| {
        assert!(scale.apply("scaler", &json!({ "spec": { "replicas": 2 } }), false).is_err());
        scale.update("scaler", &json!({ "spec": { "replicas": 2 } }), None);
    });
    assert_eq!(json!(parent.owners()), json!({ "creator": ["spec.paused"], "scaler/scale": ["spec.replicas"] }));
    assert!(parent.entries.iter().all(|entry| entry.api_version == "apps/v1"));
}
