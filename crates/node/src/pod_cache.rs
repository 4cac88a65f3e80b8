//! The pods of this node: those that are bound to it and its static ones, but not their mirrors.

use std::sync::Arc;

use coracle_api::core::Pod;
use coracle_api::selector::FieldReader;
use coracle_api::{Described, Kind, Object};
use coracle_client::{Cache, Entry, Informers, Key, Selection};
use coracle_rules::has_ended;

use crate::api;
use crate::static_pods::{MIRROR, StaticPods};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    Active,
    Ended,
    Rejected,
}

impl Standing {
    pub fn of(pod: &Pod) -> Self {
        match has_ended(pod) {
            false => Self::Active,
            true if pod.status.container_statuses.is_empty() => Self::Rejected,
            true => Self::Ended,
        }
    }
}

#[derive(Clone)]
pub struct PodCache {
    bound: Cache<Standing>,
    statics: Arc<StaticPods>,
}

impl PodCache {
    pub fn new(informers: &Informers, node: &str) -> Self {
        let phase = FieldReader::new(Pod::TYPE, "status.phase").expect("a Pod has this field");
        let standing = move |pod: &Object| match &*phase.read(pod) {
            _ if pod.meta().annotation(MIRROR).is_some() => None,
            "Pending" | "Running" => Some(Standing::Active),
            _ => pod.decode().ok().map(|pod| Standing::of(&pod)),
        };
        Self {
            bound: informers.cache_objects(Pod::RESOURCE, Selection::all().field("spec.nodeName", node), standing),
            statics: Arc::default(),
        }
    }

    pub fn with_static(self, statics: Arc<StaticPods>) -> Self {
        Self { statics, ..self }
    }

    pub async fn synced(&self) {
        self.bound.synced().await;
    }

    pub fn is_synced(&self) -> bool {
        self.bound.is_synced()
    }

    pub fn entry(&self, key: &Key) -> Option<Arc<Entry<Standing>>> {
        self.statics.get(key).or_else(|| self.bound.get(key))
    }

    pub fn entries(&self) -> Vec<Arc<Entry<Standing>>> {
        [self.statics.list(), self.bound.list()].concat()
    }

    /// Without static pods, which no controller makes.
    pub fn in_namespace(&self, namespace: &str) -> Vec<Arc<Entry<Standing>>> {
        self.bound.in_namespace(namespace)
    }

    /// Calls `listener` for each pod that there is, and after each change. It must not read the cache.
    pub fn on_change(&self, listener: impl Fn(&Key) + Clone + Send + 'static) {
        self.statics.on_change(listener.clone());
        self.bound.on_change(move |old, new| old.or(new).into_iter().for_each(|pod| listener(&pod.key)));
    }
}

impl api::Pods for PodCache {
    fn get(&self, namespace: &str, name: &str) -> Option<Pod> {
        self.entry(&Key::new(namespace, name))?.object.decode().ok()
    }

    fn list(&self) -> Vec<Pod> {
        self.entries().iter().filter_map(|entry| entry.object.decode().ok()).collect()
    }
}
