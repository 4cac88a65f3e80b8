//! Whether the node takes a pod. A pod can be bound without the scheduler, or on a stale view of the node.

use std::sync::LazyLock;

use coracle_api::Excerpt;
use coracle_api::core::{Node, Pod};
use coracle_rules::{HostPort, NodeRequirement, Resources, Shortage, untolerated};

use crate::platform::Machine;

const SYSTEM: &str = "linux";
const SYSTEM_LABEL: &str = "kubernetes.io/os";

/// All that [`refusal`] reads of the Node.
pub static TERMS: LazyLock<Excerpt<Node>> =
    LazyLock::new(|| Excerpt::of(&["metadata.name", "metadata.labels", "spec.taints", "status.allocatable"]));

/// What a pod holds of the node until it ends.
#[derive(Debug)]
pub struct Claim {
    pub resources: Resources,
    ports: Vec<HostPort>,
}

impl Claim {
    pub fn of(pod: &Pod) -> Self {
        Self { resources: Resources::requested_by(pod), ports: HostPort::of(&pod.spec) }
    }
}

/// The reason and the message with which `pod` fails, given what the pods before it hold.
pub fn refusal(pod: &Pod, machine: &dyn Machine, node: &Node, held: &[&Claim]) -> Option<(String, String)> {
    let refuse = |reason: &str, message| Some((reason.to_owned(), message));
    if let Some(other) = pod.metadata.labels.get(SYSTEM_LABEL).filter(|&system| system != SYSTEM) {
        let message = format!("The pod has the label {SYSTEM_LABEL}={other}, and the node runs {SYSTEM}");
        return refuse("PodOSSelectorNodeLabelDoesNotMatch", message);
    }
    if let Some(other) = pod.spec.os.as_ref().map(|os| &os.name).filter(|&system| system != SYSTEM) {
        let remedy =
            format!("The scheduler does not read spec.os: give the pod the nodeSelector {SYSTEM_LABEL}: {other}");
        return refuse("PodOSNotSupported", format!("The pod is for {other}, and the node runs {SYSTEM}. {remedy}"));
    }
    if let Some(message) = machine.unsupported(pod) {
        return refuse("Unsupported", message);
    }
    let (claim, allocatable) = (Claim::of(pod), Resources::from(&node.status.allocatable));
    let mut used = Resources::default();
    held.iter().for_each(|other| used += &other.resources);
    if let Some(short) = claim.resources.shortages(&used, &allocatable).next() {
        return refuse(&format!("OutOf{}", short.resource), describe(&short));
    }
    if !NodeRequirement::of(&pod.spec).matches(&node.metadata.name, &node.metadata.labels) {
        return refuse("NodeAffinity", "The node does not match the pod's node selector or affinity".into());
    }
    if held.iter().flat_map(|other| &other.ports).any(|taken| claim.ports.iter().any(|own| own.conflicts_with(taken))) {
        return refuse("NodePorts", "Another pod on the node has one of the pod's host ports".into());
    }
    let taint = untolerated(&node.spec.taints, &["NoExecute"], &pod.spec.tolerations).next()?;
    refuse("TaintToleration", format!("The pod does not tolerate the node's taint {}", taint.key))
}

pub fn describe(Shortage { resource, requested, used, capacity }: &Shortage) -> String {
    format!("Node didn't have enough resource: {resource}, requested: {requested}, used: {used}, capacity: {capacity}")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{parse, pod};
    use crate::platform::Host;

    #[test]
    fn a_pod_must_fit_beside_those_before_it() {
        let node = parse("metadata: {labels: {disk: ssd}}, status: {allocatable: {cpu: '2', pods: '110'}}");
        let asking = |cpu| format!("containers: [{{resources: {{requests: {{cpu: {cpu}}}}}}}]");
        let on_port = "hostNetwork: true, containers: [{ports: [{hostPort: 80, protocol: TCP}]}]";
        let held = [Claim::of(&pod(&asking("1500m"))), Claim::of(&pod(on_port))];
        for (spec, expected) in [
            (&*asking("500m"), None),
            (&asking("501m"), Some("OutOfcpu")),
            ("nodeSelector: {disk: ssd}", None),
            ("nodeSelector: {disk: tape}", Some("NodeAffinity")),
            (on_port, Some("NodePorts")),
            ("os: {name: linux}", None),
            ("os: {name: windows}", Some("PodOSNotSupported")),
        ] {
            let reason = refusal(&pod(spec), &Host { data_dir: "/".into() }, &node, &[&held[0], &held[1]])
                .map(|(reason, _)| reason);
            assert_eq!(reason.as_deref(), expected, "{spec}");
        }
    }

    #[test]
    fn a_pod_that_is_labelled_for_another_system_is_refused() {
        for (system, expected) in [("linux", None), ("windows", Some("PodOSSelectorNodeLabelDoesNotMatch"))] {
            let (mut pod, node) = (pod(""), parse("status: {allocatable: {pods: '1'}}"));
            pod.metadata.labels.insert(SYSTEM_LABEL.into(), system.into());
            let refused = refusal(&pod, &Host { data_dir: "/".into() }, &node, &[]);
            assert_eq!(refused.map(|(reason, _)| reason).as_deref(), expected);
        }
    }
}
