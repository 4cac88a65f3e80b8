//! A pod must tolerate every taint of the node that is more than a preference.

use coracle_rules::untolerated;

use super::{Case, Check, Demands, Filter, Offer, Reason};

pub const FILTER: Filter = Filter {
    name: "TaintToleration",
    prepare,
    could_help: |it, change| change.alters_node(|before, after| repels(before, it.pod) && !repels(after, it.pod)),
};

fn prepare<'a>(&Case { pod, .. }: &Case<'a>) -> Option<Check<'a>> {
    Some(Box::new(move |trial, reasons| {
        // The taint is not named, because a pod's owner may have no right to read nodes.
        if repels(&trial.host.offer, pod) {
            reasons.push(Reason::unsuitable("node(s) had untolerated taint(s)"));
        }
    }))
}

fn repels(node: &Offer, pod: &Demands) -> bool {
    untolerated(&node.taints, &["NoSchedule", "NoExecute"], &pod.tolerations).next().is_some()
}
