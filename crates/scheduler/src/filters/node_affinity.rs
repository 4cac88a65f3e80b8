//! The node's name and labels must satisfy the pod's node selector and required node affinity.

use super::{Case, Check, Demands, Filter, Offer, Reason};

pub const FILTER: Filter = Filter {
    name: "NodeAffinity",
    prepare,
    could_help: |it, change| change.alters_node(|before, after| !suits(before, it.pod) && suits(after, it.pod)),
};

fn prepare<'a>(&Case { pod, .. }: &Case<'a>) -> Option<Check<'a>> {
    Some(Box::new(move |trial, reasons| {
        if !suits(&trial.host.offer, pod) {
            reasons.push(Reason::unsuitable("node(s) didn't match Pod's node affinity/selector"));
        }
    }))
}

fn suits(node: &Offer, pod: &Demands) -> bool {
    pod.nodes.matches(&node.name, &node.labels)
}
