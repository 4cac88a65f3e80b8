//! Follows the orders on the node's own Node, and writes the replies beside them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use coracle_api::Kind;
use coracle_api::core::Node;
use coracle_client::{Backoff, Cache, Client, Informers, Key, Patch, Selection, Work, WorkQueue};
use coracle_rules::storage::disks::{Errand, Order, Reply, errands};
use serde_json::json;
use tokio::task::{JoinSet, spawn_blocking};

const RETRIES: Backoff = Backoff { first: Duration::from_millis(200), longest: Duration::from_secs(60) };
/// How many disks are worked on at once.
const WORKERS: usize = 8;

/// Whatever keeps a node's disks. Its calls block.
pub trait Keeper: Send + Sync {
    fn carry_out(&self, disk: &str, order: &Order) -> Reply;

    /// Undoes what a crash has left in the way of pods.
    fn recover(&self) {}

    /// Leaves nothing in the way of pods, which outlive the node.
    fn close(&self) {}
}

/// Keeps the disks of a simulated node, which hold nothing.
pub struct Pretence;

impl Keeper for Pretence {
    fn carry_out(&self, _: &str, order: &Order) -> Reply {
        match order {
            Order::Create { bytes, .. } | Order::Grow { bytes, .. } => Reply::Done(*bytes),
            Order::Delete => Reply::Done(0),
        }
    }
}

type Errands = BTreeMap<String, Errand>;

struct Servant {
    keeper: Arc<dyn Keeper>,
    client: Client,
    node: Key,
    own: Cache<Errands>,
}

struct Closing(Arc<dyn Keeper>);

impl Drop for Closing {
    fn drop(&mut self) {
        self.0.close();
    }
}

/// Works until it is dropped. `client` acts as the node, and `informers` are those that watch its Node anyway.
pub async fn serve(keeper: Arc<dyn Keeper>, client: Client, informers: &Informers, node: &str) {
    let own = informers.cache_objects(Node::RESOURCE, Selection::named(node), |node| {
        Some(errands(&node.meta().decode().ok()?.annotations)).filter(|errands| !errands.is_empty())
    });
    let queue = WorkQueue::with_backoff(RETRIES);
    let woken = queue.clone();
    own.on_change(move |old, new| {
        let order_before = |disk| old.and_then(|old| old.summary.get(disk)?.order.as_ref());
        for (disk, errand) in new.iter().flat_map(|new| &new.summary) {
            if errand.reply.is_none() || errand.order.as_ref() != order_before(disk) {
                woken.add(disk.clone());
            }
        }
    });
    let (_closing, recovering) = (Closing(keeper.clone()), keeper.clone());
    drop(spawn_blocking(move || recovering.recover()).await);
    let (servant, mut workers) = (Arc::new(Servant { keeper, client, node: Key::new("", node), own }), JoinSet::new());
    loop {
        tokio::select! {
            Some(_) = workers.join_next() => {}
            work = queue.next(), if workers.len() < WORKERS => drop(workers.spawn(servant.clone().work(work))),
        }
    }
}

impl Servant {
    async fn work(self: Arc<Self>, work: Work<String>) {
        let (Some(own), disk) = (self.own.get(&self.node), work.key().clone()) else { return };
        let Some(Errand { order: Some(order), reply: earlier @ (None | Some(Reply::Failed(_))) }) =
            own.summary.get(&disk)
        else {
            return;
        };
        let reply = if *order == Order::Delete && is_being_copied(&disk, &own.summary) {
            Reply::Failed("a copy of it is still being made".into())
        } else {
            let (keeper, disk, order) = (self.keeper.clone(), disk.clone(), order.clone());
            let done = spawn_blocking(move || keeper.carry_out(&disk, &order)).await;
            done.unwrap_or_else(|error| Reply::Failed(error.to_string()))
        };
        let is_told = earlier.as_ref() == Some(&reply) || self.tell(reply.annotation(&disk, order)).await;
        if !is_told || matches!(reply, Reply::Failed(_)) {
            work.retry();
        }
    }

    async fn tell(&self, (key, value): (String, String)) -> bool {
        let patch = Patch::Merge(json!({"metadata": {"annotations": {key: value}}}));
        match self.client.api::<Node>("").patch(self.node.name(), patch).await {
            Ok(written) => self.own.caught_up(written.revision()).await,
            Err(error) => {
                tracing::warn!(%error, "cannot report on a disk");
                return false;
            }
        }
        true
    }
}

fn is_being_copied(disk: &str, errands: &Errands) -> bool {
    let mut open = errands.values().filter(|errand| matches!(errand.reply, None | Some(Reply::Failed(_))));
    open.any(|errand| matches!(&errand.order, Some(Order::Create { source: Some(source), .. }) if source == disk))
}
