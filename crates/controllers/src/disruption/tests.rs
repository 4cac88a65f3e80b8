use coracle_api::core::Pod;
use coracle_api::policy::PodDisruptionBudgetStatus;
use serde_json::{Value, json};

use super::*;
use crate::testing::{NOW, World, ago};

/// Three pods that are ready, one that is not, and one that is being deleted.
fn world(spec: &Value) -> World {
    let mut world = World::default();
    world.add::<PodDisruptionBudget>(json!({"metadata": {"name": "b", "generation": 2}, "spec": spec}));
    for (name, ready, deleted) in [
        ("a", "True", None),
        ("b", "True", None),
        ("c", "True", None),
        ("d", "False", None),
        ("e", "True", Some(ago(0))),
    ] {
        let metadata =
            json!({"name": name, "deletionTimestamp": deleted, "ownerReferences": [{"uid": "x", "controller": true}]});
        world.add::<Pod>(json!({"metadata": metadata, "status": {"conditions": [{"type": "Ready", "status": ready}]}}));
    }
    world
}

fn next(world: &World, scale: Result<i32, &str>) -> Plan {
    let pods = world.claims("x", Selector::default(), PodState::of).controlled;
    plan::plan(&Observed { budget: world.get("b"), pods, scale: scale.map_err(String::from) }, *NOW)
}

fn status(world: &mut World, scale: Result<i32, &str>) -> PodDisruptionBudgetStatus {
    world.settle(|world| next(world, scale));
    world.get::<PodDisruptionBudget>("b").status
}

#[test]
fn what_is_healthy_beyond_the_desired_number_may_be_disrupted() {
    let cases = [
        (json!({"minAvailable": 2}), 0, [5, 2, 1], "SufficientPods"),
        (json!({"minAvailable": 4}), 0, [5, 4, 0], "InsufficientPods"),
        (json!({"minAvailable": "30%"}), 4, [4, 2, 1], "SufficientPods"),
        (json!({"maxUnavailable": 1}), 4, [4, 3, 0], "InsufficientPods"),
        (json!({"maxUnavailable": "30%"}), 4, [4, 2, 1], "SufficientPods"),
        (json!({"maxUnavailable": 9}), 4, [4, 0, 3], "SufficientPods"),
        (json!({"maxUnavailable": 1}), 0, [0, 0, 0], "InsufficientPods"),
    ];
    for (spec, scale, counts, reason) in cases {
        let it = status(&mut world(&spec), Ok(scale));
        assert_eq!([it.expected_pods, it.desired_healthy, it.disruptions_allowed], counts, "{spec}");
        assert_eq!((it.current_healthy, it.observed_generation, &*it.conditions[0].reason), (3, 2, reason));
    }
}

#[test]
fn a_granted_eviction_counts_until_its_pod_is_deleted_or_two_minutes_pass() {
    let mut world = world(&json!({"minAvailable": 1}));
    let granted = json!({"a": ago(100), "b": ago(120), "e": ago(0), "gone": ago(0)});
    world.patch::<PodDisruptionBudget>("b", json!({"status": {"disruptedPods": granted}}));
    let it = status(&mut world, Ok(0));
    assert_eq!((Vec::from_iter(it.disrupted_pods.into_keys()), it.disruptions_allowed), (vec!["a".to_owned()], 1));
    assert_eq!(next(&world, Ok(0)).wake_at, Some(NOW.plus_seconds(20)));
}

#[test]
fn nothing_may_be_disrupted_while_a_scale_cannot_be_read() {
    let mut world = world(&json!({"maxUnavailable": 2}));
    assert_eq!(status(&mut world, Ok(3)).disruptions_allowed, 2);
    let it = status(&mut world, Err("no scale"));
    assert_eq!((it.disruptions_allowed, &*it.conditions[0].reason), (0, "SyncFailed"));
}

#[test]
fn a_disruption_that_never_came_is_withdrawn() {
    for (reason, age, expected) in
        [("Preempted", 119, "True"), ("Preempted", 120, "False"), ("TerminationByKubelet", 120, "True")]
    {
        let mut world = World::default();
        let condition =
            json!({"type": "DisruptionTarget", "status": "True", "reason": reason, "lastTransitionTime": ago(age)});
        world.add::<Pod>(json!({"metadata": {"name": "p"}, "status": {"conditions": [condition]}}));
        world.settle(|world| stale::plan(world.get("p"), *NOW));
        assert_eq!(world.get::<Pod>("p").status.conditions[0].status, expected);
    }
}
