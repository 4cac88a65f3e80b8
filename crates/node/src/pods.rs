//! Follows the pods that are bound to this node, admits each, and gives it a worker.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use coracle_api::core::{Node, Pod};
use coracle_api::{ApiError, Object};
use coracle_client::{Backoff, Cache, Entry, Informers, Key, Selection, WorkQueue};
use coracle_rules::has_ended;
use tokio::sync::watch;
use tokio::task::{Id, JoinSet};

use crate::admission::{self, Claim};
use crate::context::Context;
use crate::lifecycle::Rejection;
use crate::registration::OwnNode;
use crate::{api, cleanup, worker};

/// A controller replaces a failed pod at once, so failing each replacement at once would fill the store with them.
const REJECTION_BACKOFF: Backoff = Backoff { first: Duration::from_secs(1), longest: Duration::from_secs(600) };
const AFTER_PANIC: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
    Active,
    Ended,
    Rejected,
}

/// The pods that are bound to this node.
#[derive(Clone)]
pub struct PodCache(Cache<Standing>);

impl PodCache {
    pub fn new(informers: &Informers, node: &str) -> Self {
        Self(informers.cache(Selection::all().field("spec.nodeName", node), |pod: &Pod| {
            Some(match has_ended(pod) {
                false => Standing::Active,
                true if pod.status.container_statuses.is_empty() => Standing::Rejected,
                true => Standing::Ended,
            })
        }))
    }
}

impl api::Pods for PodCache {
    fn get(&self, namespace: &str, name: &str) -> Option<Pod> {
        self.0.get(&Key::new(namespace, name))?.object.decode().ok()
    }

    fn list(&self) -> Vec<Pod> {
        self.0.list().iter().filter_map(|entry| entry.object.decode().ok()).collect()
    }
}

pub struct Dispatcher {
    node: Arc<Context>,
    pods: Cache<Standing>,
    own_node: OwnNode,
    queue: WorkQueue<Key>,
    workers: HashMap<Key, Handle>,
    tasks: JoinSet<()>,
    /// The pods that were admitted before and wait for a new worker. They are not judged again.
    adopted: BTreeSet<String>,
}

/// Dropping it tells the worker that its pod is gone.
struct Handle {
    uid: String,
    updates: watch::Sender<Object>,
    claim: Option<Claim>,
    /// `None` after the worker has panicked.
    task: Option<Id>,
}

impl Dispatcher {
    pub fn new(node: Arc<Context>, PodCache(pods): PodCache) -> Self {
        let adopted = node.runtime.sandboxes().into_iter().map(|sandbox| sandbox.config.uid).collect();
        let (own_node, queue) = (OwnNode::follow(&node), WorkQueue::default());
        Self { node, pods, own_node, queue, workers: HashMap::new(), tasks: JoinSet::new(), adopted }
    }

    /// Never returns.
    pub async fn run(mut self) {
        self.pods.synced().await;
        self.take_stock();
        loop {
            tokio::select! {
                work = self.queue.next() => {
                    if let Err(error) = self.dispatch(work.key()).await {
                        tracing::debug!(%error, pod = %work.key(), "cannot admit a pod");
                        work.retry();
                    }
                }
                Some(Err(panic)) = self.tasks.join_next() => self.replace_worker(panic.id()),
            }
        }
    }

    /// Clears away the pods that were deleted while no node ran, and queues the rest in the order of their rights.
    fn take_stock(&mut self) {
        let mut pods = self.pods.list();
        let mut orphans = self.adopted.clone();
        orphans.extend(self.node.storage.pod_uids());
        orphans.extend(self.node.network.attached().into_iter().map(|(uid, _)| uid));
        for pod in &pods {
            orphans.remove(pod.object.meta().uid());
        }
        for uid in orphans {
            self.tasks.spawn(cleanup::remove_pod(self.node.clone(), uid));
        }
        pods.sort_by_key(|pod| {
            (!self.adopted.contains(pod.object.meta().uid()), pod.object.meta().creation_timestamp())
        });
        for pod in pods {
            self.queue.add(pod.key.clone());
        }
        let queue = self.queue.clone();
        self.pods.on_change(move |old, new| old.or(new).into_iter().for_each(|pod| queue.add(pod.key.clone())));
    }

    async fn dispatch(&mut self, key: &Key) -> Result<(), ApiError> {
        let entry = self.pods.get(key);
        if let (Some(handle), Some(entry)) = (self.workers.get(key), &entry)
            && handle.task.is_some()
            && handle.uid == entry.object.meta().uid()
        {
            handle.updates.send_replace(entry.object.clone());
            return Ok(());
        }
        if let Some(abandoned) = self.workers.remove(key).filter(|handle| handle.task.is_none())
            && entry.as_ref().is_none_or(|entry| entry.object.meta().uid() != abandoned.uid)
        {
            self.tasks.spawn(cleanup::remove_pod(self.node.clone(), abandoned.uid));
        }
        let Some(entry) = entry else { return Ok(()) };
        let pod: Pod = entry.object.decode()?;
        let is_settled = self.adopted.remove(&pod.metadata.uid) || entry.summary != Standing::Active;
        let rejection = if is_settled { None } else { self.judge(&pod, &entry).await? };
        let claim = rejection.is_none().then(|| Claim::of(&pod));
        let (updates, receiver) = watch::channel(entry.object.clone());
        let task = Some(self.tasks.spawn(worker::run(self.node.clone(), receiver, rejection)).id());
        self.workers.insert(key.clone(), Handle { uid: pod.metadata.uid, updates, claim, task });
        Ok(())
    }

    async fn judge(&self, pod: &Pod, entry: &Entry<Standing>) -> Result<Option<Rejection>, ApiError> {
        // The cache may know of an end or a deletion whose turn in the queue has not come.
        let holds = |key, handle: &Handle| {
            self.pods.get(key).is_some_and(|it| it.summary == Standing::Active && it.object.meta().uid() == handle.uid)
        };
        let held = self.workers.iter().filter(|(key, handle)| holds(key, handle));
        let held: Vec<_> = held.filter_map(|(_, handle)| handle.claim.as_ref()).collect();
        let refusal = |node: &Node| admission::refusal(pod, &*self.node.machine, node, &held);
        let cached = self.own_node.get().map(|node| node.decode::<Node>()).transpose()?;
        if cached.is_some_and(|node| refusal(&node).is_none()) {
            return Ok(None);
        }
        // A rejection is final, so it does not rest on a cache.
        let node = self.node.client.api::<Node>("").get(&self.node.config.name).await?;
        let fail_at = SystemTime::now() + self.rejection_delay(&entry.object);
        Ok(refusal(&node).map(|(reason, message)| Rejection { reason, message, fail_at }))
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
