//! Whether a node or a pod says that it is ready.

use coracle_api::core::{Node, Pod};

pub fn is_node_ready(node: &Node) -> bool {
    node.status.conditions.iter().any(|it| it.r#type == "Ready" && it.status == "True")
}

pub fn is_pod_ready(pod: &Pod) -> bool {
    pod.status.conditions.iter().any(|it| it.r#type == "Ready" && it.status == "True")
}
