//! The nodes, and the room that pods take on them.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use coracle_api::core::{Node, Taint};
use coracle_client::Key;
use coracle_rules::Resources;

use crate::pod::Footprint;

/// Everything about a node that bears on which pods go there. A heartbeat does not change it.
#[derive(Debug, PartialEq)]
pub struct Offer {
    pub name: String,
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<Taint>,
    pub unschedulable: bool,
    pub allocatable: Resources,
}

impl Offer {
    pub fn of(node: &Node) -> Arc<Self> {
        Arc::new(Self {
            name: node.metadata.name.clone(),
            labels: node.metadata.labels.clone(),
            taints: node.spec.taints.clone(),
            unschedulable: node.spec.unschedulable,
            allocatable: Resources::from(&node.status.allocatable),
        })
    }
}

/// A node with the sum of its pods, which is all that a rule sees of it.
#[derive(Clone)]
pub struct Host {
    pub offer: Arc<Offer>,
    pub used: Footprint,
}

/// A change to one node that may alter what the rules say of it. `None` is a node that does not exist.
pub struct Shift {
    pub before: Option<Host>,
    pub after: Option<Host>,
}

#[derive(Default)]
pub struct Cluster {
    /// Side by side, because every placement reads them all.
    hosts: Vec<Host>,
    positions: HashMap<String, usize>,
    /// By the name of their node, which need not exist.
    tenants: HashMap<String, HashMap<Key, Arc<Footprint>>>,
    node_of: HashMap<Key, String>,
}

impl Cluster {
    pub fn hosts(&self) -> &[Host] {
        &self.hosts
    }

    pub fn set_node(&mut self, offer: &Arc<Offer>) -> Option<Shift> {
        let Some(&position) = self.positions.get(&offer.name) else {
            self.positions.insert(offer.name.clone(), self.hosts.len());
            self.hosts.push(Host { offer: offer.clone(), used: self.sum(&offer.name) });
            return Some(Shift { before: None, after: self.hosts.last().cloned() });
        };
        (self.hosts[position].offer != *offer).then(|| self.change(position, |host| host.offer = offer.clone()))
    }

    pub fn remove_node(&mut self, name: &str) -> Option<Shift> {
        let position = self.positions.remove(name)?;
        let removed = self.hosts.swap_remove(position);
        if let Some(moved) = self.hosts.get(position) {
            self.positions.insert(moved.offer.name.clone(), position);
        }
        Some(Shift { before: Some(removed), after: None })
    }

    /// Counts a pod against a node, instead of whatever was counted for it before.
    pub fn place(&mut self, pod: &Key, node: &str, footprint: &Arc<Footprint>) -> Option<Shift> {
        let counted = self.tenants.get_mut(node).and_then(|tenants| tenants.get_mut(pod));
        if let Some(counted) = counted {
            let earlier = std::mem::replace(counted, footprint.clone());
            return if earlier == *footprint { None } else { self.recount(node) };
        }
        let vacated = self.vacate(pod);
        self.node_of.insert(pod.clone(), node.into());
        self.tenants.entry(node.into()).or_default().insert(pod.clone(), footprint.clone());
        if let Some(&position) = self.positions.get(node) {
            self.hosts[position].used.add(footprint);
        }
        vacated
    }

    pub fn vacate(&mut self, pod: &Key) -> Option<Shift> {
        let node = self.node_of.remove(pod)?;
        let tenants = self.tenants.get_mut(&node)?;
        tenants.remove(pod);
        if tenants.is_empty() {
            self.tenants.remove(&node);
        }
        self.recount(&node)
    }

    /// Sums afresh, since a sum that has reached the largest amount cannot be undone by subtracting.
    fn recount(&mut self, node: &str) -> Option<Shift> {
        let (position, used) = (*self.positions.get(node)?, self.sum(node));
        Some(self.change(position, |host| host.used = used))
    }

    fn sum(&self, node: &str) -> Footprint {
        let mut sum = Footprint::default();
        self.tenants.get(node).into_iter().flat_map(HashMap::values).for_each(|footprint| sum.add(footprint));
        sum
    }

    fn change(&mut self, position: usize, change: impl FnOnce(&mut Host)) -> Shift {
        let host = &mut self.hosts[position];
        let before = Some(host.clone());
        change(host);
        Shift { before, after: Some(host.clone()) }
    }
}
