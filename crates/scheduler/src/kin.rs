//! How pods see one another: their labels, and the terms with which they seek or shun other pods.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use coracle_api::core::{Pod, PodAffinityTerm, WeightedPodAffinityTerm};
use coracle_api::meta::LabelSelector;
use coracle_api::selector::Selector;
use parking_lot::Mutex;

pub type Labels = BTreeMap<String, String>;
/// The labels of each namespace.
pub type Namespaces = HashMap<String, Labels>;

/// All that other pods' rules can tell about a pod. The pods of one workload have one between them.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Kin {
    pub namespace: String,
    pub labels: Labels,
    pub is_terminating: bool,
    pub terms: Vec<Arc<Term>>,
}

/// One term of a pod affinity or anti-affinity.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Term {
    pub stance: Stance,
    pub topology_key: String,
    namespaces: Vec<String>,
    namespace_selector: Option<Selector>,
    selector: Option<Selector>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Stance {
    Requires,
    Forbids,
    /// The weight is negative for an anti-affinity.
    Prefers(i32),
}

/// There is none for a selector that is absent or invalid, since that matches nothing.
pub fn selector(given: &Option<Box<LabelSelector>>) -> Option<Selector> {
    Selector::try_from(given.as_deref()?).ok()
}

impl Kin {
    fn of(pod: &Pod) -> Self {
        let (meta, mut terms) = (&pod.metadata, Vec::new());
        let mut add = |stance, required: &[PodAffinityTerm], sign: i32, preferred: &[WeightedPodAffinityTerm]| {
            let preferred =
                preferred.iter().map(|it| (Stance::Prefers(it.weight.saturating_mul(sign)), &it.pod_affinity_term));
            let all = required.iter().map(|term| (stance, term)).chain(preferred);
            terms.extend(all.map(|(stance, term)| Arc::new(Term::new(stance, term, &meta.namespace))));
        };
        let affinity = pod.spec.affinity.as_deref();
        if let Some(it) = affinity.and_then(|affinity| affinity.pod_affinity.as_ref()) {
            let preferred = &it.preferred_during_scheduling_ignored_during_execution;
            add(Stance::Requires, &it.required_during_scheduling_ignored_during_execution, 1, preferred);
        }
        if let Some(it) = affinity.and_then(|affinity| affinity.pod_anti_affinity.as_ref()) {
            let preferred = &it.preferred_during_scheduling_ignored_during_execution;
            add(Stance::Forbids, &it.required_during_scheduling_ignored_during_execution, -1, preferred);
        }
        let is_terminating = meta.deletion_timestamp.is_some();
        Self { namespace: meta.namespace.clone(), labels: meta.labels.clone(), is_terminating, terms }
    }

    pub fn terms(&self, stance: Stance) -> impl Iterator<Item = &Arc<Term>> {
        self.terms.iter().filter(move |term| term.stance == stance)
    }
}

impl Term {
    /// The server has merged `matchLabelKeys` and `mismatchLabelKeys` into the selector.
    fn new(stance: Stance, term: &PodAffinityTerm, own_namespace: &str) -> Self {
        let names_none = term.namespaces.is_empty() && term.namespace_selector.is_none();
        Self {
            stance,
            topology_key: term.topology_key.clone(),
            namespaces: if names_none { vec![own_namespace.into()] } else { term.namespaces.clone() },
            namespace_selector: selector(&term.namespace_selector),
            selector: selector(&term.label_selector),
        }
    }

    /// The selector, if it can match anything, and the namespaces to which it is confined, if they are known by name.
    pub fn reach(&self) -> Option<(&Selector, Option<&[String]>)> {
        Some((self.selector.as_ref()?, self.namespace_selector.is_none().then_some(&self.namespaces[..])))
    }

    pub fn matches(&self, pod: &Kin, namespaces: &Namespaces) -> bool {
        let selects_namespace = |it: &Selector| it.matches(namespaces.get(&pod.namespace).unwrap_or(&Labels::new()));
        (self.namespaces.contains(&pod.namespace) || self.namespace_selector.as_ref().is_some_and(selects_namespace))
            && self.selector.as_ref().is_some_and(|selector| selector.matches(&pod.labels))
    }
}

/// Gives equal pods the same [`Kin`].
#[derive(Default)]
pub struct Kindred(Mutex<HashSet<Arc<Kin>>>);

impl Kindred {
    pub fn of(&self, pod: &Pod) -> Arc<Kin> {
        let (kin, mut known) = (Kin::of(pod), self.0.lock());
        if let Some(same) = known.get(&kin) {
            return same.clone();
        }
        // Sweeping only before the set would grow keeps it within a small multiple of what is in use.
        if known.len() == known.capacity() {
            known.retain(|kin| Arc::strong_count(kin) > 1);
            let in_use = known.len();
            known.reserve(in_use);
        }
        let kin = Arc::new(kin);
        known.insert(kin.clone());
        kin
    }
}
