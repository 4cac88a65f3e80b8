//! The nodes, and the pods that are on them or have been promised room there.

mod census;
mod shelves;

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::hint::black_box;
use std::sync::Arc;

use coracle_api::Object;
use coracle_api::core::{Node, Taint};
use coracle_client::Key;
use coracle_rules::Resources;

use self::census::Census;
pub use self::census::{Scope, Subject, Tally};
use crate::kin::{Kin, Labels, Namespaces, Term};
use crate::pod::{Footprint, Tenancy, Usage};

/// Everything about a node that bears on which pods go there. A heartbeat does not change it.
#[derive(Debug, PartialEq)]
pub struct Offer {
    pub name: Arc<str>,
    pub labels: Labels,
    pub taints: Vec<Taint>,
    pub unschedulable: bool,
    pub allocatable: Resources,
    /// The size of each image, under each of its names.
    pub images: BTreeMap<String, i64>,
}

impl Offer {
    pub fn of(node: &Node) -> Arc<Self> {
        let images = node.status.images.iter();
        Arc::new(Self {
            name: node.metadata.name.as_str().into(),
            labels: node.metadata.labels.clone(),
            taints: node.spec.taints.clone(),
            unschedulable: node.spec.unschedulable,
            allocatable: Resources::from(&node.status.allocatable),
            images: images.flat_map(|it| it.names.iter().map(|name| (name.clone(), it.size_bytes))).collect(),
        })
    }
}

/// A node with the sum of its pods.
pub struct Host {
    /// Its place in [`Cluster::hosts`].
    pub position: usize,
    pub offer: Arc<Offer>,
    pub used: Usage,
    pub lowest_priority: i32,
}

impl Host {
    /// Has the processor fetch what the filters read of every node. In a tight loop it does so for many at once.
    pub fn preload(&self) {
        let Offer { unschedulable, taints, allocatable, .. } = &*self.offer;
        black_box((*unschedulable, taints.len(), allocatable.pods, self.used.requests.pods));
    }
}

pub struct Tenant {
    pub object: Object,
    pub tenancy: Tenancy,
}

/// Something that may alter what the rules say. `None` is a node or a pod that is not there.
pub enum Change {
    Node {
        name: Arc<str>,
        before: Option<Arc<Offer>>,
        after: Option<Arc<Offer>>,
    },
    Pod {
        node: Arc<str>,
        before: Option<Arc<Footprint>>,
        after: Option<Arc<Footprint>>,
    },
    NamespaceLabels,
    /// A claim, a class or a slice.
    Devices,
    /// A volume claim, or the volume that names it.
    Claim(Key),
    /// Anything else that decides which volume a claim can get.
    Volumes,
    /// What is attached to a node, or may be.
    Attachments,
}

/// Pods by the name of their node, which need not exist.
struct Lodgings<T> {
    by_node: HashMap<Arc<str>, BTreeMap<Key, T>>,
    node_of: HashMap<Key, Arc<str>>,
}

#[derive(Default)]
pub struct Cluster {
    /// Shuffled, so that any run of them is a fair sample of zones and sizes.
    hosts: Vec<Host>,
    positions: HashMap<Arc<str>, usize>,
    tenants: Lodgings<Tenant>,
    nominees: Lodgings<Arc<Footprint>>,
    namespaces: Namespaces,
    /// On how many nodes each image is.
    copies: HashMap<String, usize>,
    /// It counts on demand, and then keeps its counts up to date.
    census: RefCell<Census>,
    changes: Vec<Change>,
}

impl Cluster {
    pub fn hosts(&self) -> &[Host] {
        &self.hosts
    }

    pub fn host(&self, name: &str) -> Option<&Host> {
        self.positions.get(name).map(|&position| &self.hosts[position])
    }

    pub fn namespaces(&self) -> &Namespaces {
        &self.namespaces
    }

    pub fn copies_of(&self, image: &str) -> usize {
        self.copies.get(image).copied().unwrap_or(0)
    }

    pub fn tenants(&self, node: &str) -> impl Iterator<Item = (&Key, &Tenant)> + use<'_> {
        self.tenants.on(node)
    }

    pub fn nominees(&self, node: &str) -> impl Iterator<Item = (&Key, &Arc<Footprint>)> + use<'_> {
        self.nominees.on(node)
    }

    pub fn has_nominees(&self) -> bool {
        !self.nominees.node_of.is_empty()
    }

    pub fn nomination(&self, pod: &Key) -> Option<&Arc<str>> {
        self.nominees.node_of.get(pod)
    }

    pub fn tally(&self, subject: Subject, scope: Scope) -> Arc<Tally> {
        self.census.borrow_mut().tally(subject, scope, self)
    }

    /// The terms of the pods on nodes that select a pod.
    pub fn terms_about(&self, pod: &Kin) -> Vec<Arc<Term>> {
        self.census.borrow().terms_about(pod, &self.namespaces)
    }

    /// What has changed since the last call.
    pub fn take_changes(&mut self) -> Vec<Change> {
        std::mem::take(&mut self.changes)
    }

    pub fn set_namespace(&mut self, name: &str, labels: Option<&Labels>) {
        let before = match labels {
            Some(labels) => self.namespaces.insert(name.into(), labels.clone()),
            None => self.namespaces.remove(name),
        };
        if before.as_ref() != labels {
            self.census.get_mut().forget_tallies();
            self.changes.push(Change::NamespaceLabels);
        }
    }

    pub fn set_node(&mut self, name: &str, after: Option<&Arc<Offer>>) {
        let before = self.host(name).map(|host| host.offer.clone());
        match (self.positions.get(name), after) {
            _ if before.as_ref() == after => return,
            (Some(&position), Some(offer)) => self.hosts[position].offer = offer.clone(),
            (None, Some(offer)) => self.add_host(offer),
            (_, None) => self.remove_host(name),
        }
        if before.as_ref().zip(after).is_none_or(|(old, new)| old.labels != new.labels || old.taints != new.taints) {
            self.census.get_mut().forget_tallies();
        }
        for image in after.iter().flat_map(|offer| offer.images.keys()) {
            count(&mut self.copies, image, 1);
        }
        for image in before.iter().flat_map(|offer| offer.images.keys()) {
            count(&mut self.copies, image, -1);
        }
        self.changes.push(Change::Node { name: name.into(), before, after: after.cloned() });
    }

    fn add_host(&mut self, offer: &Arc<Offer>) {
        let last = self.hosts.len();
        let place = BuildHasherDefault::<DefaultHasher>::default().hash_one(&offer.name) as usize % (last + 1);
        self.hosts.push(Host { position: last, offer: offer.clone(), used: Usage::default(), lowest_priority: 0 });
        self.hosts.swap(place, last);
        self.settle(place);
        self.settle(last);
        self.recount(&offer.name);
    }

    fn remove_host(&mut self, name: &str) {
        if let Some(position) = self.positions.remove(name) {
            self.hosts.swap_remove(position);
            self.settle(position);
        }
    }

    fn settle(&mut self, position: usize) {
        if let Some(host) = self.hosts.get_mut(position) {
            host.position = position;
            self.positions.insert(host.offer.name.clone(), position);
        }
    }

    /// Counts a pod against a node, instead of whatever was counted or kept for it before.
    pub fn place(&mut self, pod: &Key, node: &str, tenant: Tenant) {
        self.nominate(pod, None);
        if self.tenants.node_of.get(pod).is_some_and(|earlier| **earlier != *node) {
            self.vacate(pod);
        }
        let after = tenant.tenancy.footprint.clone();
        let (node, before) = self.tenants.insert(pod, node, tenant);
        let before = before.map(|earlier| earlier.tenancy.footprint);
        if before.as_ref() != Some(&after) {
            self.replace(node, before, Some(after));
        }
    }

    pub fn vacate(&mut self, pod: &Key) {
        self.nominate(pod, None);
        if let Some((node, tenant)) = self.tenants.remove(pod) {
            self.replace(node, Some(tenant.tenancy.footprint), None);
        }
    }

    /// Keeps room for a pod on a node, against all pods but those of a higher priority. `None` gives it up.
    pub fn nominate(&mut self, pod: &Key, wanted: Option<(&str, &Arc<Footprint>)>) {
        if let Some((node, before)) = self.nominees.remove(pod)
            && wanted != Some((&node, &before))
        {
            self.changes.push(Change::Pod { node, before: Some(before), after: None });
        }
        if let Some((node, footprint)) = wanted {
            self.nominees.insert(pod, node, footprint.clone());
        }
    }

    fn replace(&mut self, node: Arc<str>, before: Option<Arc<Footprint>>, after: Option<Arc<Footprint>>) {
        let position = self.positions.get(&node).copied();
        for (pod, step) in [(&after, 1), (&before, -1)] {
            if let Some(pod) = pod {
                self.census.get_mut().count(&pod.kin, &node, position, step, &self.namespaces);
            }
        }
        if let (None, Some(pod), Some(position)) = (&before, &after, position) {
            let host = &mut self.hosts[position];
            host.used.add(&pod.usage);
            host.lowest_priority = host.lowest_priority.min(pod.priority);
        } else {
            self.recount(&node);
        }
        self.changes.push(Change::Pod { node, before, after });
    }

    fn recount(&mut self, node: &str) {
        let Some(&position) = self.positions.get(node) else { return };
        let pods = || self.tenants.on(node).map(|(_, tenant)| &tenant.tenancy.footprint);
        let host = &mut self.hosts[position];
        host.used = Usage::of(pods());
        host.lowest_priority = pods().map(|pod| pod.priority).min().unwrap_or(i32::MAX);
    }
}

/// Counts up or down, and keeps no zero.
pub fn count<K: Clone + Eq + std::hash::Hash>(counts: &mut HashMap<K, usize>, key: &K, step: i32) {
    let count = counts.entry(key.clone()).or_default();
    *count = count.saturating_add_signed(step as isize);
    if *count == 0 {
        counts.remove(key);
    }
}

impl<T> Default for Lodgings<T> {
    fn default() -> Self {
        Self { by_node: HashMap::new(), node_of: HashMap::new() }
    }
}

impl<T> Lodgings<T> {
    fn on(&self, node: &str) -> impl Iterator<Item = (&Key, &T)> + use<'_, T> {
        self.by_node.get(node).into_iter().flatten()
    }

    /// Gives the node's shared name, and what was there for the pod.
    fn insert(&mut self, pod: &Key, node: &str, lodger: T) -> (Arc<str>, Option<T>) {
        let node = self.by_node.get_key_value(node).map_or_else(|| node.into(), |(name, _)| name.clone());
        self.node_of.insert(pod.clone(), node.clone());
        (node.clone(), self.by_node.entry(node).or_default().insert(pod.clone(), lodger))
    }

    fn remove(&mut self, pod: &Key) -> Option<(Arc<str>, T)> {
        let node = self.node_of.remove(pod)?;
        let lodgers = self.by_node.get_mut(&node)?;
        let lodger = lodgers.remove(pod)?;
        if lodgers.is_empty() {
            self.by_node.remove(&node);
        }
        Some((node, lodger))
    }
}
