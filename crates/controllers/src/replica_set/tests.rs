use coracle_api::core::Pod;
use serde_json::{Value, json};

use super::*;
use crate::plan::Note;
use crate::testing::{NOW, World, ago, object, outline};

const STATUS: &str = "update replicasets/web/status";

fn world(replicas: i32) -> World {
    let mut world = World::default();
    let template = json!({"metadata": {"labels": {"app": "web", "extra": "x"}, "annotations": {"note": "y"}}});
    let spec = json!({"replicas": replicas, "template": template});
    world.add::<ReplicaSet>(json!({"metadata": {"name": "web", "generation": 1}, "spec": spec}));
    world
}

fn add_pod(world: &mut World, name: &str, app: &str, controller: Option<&str>, status: Value) {
    let owners = Vec::from_iter(controller.map(|uid| json!({"name": uid, "uid": uid, "controller": true})));
    let metadata = json!({"name": name, "labels": {"app": app}, "ownerReferences": owners});
    world.add::<Pod>(json!({"metadata": metadata, "status": status}));
}

fn ready_since(seconds: i64) -> Value {
    json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": ago(seconds)}]})
}

fn observe(world: &World) -> Observed<ReplicaSet> {
    Observed::new(world.get("web"), world.claims("web", "app=web".parse().unwrap(), PodState::of))
}

fn next(world: &World) -> Plan {
    plan::plan(&observe(world), Vec::new, *NOW)
}

#[test]
fn pods_are_created_in_doubling_batches_up_to_a_burst() {
    let batches = |replicas| Vec::from_iter(next(&world(replicas)).stages.split_last().unwrap().1.iter().map(Vec::len));
    assert_eq!(batches(1), [1]);
    assert_eq!(batches(10), [1, 2, 4, 3]);
    assert_eq!(batches(i32::MAX).iter().sum::<usize>(), 500);
}

#[test]
fn a_pod_is_made_from_the_template_and_replaces_one_that_finished() {
    let mut world = world(1);
    add_pod(&mut world, "failed", "web", Some("web"), json!({"phase": "Failed"}));
    assert_eq!(world.settle(next), [format!("create pods; {STATUS}"), STATUS.into()]);
    let pod = world.get::<Pod>("web-1").metadata;
    assert_eq!((pod.labels.len(), &*pod.annotations["note"], &*pod.owner_references[0].kind), (2, "y", "ReplicaSet"));
}

#[test]
fn orphans_are_adopted_and_strays_released_before_pods_are_counted() {
    let mut world = world(1);
    add_pod(&mut world, "orphan", "web", None, json!({}));
    add_pod(&mut world, "stray", "db", Some("web"), json!({}));
    add_pod(&mut world, "taken", "web", Some("other"), json!({}));
    assert_eq!(
        world.settle(next),
        ["owners pods/stray []; confirm replicasets/web; owners pods/orphan [web!]", STATUS]
    );
}

#[test]
fn a_set_that_is_being_deleted_neither_adopts_nor_creates() {
    let mut world = world(2);
    add_pod(&mut world, "orphan", "web", None, json!({}));
    world.edit("web", |set: &mut ReplicaSet| set.metadata.deletion_timestamp = Some(*NOW));
    assert_eq!(world.settle(next), [STATUS]);
}

#[test]
fn a_pod_is_available_once_it_has_been_ready_for_long_enough() {
    let mut world = world(3);
    world.edit("web", |set: &mut ReplicaSet| set.spec.min_ready_seconds = 10);
    for (name, status) in [("a", ready_since(10)), ("b", ready_since(3)), ("c", json!({}))] {
        add_pod(&mut world, name, "web", Some("web"), status);
    }
    world.settle(next);
    let status = world.get::<ReplicaSet>("web").status;
    assert_eq!([status.replicas, status.ready_replicas, status.available_replicas], [3, 2, 1]);
    assert_eq!((status.fully_labeled_replicas, status.observed_generation), (0, 1));
    assert_eq!(next(&world).wake_at, Some(NOW.plus_seconds(7)));
}

#[test]
fn a_failure_is_shown_once_and_cleared_by_success() {
    let mut world = world(1);
    let report = |error: &'static str| {
        let failure = Failure { note: Some(Note::new("FailedCreate", "")), error: error.into() };
        move |world: &World| plan::report(&observe(world), &failure, *NOW)
    };
    assert_eq!(world.settle(report("web-a exceeds the quota")), [STATUS]);
    assert_eq!(world.settle(report("web-b exceeds the quota")), [""; 0]);
    assert_eq!(world.get::<ReplicaSet>("web").status.conditions[0].message, "web-a exceeds the quota");
    world.settle(next);
    assert_eq!(world.get::<ReplicaSet>("web").status.conditions, []);
}

#[test]
fn only_the_surplus_is_deleted() {
    let mut world = world(1);
    add_pod(&mut world, "a", "web", Some("web"), ready_since(5));
    add_pod(&mut world, "b", "web", Some("web"), json!({}));
    assert_eq!(outline(&next(&world)), format!("delete pods/b; {STATUS}"));
}

#[test]
fn the_pods_least_worth_keeping_go_first() {
    type Change = fn(&mut Pod);
    let cases: [(&str, Change); 10] = [
        ("unscheduled", |pod| pod.spec.node_name.clear()),
        ("pending", |pod| pod.status.phase = "Pending".into()),
        ("unready", |pod| pod.status.conditions.clear()),
        ("cheap", |pod| pod.metadata.annotations = cost("-1")),
        ("crowded", |pod| pod.spec.node_name = "shared".into()),
        ("newly-ready", |pod| pod.status.conditions[0].last_transition_time = Some(*NOW)),
        ("restarted", |pod| pod.status.container_statuses.push_mut(Default::default()).restart_count = 1),
        ("young", |pod| pod.metadata.creation_timestamp = Some(NOW.plus_seconds(-200))),
        ("plain", |_| ()),
        ("costly", |pod| pod.metadata.annotations = cost("1")),
    ];
    fn cost(value: &str) -> std::collections::BTreeMap<String, String> {
        [("controller.kubernetes.io/pod-deletion-cost".into(), value.into())].into()
    }
    let pods = cases.map(|(name, change)| {
        let metadata = json!({"name": name, "creationTimestamp": ago(1000)});
        let pod = json!({"metadata": metadata, "spec": {"nodeName": name}, "status": ready_since(100)});
        let mut pod: Pod = object::<Pod>(pod).decode().unwrap();
        change(&mut pod);
        Object::new(&pod)
    });
    let cousin = object::<Pod>(json!({"spec": {"nodeName": "shared"}}));
    let order = victims::in_order(pods.iter().rev(), &[cousin], *NOW);
    assert_eq!(order.iter().map(|pod| pod.name()).collect::<Vec<_>>(), cases.map(|(name, _)| name));
}

#[test]
fn a_replication_controller_is_planned_in_the_same_way() {
    let mut world = World::default();
    let spec = json!({"replicas": 2, "template": {"metadata": {"labels": {"app": "web"}}}});
    world.add::<ReplicationController>(json!({"metadata": {"name": "web"}, "spec": spec}));
    world.settle(|world| {
        let pods = world.claims("web", "app=web".parse().unwrap(), PodState::of);
        plan::plan(&Observed::<ReplicationController>::new(world.get("web"), pods), Vec::new, *NOW)
    });
    assert_eq!(world.get::<ReplicationController>("web").status.fully_labeled_replicas, 2);
    assert_eq!(world.get::<Pod>("web-2").metadata.owner_references[0].kind, "ReplicationController");
}
