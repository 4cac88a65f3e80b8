//! Holds the planner against the rules written as plainly as they can be, on random histories of a small cluster.

use coracle_api::core::{Container, PodAffinityTerm, TopologySpreadConstraint};
use coracle_api::meta::LabelSelector;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use proptest::{option, sample};

use super::*;

#[derive(Clone, Debug)]
enum Step {
    SetNode(&'static str, u32, Value),
    Rezone(&'static str, &'static str),
    RemoveNode(&'static str),
    AddPod {
        app: &'static str,
        cpu: u32,
        spec: Value,
    },
    Relabel(usize, &'static str),
    DeletePod(usize),
    Decide,
    /// Ends the oldest decision that is under way.
    Finish(Option<Failure>),
}

fn step() -> impl Strategy<Value = Step> {
    let node = || sample::select(&["a-1", "a-2", "b-1", "b-2", "c-1", "zoneless"]);
    let (app, key) = (|| sample::select(&["web", "db", "cache"]), || sample::select(&["zone", HOST]));
    let node_spec =
        sample::select(vec![json!({}), json!({}), json!({}), taint("NoSchedule"), json!({"unschedulable": true})]);
    // Each shape of selector and of reach is filed in another way.
    let selector = move || {
        (app(), app(), 0..8).prop_map(|(app, other, shape)| match shape {
            0 => json!({"matchExpressions": [{"key": "app", "operator": "In", "values": [app, other]}]}),
            1 => json!({"matchExpressions": [{"key": "app", "operator": "NotIn", "values": [app]}]}),
            2 => json!({"matchExpressions": [{"key": "app", "operator": "Exists"}], "matchLabels": {"app": app}}),
            _ => json!({"matchLabels": {"app": app}}),
        })
    };
    let terms = |share| {
        let reach = sample::select(vec![json!({}), json!({"namespaceSelector": {}}), json!({"namespaces": ["", "x"]})]);
        let term = (selector(), key(), reach)
            .prop_map(|(selector, key, reach)| with(json!({"labelSelector": selector, "topologyKey": key}), &reach));
        option::weighted(share, prop::collection::vec(term, 1..3))
    };
    let policy = || sample::select(&["Honor", "Ignore"]);
    let constraint = (selector(), key(), 1..3, option::of(1..4), policy(), policy()).prop_map(|(selector, key, skew, least, affinity, taints)| {
        let rest = json!({"maxSkew": skew, "minDomains": least, "nodeAffinityPolicy": affinity, "nodeTaintsPolicy": taints});
        spread("", key, with(rest, &json!({"labelSelector": selector})))["topologySpreadConstraints"][0].clone()
    });
    let extra = sample::select(vec![
        json!({}),
        json!({"priority": 1}),
        json!({"priority": 2}),
        json!({"tolerations": [{"operator": "Exists"}]}),
        json!({"nodeSelector": {"zone": "a"}}),
        json!({"containers": [{"ports": [{"hostPort": 80}]}]}),
    ]);
    let spec = (terms(0.2), terms(0.3), prop::collection::vec(constraint, 0..3), extra).prop_map(
        |(near, far, spread, extra)| {
            let required = |terms| json!({"requiredDuringSchedulingIgnoredDuringExecution": terms});
            let affinity = json!({"podAffinity": required(near), "podAntiAffinity": required(far)});
            with(json!({"affinity": affinity, "topologySpreadConstraints": spread}), &extra)
        },
    );
    let failure = option::weighted(0.2, sample::select(&[Failure::Refused, Failure::Unknown]));
    prop_oneof![
        4 => (node(), 0..6u32, node_spec).prop_map(|(name, cpu, spec)| Step::SetNode(name, cpu, spec)),
        1 => (node(), sample::select(&["a", "b"])).prop_map(|(name, zone)| Step::Rezone(name, zone)),
        1 => node().prop_map(Step::RemoveNode),
        8 => (app(), 0..3u32, spec).prop_map(|(app, cpu, spec)| Step::AddPod { app, cpu, spec }),
        1 => (any::<usize>(), app()).prop_map(|(pod, app)| Step::Relabel(pod, app)),
        2 => any::<usize>().prop_map(Step::DeletePod),
        12 => Just(Step::Decide),
        10 => failure.prop_map(Step::Finish),
    ]
}

/// The nodes, and each placed pod with its node.
struct Naive<'a> {
    nodes: &'a BTreeMap<String, Node>,
    placed: Vec<(&'a Pod, &'a Node)>,
}

fn selects(selector: &Option<Box<LabelSelector>>, pod: &Pod) -> bool {
    let (selector, app) = (selector.as_ref().unwrap(), &pod.metadata.labels["app"]);
    selector.match_labels.values().all(|wanted| wanted == app)
        && selector.match_expressions.iter().all(|it| it.values.contains(app) == (it.operator == "In"))
}

fn domain<'a>(node: &'a Node, key: &str) -> Option<&'a String> {
    node.metadata.labels.get(key)
}

fn are_together(one: &Node, other: &Node, key: &str) -> bool {
    domain(one, key).is_some() && domain(one, key) == domain(other, key)
}

fn near(pod: &Pod) -> &[PodAffinityTerm] {
    &pod.spec
        .affinity
        .as_ref()
        .unwrap()
        .pod_affinity
        .as_ref()
        .unwrap()
        .required_during_scheduling_ignored_during_execution
}

fn far(pod: &Pod) -> &[PodAffinityTerm] {
    &pod.spec
        .affinity
        .as_ref()
        .unwrap()
        .pod_anti_affinity
        .as_ref()
        .unwrap()
        .required_during_scheduling_ignored_during_execution
}

fn is_selected(pod: &Pod, node: &Node) -> bool {
    pod.spec.node_selector.iter().all(|(key, value)| domain(node, key) == Some(value))
}

impl Naive<'_> {
    fn fits(&self, pod: &Pod, node: &Node) -> bool {
        let here =
            || self.placed.iter().filter(|(_, its)| its.metadata.name == node.metadata.name).map(|(pod, _)| *pod);
        let main = |pod: &Pod| -> Container { pod.spec.containers[0].clone() };
        let cpu = |pod: &Pod| main(pod).resources.requests.get("cpu").map_or(0, |cpu| cpu.value());
        let forbids = |pod, at, other, there| {
            far(pod).iter().any(|it| selects(&it.label_selector, other) && are_together(at, there, &it.topology_key))
        };
        (!pod.spec.tolerations.is_empty() || (node.spec.taints.is_empty() && !node.spec.unschedulable))
            && is_selected(pod, node)
            && (main(pod).ports.is_empty() || here().all(|other| main(other).ports.is_empty()))
            && here().count() < 10
            && (cpu(pod) == 0 || here().map(cpu).sum::<i64>() + cpu(pod) <= node.status.allocatable["cpu"].value())
            && pod.spec.topology_spread_constraints.iter().all(|constraint| self.is_spread(pod, node, constraint))
            && self.has_company(pod, node)
            && !self
                .placed
                .iter()
                .any(|&(other, there)| forbids(pod, node, other, there) || forbids(other, there, pod, node))
    }

    fn has_company(&self, pod: &Pod, node: &Node) -> bool {
        let is_wanted = |other: &Pod| near(pod).iter().all(|term| selects(&term.label_selector, other));
        let company = || self.placed.iter().filter(|(other, _)| is_wanted(other)).map(|(_, there)| *there);
        let is_first = is_wanted(pod)
            && !company().any(|there| near(pod).iter().any(|it| domain(there, &it.topology_key).is_some()));
        near(pod).iter().all(|term| {
            let key = &term.topology_key;
            domain(node, key).is_some() && (is_first || company().any(|there| are_together(node, there, key)))
        })
    }

    fn is_spread(&self, pod: &Pod, node: &Node, constraint: &TopologySpreadConstraint) -> bool {
        let (key, honours) = (&constraint.topology_key, |policy: &Option<String>| policy.as_deref() == Some("Honor"));
        let is_included = |node: &Node| {
            pod.spec.topology_spread_constraints.iter().all(|it| domain(node, &it.topology_key).is_some())
                && (!honours(&constraint.node_affinity_policy) || is_selected(pod, node))
                && (!honours(&constraint.node_taints_policy)
                    || node.spec.taints.is_empty()
                    || !pod.spec.tolerations.is_empty())
        };
        let count = |node: &Node| {
            let counted = self
                .placed
                .iter()
                .filter(|(other, there)| is_included(there) && selects(&constraint.label_selector, other));
            counted.filter(|(_, there)| are_together(node, there, key)).count() as i32
        };
        let counts: BTreeMap<_, _> =
            self.nodes.values().filter(|it| is_included(it)).map(|it| (domain(it, key), count(it))).collect();
        let has_enough = counts.len() as i32 >= constraint.min_domains.unwrap_or(1);
        let least = if has_enough { *counts.values().min().unwrap() } else { 0 };
        domain(node, key).is_some()
            && count(node) + i32::from(selects(&constraint.label_selector, pod)) - least <= constraint.max_skew
    }
}

struct Audit {
    world: World,
    under_way: Vec<Decision>,
}

impl Audit {
    /// A pod is where it is bound, or where the planner holds room for a binding that may have happened.
    fn naive(&self, without: &[&str]) -> Naive<'_> {
        let World { pods, nodes, planner, .. } = &self.world;
        let node_of =
            |pod: &Pod| match planner.unbound.get(&Key::new("", &pod.metadata.name)).and_then(|it| it.verdict.as_ref())
            {
                Some(Verdict::Bind { node, .. }) => nodes.get(&**node),
                _ => nodes.get(&pod.spec.node_name),
            };
        let pods = pods.values().filter(|pod| !without.contains(&&*pod.metadata.name));
        Naive { nodes, placed: pods.filter_map(|pod| Some((pod, node_of(pod)?))).collect() }
    }

    fn take(&mut self, number: usize, step: Step) {
        let world = &mut self.world;
        world.now += Duration::from_millis(200);
        let nth = |world: &World, index: usize| world.pods.keys().nth(index % world.pods.len().max(1)).cloned();
        match step {
            Step::SetNode(name, cpu, spec) => world.node(name, cpu, spec),
            Step::Rezone(name, _) if !world.nodes.contains_key(name) => {}
            Step::Rezone(name, zone) => {
                world.edit_node(name, |it| drop(it.metadata.labels.insert("zone".into(), zone.into())))
            }
            Step::RemoveNode(name) => world.remove_node(name),
            Step::AddPod { app, cpu, spec } => world.pod(&format!("{app}-{number}"), cpu, spec),
            Step::Relabel(index, app) => {
                if let Some(name) = nth(world, index) {
                    world.edit(&name, |pod| drop(pod.metadata.labels.insert("app".into(), app.into())));
                }
            }
            Step::DeletePod(index) => world.delete(&nth(world, index).unwrap_or_default()),
            Step::Decide => drop(self.decide()),
            Step::Finish(failure) => self.finish(failure),
        }
    }

    fn decide(&mut self) -> bool {
        let Some(decision) = self.world.next() else { return false };
        let (name, nodes) = (decision.pod.name(), &self.world.nodes);
        let pod = &self.world.pods[name];
        match &decision.verdict {
            Verdict::Bind { node, .. } => assert!(self.naive(&[name]).fits(pod, &nodes[&**node]), "{name} on {node}"),
            Verdict::Unschedulable { remedy: Remedy::Nominate { node, victims }, .. } if !victims.is_empty() => {
                let victims: Vec<_> = victims.iter().map(Object::name).collect();
                assert!(victims.iter().all(|victim| self.world.pods[*victim].spec.priority < pod.spec.priority));
                assert!(self.naive(&victims).fits(pod, &nodes[&**node]), "{name} on {node} without {victims:?}");
            }
            Verdict::Unschedulable { .. } | Verdict::Prepare { .. } => {}
        }
        self.under_way.push(decision);
        true
    }

    fn finish(&mut self, failure: Option<Failure>) {
        if self.under_way.is_empty() {
            return;
        }
        let (decision, world) = (self.under_way.remove(0), &mut self.world);
        match &decision.verdict {
            _ if failure.is_some() => {}
            Verdict::Bind { node, .. } if world.pods.contains_key(decision.pod.name()) => {
                world.edit(decision.pod.name(), |pod| pod.spec.node_name = node.to_string());
            }
            Verdict::Unschedulable { remedy: Remedy::Nominate { victims, .. }, .. } => {
                victims.iter().for_each(|victim| world.delete(victim.name()));
            }
            _ => {}
        }
        world.planner.observe_outcome(&decision, failure.map_or(Ok(()), Err), world.now);
    }

    fn settle(&mut self) {
        while !self.world.is_idle() || !self.under_way.is_empty() {
            self.world.now += Duration::from_secs(10);
            self.decide();
            self.finish(None);
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn no_pod_is_placed_against_a_rule_and_none_that_fits_is_left_waiting(steps in prop::collection::vec(step(), 0..120)) {
        let mut audit = Audit { world: World::new(), under_way: Vec::new() };
        steps.into_iter().enumerate().for_each(|(number, step)| audit.take(number, step));
        audit.settle();
        prop_assert!(!audit.world.planner.known.cluster.has_nominees());
        let naive = audit.naive(&[]);
        for pod in audit.world.pods.values().filter(|pod| pod.spec.node_name.is_empty()) {
            prop_assert!(!naive.nodes.values().any(|node| naive.fits(pod, node)), "{} fits", pod.metadata.name);
        }
    }
}
