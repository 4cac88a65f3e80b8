mod config;
mod devices;
mod naive;
mod preemption;
mod queue;
mod rules;
mod topology;
mod volumes;

use std::collections::BTreeMap;
use std::time::Duration;

use coracle_api::core::{Node, Pod};
use coracle_api::{Described, json};
use serde_json::{Value, json};

use super::*;
use crate::Config;
use crate::cluster::Offer;
use crate::kin::Kindred;

const NOTHING: [&str; 0] = [];
const HOST: &str = "kubernetes.io/hostname";

/// A planner with a clock of its own, and the objects as the server would hold them.
struct World {
    planner: Planner,
    config: Config,
    kindred: Kindred,
    now: Instant,
    pods: BTreeMap<String, Pod>,
    nodes: BTreeMap<String, Node>,
}

fn parse<M: Described>(value: &Value) -> M {
    json::from_value(value).unwrap()
}

fn with(mut base: Value, overrides: &Value) -> Value {
    base.as_object_mut().unwrap().extend(overrides.as_object().unwrap().clone());
    base
}

impl World {
    fn new() -> Self {
        Self::configured(Config::default())
    }

    fn configured(config: Config) -> Self {
        let (kindred, pods, nodes) = Default::default();
        Self { planner: Planner::new(config.backoff), config, kindred, now: Instant::now(), pods, nodes }
    }

    /// A node with its name in the labels `name` and hostname, and what comes before a dash in `zone`.
    fn node(&mut self, name: &str, cpu: u32, spec: Value) {
        let mut labels = json!({"name": name, HOST: name});
        if let Some((zone, _)) = name.split_once('-') {
            labels["zone"] = zone.into();
        }
        let status = json!({"allocatable": {"cpu": cpu.to_string(), "memory": "4Gi", "pods": "10"}});
        self.put_node(parse(&json!({"metadata": {"name": name, "labels": labels}, "spec": spec, "status": status})));
    }

    fn nodes(&mut self, names: &[&str]) {
        names.iter().for_each(|name| self.node(name, 10, json!({})));
    }

    fn put_node(&mut self, node: Node) {
        self.planner.observe(|known| known.cluster.set_node(&node.metadata.name, Some(&Offer::of(&node))));
        self.nodes.insert(node.metadata.name.clone(), node);
    }

    fn edit_node(&mut self, name: &str, change: impl FnOnce(&mut Node)) {
        let mut node = self.nodes[name].clone();
        change(&mut node);
        self.put_node(node);
    }

    fn remove_node(&mut self, name: &str) {
        self.nodes.remove(name);
        self.planner.observe(|known| known.cluster.set_node(name, None));
    }

    /// A pod whose label `app` is its name up to a dash.
    fn pod(&mut self, name: &str, cpu: u32, overrides: Value) {
        let containers = json!([{"resources": {"requests": {"cpu": cpu.to_string(), "memory": "0"}}}]);
        let spec = with(json!({"schedulerName": "default-scheduler", "containers": containers}), &overrides);
        let metadata = json!({"name": name, "uid": name, "labels": {"app": name.split('-').next()}});
        self.put(parse(&json!({"metadata": metadata, "spec": spec})));
    }

    fn put(&mut self, pod: Pod) {
        let (object, summary) = (Object::new(&pod), PodSummary::of(&pod, &self.config, &self.kindred));
        self.planner.observe_pod(&Key::of(&object), summary.as_ref().map(|summary| (&object, summary)));
        self.pods.insert(pod.metadata.name.clone(), pod);
    }

    fn edit(&mut self, name: &str, change: impl FnOnce(&mut Pod)) {
        let mut pod = self.pods[name].clone();
        change(&mut pod);
        self.put(pod);
    }

    fn delete(&mut self, name: &str) {
        if let Some(pod) = self.pods.remove(name) {
            self.planner.observe_pod(&Key::new(&pod.metadata.namespace, name), None);
        }
    }

    /// The next decision, which is left under way.
    fn next(&mut self) -> Option<Decision> {
        while self.planner.next_due(self.now)? <= self.now {
            if let Some(decision) = self.planner.step(self.now) {
                return Some(decision);
            }
        }
        None
    }

    /// Every decision that is due, each of which succeeds.
    fn decide(&mut self) -> Vec<Decision> {
        let mut decisions = Vec::new();
        while let Some(decision) = self.next() {
            self.planner.observe_outcome(&decision, Ok(()), self.now);
            decisions.push(decision);
        }
        decisions
    }

    /// The same as `pod -> node`, `pod ~> node without victims` or `pod: message`.
    fn plan(&mut self) -> Vec<String> {
        self.decide().iter().map(describe).collect()
    }

    fn plan_later(&mut self) -> Vec<String> {
        self.now += Duration::from_secs(10);
        self.plan()
    }

    /// How many pods go to each node.
    fn place(&mut self) -> BTreeMap<String, usize> {
        let mut counts = BTreeMap::new();
        for line in self.plan() {
            *counts.entry(line.split_once(" -> ").map_or("nowhere", |(_, node)| node).into()).or_default() += 1;
        }
        counts
    }

    fn is_idle(&self) -> bool {
        self.planner.next_due(self.now).is_none()
    }
}

fn describe(Decision { pod, verdict, .. }: &Decision) -> String {
    match verdict {
        Verdict::Bind { node, .. } => format!("{} -> {node}", pod.name()),
        Verdict::Prepare { node, writes } => {
            format!(
                "{} on {node} writing {}",
                pod.name(),
                Vec::from_iter(writes.iter().map(volumes::describe)).join(" ")
            )
        }
        Verdict::Unschedulable { remedy: Remedy::Nominate { node, victims }, .. } => {
            let mut victims: Vec<_> = victims.iter().map(Object::name).collect();
            victims.sort();
            format!("{} ~> {node} without {victims:?}", pod.name()).replace('"', "")
        }
        Verdict::Unschedulable { message, .. } => {
            format!("{}: {}", pod.name(), message.split(" preemption").next().unwrap())
        }
    }
}

fn taint(effect: &str) -> Value {
    json!({"taints": [{"key": "special", "effect": effect}]})
}

fn no_cpu(pod: &str) -> String {
    format!("{pod}: 0/1 nodes are available: 1 Insufficient cpu.")
}

fn term(app: &str, key: &str) -> Value {
    json!({"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": key})
}

/// `kind` is `podAffinity` or `podAntiAffinity`.
fn required(kind: &str, term: Value) -> Value {
    json!({"affinity": {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}})
}

fn spread(app: &str, key: &str, overrides: Value) -> Value {
    let constraint = with(term(app, key), &json!({"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}));
    json!({"topologySpreadConstraints": [with(constraint, &overrides)]})
}
