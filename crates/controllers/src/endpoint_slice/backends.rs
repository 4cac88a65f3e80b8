//! The pods behind each Service, which slices and Endpoints are both made from.

use std::sync::Arc;

use coracle_api::core::{Node, Service};
use coracle_api::selector::Selector;
use coracle_api::{DecodeError, Kind, Object};
use coracle_client::{Cache, Index, Informers, Key, Selection};

use super::endpoints::{self, Backend, Group};
use crate::labels::{Labelled, Selectors};

const ZONE: &str = "topology.kubernetes.io/zone";

pub struct Backends {
    /// Those with a selector.
    services: Cache<Selector>,
    selectors: Selectors,
    pods: Cache<Backend>,
    labelled: Labelled<Backend>,
    by_node: Index<Backend, Key>,
    zones: Cache<Option<String>>,
}

impl Backends {
    pub fn new(informers: &Informers) -> Arc<Self> {
        let services = informers.cache(Selection::all(), |Service { spec, .. }: &Service| {
            (!spec.selector.is_empty() && spec.r#type != "ExternalName").then(|| Selector::from_labels(&spec.selector))
        });
        let pods = informers.cache(Selection::all(), Backend::of);
        let zone = |node: &Object| Some(node.meta().label(ZONE).map(String::from));
        Arc::new(Self {
            selectors: Selectors::new(&services),
            labelled: Labelled::new(&pods, |_| true),
            by_node: pods.index(|pod| [pod.summary.node.clone()]),
            zones: informers.cache_objects(Node::RESOURCE, Selection::all(), zone),
            services,
            pods,
        })
    }

    pub async fn synced(&self) {
        tokio::join!(self.services.synced(), self.pods.synced(), self.zones.synced());
    }

    /// Calls `wake` with the key of each Service whose endpoints may have changed.
    pub fn on_change(&self, wake: impl Fn(Key) + Clone + Send + 'static) {
        let wake_service = wake.clone();
        self.services.on_change(move |old, new| new.or(old).into_iter().for_each(|it| wake_service(it.key.clone())));
        let (selectors, by_node) = (self.selectors.clone(), self.by_node.clone());
        let wake = move |pod: &Object| selectors.selecting(pod).for_each(&wake);
        let wake_on_node = wake.clone();
        self.zones.on_change(move |old, new| {
            if let Some(node) = new.or(old).filter(|_| old.map(|it| &it.summary) != new.map(|it| &it.summary)) {
                by_node.get(&node.key).iter().for_each(|pod| wake_on_node(&pod.object));
            }
        });
        self.pods.on_change(move |old, new| match old.zip(new) {
            Some((old, new))
                if old.summary == new.summary && old.object.meta().labels().eq(new.object.meta().labels()) => {}
            _ => old.into_iter().chain(new).for_each(|pod| wake(&pod.object)),
        });
    }

    /// The Service and its endpoints, if it exists and has a selector.
    pub fn of(&self, key: &Key) -> Result<Option<(Service, Vec<Group>)>, DecodeError> {
        let Some(entry) = self.services.get(key) else { return Ok(None) };
        let (service, pods) = (entry.object.decode()?, self.labelled.matching(key.namespace(), &entry.summary));
        let groups = endpoints::groups(&service, &pods, &|node| self.zones.get(node).map(|node| node.summary.clone()));
        Ok(Some((service, groups)))
    }
}
