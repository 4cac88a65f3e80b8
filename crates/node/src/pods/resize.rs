//! Grants a running pod new sizes if the node has room for them.

use coracle_api::core::{Node, Pod};
use coracle_api::{ApiError, Kind};
use coracle_client::{Entry, Key, reference};
use coracle_rules::Resources;

use super::{Dispatcher, Handle};
use crate::admission::Claim;
use crate::lifecycle::{Allocation, ResizeRefusal};
use crate::pod_cache::Standing;
use crate::spec::requests;

impl Dispatcher {
    /// Judges the sizes of a pod that has a worker, if they may have changed or are waiting for room.
    pub(super) async fn consider_resize(&mut self, key: &Key, entry: &Entry<Standing>) -> Result<(), ApiError> {
        let Some(handle) = self.workers.get(key).filter(|it| it.claim.is_some() && entry.summary == Standing::Active)
        else {
            return Ok(());
        };
        let generation = Some(entry.object.meta().generation());
        if handle.allocation.borrow().judged == generation && !handle.is_deferred() {
            return Ok(());
        }
        let (pod, mut allocation) = (entry.object.decode::<Pod>()?, handle.allocation.borrow().clone());
        let is_change = !allocation.covers(&pod);
        let refusal = if is_change { self.resize_refusal(key, &pod).await? } else { None };
        match &refusal {
            Some(refusal) if allocation.refusal.as_ref().is_none_or(|it| it.is_deferred != refusal.is_deferred) => {
                let reason = format!("Resize{}", refusal.reason());
                self.node.recorder.warning(reference(Pod::RESOURCE, &entry.object), &reason, &refusal.message);
            }
            Some(_) => {}
            None => allocation = Allocation::of(&pod),
        }
        if is_change && refusal.is_none() {
            self.retry_deferred_resizes();
        }
        (allocation.judged, allocation.refusal) = (generation, refusal);
        if let Some(handle) = self.workers.get_mut(key) {
            handle.claim = Some(claim(pod, &allocation));
            handle.allocation.send_if_modified(|old| std::mem::replace(old, allocation) != *old);
        }
        Ok(())
    }

    async fn resize_refusal(&self, key: &Key, pod: &Pod) -> Result<Option<ResizeRefusal>, ApiError> {
        let node: Node = match self.own_node.get() {
            Some(cached) => cached.decode()?,
            None => self.node.client.api("").get(&self.node.config.name).await?,
        };
        let mut used = Resources::default();
        for (_, handle) in self.workers.iter().filter(|(other, handle)| *other != key && self.holds(other, handle)) {
            handle.claim.iter().for_each(|claim| used += &claim.resources);
        }
        Ok(refusal(&requests(pod), &used, &Resources::from(&node.status.allocatable)))
    }

    /// For when a pod has ended or shrunk.
    pub(super) fn retry_deferred_resizes(&self) {
        self.workers.iter().filter(|(_, handle)| handle.is_deferred()).for_each(|(key, _)| self.queue.add(key.clone()));
    }
}

impl Handle {
    fn is_deferred(&self) -> bool {
        self.allocation.borrow().refusal.as_ref().is_some_and(|refusal| refusal.is_deferred)
    }
}

/// What a pod holds with the sizes that it has been granted.
pub(super) fn claim(mut pod: Pod, allocation: &Allocation) -> Claim {
    allocation.apply(&mut pod);
    Claim::of(&Pod { spec: pod.spec, ..Default::default() })
}

fn refusal(wanted: &Resources, used: &Resources, allocatable: &Resources) -> Option<ResizeRefusal> {
    let wanted = Resources { milli_cpu: wanted.milli_cpu, memory: wanted.memory, ..Default::default() };
    if let Some(short) = wanted.shortages(&Resources::default(), allocatable).next() {
        let amounts = format!("requested: {}, capacity: {}", short.requested, short.capacity);
        let message = format!("Node didn't have enough capacity: {}, {amounts}", short.resource);
        return Some(ResizeRefusal { is_deferred: false, message });
    }
    let short = wanted.shortages(used, allocatable).next()?;
    Some(ResizeRefusal { is_deferred: true, message: crate::admission::describe(&short) })
}
