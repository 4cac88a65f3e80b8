use std::collections::BTreeMap;

use coracle_api::core::{Node, Pod};
use coracle_api::json;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::*;

/// A planner with a clock of its own, and the pods as the server would hold them.
struct World {
    planner: Planner,
    now: Instant,
    pods: BTreeMap<String, Pod>,
}

impl World {
    fn new() -> Self {
        Self { planner: Planner::default(), now: Instant::now(), pods: BTreeMap::new() }
    }

    /// A node with one label, `name`.
    fn node(&mut self, name: &str, cpu: u32, spec: Value) {
        let status = json!({"allocatable": {"cpu": cpu.to_string(), "memory": "4Gi", "pods": "10"}});
        let node = json!({"metadata": {"name": name, "labels": {"name": name}}, "spec": spec, "status": status});
        self.planner.observe_node(name, Some(&Offer::of(&json::from_value::<Node>(&node).unwrap())), self.now);
    }

    fn pod(&mut self, name: &str, cpu: u32, overrides: Value) {
        let containers = json!([{"resources": {"requests": {"cpu": cpu.to_string(), "memory": "0"}}}]);
        let mut spec = json!({"schedulerName": "default-scheduler", "containers": containers});
        spec.as_object_mut().unwrap().extend(overrides.as_object().unwrap().clone());
        self.put(json::from_value(&json!({"metadata": {"name": name}, "spec": spec})).unwrap());
    }

    fn put(&mut self, pod: Pod) {
        let (object, summary) = (Object::new(&pod), PodSummary::of(&pod));
        self.planner.observe_pod(&Key::of(&object), summary.as_ref().map(|summary| (&object, summary)), self.now);
        self.pods.insert(pod.metadata.name.clone(), pod);
    }

    fn edit(&mut self, name: &str, change: impl FnOnce(&mut Pod)) {
        let mut pod = self.pods[name].clone();
        change(&mut pod);
        self.put(pod);
    }

    fn delete(&mut self, name: &str) {
        self.pods.remove(name);
        self.planner.observe_pod(&Key::new("", name), None, self.now);
    }

    fn next(&mut self) -> Option<Decision> {
        self.planner.next(self.now)
    }

    /// Every decision that is due, as `pod -> node` or `pod: message`.
    fn plan(&mut self) -> Vec<String> {
        let describe = |Decision { pod, verdict }| match verdict {
            Verdict::Bind { node } => format!("{} -> {node}", pod.name()),
            Verdict::Unschedulable { message } => format!("{}: {message}", pod.name()),
        };
        std::iter::from_fn(|| self.next()).map(describe).collect()
    }

    fn plan_later(&mut self) -> Vec<String> {
        self.now += BACKOFF.longest;
        self.plan()
    }
}

const NOTHING: [&str; 0] = [];

fn taint(effect: &str) -> Value {
    json!({"taints": [{"key": "special", "effect": effect}]})
}

fn no_cpu(pod: &str) -> String {
    format!("{pod}: 0/1 nodes are available: 1 Insufficient cpu.")
}

#[test]
fn each_node_is_blamed_for_the_first_rule_that_it_fails() {
    let mut world = World::new();
    let port = json!([{"ports": [{"hostPort": 80}], "resources": {"requests": {"cpu": "2", "memory": "5Gi"}}}]);
    let elsewhere = json!({"matchFields": [{"key": "metadata.name", "operator": "NotIn", "values": ["shunned"]}]});
    let affinity = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [elsewhere]}});
    world.pod("p", 0, json!({"containers": port, "affinity": {"nodeAffinity": affinity}}));
    assert_eq!(world.plan(), ["p: no nodes available to schedule pods"]);

    world.pod("server", 0, json!({"containers": port, "nodeName": "serving"}));
    (0..10).for_each(|n| world.pod(&format!("filler-{n}"), 0, json!({"nodeName": "full"})));
    world.node("cordoned", 1, json!({"unschedulable": true}));
    world.node("tainted", 1, taint("NoSchedule"));
    world.node("evicting", 1, taint("NoExecute"));
    ["shunned", "serving", "full"].iter().for_each(|name| world.node(name, 1, json!({})));
    let message = "p: 0/6 nodes are available: 1 Insufficient cpu, 1 Insufficient memory, 1 Too many pods, \
        1 node(s) didn't have free ports for the requested pod ports, \
        1 node(s) didn't match Pod's node affinity/selector, 1 node(s) were unschedulable, \
        2 node(s) had untolerated taint(s).";
    assert_eq!(world.plan_later(), [message]);
}

#[test]
fn identical_pods_spread_evenly_whatever_they_request() {
    for (cpu, spec) in [(1, json!({})), (0, json!({})), (0, json!({"containers": [{}]}))] {
        let mut world = World::new();
        ["a", "b", "c"].iter().for_each(|name| world.node(name, 1000, json!({})));
        (0..9).for_each(|n| world.pod(&n.to_string(), cpu, spec.clone()));
        let nodes: String = world.plan().iter().filter_map(|line| line.chars().last()).collect();
        assert_eq!(nodes, "abcabcabc", "{cpu} {spec}");
    }
}

#[test]
fn preferences_outweigh_free_room() {
    let prefer = |name: &str| {
        let preference = json!({"matchExpressions": [{"key": "name", "operator": "In", "values": [name]}]});
        let preferred = json!([{"weight": 1, "preference": preference}]);
        json!({"affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}}})
    };
    for (spec, expected) in [
        (json!({}), "p -> large"),
        (prefer("small"), "p -> small"),
        (prefer("reluctant"), "p -> large"),
        (json!({"tolerations": [{"operator": "Exists"}]}), "p -> reluctant"),
        (json!({"nodeSelector": {"name": "reluctant"}}), "p -> reluctant"),
    ] {
        let mut world = World::new();
        world.node("small", 2, json!({}));
        world.node("large", 4, json!({}));
        world.node("reluctant", 8, taint("PreferNoSchedule"));
        world.pod("p", 1, spec);
        assert_eq!(world.plan(), [expected]);
    }
}

#[test]
fn higher_priority_goes_first_and_equals_in_order_of_arrival() {
    let mut world = World::new();
    world.node("n", 2, json!({}));
    for (name, priority) in [("z", 0), ("a", 0), ("urgent", 5)] {
        world.pod(name, 1, json!({"priority": priority}));
    }
    assert_eq!(world.plan(), ["urgent -> n", "z -> n", &no_cpu("a")]);
}

#[test]
fn pods_that_are_gated_or_another_schedulers_are_left_alone() {
    let mut world = World::new();
    world.node("n", 1, json!({}));
    world.pod("foreign", 1, json!({"schedulerName": "other"}));
    world.pod("gated", 1, json!({"schedulingGates": [{"name": "wait"}]}));
    assert_eq!(world.plan(), NOTHING);
    world.edit("foreign", |pod| pod.spec.node_name = "n".into());
    world.edit("gated", |pod| pod.spec.scheduling_gates.clear());
    assert_eq!(world.plan(), [no_cpu("gated")]);
}

#[test]
fn a_hard_constraint_without_a_rule_keeps_the_pod_pending() {
    let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": "name"}]});
    for (spec, expected) in [
        (json!({"affinity": {"podAffinity": required}}), "required pod affinity."),
        (json!({"affinity": {"podAntiAffinity": required}}), "required pod anti-affinity."),
        (json!({"topologySpreadConstraints": [{"whenUnsatisfiable": "DoNotSchedule"}]}), "with DoNotSchedule."),
        (json!({"topologySpreadConstraints": [{"whenUnsatisfiable": "ScheduleAnyway"}]}), "p -> n"),
        (json!({"volumes": [{"persistentVolumeClaim": {"claimName": "c"}}]}), "persistent volume claims."),
        (json!({"resourceClaims": [{"name": "gpu"}]}), "resource claims."),
    ] {
        let mut world = World::new();
        world.node("n", 1, json!({}));
        world.pod("p", 1, spec);
        let plan = world.plan().concat();
        assert!(plan.ends_with(expected), "{plan}");
    }
}

#[test]
fn a_waiting_pod_is_tried_again_only_for_what_could_help() {
    let waiting = || {
        let mut world = World::new();
        world.node("n", 3, json!({}));
        world.pod("large", 2, json!({"nodeName": "n"}));
        world.pod("idle", 0, json!({"nodeName": "n"}));
        world.pod("p", 2, json!({}));
        assert_eq!(world.plan(), [no_cpu("p")]);
        world
    };
    let helpful: [fn(&mut World); 6] = [
        |world| world.delete("large"),
        |world| world.edit("large", |pod| pod.status.phase = "Succeeded".into()),
        |world| world.pod("large", 1, json!({"nodeName": "n"})),
        |world| world.pod("p", 1, json!({})),
        |world| world.node("n", 4, json!({})),
        |world| world.node("new", 2, json!({})),
    ];
    for (case, change) in helpful.iter().enumerate() {
        let mut world = waiting();
        change(&mut world);
        assert!(world.plan().concat().starts_with("p -> n"), "case {case}");
    }
    let useless: [fn(&mut World); 5] = [
        |world| world.delete("idle"),
        |world| world.edit("large", |pod| pod.status.phase = "Running".into()),
        |world| world.edit("p", |pod| pod.status.message = "changed".into()),
        |world| world.pod("another", 1, json!({"nodeName": "n"})),
        |world| world.node("n", 3, taint("PreferNoSchedule")),
    ];
    for (case, change) in useless.iter().enumerate() {
        let mut world = waiting();
        change(&mut world);
        assert!(!world.planner.has_agenda(), "case {case}");
    }
}

#[test]
fn a_message_follows_its_cause_after_a_delay() {
    let mut world = World::new();
    world.node("n", 1, taint("NoSchedule"));
    world.pod("p", 2, json!({}));
    assert!(world.plan().concat().contains("taint"));
    world.node("n", 1, json!({}));
    assert_eq!(world.plan(), NOTHING);
    assert_eq!(world.plan_later(), [no_cpu("p")]);
    assert_eq!(world.planner.next_due(), None);
}

#[test]
fn a_failed_binding_holds_its_room_only_while_it_may_have_happened() {
    for (failure, at_once) in [(Failure::Refused, &["b -> n"][..]), (Failure::Unknown, &[])] {
        let mut world = World::new();
        world.node("n", 1, json!({}));
        world.pod("a", 1, json!({}));
        world.pod("b", 1, json!({}));
        let binding = world.next().unwrap();
        assert_eq!(world.plan(), [no_cpu("b")]);
        world.planner.observe_failure(&binding, failure, world.now);
        assert_eq!(world.plan(), at_once);
        assert_eq!(world.plan_later().last(), Some(&no_cpu("a")));
    }
}

#[test]
fn a_failed_report_is_made_again() {
    let mut world = World::new();
    world.node("n", 1, json!({}));
    world.pod("p", 2, json!({}));
    let report = world.next().unwrap();
    world.planner.observe_failure(&report, Failure::Unknown, world.now);
    assert_eq!(world.plan_later(), [no_cpu("p")]);
}

#[test]
fn a_failure_does_not_touch_a_later_pod_of_the_same_name() {
    let mut world = World::new();
    world.node("n", 1, json!({}));
    world.pod("p", 1, json!({}));
    let (binding, mut successor) = (world.next().unwrap(), world.pods["p"].clone());
    successor.metadata.uid = "second".into();
    world.delete("p");
    world.put(successor);
    assert_eq!(world.plan(), ["p -> n"]);
    world.planner.observe_failure(&binding, Failure::Refused, world.now);
    assert_eq!(world.plan_later(), NOTHING);
}

#[derive(Clone, Debug)]
enum Step {
    SetNode {
        name: u8,
        cpu: u32,
        tainted: bool,
    },
    RemoveNode(u8),
    AddPod {
        cpu: u32,
        tolerant: bool,
    },
    DeletePod(usize),
    Decide,
    /// Ends the oldest binding that is under way.
    Finish(Option<Failure>),
}

fn step() -> impl Strategy<Value = Step> {
    let failure = prop::option::weighted(0.3, prop::sample::select(&[Failure::Refused, Failure::Unknown]));
    prop_oneof![
        2 => (0..4u8, 0..6u32, any::<bool>()).prop_map(|(name, cpu, tainted)| Step::SetNode { name, cpu, tainted }),
        1 => (0..4u8).prop_map(Step::RemoveNode),
        4 => (1..4u32, any::<bool>()).prop_map(|(cpu, tolerant)| Step::AddPod { cpu, tolerant }),
        2 => any::<usize>().prop_map(Step::DeletePod),
        5 => Just(Step::Decide),
        3 => failure.prop_map(Step::Finish),
    ]
}

/// A world, and a naive account of it to hold the planner's decisions against.
struct Audit {
    world: World,
    /// Each node's CPUs, and whether it is tainted.
    nodes: BTreeMap<String, (u32, bool)>,
    under_way: Vec<Decision>,
}

impl Audit {
    fn node_of<'a>(&'a self, pod: &'a Pod) -> &'a str {
        match self.under_way.iter().find(|decision| decision.pod.name() == pod.metadata.name) {
            Some(Decision { verdict: Verdict::Bind { node }, .. }) => node,
            _ => &pod.spec.node_name,
        }
    }

    fn fits(&self, pod: &Pod, node: &str) -> bool {
        let cpu = |pod: &Pod| pod.spec.containers[0].resources.requests["cpu"].value();
        let used: i64 = self.world.pods.values().filter(|other| self.node_of(other) == node).map(cpu).sum();
        let (cpus, tainted) = self.nodes[node];
        used + cpu(pod) <= cpus.into() && !(tainted && pod.spec.tolerations.is_empty())
    }

    fn take(&mut self, number: usize, step: Step) {
        let world = &mut self.world;
        world.now += Duration::from_millis(200);
        match step {
            Step::SetNode { name, cpu, tainted } => {
                world.node(&name.to_string(), cpu, if tainted { taint("NoSchedule") } else { json!({}) });
                self.nodes.insert(name.to_string(), (cpu, tainted));
            }
            Step::RemoveNode(name) => {
                world.planner.observe_node(&name.to_string(), None, world.now);
                self.nodes.remove(&name.to_string());
            }
            Step::AddPod { cpu, tolerant } => {
                let spec = if tolerant { json!({"tolerations": [{"operator": "Exists"}]}) } else { json!({}) };
                world.pod(&format!("p{number}"), cpu, spec);
            }
            Step::DeletePod(index) => {
                let name = world.pods.keys().nth(index % world.pods.len().max(1)).cloned();
                world.delete(&name.unwrap_or_default());
            }
            Step::Decide => drop(self.decide()),
            Step::Finish(failure) => self.finish(failure),
        }
    }

    fn decide(&mut self) -> bool {
        let Some(decision) = self.world.next() else { return false };
        if let Verdict::Bind { node } = &decision.verdict {
            let pod = &self.world.pods[decision.pod.name()];
            assert!(self.node_of(pod).is_empty() && self.fits(pod, node), "{decision:?}");
            self.under_way.push(decision);
        }
        true
    }

    fn finish(&mut self, failure: Option<Failure>) {
        if self.under_way.is_empty() {
            return;
        }
        let decision = self.under_way.remove(0);
        match (failure, &decision.verdict) {
            (None, Verdict::Bind { node }) if self.world.pods.contains_key(decision.pod.name()) => {
                self.world.edit(decision.pod.name(), |pod| pod.spec.node_name = node.clone());
            }
            _ => self.world.planner.observe_failure(&decision, failure.unwrap_or(Failure::Refused), self.world.now),
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn no_node_is_overcommitted_and_no_pod_that_fits_is_left_waiting(steps in prop::collection::vec(step(), 0..80)) {
        let mut audit = Audit { world: World::new(), nodes: BTreeMap::new(), under_way: Vec::new() };
        steps.into_iter().enumerate().for_each(|(number, step)| audit.take(number, step));
        audit.world.now += BACKOFF.longest;
        while audit.decide() {}
        for pod in audit.world.pods.values().filter(|pod| audit.node_of(pod).is_empty()) {
            prop_assert!(!audit.nodes.keys().any(|node| audit.fits(pod, node)), "{} fits", pod.metadata.name);
        }
    }
}
