//! Lists the pods that each Service selects in EndpointSlices.

mod endpoints;
mod plan;
#[cfg(test)]
mod tests;

use coracle_api::core::{Node, Service};
use coracle_api::discovery::EndpointSlice;
use coracle_api::selector::Selector;
use coracle_api::{ApiError, Kind, Object};
use coracle_client::{Cache, Index, Key, Selection, WorkQueue};

use self::endpoints::Backend;
use self::plan::{MANAGED_BY, SERVICE_NAME};
use crate::executor::{Controller, Executor};
use crate::labels::{Labelled, Selectors};
use crate::plan::Plan;

const ZONE: &str = "topology.kubernetes.io/zone";

pub async fn run(executor: Executor) {
    let informers = &executor.informers;
    let services = informers.cache(Selection::all(), |Service { spec, .. }: &Service| {
        (!spec.selector.is_empty() && spec.r#type != "ExternalName").then(|| Selector::from_labels(&spec.selector))
    });
    let pods = informers.cache(Selection::all(), Backend::of);
    let slices = informers.cache_objects(EndpointSlice::RESOURCE, Selection::all(), service_of);
    let zone = |node: &Object| Some(node.meta().label(ZONE).map(String::from));
    let zones = informers.cache_objects(Node::RESOURCE, Selection::all(), zone);

    let (backends, by_service) = (Labelled::new(&pods, |_| true), slices.index(|slice| [slice.summary.clone()]));
    let queue = crate::queue_of(&services);
    crate::wake(&queue, &slices, |slice| [slice.summary.clone()]);
    wake_for_backends(&queue, Selectors::new(&services), &pods, &zones);
    tokio::join!(services.synced(), pods.synced(), slices.synced(), zones.synced());
    executor.run(EndpointSlices { services, backends, by_service, zones }, queue).await;
}

/// The Service for which this controller made the slice.
fn service_of(slice: &Object) -> Option<Key> {
    let meta = slice.meta();
    let is_ours = meta.label(MANAGED_BY.0) == Some(MANAGED_BY.1) && meta.deletion_timestamp().is_none();
    meta.label(SERVICE_NAME).filter(|_| is_ours).map(|service| Key::new(meta.namespace(), service))
}

fn wake_for_backends(
    queue: &WorkQueue<Key>,
    services: Selectors,
    pods: &Cache<Backend>,
    zones: &Cache<Option<String>>,
) {
    let queue = queue.clone();
    let wake = move |pod: &Object| services.selecting(pod).for_each(|service| queue.add(service));
    let (by_node, wake_on_node) = (pods.index(|pod| [pod.summary.node.clone()]), wake.clone());
    zones.on_change(move |old, new| {
        if let Some(node) = new.or(old).filter(|_| old.map(|it| &it.summary) != new.map(|it| &it.summary)) {
            by_node.get(&node.key).iter().for_each(|pod| wake_on_node(&pod.object));
        }
    });
    pods.on_change(move |old, new| match old.zip(new) {
        Some((old, new)) if old.summary == new.summary && old.object.meta().labels().eq(new.object.meta().labels()) => {
        }
        _ => old.into_iter().chain(new).for_each(|pod| wake(&pod.object)),
    });
}

struct EndpointSlices {
    services: Cache<Selector>,
    backends: Labelled<Backend>,
    by_service: Index<Key, Key>,
    zones: Cache<Option<String>>,
}

impl Controller for EndpointSlices {
    type Key = Key;

    async fn plan(&self, key: &Key) -> Result<Plan, ApiError> {
        let Some(entry) = self.services.get(key) else { return Ok(Plan::default()) };
        let service = entry.object.decode()?;
        let pods = self.backends.matching(key.namespace(), &entry.summary);
        let groups = endpoints::groups(&service, &pods, &|node| self.zones.get(node).map(|node| node.summary.clone()));
        let slices = self.by_service.get(key).iter().map(|slice| slice.object.decode()).collect::<Result<_, _>>()?;
        Ok(plan::plan(&service, groups, slices))
    }
}
