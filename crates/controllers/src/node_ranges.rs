//! Gives each node a part of each of the cluster's pod ranges.

use std::iter;
use std::sync::Arc;

use coracle_api::core::Node;
use coracle_api::{ApiError, Kind};
use coracle_client::{Cache, Entry, Selection, WorkQueue, reference};
use coracle_rules::membership::node_ranges;
use ipnet::IpNet;

use crate::executor::{Controller, Executor};
use crate::plan::{Action, Note, Plan};

pub async fn run(executor: Executor, cluster: Vec<IpNet>) {
    let nodes = executor.informers.cache(Selection::all(), |node| Some(ranges_of(node)));
    // One key serves all nodes, so that no two are given a range at once.
    let queue = WorkQueue::default();
    nodes.on_change({
        let (queue, mut waiting) = (queue.clone(), 0_usize);
        move |old, new| {
            let waits =
                |node: Option<&Arc<Entry<Vec<IpNet>>>>| usize::from(node.is_some_and(|it| it.summary.is_empty()));
            waiting = waiting + waits(new) - waits(old);
            if waiting > 0 && old.map(|it| &it.summary) != new.map(|it| &it.summary) {
                queue.add(());
            }
        }
    });
    nodes.synced().await;
    executor.run(Allocator { nodes, cluster }, queue).await;
}

fn ranges_of(node: &Node) -> Vec<IpNet> {
    node.spec.pod_cidrs.iter().filter_map(|range| range.parse().ok()).collect()
}

struct Allocator {
    nodes: Cache<Vec<IpNet>>,
    cluster: Vec<IpNet>,
}

impl Controller for Allocator {
    type Key = ();

    async fn plan(&self, (): &()) -> Result<Plan, ApiError> {
        plan(&self.nodes.list(), &self.cluster)
    }
}

fn plan(nodes: &[Arc<Entry<Vec<IpNet>>>], cluster: &[IpNet]) -> Result<Plan, ApiError> {
    let taken = IpNet::aggregate(&nodes.iter().flat_map(|node| &node.summary).copied().collect());
    let is_free = |part: &IpNet| !taken.iter().any(|range| range.contains(part) || part.contains(range));
    // A node has the same place in each family, which is what one that gains a family later assumes.
    let mut parts = Vec::from_iter(cluster.iter().map(|&range| node_ranges(range)));
    let places = iter::from_fn(|| parts.iter_mut().map(Iterator::next).collect::<Option<Vec<_>>>());
    let mut free = places.filter(|ranges| ranges.iter().all(is_free));
    let (mut plan, mut actions) = (Plan::default(), Vec::new());
    for waiting in nodes.iter().filter(|node| node.summary.is_empty()) {
        let Some(ranges) = free.next() else {
            plan.subject = reference(Node::RESOURCE, &waiting.object);
            plan.warning = Some(Note::new("CIDRNotAvailable", "Every part of the cluster's pod range has its node"));
            break;
        };
        let mut node: Node = waiting.object.decode()?;
        node.spec.pod_cidrs = ranges.iter().map(IpNet::to_string).collect();
        node.spec.pod_cidr = node.spec.pod_cidrs.first().cloned().unwrap_or_default();
        actions.push(Action::update(node));
    }
    Ok(plan.then(actions))
}

#[cfg(test)]
mod tests {
    use coracle_api::Object;
    use serde_json::json;

    use super::*;
    use crate::testing::{World, entry};

    /// The ranges that nodes have in the end, given those with which they begin.
    fn allocated(cluster: &str, before: &[&str]) -> Vec<String> {
        let cluster = Vec::from_iter(cluster.split(' ').map(|range| range.parse().unwrap()));
        let mut world = World::default();
        for (name, ranges) in before.iter().enumerate() {
            let ranges = Vec::from_iter(ranges.split_whitespace());
            world.add::<Node>(json!({"metadata": {"name": name.to_string()}, "spec": {"podCIDRs": ranges}}));
        }
        world.settle(|world| {
            let nodes = Vec::from_iter(world.all().iter().map(|node| entry(&Object::new(node), ranges_of(node))));
            plan(&nodes, &cluster).unwrap()
        });
        world.all::<Node>().iter().map(|node| node.spec.pod_cidrs.join(" ")).collect()
    }

    #[test]
    fn each_node_gets_the_first_part_that_overlaps_no_others() {
        let before = ["", "10.0.1.128/25", "", "10.0.2.0/23", "172.16.0.0/24"];
        let after = ["10.0.0.0/24", "10.0.1.128/25", "10.0.4.0/24", "10.0.2.0/23", "172.16.0.0/24"];
        assert_eq!(allocated("10.0.0.0/16", &before), after);
    }

    #[test]
    fn a_node_gets_a_part_of_both_families_or_of_neither() {
        let after = ["10.0.0.0/24 fd00::/64", "10.0.1.0/24 fd00:0:0:1::/64", ""];
        assert_eq!(allocated("10.0.0.0/23 fd00::/56", &["", "", ""]), after);
        assert_eq!(allocated("10.0.0.0/23 fd00::/56", &["10.0.0.0/24", ""]), ["10.0.0.0/24", after[1]]);
    }
}
