//! With the pod, the node's domain may hold at most `maxSkew` more of the selected pods than the emptiest one does.

use super::{Case, Change, Check, Filter, Kin, Namespaces, Reason, Stopped, Trial};
use crate::spread::{Constraint, Spread, survey};

pub const FILTER: Filter = Filter { name: "PodTopologySpread", prepare, could_help };

struct Limit<'a> {
    spread: Spread<'a>,
    /// The two lowest counts. A trial changes one domain, so the emptiest of the others is among them.
    lowest: [i32; 2],
}

fn prepare<'a>(case: &Case<'a>) -> Option<Check<'a>> {
    let (limits, namespaces) =
        (Vec::from_iter(survey(case, true).into_iter().map(Limit::new)), case.cluster.namespaces());
    if limits.is_empty() {
        return None;
    }
    Some(Box::new(move |trial, reasons| reasons.extend(limits.iter().find_map(|it| it.objection(trial, namespaces)))))
}

impl<'a> Limit<'a> {
    fn new(spread: Spread<'a>) -> Self {
        let mut lowest = [i32::MAX; 2];
        for &count in spread.tally.counts() {
            if count < lowest[1] {
                lowest = [count.min(lowest[0]), count.max(lowest[0])];
            }
            if lowest[1] == 0 {
                break;
            }
        }
        Self { spread, lowest }
    }

    fn objection(&self, trial: &Trial, namespaces: &Namespaces) -> Option<Reason<'a>> {
        let Spread { constraint, selects_itself, tally } = &self.spread;
        let Some(count) = tally.around(trial.host) else {
            let phrase = "node(s) didn't match pod topology spread constraints (missing required label)";
            return Some(Reason::unsuitable(phrase));
        };
        let shift = tally.shift(trial, namespaces);
        let least = match self.lowest {
            _ if tally.counts().len() < constraint.min_domains => 0,
            [lowest, _] if shift == 0 => lowest,
            [lowest, next] => (count + shift).min(if count == lowest { next } else { lowest }),
        };
        let skew = count + shift + i32::from(*selects_itself) - least;
        (skew > constraint.max_skew).then_some(Reason::Crowded("node(s) didn't match pod topology spread constraints"))
    }
}

fn could_help(&Stopped { pod, .. }: &Stopped, change: &Change) -> bool {
    let is_counted = |other: &Kin| {
        let selects = |it: &Constraint| it.selector.as_ref().is_some_and(|selector| selector.matches(&other.labels));
        other.namespace == pod.kin().namespace && (pod.spread.is_empty() || pod.spread.iter().any(selects))
    };
    change.alters_topology()
        || change.alters_node(|before, after| before.taints != after.taints)
        || change.kin().into_iter().flatten().any(is_counted)
}
