//! Lists the pods that each Service selects in EndpointSlices, and keeps those and the older Endpoints in step.

mod backends;
mod endpoints;
pub mod legacy;
pub mod mirror;
mod plan;
#[cfg(test)]
mod tests;
mod topology;

use std::sync::Arc;

use coracle_api::discovery::EndpointSlice;
use coracle_api::{ApiError, Kind, Object};
use coracle_client::{Index, Key, Selection, WorkQueue};
use coracle_rules::SERVICE_NAME_LABEL;

pub use self::backends::Backends;
use self::plan::{MANAGED_BY, MANAGER};
use crate::executor::{Controller, Executor};
use crate::plan::Plan;

/// The most addresses that Endpoints list, and that are mirrored from one of their subsets.
const MOST_ADDRESSES: usize = 1000;

pub async fn run(executor: Executor, backends: Arc<Backends>) {
    let slices =
        executor.informers.cache_objects(EndpointSlice::RESOURCE, Selection::all(), |it| service_of(it, MANAGER));
    let (by_service, queue) = (slices.index(|slice| [slice.summary.clone()]), WorkQueue::default());
    crate::wake(&queue, &slices, |slice| [slice.summary.clone()]);
    let woken = queue.clone();
    backends.on_change(move |service| woken.add(service));
    tokio::join!(slices.synced(), backends.synced());
    executor.run(EndpointSlices { backends, by_service }, queue).await;
}

/// The Service for which `manager` made the slice.
fn service_of(slice: &Object, manager: &str) -> Option<Key> {
    let meta = slice.meta();
    let is_ours = meta.label(MANAGED_BY) == Some(manager) && meta.deletion_timestamp().is_none();
    meta.label(SERVICE_NAME_LABEL).filter(|_| is_ours).map(|service| Key::new(meta.namespace(), service))
}

struct EndpointSlices {
    backends: Arc<Backends>,
    by_service: Index<Key, Key>,
}

impl Controller for EndpointSlices {
    type Key = Key;

    async fn plan(&self, key: &Key) -> Result<Plan, ApiError> {
        let Some((service, groups)) = self.backends.of(key)? else { return Ok(Plan::default()) };
        let slices = self.by_service.get(key).iter().map(|slice| slice.object.decode()).collect::<Result<_, _>>()?;
        Ok(plan::plan(&service, groups, slices))
    }
}
