//! Which pods go first when a set shrinks.

use std::cmp::Reverse;
use std::collections::HashMap;

use coracle_api::core::{ContainerStatus, Pod};
use coracle_api::{Object, Time};

use crate::pods::{PodState, sidecars};

const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";

/// How much it is worth to keep a pod. Earlier fields outweigh later ones.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Worth {
    scheduled: bool,
    phase: u8,
    ready: bool,
    deletion_cost: i32,
    neighbours: Reverse<usize>,
    ready_for: Option<u32>,
    restarts: Reverse<(i32, i32)>,
    age: Option<u32>,
    /// Makes the choice among pods of much the same age random, so that shrinking does not undo spreading.
    uid: String,
}

/// The pods from the least to the most worth keeping.
pub fn in_order<'a>(pods: impl Iterator<Item = &'a Object>, cousins: &[Object], now: Time) -> Vec<&'a Object> {
    let mut pods: Vec<(Pod, _)> = pods.filter_map(|object| Some((object.decode().ok()?, object))).collect();
    let cousins = cousins.iter().filter_map(|pod| pod.decode::<Pod>().ok());
    let mut per_node = HashMap::<String, usize>::new();
    for node in pods.iter().map(|(pod, _)| pod.spec.node_name.clone()).chain(cousins.map(|pod| pod.spec.node_name)) {
        *per_node.entry(node).or_default() += 1;
    }
    pods.sort_by_cached_key(|(pod, _)| worth(pod, per_node[&pod.spec.node_name], now));
    pods.into_iter().map(|(_, object)| object).collect()
}

fn worth(pod: &Pod, neighbours: usize, now: Time) -> Worth {
    let state = PodState::of(pod);
    let magnitude = |since: Option<Time>| (now.seconds() - since?.seconds()).checked_ilog2();
    let is_sidecar = |status: &&ContainerStatus| sidecars(pod).any(|sidecar| sidecar.name == status.name);
    Worth {
        scheduled: !pod.spec.node_name.is_empty(),
        phase: match pod.status.phase.as_str() {
            "Running" => 2,
            "Unknown" => 1,
            _ => 0,
        },
        ready: state.ready,
        deletion_cost: pod.metadata.annotations.get(DELETION_COST).and_then(|cost| cost.parse().ok()).unwrap_or(0),
        neighbours: Reverse(neighbours),
        ready_for: magnitude(state.ready_since),
        restarts: Reverse((
            most_restarts(pod.status.container_statuses.iter()),
            most_restarts(pod.status.init_container_statuses.iter().filter(is_sidecar)),
        )),
        age: magnitude(pod.metadata.creation_timestamp),
        uid: pod.metadata.uid.clone(),
    }
}

fn most_restarts<'a>(statuses: impl Iterator<Item = &'a ContainerStatus>) -> i32 {
    statuses.map(|status| status.restart_count).max().unwrap_or(0)
}
