//! Which devices there are, where, and which are taken.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use coracle_api::core::NodeSelector;
use coracle_api::resource::{AllocationResult, Device, ResourceSlice, ResourceSliceSpec};
use coracle_rules::NodeTerm;

use crate::cluster::{Offer, count};

/// A driver's name and a pool's.
type PoolId = (String, String);
type Slices = BTreeMap<String, Arc<Slice>>;

pub struct Slice {
    pub spec: ResourceSliceSpec,
    pool: PoolId,
}

impl Slice {
    pub fn of(slice: &ResourceSlice) -> Arc<Self> {
        Arc::new(Self { pool: (slice.spec.driver.clone(), slice.spec.pool.name.clone()), spec: slice.spec.clone() })
    }

    /// Empty for devices that are not part of one node.
    pub fn node(&self) -> &str {
        self.spec.node_name.as_deref().unwrap_or_default()
    }
}

pub fn selects(selector: &NodeSelector, node: &Offer) -> bool {
    selector.node_selector_terms.iter().filter_map(NodeTerm::new).any(|term| term.matches(&node.name, &node.labels))
}

/// A device that a node can reach.
#[derive(Clone, Copy)]
pub struct Stock<'a> {
    pub slice: &'a Slice,
    pub device: &'a Device,
    pub is_taken: bool,
}

#[derive(Default)]
pub struct Inventory {
    slices: Slices,
    by_node: HashMap<String, Slices>,
    by_pool: HashMap<PoolId, Slices>,
    /// How many allocations name each device. One that is promised and then observed counts twice for a moment.
    taken: HashMap<PoolId, HashMap<String, usize>>,
}

impl Inventory {
    pub fn set_slice(&mut self, name: &str, slice: Option<&Arc<Slice>>) {
        if let Some(old) = self.slices.remove(name) {
            unfile(&mut self.by_node, &old.node().into(), name);
            unfile(&mut self.by_pool, &old.pool, name);
        }
        if let Some(new) = slice {
            self.slices.insert(name.into(), new.clone());
            self.by_node.entry(new.node().into()).or_default().insert(name.into(), new.clone());
            self.by_pool.entry(new.pool.clone()).or_default().insert(name.into(), new.clone());
        }
    }

    pub fn count(&mut self, allocation: &AllocationResult, step: i32) {
        for result in allocation.devices.results.iter().filter(|result| result.admin_access != Some(true)) {
            let pool = (result.driver.clone(), result.pool.clone());
            let devices = self.taken.entry(pool.clone()).or_default();
            count(devices, &result.device, step);
            if devices.is_empty() {
                self.taken.remove(&pool);
            }
        }
    }

    /// The devices that a node can reach, and whether all their pools have been published in full.
    pub fn around(&self, node: &Offer) -> (Vec<Stock<'_>>, bool) {
        let slices = |node: &str| self.by_node.get(node).into_iter().flat_map(Slices::values);
        let shared = slices("").filter(|it| match &it.spec.node_selector {
            Some(selector) => selects(selector, node),
            None => it.spec.all_nodes == Some(true),
        });
        let (mut stock, mut is_complete) = (Vec::new(), true);
        for slice in slices(&node.name).chain(shared) {
            let (pool, taken) = (&slice.spec.pool, self.taken.get(&slice.pool));
            let generations = self.by_pool[&slice.pool].values().map(|other| other.spec.pool.generation);
            if generations.clone().all(|generation| generation <= pool.generation) {
                is_complete &=
                    generations.filter(|it| *it == pool.generation).count() as i64 == pool.resource_slice_count;
                let is_taken = |device: &Device| taken.is_some_and(|taken| taken.contains_key(&device.name));
                stock.extend(slice.spec.devices.iter().map(|device| Stock {
                    slice,
                    device,
                    is_taken: is_taken(device),
                }));
            }
        }
        (stock, is_complete)
    }
}

impl Stock<'_> {
    /// A driver may list one device twice by mistake.
    pub fn is_same_as(&self, other: &Stock) -> bool {
        self.device.name == other.device.name && self.slice.pool == other.slice.pool
    }
}

fn unfile<K: Eq + std::hash::Hash>(index: &mut HashMap<K, Slices>, key: &K, name: &str) {
    if index.get_mut(key).is_some_and(|slices| slices.remove(name).is_some() && slices.is_empty()) {
        index.remove(key);
    }
}
