use coracle_api::Object;
use coracle_api::apps::ControllerRevision;
use coracle_api::core::{Node, Pod};
use serde_json::{Value, json};

use super::*;
use crate::testing::{NOW, World, entry, merged};

struct Scenario {
    world: World,
    streaks: Streaks,
}

fn next(world: &World, streaks: &Streaks) -> Plan {
    let selector = || "app=d".parse().unwrap();
    let observed = Observed {
        set: world.get("d"),
        pods: world.claims("d", selector(), |pod| Daemon::of(pod).unwrap()),
        nodes: world.all::<Node>().iter().map(|node| entry(&Object::new(node), Host::of(node))).collect(),
        revisions: world.claims("d", selector(), |_: &ControllerRevision| ()),
        has_revision: &|_| false,
        retry_at: &|node| streaks.retry_at("d", node, *NOW),
    };
    plan::plan(&observed, *NOW).unwrap()
}

fn rolling(unavailable: impl Into<Value>, surge: impl Into<Value>) -> Value {
    json!({"updateStrategy": {"rollingUpdate": {"maxUnavailable": unavailable.into(), "maxSurge": surge.into()}}})
}

impl Scenario {
    /// Three nodes with a ready pod each, whose image is `a`.
    fn running(spec: Value) -> Self {
        let mut world = World::default();
        let spec = merged(json!({"template": {"metadata": {"labels": {"app": "d"}}}}), spec);
        world.add::<DaemonSet>(json!({"metadata": {"name": "d"}, "spec": spec}));
        ["x", "y", "z"].iter().for_each(|name| world.add::<Node>(json!({"metadata": {"name": name}})));
        let mut scenario = Self { world, streaks: Streaks::default() };
        scenario.set_image("a").run();
        scenario
    }

    fn set_image(&mut self, image: &str) -> &mut Self {
        self.world.patch::<DaemonSet>("d", json!({"spec": {"template": {"spec": {"containers": [{"image": image}]}}}}));
        self
    }

    /// The images on each node once there is nothing to do, as in `ab|a|`.
    fn step(&mut self) -> String {
        self.world.settle(|world| next(world, &self.streaks));
        let pods = self.world.all::<Pod>();
        let on = |node| pods.iter().filter(move |pod| Daemon::of(pod).unwrap().node == node);
        ["x", "y", "z"].map(|node| String::from_iter(on(node).map(|pod| &*pod.spec.containers[0].image))).join("|")
    }

    fn report(&mut self, pod: &str, ready: &str) {
        self.world.patch::<Pod>(pod, json!({"status": {"conditions": [{"type": "Ready", "status": ready}]}}));
    }

    /// The steps, between which all pods become ready.
    fn run(&mut self) -> Vec<String> {
        let mut steps = Vec::new();
        loop {
            let step = self.step();
            if steps.last() == Some(&step) {
                return steps;
            }
            steps.push(step);
            self.world.all::<Pod>().iter().for_each(|pod| self.report(&pod.metadata.name, "True"));
        }
    }
}

#[test]
fn a_pod_stays_and_comes_as_the_taints_of_its_node_allow() {
    let cases = [
        ("mine", "PreferNoSchedule", "a|a|a", "a|a|a", 0),
        ("mine", "NoSchedule", "a|a|a", "|a|a", 1),
        ("mine", "NoExecute", "|a|a", "|a|a", 0),
        ("node.kubernetes.io/unreachable", "NoExecute", "a|a|a", "a|a|a", 0),
        ("node.kubernetes.io/unschedulable", "NoSchedule", "a|a|a", "a|a|a", 0),
    ];
    for (key, effect, stays, comes, misscheduled) in cases {
        let mut set = Scenario::running(json!({}));
        set.world.patch::<Node>("x", json!({"spec": {"taints": [{"key": key, "effect": effect}]}}));
        assert_eq!((&*set.step(), set.world.get::<DaemonSet>("d").status.number_misscheduled), (stays, misscheduled));
        set.world.all::<Pod>().iter().for_each(|pod| set.world.remove::<Pod>(&pod.metadata.name));
        assert_eq!(set.step(), comes, "{key} {effect}");
    }
}

#[test]
fn pods_follow_the_labels_and_the_existence_of_nodes() {
    let mut set = Scenario::running(json!({"template": {"spec": {"nodeSelector": {"disk": "ssd"}}}}));
    set.world.patch::<Node>("y", json!({"metadata": {"labels": {"disk": "ssd"}}}));
    assert_eq!(set.run(), ["|a|"]);
    let status = set.world.get::<DaemonSet>("d").status;
    assert_eq!([status.desired_number_scheduled, status.updated_number_scheduled, status.number_available], [1; 3]);
    set.world.remove::<Node>("y");
    assert_eq!(set.step(), "||");
}

#[test]
fn an_update_keeps_within_its_budget() {
    let cases: [(Value, &[&str]); 5] = [
        (rolling(1, 0), &["b|a|a", "b|b|a", "b|b|b"]),
        (rolling("50%", 0), &["b|b|a", "b|b|b"]),
        (rolling(0, 1), &["ab|a|a", "b|ab|a", "b|b|ab", "b|b|b"]),
        (rolling(0, "100%"), &["ab|ab|ab", "b|b|b"]),
        (json!({"updateStrategy": {"type": "OnDelete"}}), &["a|a|a"]),
    ];
    for (strategy, expected) in cases {
        assert_eq!(Scenario::running(strategy).set_image("b").run(), expected);
    }
}

#[test]
fn an_old_pod_that_is_down_is_replaced_first() {
    for (strategy, expected) in [(rolling(1, 0), "a|a|b"), (rolling(0, 1), "ab|a|b")] {
        let mut set = Scenario::running(strategy);
        set.report("d-4", "False");
        assert_eq!(set.set_image("b").step(), expected);
    }
}

#[test]
fn a_rollback_leaves_the_pods_that_were_never_updated() {
    let mut set = Scenario::running(rolling(1, 0));
    set.set_image("b").step();
    assert_eq!(set.set_image("a").run(), ["a|a|a"]);
    assert!(set.world.find::<Pod>("d-3").is_some() && set.world.find::<Pod>("d-4").is_some());
}

#[test]
fn of_two_pods_on_a_node_the_bound_one_stays() {
    let mut set = Scenario::running(json!({}));
    let pod = json!({"nodeName": "x", "containers": [{"image": "found"}]});
    set.world.add::<Pod>(json!({"metadata": {"name": "found", "labels": {"app": "d"}}, "spec": pod}));
    assert_eq!(set.step(), "found|a|a");
}

#[test]
fn pods_that_keep_failing_on_a_node_are_replaced_ever_more_slowly() {
    let mut set = Scenario::running(json!({}));
    set.world.patch::<Pod>("d-2", json!({"status": {"phase": "Failed"}}));
    let delays = [(); 13].map(|()| {
        set.streaks.note("d", "x", *NOW);
        next(&set.world, &set.streaks).wake_at.map_or(0, |due| due.seconds() - NOW.seconds())
    });
    assert_eq!(delays, [0, 1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 900, 900]);
    assert_eq!((&*set.step(), set.world.find::<Pod>("d-2").is_some()), ("a|a|a", true));
    set.streaks.note("d", "x", NOW.plus_seconds(1800));
    assert_eq!((&*set.step(), set.world.find::<Pod>("d-2").is_some()), ("a|a|a", false));
}
