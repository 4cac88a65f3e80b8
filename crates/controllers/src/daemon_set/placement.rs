//! Which nodes suit a DaemonSet, and how a pod is tied to one of them.

use std::collections::BTreeMap;

use coracle_api::Kind;
use coracle_api::apps::DaemonSet;
use coracle_api::core::{
    Node, NodeSelector, NodeSelectorRequirement, NodeSelectorTerm, Pod, PodSpec, Taint, Toleration,
};
use coracle_client::Entry;
use coracle_rules::{NodeRequirement, untolerated};

use crate::pods::PodState;
use crate::revisions::POD_LABEL;
use crate::templates::pod_from;

const NODE_NAME: &str = "metadata.name";
const GENERATION_ANNOTATION: &str = "deprecated.daemonset.template.generation";
const GENERATION_LABEL: &str = "pod-template-generation";

/// A daemon is part of its node, and stays through the node's troubles.
const TOLERATED: [(&str, &str); 6] = [
    ("node.kubernetes.io/not-ready", "NoExecute"),
    ("node.kubernetes.io/unreachable", "NoExecute"),
    ("node.kubernetes.io/disk-pressure", "NoSchedule"),
    ("node.kubernetes.io/memory-pressure", "NoSchedule"),
    ("node.kubernetes.io/pid-pressure", "NoSchedule"),
    ("node.kubernetes.io/unschedulable", "NoSchedule"),
];
const TOLERATED_ON_HOST_NETWORK: (&str, &str) = ("node.kubernetes.io/network-unavailable", "NoSchedule");

#[derive(PartialEq)]
pub struct Host {
    labels: BTreeMap<String, String>,
    taints: Vec<Taint>,
}

impl Host {
    pub fn of(node: &Node) -> Self {
        Self { labels: node.metadata.labels.clone(), taints: node.spec.taints.clone() }
    }
}

#[derive(PartialEq)]
pub struct Daemon {
    pub state: PodState,
    /// The node that it runs on or is meant for.
    pub node: String,
    pub is_bound: bool,
    pub has_failed: bool,
}

impl Daemon {
    /// Leaves out the pods of other controllers.
    pub fn of(pod: &Pod) -> Option<Self> {
        let mut owners = pod.metadata.owner_references.iter();
        if owners.any(|it| it.controller == Some(true) && it.kind != DaemonSet::RESOURCE.kind) {
            return None;
        }
        let is_bound = !pod.spec.node_name.is_empty();
        let node = if is_bound { &pod.spec.node_name } else { target(&pod.spec)? }.clone();
        Some(Self { state: PodState::of(pod), node, is_bound, has_failed: pod.status.phase == "Failed" })
    }
}

fn target(spec: &PodSpec) -> Option<&String> {
    let required = &spec.affinity.as_ref()?.node_affinity.as_ref()?.required_during_scheduling_ignored_during_execution;
    let mut fields = required.as_ref()?.node_selector_terms.iter().flat_map(|term| &term.match_fields);
    fields.find(|it| it.key == NODE_NAME && it.operator == "In")?.values.first()
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Suitability {
    Suitable,
    /// A pod that is there may stay, but no new one may come.
    Closed,
    Unsuitable,
}

/// The pod that a DaemonSet wants on its nodes.
pub struct Model {
    pod: Pod,
    requirement: NodeRequirement,
}

impl Model {
    pub fn new(set: &DaemonSet, hash: &str) -> Self {
        let mut pod = pod_from(&set.spec.template, set);
        let generation = set.metadata.annotations.get(GENERATION_ANNOTATION);
        pod.metadata.labels.extend(generation.map(|generation| (GENERATION_LABEL.into(), generation.clone())));
        pod.metadata.labels.insert(POD_LABEL.into(), hash.into());
        for (key, effect) in TOLERATED.into_iter().chain(pod.spec.host_network.then_some(TOLERATED_ON_HOST_NETWORK)) {
            let tolerations = &mut pod.spec.tolerations;
            tolerations.retain(|it| (&*it.key, &*it.operator, &*it.effect) != (key, "Exists", effect));
            tolerations.push(Toleration {
                key: key.into(),
                operator: "Exists".into(),
                effect: effect.into(),
                ..Default::default()
            });
        }
        Self { requirement: NodeRequirement::of(&pod.spec), pod }
    }

    pub fn suitability(&self, node: &Entry<Host>) -> Suitability {
        let (name, spec, Host { labels, taints }) = (node.key.name(), &self.pod.spec, &node.summary);
        let repels = |effect| untolerated(taints, &[effect], &spec.tolerations).next().is_some();
        if !["", name].contains(&&*spec.node_name) || !self.requirement.matches(name, labels) || repels("NoExecute") {
            Suitability::Unsuitable
        } else if repels("NoSchedule") {
            Suitability::Closed
        } else {
            Suitability::Suitable
        }
    }

    pub fn is_current(&self, pod: &Entry<Daemon>) -> bool {
        let agrees = |key| self.pod.metadata.labels.get(key).is_some_and(|it| pod.object.meta().label(key) == Some(it));
        agrees(POD_LABEL) || agrees(GENERATION_LABEL)
    }

    /// The scheduler binds the pod, so that it gets room by preemption like any other.
    pub fn for_node(&self, node: &str) -> Pod {
        let field = NodeSelectorRequirement { key: NODE_NAME.into(), operator: "In".into(), values: vec![node.into()] };
        let node_selector_terms = vec![NodeSelectorTerm { match_fields: vec![field], ..Default::default() }];
        let mut pod = self.pod.clone();
        let affinity = pod.spec.affinity.get_or_insert_default().node_affinity.get_or_insert_default();
        affinity.required_during_scheduling_ignored_during_execution =
            Some(NodeSelector { node_selector_terms }.into());
        pod
    }
}
