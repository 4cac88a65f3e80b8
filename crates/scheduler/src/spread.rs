//! Topology spread constraints, which a filter and a score share.

use std::collections::HashMap;
use std::sync::Arc;

use coracle_api::core::TopologySpreadConstraint;
use coracle_api::selector::Selector;
use coracle_client::Key;

use crate::case::Case;
use crate::cluster::{Scope, Subject, Tally};
use crate::kin::{self, Labels};

#[derive(Clone, Debug, PartialEq)]
pub struct Constraint {
    pub topology_key: String,
    pub max_skew: i32,
    pub min_domains: usize,
    pub is_hard: bool,
    pub selector: Option<Selector>,
    pub honours_affinity: bool,
    pub honours_taints: bool,
}

impl Constraint {
    pub fn new(given: &TopologySpreadConstraint, own: &Labels) -> Self {
        let keyed = given.match_label_keys.iter().filter_map(|key| Some((key.clone(), own.get(key)?.clone())));
        let keyed = Selector::from_labels(&keyed.collect());
        Self {
            topology_key: given.topology_key.clone(),
            max_skew: given.max_skew,
            min_domains: given.min_domains.and_then(|least| least.try_into().ok()).unwrap_or(1),
            is_hard: given.when_unsatisfiable == "DoNotSchedule",
            selector: kin::selector(&given.label_selector).map(|selector| all_of([&selector, &keyed])),
            honours_affinity: given.node_affinity_policy.as_deref() != Some("Ignore"),
            honours_taints: given.node_taints_policy.as_deref() == Some("Honor"),
        }
    }
}

fn all_of<'a>(selectors: impl IntoIterator<Item = &'a Selector>) -> Selector {
    selectors.into_iter().flat_map(Selector::requirements).cloned().collect()
}

/// A constraint, and how the pods that it selects lie.
pub struct Spread<'a> {
    pub constraint: &'a Constraint,
    pub selects_itself: bool,
    pub tally: Arc<Tally>,
}

/// The pod's hard or soft constraints. A pod that has none of either has its profile's, among its siblings.
pub fn survey<'a>(case: &Case<'a>, hard: bool) -> Vec<Spread<'a>> {
    let (pod, is_defaulted) = (case.pod, case.pod.spread.is_empty());
    let constraints = if is_defaulted { &pod.profile.default_spread } else { &pod.spread };
    let constraints = constraints.iter().filter(|constraint| constraint.is_hard == hard);
    let siblings = (is_defaulted && constraints.clone().next().is_some()).then(|| case.selectors.of_siblings(case));
    if siblings.as_ref().is_some_and(Selector::is_empty) {
        return Vec::new();
    }
    let keys = constraints.clone().filter(|_| needs_every_key(case)).map(|it| it.topology_key.clone());
    let spread = |constraint: &'a Constraint| {
        let selector = siblings.clone().or_else(|| constraint.selector.clone());
        let scope = Scope {
            topology_key: constraint.topology_key.clone(),
            required_keys: keys.clone().collect(),
            nodes: constraint.honours_affinity.then(|| pod.nodes.clone()),
            tolerations: constraint.honours_taints.then(|| pod.tolerations.clone()),
        };
        let selects_itself = selector.as_ref().is_some_and(|selector| selector.matches(&pod.kin().labels));
        let peers = Subject::Peers { namespace: pod.kin().namespace.clone(), selector: selector.unwrap_or_default() };
        Spread { constraint, selects_itself, tally: case.cluster.tally(peers, scope) }
    };
    constraints.map(spread).collect()
}

/// The built-in constraints also spread pods over nodes that have no zone.
pub fn needs_every_key(case: &Case) -> bool {
    !case.pod.spread.is_empty() || !case.pod.profile.has_built_in_spread
}

/// The selectors that say which pods belong together.
#[derive(Default)]
pub struct Selectors {
    /// By namespace and name.
    services: HashMap<String, HashMap<String, Selector>>,
    /// By kind.
    controllers: HashMap<&'static str, HashMap<Key, Selector>>,
}

impl Selectors {
    pub fn set(&mut self, kind: &'static str, key: &Key, selector: Option<&Selector>) {
        match (kind, selector.cloned()) {
            ("Service", Some(new)) => {
                self.services.entry(key.namespace().into()).or_default().insert(key.name().into(), new);
            }
            ("Service", None) => {
                let services = self.services.entry(key.namespace().into()).or_default();
                services.remove(key.name());
                if services.is_empty() {
                    self.services.remove(key.namespace());
                }
            }
            (_, Some(new)) => drop(self.controllers.entry(kind).or_default().insert(key.clone(), new)),
            (_, None) => drop(self.controllers.entry(kind).or_default().remove(key)),
        }
    }

    /// Selects the pods that share the pod's controller and all its Services. It is empty if the pod has neither.
    fn of_siblings(&self, case: &Case) -> Selector {
        let kin = case.pod.kin();
        let services = self.services.get(&kin.namespace).into_iter().flat_map(HashMap::values);
        let controller =
            case.object.meta().controller().and_then(|owner| {
                self.controllers.get(owner.kind.as_str())?.get(&Key::new(&kin.namespace, &owner.name))
            });
        all_of(services.filter(|selector| selector.matches(&kin.labels)).chain(controller))
    }
}
