//! What is running.

use std::{collections::BTreeMap, fmt};

use coracle_api::{
    ApiError,
    core::{Node, Pod},
};
use coracle_client::{Client, Selection};
use coracle_rules::{is_node_ready, is_pod_ready};

/// More pods than this in trouble are only counted.
const MAX_NAMED: usize = 10;

pub struct Summary {
    ready_nodes: usize,
    other_nodes: Vec<String>,
    pods_by_phase: BTreeMap<String, usize>,
    /// Each pod that should be ready and is not, with the reason.
    troubled: Vec<String>,
}

impl Summary {
    pub async fn gather(client: &Client) -> Result<Self, ApiError> {
        let all = Selection::all();
        Ok(Self::of(&client.api("").list(&all).await?, &client.api("").list(&all).await?))
    }

    /// One node and its pods, which is all that a node may see.
    pub async fn gather_node(client: &Client, name: &str) -> Result<Self, ApiError> {
        let (node, pods) = (Selection::named(name), Selection::all().field("spec.nodeName", name));
        Ok(Self::of(&client.api("").list(&node).await?, &client.api("").list(&pods).await?))
    }

    fn of(nodes: &[Node], pods: &[Pod]) -> Self {
        let (ready, others): (Vec<_>, Vec<_>) = nodes.iter().partition(|node| is_node_ready(node));
        let mut pods_by_phase = BTreeMap::new();
        for pod in pods {
            *pods_by_phase.entry(pod.status.phase.clone()).or_default() += 1;
        }
        let describe = |pod: &Pod| Some(format!("{}/{}: {}", pod.metadata.namespace, pod.metadata.name, trouble(pod)?));
        Self {
            ready_nodes: ready.len(),
            other_nodes: others.iter().map(|node| node.metadata.name.clone()).collect(),
            pods_by_phase,
            troubled: pods.iter().filter_map(describe).collect(),
        }
    }
}

fn trouble(pod: &Pod) -> Option<&str> {
    let status = &pod.status;
    if status.phase == "Succeeded" || is_pod_ready(pod) {
        return None;
    }
    let containers = status.init_container_statuses.iter().chain(&status.container_statuses);
    let waiting = containers.filter_map(|container| Some(&container.state.waiting.as_ref()?.reason));
    let unmet =
        status.conditions.iter().filter(|condition| condition.status == "False").map(|condition| &condition.reason);
    let mut reasons = [&status.reason].into_iter().chain(waiting).chain(unmet).chain([&status.phase]);
    reasons.find(|reason| !reason.is_empty()).map(String::as_str)
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "Nodes:   {} of {} ready", self.ready_nodes, self.ready_nodes + self.other_nodes.len())?;
        write_some(f, &self.other_nodes)?;
        let phases: Vec<_> =
            self.pods_by_phase.iter().map(|(phase, count)| format!("{count} {}", phase.escape_debug())).collect();
        writeln!(f, "Pods:    {}", if phases.is_empty() { "none".into() } else { phases.join(", ") })?;
        write_some(f, &self.troubled)
    }
}

/// Reasons are written by others, so they are escaped on their way to a terminal.
fn write_some(f: &mut fmt::Formatter<'_>, lines: &[String]) -> fmt::Result {
    for line in lines.iter().take(MAX_NAMED) {
        writeln!(f, "         not ready: {}", line.escape_debug())?;
    }
    match lines.len().saturating_sub(MAX_NAMED) {
        0 => Ok(()),
        more => writeln!(f, "         and {more} more"),
    }
}

#[cfg(test)]
mod tests {
    use coracle_api::json::from_value;
    use serde_json::json;

    use super::*;

    #[test]
    fn pods_in_trouble_are_named_with_their_reason() {
        let pod = |name, status| {
            from_value(&json!({"metadata": {"namespace": "a", "name": name}, "status": status})).unwrap()
        };
        let pods = [
            pod("fine", json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]})),
            pod("done", json!({"phase": "Succeeded"})),
            pod(
                "pull",
                json!({"phase": "Pending", "containerStatuses": [{"state": {"waiting": {"reason": "ErrImagePull"}}}]}),
            ),
            pod("odd", json!({"phase": "Pending", "reason": "\u{1b}[2J"})),
        ];
        let expected = "Nodes:   0 of 0 ready\nPods:    2 Pending, 1 Running, 1 Succeeded\n         \
                        not ready: a/pull: ErrImagePull\n         not ready: a/odd: \\u{1b}[2J\n";
        assert_eq!(Summary::of(&[], &pods).to_string(), expected);
    }
}
