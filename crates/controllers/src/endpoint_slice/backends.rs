//! The pods behind each Service, which slices and Endpoints are both made from.

use std::sync::Arc;

use coracle_api::core::{Node, Service};
use coracle_api::selector::Selector;
use coracle_api::{DecodeError, Object};
use coracle_client::{Cache, Index, Informers, Key, Selection};

use super::endpoints::{self, Backend, Group};
use super::topology::{self, Site};
use crate::labels::{Labelled, Selectors};

pub struct Backends {
    /// Those with a selector.
    services: Cache<Selector>,
    selectors: Selectors,
    pods: Cache<Backend>,
    labelled: Labelled<Backend>,
    by_node: Index<Backend, Key>,
    sites: Cache<Site>,
    /// The Services whose hints depend on all nodes.
    balanced: Cache<()>,
}

impl Backends {
    pub fn new(informers: &Informers) -> Arc<Self> {
        let services = informers.cache(Selection::all(), |Service { spec, .. }: &Service| {
            (!spec.selector.is_empty() && spec.r#type != "ExternalName").then(|| Selector::from_labels(&spec.selector))
        });
        let pods = informers.cache(Selection::all(), Backend::of);
        Arc::new(Self {
            selectors: Selectors::new(&services),
            labelled: Labelled::new(&pods, |_| true),
            by_node: pods.index(|pod| [pod.summary.node.clone()]),
            sites: informers.cache(Selection::all(), |node: &Node| Some(Site::of(node))),
            balanced: informers.cache(Selection::all(), |service| topology::is_wanted(service).then_some(())),
            services,
            pods,
        })
    }

    pub async fn synced(&self) {
        tokio::join!(self.services.synced(), self.pods.synced(), self.sites.synced());
    }

    /// Calls `wake` with the key of each Service whose endpoints may have changed.
    pub fn on_change(&self, wake: impl Fn(Key) + Clone + Send + 'static) {
        let wake_service = wake.clone();
        self.services.on_change(move |old, new| new.or(old).into_iter().for_each(|it| wake_service(it.key.clone())));
        let (wake_balanced, balanced) = (wake.clone(), self.balanced.clone());
        self.sites.on_change(move |old, new| {
            if old.map(|it| &it.summary) != new.map(|it| &it.summary) {
                balanced.list().iter().for_each(|service| wake_balanced(service.key.clone()));
            }
        });
        let (selectors, by_node) = (self.selectors.clone(), self.by_node.clone());
        let wake = move |pod: &Object| selectors.selecting(pod).for_each(&wake);
        let wake_on_node = wake.clone();
        self.sites.on_change(move |old, new| {
            let has_moved = old.map(|it| &it.summary.zone) != new.map(|it| &it.summary.zone);
            if let Some(node) = new.or(old).filter(|_| has_moved) {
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
        let zone_of = |node: &Key| self.sites.get(node).map(|node| node.summary.zone.clone());
        let mut groups = endpoints::groups(&service, &pods, &zone_of);
        if topology::is_wanted(&service) {
            topology::hint(&mut groups, self.sites.list().iter().map(|node| &node.summary));
        }
        Ok(Some((service, groups)))
    }
}
