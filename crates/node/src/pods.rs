//! Follows the pods that are bound to this node, admits each, and gives it a worker.

mod preemption;
mod resize;
mod unattended;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use coracle_api::core::{Node, Pod};
use coracle_api::{ApiError, Object, Time};
use coracle_client::{Backoff, Entry, Key, WorkQueue, caught, reference_to};
use tokio::sync::watch;
use tokio::task::{Id, JoinSet};
use tokio::time::timeout_at;

use crate::admission::{self, Claim};
use crate::context::Context;
use crate::lifecycle::{Allocation, Rejection};
pub use crate::pod_cache::PodCache;
use crate::pod_cache::Standing;
use crate::registration::{self, OwnNode};
use crate::static_pods::is_static_uid;
use crate::{cleanup, worker};

/// A controller replaces a failed pod at once, so failing each replacement at once would fill the store with them.
const REJECTION_BACKOFF: Backoff = Backoff { first: Duration::from_secs(1), longest: Duration::from_secs(600) };
const AFTER_PANIC: Duration = Duration::from_secs(10);

pub struct Dispatcher {
    node: Arc<Context>,
    pods: PodCache,
    own_node: OwnNode,
    queue: WorkQueue<Key>,
    workers: HashMap<Key, Handle>,
    tasks: JoinSet<()>,
    /// The pods that were admitted before and wait for a new worker. They are not judged again.
    adopted: BTreeSet<String>,
    unattended: unattended::Unattended,
}

/// Dropping it tells the worker that its pod is gone.
struct Handle {
    uid: String,
    updates: watch::Sender<Object>,
    allocation: watch::Sender<Allocation>,
    claim: Option<Claim>,
    /// `None` after the worker has panicked.
    task: Option<Id>,
}

impl Dispatcher {
    pub fn new(node: Arc<Context>, pods: PodCache) -> Self {
        let adopted = node.runtime.sandboxes().into_iter().map(|sandbox| sandbox.config.uid).collect();
        let (own_node, queue) = (OwnNode::follow(&node), WorkQueue::default());
        Self {
            node,
            pods,
            own_node,
            queue,
            workers: HashMap::new(),
            tasks: JoinSet::new(),
            adopted,
            unattended: Default::default(),
        }
    }

    /// Never returns.
    pub async fn run(mut self) {
        let mut has_server = timeout_at(self.node.server_due, self.pods.synced()).await.is_ok();
        self.take_stock(|uid| has_server || is_static_uid(uid));
        let queue = self.queue.clone();
        let wake = move |key: &Key| queue.add(key.clone());
        if has_server {
            self.pods.on_change(wake.clone())
        } else {
            self.node.static_pods.on_change(wake.clone())
        }
        loop {
            tokio::select! {
                () = self.pods.synced(), if !has_server => {
                    has_server = true;
                    self.take_stock(|uid| !is_static_uid(uid));
                    self.pods.on_change(wake.clone());
                }
                work = self.queue.next() => {
                    if let Err(error) = caught(self.dispatch(work.key())).await.unwrap_or_else(|it| Err(it.into())) {
                        tracing::debug!(%error, pod = %work.key(), "cannot admit a pod");
                        work.retry();
                    }
                }
                Some(Err(panic)) = self.tasks.join_next() => self.replace_worker(panic.id()),
            }
        }
    }

    /// Of the pods whose uids `counts` accepts, clears away those that were deleted while no node ran, and queues the rest in the
    /// order of their rights.
    fn take_stock(&mut self, counts: impl Fn(&str) -> bool) {
        let mut pods = self.pods.entries();
        pods.retain(|pod| counts(pod.object.meta().uid()));
        let mut orphans = self.adopted.clone();
        orphans.extend(self.node.storage.pod_uids());
        orphans.extend(self.node.network.attached().into_iter().map(|(uid, _)| uid));
        orphans.extend(self.node.devices.iter().flat_map(|devices| devices.pod_uids()));
        for pod in &pods {
            orphans.remove(pod.object.meta().uid());
        }
        for uid in orphans.into_iter().filter(|uid| counts(uid)) {
            self.tasks.spawn(cleanup::remove_pod(self.node.clone(), uid));
        }
        pods.sort_by_key(|pod| {
            (!self.adopted.contains(pod.object.meta().uid()), pod.object.meta().creation_timestamp())
        });
        for pod in pods {
            self.unattended.note(pod.key.clone(), pod.object.meta().uid());
            self.queue.add(pod.key.clone());
        }
    }

    async fn dispatch(&mut self, key: &Key) -> Result<(), ApiError> {
        let entry = self.pods.entry(key);
        if self.workers.get(key).is_some_and(|handle| !self.holds(key, handle)) {
            self.retry_deferred_resizes();
        }
        if let (Some(handle), Some(entry)) = (self.workers.get(key), &entry)
            && handle.task.is_some()
            && handle.uid == entry.object.meta().uid()
        {
            handle.updates.send_replace(entry.object.clone());
            return self.consider_resize(key, entry).await;
        }
        if let Some(abandoned) = self.workers.remove(key).filter(|handle| handle.task.is_none()) {
            self.unattended.note(key.clone(), &abandoned.uid);
        }
        if let Some(uid) = self.unattended.gone(key, entry.as_ref().map(|entry| entry.object.meta().uid())) {
            self.adopted.remove(&uid);
            self.tasks.spawn(cleanup::remove_pod(self.node.clone(), uid));
        }
        let Some(entry) = entry else { return Ok(()) };
        let pod: Pod = entry.object.decode()?;
        let is_settled = self.adopted.contains(&pod.metadata.uid) || entry.summary != Standing::Active;
        if !is_settled && let Some((wait, message)) = self.node.evictions.culprits.lock().hold_on(&pod, Instant::now())
        {
            self.node.recorder.warning(reference_to(&pod), "EvictionBackOff", message);
            self.queue.add_after(key.clone(), wait);
            return Ok(());
        }
        let verdict = if is_settled { Ok(Vec::new()) } else { self.judge(&pod, &entry).await? };
        let (rejection, victims) = (verdict.clone().err(), verdict.unwrap_or_default());
        let sandboxes = if is_settled { self.node.sandboxes_of(&pod.metadata.uid) } else { Vec::new() };
        let allocation = Allocation::recalled(&pod, &sandboxes);
        if allocation.judged.is_none() {
            // Its resize is judged once the other adopted pods hold their room.
            self.queue.add(key.clone());
        }
        let (uid, claim) = (pod.metadata.uid.clone(), rejection.is_none().then(|| resize::claim(pod, &allocation)));
        let (allocation, granted) = watch::channel(allocation);
        let (updates, receiver) = watch::channel(entry.object.clone());
        let worker = worker::run(self.node.clone(), receiver, granted, rejection);
        let task = Some(self.tasks.spawn(preemption::after(self.node.clone(), victims, Box::pin(worker))).id());
        self.adopted.remove(&uid);
        self.unattended.forget(key);
        self.workers.insert(key.clone(), Handle { uid, updates, allocation, claim, task });
        Ok(())
    }

    /// The pods that were admitted and have not ended.
    fn holders(&self) -> impl Iterator<Item = &Handle> {
        self.workers.iter().filter(|(key, handle)| self.holds(key, handle)).map(|(_, handle)| handle)
    }

    /// The cache may know of an end or a deletion whose turn in the queue has not come.
    fn holds(&self, key: &Key, handle: &Handle) -> bool {
        let entry = self.pods.entry(key).filter(|_| handle.claim.is_some());
        entry.is_some_and(|it| it.summary == Standing::Active && it.object.meta().uid() == handle.uid)
    }

    /// Why `pod` could not run even if the pods with the uids `gone` had ended.
    fn refusal(&self, pod: &Pod, node: &Node, gone: &[String]) -> Option<(String, String)> {
        let held = self.holders().filter(|handle| !gone.contains(&handle.uid));
        let held: Vec<_> = held.filter_map(|handle| handle.claim.as_ref()).collect();
        let pressure = *self.node.evictions.pressure.borrow();
        let forbidden = pressure.refusal(pod).or_else(|| self.node.config.settings.containers.refusal(pod));
        forbidden.or_else(|| admission::refusal(pod, &*self.node.machine, node, &held))
    }

    /// A pod that is admitted comes with the uids of those that must stop before it starts.
    async fn judge(&self, pod: &Pod, entry: &Entry<Standing>) -> Result<Result<Vec<String>, Rejection>, ApiError> {
        let cached = self.own_node.get().map(|node| admission::TERMS.read(&node)).transpose()?;
        if cached.is_some_and(|node| self.refusal(pod, &node, &[]).is_none()) {
            return Ok(Ok(Vec::new()));
        }
        // A rejection is final, so it does not rest on a cache.
        let (config, has_server) = (&self.node.config, self.pods.is_synced());
        let mut node = if has_server {
            self.node.client.api::<Node>("").get(&config.name).await?
        } else {
            registration::newborn(config, Time::now())
        };
        // Static pods, and those that name the node, can be there before its first report.
        if !node.status.allocatable.contains_key("pods") {
            node.status.capacity.extend(self.node.machine.capacity());
            node.status.allocatable = self.node.config.settings.resources.allocatable(&node.status.capacity);
        }
        self.node.devices.iter().for_each(|devices| devices.expect_in(&mut node));
        let fail_at = SystemTime::now() + self.rejection_delay(&entry.object);
        let Some((reason, message)) = self.refusal(pod, &node, &[]) else { return Ok(Ok(Vec::new())) };
        if !has_server {
            return Err(ApiError::unavailable(format_args!("only the Node can settle this: {message}")));
        }
        Ok(self.preempt_for(pod, &node).ok_or(Rejection { reason, message, fail_at }))
    }

    fn rejection_delay(&self, pod: &Object) -> Duration {
        let owner = |pod: &Object| pod.meta().controller().map(|owner| owner.uid);
        let Some(own) = owner(pod) else { return Duration::ZERO };
        let mut siblings = self.pods.in_namespace(pod.namespace());
        siblings.retain(|other| other.summary == Standing::Rejected && owner(&other.object).as_ref() == Some(&own));
        let earlier = u32::try_from(siblings.len()).unwrap_or(u32::MAX).checked_sub(1);
        earlier.map_or(Duration::ZERO, |earlier| REJECTION_BACKOFF.delay(earlier))
    }

    /// A new worker adopts the pod, just as after a crash of the whole node.
    fn replace_worker(&mut self, task: Id) {
        if let Some((key, handle)) = self.workers.iter_mut().find(|(_, handle)| handle.task == Some(task)) {
            tracing::error!(pod = %key, "the worker of a pod has panicked");
            handle.task = None;
            self.adopted.extend(handle.claim.as_ref().map(|_| handle.uid.clone()));
            self.queue.add_after(key.clone(), AFTER_PANIC);
        }
    }
}
