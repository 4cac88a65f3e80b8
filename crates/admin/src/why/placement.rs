//! Which rule keeps a pod off which nodes, and by how much.
//!
//! A scheduler's message only counts nodes. So the rules that need no more than the node are applied again here, in
//! the scheduler's order. The nodes that pass them are put down to the other rules that the message names.

use std::collections::BTreeMap;

use coracle_api::Quantity;
use coracle_api::core::{Node, Pod, Taint};
use coracle_rules::{HostPort, NodeRequirement, Resources, Shortage, tolerates, untolerated};

use super::evidence::Load;
use super::finding::some_of;
use super::{Evidence, Finding};

/// A phrase of the scheduler's, what it means, and the fix.
const OTHER_RULES: [[&str; 3]; 12] = [
    ["match pod affinity", "its pod affinity", "Start the pods that it requires, or make the term a preference."],
    ["match pod anti-affinity", "its pod anti-affinity", "Add nodes in more domains, or make the term a preference."],
    [
        "existing pods anti-affinity",
        "the anti-affinity of pods there",
        "Add nodes in more domains, or change its labels.",
    ],
    ["topology spread", "its topology spread", "Add room in the emptiest domain, label the nodes, or raise maxSkew."],
    ["resourceclaim", "its resource claims", "Create the claim, or free the node that it is allocated on."],
    ["allocate", "its resource claims", "Free or add matching devices, or ask for fewer."],
    ["PersistentVolume's node affinity", "the place of its volume", "Make room on a node that can reach the volume."],
    ["volume zone", "the zone of its volume", "Add a node in that zone."],
    ["volumes to bind", "the lack of a volume for its claim", "Create one there, or let the class provision there."],
    ["free storage", "its driver's capacity", "Free storage there, or ask for less."],
    ["max volume count", "the limit on attached volumes", "Add a node, or move pods with volumes away."],
    ["ReadWriteOncePod", "another pod's hold on its claim", "Delete that pod."],
];

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Rule<'a> {
    Cordon,
    Taint(String),
    Selector,
    Port,
    Room(&'a str),
    Other,
}

/// A node that a rule rejects.
struct Rejected<'a> {
    node: &'a str,
    shortage: Option<Shortage<'a>>,
    port_holder: Option<&'a str>,
}

pub fn examine(pod: &Pod, message: &str, evidence: &Evidence) -> Finding {
    let (requests, empty) = (Resources::requested_by(pod), Load::default());
    let mut rejections = BTreeMap::<_, Vec<_>>::new();
    for node in &evidence.nodes {
        for (rule, rejected) in judge(pod, &requests, node, evidence.loads.get(&node.metadata.name).unwrap_or(&empty)) {
            rejections.entry(rule).or_default().push(rejected);
        }
    }
    let finding = Finding::trouble("fits no node.").detail(format!("The scheduler says: {message}"));
    if evidence.nodes.is_empty() && evidence.gaps.is_empty() {
        return finding.fix("Add a node.");
    }
    finding.because_of(rejections.iter().flat_map(|(rule, nodes)| explain(pod, message, rule, nodes)))
}

fn judge<'a>(pod: &Pod, requests: &'a Resources, node: &'a Node, load: &'a Load) -> Vec<(Rule<'a>, Rejected<'a>)> {
    let (spec, rejected) = (&pod.spec, || Rejected { node: &node.metadata.name, shortage: None, port_holder: None });
    let cordon =
        Taint { key: "node.kubernetes.io/unschedulable".into(), effect: "NoSchedule".into(), ..Taint::default() };
    let ports = HostPort::of(spec);
    if node.spec.unschedulable && !spec.tolerations.iter().any(|toleration| tolerates(toleration, &cordon)) {
        vec![(Rule::Cordon, rejected())]
    } else if let Some(taint) = untolerated(&node.spec.taints, &["NoSchedule", "NoExecute"], &spec.tolerations).next() {
        let equals = if taint.value.is_empty() { "" } else { "=" };
        vec![(Rule::Taint(format!("{}{equals}{}:{}", taint.key, taint.value, taint.effect)), rejected())]
    } else if !NodeRequirement::of(spec).matches(&node.metadata.name, &node.metadata.labels) {
        vec![(Rule::Selector, rejected())]
    } else if let Some((_, holder)) =
        load.ports.iter().find(|(taken, _)| ports.iter().any(|it| it.conflicts_with(taken)))
    {
        vec![(Rule::Port, Rejected { port_holder: Some(holder), ..rejected() })]
    } else {
        let allocatable = Resources::from(&node.status.allocatable);
        let short = requests.shortages(&load.requests, &allocatable);
        let short: Vec<_> =
            short.map(|it| (Rule::Room(it.resource), Rejected { shortage: Some(it), ..rejected() })).collect();
        if short.is_empty() { vec![(Rule::Other, rejected())] } else { short }
    }
}

fn explain(pod: &Pod, message: &str, rule: &Rule, nodes: &[Rejected]) -> Vec<Finding> {
    let names = some_of(&Vec::from_iter(nodes.iter().map(|it| it.node)));
    let on = |what: &str| Finding::trouble(format!("On {names}: {what}."));
    vec![match rule {
        Rule::Cordon => on("cordoned").fix("Uncordon one."),
        Rule::Taint(taint) => {
            on(&format!("the taint {taint}")).fix("Give the pod a toleration for it, or remove the taint.")
        }
        Rule::Selector => {
            on(&format!("no match for {}", requirement(pod))).fix("Label a node to match, or loosen the requirement.")
        }
        Rule::Port => on(&format!(
            "its host port is held by {}",
            some_of(&Vec::from_iter(nodes.iter().flat_map(|it| it.port_holder)))
        ))
        .fix("Choose another hostPort, use a Service, or add a node."),
        Rule::Room("pods") => on("no more pods are allowed").fix("Remove pods there, or add a node."),
        Rule::Room(resource) => shortfall(on(&format!("too little {resource}")), nodes),
        Rule::Other => {
            let named = OTHER_RULES.iter().filter(|[phrase, ..]| message.contains(phrase));
            return named
                .map(|[_, what, fix]| on(&format!("there is room, but {what} rules it out")).fix(*fix))
                .collect();
        }
    }]
}

fn requirement(pod: &Pod) -> String {
    let selector = pod.spec.node_selector.iter().map(|(key, value)| format!("{key}={value}"));
    let affinity = pod.spec.affinity.iter().flat_map(|affinity| &affinity.node_affinity);
    let terms = affinity
        .flat_map(|it| &it.required_during_scheduling_ignored_during_execution)
        .flat_map(|it| &it.node_selector_terms);
    let terms = terms.map(|term| {
        let parts = term.match_expressions.iter().chain(&term.match_fields);
        Vec::from_iter(
            parts.map(|it| format!("{} {} {}", it.key, it.operator, it.values.join(",")).trim_end().to_owned()),
        )
        .join(" and ")
    });
    let alternatives = Some(Vec::from_iter(terms).join(", or ")).filter(|text| !text.is_empty());
    Vec::from_iter(selector.chain(alternatives)).join(" and ")
}

fn shortfall(finding: Finding, nodes: &[Rejected]) -> Finding {
    let free = |short: &Shortage| short.capacity.saturating_sub(short.used).max(0);
    let nearest =
        nodes.iter().rev().filter_map(|it| Some((it.node, it.shortage?))).max_by_key(|(_, short)| free(short));
    let Some((node, short)) = nearest else { return finding };
    let [requested, free, capacity, missing] =
        [short.requested, free(&short), short.capacity, short.requested - free(&short)].map(|amount| {
            match short.resource {
                "cpu" => Quantity::from_millis(amount),
                name if name.contains('/') => Quantity::from_units(amount),
                _ => Quantity::from_bytes(amount),
            }
        });
    let less = if free.is_zero() { String::new() } else { format!("Request at most {free}. Or ") };
    let more = if short.requested > short.capacity {
        "add a node that has enough".into()
    } else {
        format!("free {missing} there")
    };
    finding
        .detail(format!(
            "It requests {requested}. The most is free on {node}: {free} of {capacity}, which is {missing} short."
        ))
        .fix(if less.is_empty() { format!("You could {more}.") } else { format!("{less}{more}.") })
}
