//! The node's domains must hold the pods that the pod requires, none that it forbids, and none that forbids it.

use std::sync::Arc;

use super::{Case, Change, Check, Filter, Kin, Namespaces, Reason, Stopped, Trial};
use crate::cluster::{Scope, Subject, Tally};
use crate::kin::{Stance, Term};

pub const FILTER: Filter = Filter { name: "InterPodAffinity", prepare, could_help };

struct Survey<'a> {
    pod: &'a Kin,
    namespaces: &'a Namespaces,
    /// Each counts the pods that all required terms select, by the topology of one.
    required: Vec<Arc<Tally>>,
    meets_own_requirements: bool,
    forbidden: Vec<Arc<Tally>>,
    hostile: Vec<Arc<Tally>>,
}

fn prepare<'a>(&Case { pod, cluster, .. }: &Case<'a>) -> Option<Check<'a>> {
    let (pod, namespaces) = (pod.kin(), cluster.namespaces());
    let tally = |subject, term: &Term| cluster.tally(subject, Scope::of(term));
    let required: Vec<_> = pod.terms(Stance::Requires).cloned().collect();
    let hostile = cluster.terms_about(pod).into_iter().filter(|term| term.stance == Stance::Forbids);
    let survey = Survey {
        required: required.iter().map(|term| tally(Subject::SelectedBy(required.clone()), term)).collect(),
        meets_own_requirements: required.iter().all(|term| term.matches(pod, namespaces)),
        forbidden: pod
            .terms(Stance::Forbids)
            .map(|term| tally(Subject::SelectedBy(vec![term.clone()]), term))
            .collect(),
        hostile: hostile.map(|term| tally(Subject::Bearing(term.clone()), &term)).collect(),
        pod,
        namespaces,
    };
    if pod.terms.is_empty() && survey.hostile.is_empty() && !cluster.has_nominees() {
        return None;
    }
    Some(Box::new(move |trial, reasons| reasons.extend(survey.objection(trial))))
}

impl Survey<'_> {
    fn objection(&self, trial: &Trial) -> Option<Reason<'static>> {
        let count = |tally: &Tally| Some(tally.around(trial.host)? + tally.shift(trial, self.namespaces));
        let is_occupied = |tally: &Arc<Tally>| count(tally).is_some_and(|count| count > 0);
        // Of pods that require one another, the first may go anywhere that has the labels.
        let is_first =
            |tally: &Arc<Tally>| count(tally).is_some() && tally.total() + tally.shift(trial, self.namespaces) == 0;
        let is_welcome = self.required.iter().all(is_occupied)
            || (self.meets_own_requirements && self.required.iter().all(is_first));
        if !is_welcome {
            Some(Reason::unsuitable("node(s) didn't match pod affinity rules"))
        } else if self.forbidden.iter().any(is_occupied) {
            Some(Reason::Crowded("node(s) didn't match pod anti-affinity rules"))
        } else if self.hostile.iter().any(is_occupied) || self.is_forbidden_by_newcomer(trial) {
            Some(Reason::Crowded("node(s) didn't satisfy existing pods anti-affinity rules"))
        } else {
            None
        }
    }

    /// The terms of a pod that a trial adds are in no tally, unless a pod on some node has them too.
    fn is_forbidden_by_newcomer(&self, trial: &Trial) -> bool {
        let mut terms =
            trial.moves.iter().filter(|(_, step)| *step > 0).flat_map(|(kin, _)| kin.terms(Stance::Forbids));
        terms.any(|term| {
            trial.host.offer.labels.contains_key(&term.topology_key) && term.matches(self.pod, self.namespaces)
        })
    }
}

fn could_help(&Stopped { pod, namespaces, .. }: &Stopped, change: &Change) -> bool {
    let (pod, [before, after]) = (pod.kin(), change.kin());
    let takes = |stance, one: &Kin, other: &Kin| one.terms(stance).any(|term| term.matches(other, namespaces));
    matches!(change, Change::NamespaceLabels)
        || change.alters_topology()
        || [before, after].into_iter().flatten().any(|other| takes(Stance::Requires, pod, other))
        || before.is_some_and(|other| takes(Stance::Forbids, pod, other) || takes(Stance::Forbids, other, pod))
}
