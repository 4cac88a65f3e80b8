use coracle_api::meta::ManagedFieldsEntry as Entry;
use coracle_api::{RawJson, json};
use coracle_merge::{Change, json_patch, merge_patch, strategic_merge_patch};
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use crate::world::{World, paths, schema};

const NAMES: &[&str] = &["a", "b<", "c\"é"];

fn names() -> impl Strategy<Value = Vec<&'static str>> {
    subsequence(NAMES, 0..=NAMES.len()).prop_shuffle()
}

fn keyed(item: impl Strategy<Value = Value>) -> impl Strategy<Value = Value> {
    let name = |(name, mut item): (&str, Value)| {
        item["name"] = name.into();
        item
    };
    (names(), vec(item, NAMES.len())).prop_map(move |(names, items)| names.into_iter().zip(items).map(name).collect())
}

/// Without the fields that are null or empty.
fn trimmed(value: &Value) -> Value {
    let filled = |(_, value): &(String, Value)| !(value.is_null() || *value == json!({}) || *value == json!([]));
    match value {
        Value::Object(fields) => {
            fields.iter().map(|(name, field)| (name.clone(), trimmed(field))).filter(filled).collect()
        }
        Value::Array(items) => items.iter().map(trimmed).collect(),
        _ => value.clone(),
    }
}

/// Pods made of so few names and values that any two overlap.
fn pod() -> impl Strategy<Value = Value> {
    let text = || proptest::option::of(select(NAMES));
    let map = || btree_map(select(NAMES), select(NAMES), 0..3);
    let env = keyed(text().prop_map(|value| json!({ "value": value })));
    let container =
        (text(), names(), env).prop_map(|(image, args, env)| json!({ "image": image, "args": args, "env": env }));
    (map(), names(), map(), keyed(container)).prop_map(|(labels, finalizers, selector, containers)| {
        trimmed(&json!({
            "metadata": { "labels": labels, "finalizers": finalizers },
            "spec": { "nodeSelector": selector, "containers": containers },
        }))
    })
}

/// A pod after a few writes by a few managers.
fn history() -> impl Strategy<Value = World> {
    vec((select(NAMES), any::<bool>(), pod()), 1..6).prop_map(|writes| {
        let mut world = World::new("v1", "Pod");
        for (manager, applies, pod) in writes {
            if applies {
                world.apply(manager, &pod, true).expect("a forced apply succeeds");
            } else {
                world.update(manager, &pod, None);
            }
        }
        world
    })
}

/// Any tree, made of the words that mean something to a patch.
fn junk() -> impl Strategy<Value = Value> {
    const WORDS: &str = "spec containers name metadata finalizers $patch replace delete $retainKeys \
        $setElementOrder/containers $deleteFromPrimitiveList/finalizers $setElementOrder . f:spec k:{} v:é é";
    let word = || select(WORDS.split(' ').collect::<Vec<_>>());
    let leaf = prop_oneof![Just(Value::Null), any::<i8>().prop_map(Value::from), word().prop_map(Value::from)];
    leaf.prop_recursive(4, 32, 3, move |inner| {
        prop_oneof![
            vec(inner.clone(), 0..3).prop_map(Value::from),
            btree_map(word(), inner, 0..4).prop_map(Value::from_iter)
        ]
    })
}

/// Follows FieldsV1 keys in the plainest way.
fn follow<'a>(object: &'a Value, path: &[String]) -> Option<&'a Value> {
    path.iter().try_fold(object, |value, key| match key.split_at(2) {
        ("f:", name) => value.get(name),
        (_, text) => {
            let wanted = json::parse(text.as_bytes()).ok()?;
            value.as_array()?.iter().find(|item| **item == wanted || item.is_object() && item["name"] == wanted["name"])
        }
    })
}

proptest! {
    #![proptest_config(Config { cases: 128, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_lone_applier_gets_exactly_its_last_configuration(configs in vec(pod(), 1..4)) {
        let mut world = World::new("v1", "Pod");
        for config in &configs {
            world.apply("a", config, false).unwrap();
            prop_assert_eq!(trimmed(world.object.as_ref().unwrap()), trimmed(&world.whole(config)));
        }
    }

    #[test]
    fn applying_again_changes_nothing(mut world in history(), config in pod()) {
        world.apply("a", &config, true).unwrap();
        let once = world.clone();
        world.apply("a", &config, false).unwrap();
        prop_assert_eq!((world.object, world.entries), (once.object, once.entries));
    }

    #[test]
    fn an_unforced_apply_changes_no_value_that_another_owns(before in history(), config in pod()) {
        let mut after = before.clone();
        let tracked = !before.entries.is_empty();
        if after.apply("newcomer", &config, false).is_ok() && tracked {
            for path in before.entries.iter().flat_map(paths) {
                let [old, new] = [&before, &after].map(|world| follow(world.object.as_ref().unwrap(), &path).unwrap());
                prop_assert!(old == new || old.is_object() || old.is_array() || old.is_null(), "{:?}", path);
            }
        }
    }

    #[test]
    fn whatever_is_owned_exists(world in history()) {
        for path in world.entries.iter().flat_map(paths) {
            prop_assert!(follow(world.object.as_ref().unwrap(), &path).is_some(), "{:?}", path);
        }
    }

    #[test]
    fn entries_keep_their_bytes_through_a_tree(world in history()) {
        for entry in &world.entries {
            prop_assert_eq!(&json::from_value::<Entry>(&json::to_value(entry).unwrap()).unwrap(), entry);
        }
    }

    #[test]
    fn equal_fields_may_be_left_out_of_an_update(world in history(), other in pod()) {
        let mut old = world.object.clone().unwrap();
        let mut new = old.clone();
        new["metadata"] = world.whole(&other)["metadata"].take();
        let track = |old: &Value, new: &Value| world.write("a", |it| it.track_update(Change::Trees { old, new }, world.entries.clone(), None));
        let whole = track(&old, &new);
        for tree in [&mut old, &mut new] {
            tree.as_object_mut().unwrap().remove("spec");
        }
        prop_assert_eq!(track(&old, &new), whole);
    }

    #[test]
    fn a_strategic_patch_without_directives_can_be_repeated(mut target in pod(), patch in pod()) {
        strategic_merge_patch(&mut target, patch.clone(), schema("v1", "Pod")).unwrap();
        let once = target.clone();
        strategic_merge_patch(&mut target, patch, schema("v1", "Pod")).unwrap();
        prop_assert_eq!(target, once);
    }

    #[test]
    fn junk_leaves_an_object_and_readable_entries(mut world in history(), junk in junk()) {
        let mut target = world.object.clone().unwrap();
        let _ = strategic_merge_patch(&mut target, json!({ "spec": junk, "metadata": junk }), schema("v1", "Pod"));
        let _ = strategic_merge_patch(&mut target, json!({ "spec": { "containers": junk } }), schema("v1", "Pod"));
        let _ = merge_patch(&mut target, junk.clone());
        let _ = json_patch(&mut target, junk.clone());
        let _ = world.apply("a", &json!({ "spec": junk }), true);
        let forged = world.entries.iter().map(|entry| Entry { fields_v1: Some(RawJson::from(&junk)), ..entry.clone() });
        world.update("b", &json!({ "spec": target["spec"] }), Some(forged.collect()));
        prop_assert!(target.is_object() && world.entries.iter().flat_map(paths).all(|path| !path.is_empty()));
    }
}
