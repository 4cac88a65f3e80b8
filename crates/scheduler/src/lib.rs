//! The scheduler.
//!
//! Informers tell the planner about pods and nodes. For each unbound pod in turn, the planner runs the filters over
//! the nodes and the scores over those that remain, and counts the pod against the winner at once. The executor then
//! writes the binding while the planner goes on to the next pod.

mod cluster;
mod executor;
mod filters;
mod planner;
mod pod;
mod scores;
mod unsupported;

use std::sync::Arc;

use coracle_client::{Client, Informers, Selection};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use crate::cluster::Offer;
use crate::executor::Executor;
use crate::planner::Planner;
use crate::pod::PodSummary;

/// How many decisions are carried out at once. Enough to fill the store's commits.
const CONCURRENCY: usize = 64;

#[derive(Default)]
struct Shared {
    planner: Mutex<Planner>,
    changed: Notify,
}

/// Places the pods of `default-scheduler` until `shutdown`.
pub async fn run(client: Client, informers: &Informers, shutdown: CancellationToken) {
    let shared = Arc::new(Shared::default());
    let nodes = informers.cache(Selection::all(), |node| Some(Offer::of(node)));
    let pods = informers.cache(Selection::all(), PodSummary::of);
    let observer = shared.clone();
    nodes.on_change(move |old, new| {
        let Some(node) = new.or(old) else { return };
        observer.tell(|planner, now| planner.observe_node(node.key.name(), new.map(|new| &new.summary), now));
    });
    let observer = shared.clone();
    pods.on_change(move |old, new| {
        let Some(pod) = new.or(old) else { return };
        observer.tell(|planner, now| planner.observe_pod(&pod.key, new.map(|new| (&new.object, &new.summary)), now));
    });
    let work = async {
        // A pod that was placed before every bound one is known could overcommit its node.
        tokio::join!(nodes.synced(), pods.synced());
        schedule(&shared, Executor::new(client)).await;
    };
    shutdown.run_until_cancelled(work).await;
}

async fn schedule(shared: &Arc<Shared>, executor: Executor) {
    let mut running = JoinSet::new();
    loop {
        while running.try_join_next().is_some() {}
        if running.len() >= CONCURRENCY {
            running.join_next().await;
        }
        let decision = shared.planner.lock().next(Instant::now());
        let Some(decision) = decision else {
            shared.idle().await;
            continue;
        };
        let (shared, executor) = (shared.clone(), executor.clone());
        running.spawn(async move {
            if let Err(failure) = executor.execute(&decision).await {
                shared.tell(|planner, now| planner.observe_failure(&decision, failure, now));
            }
        });
        tokio::task::coop::consume_budget().await;
    }
}

impl Shared {
    fn tell(&self, observe: impl FnOnce(&mut Planner, Instant)) {
        let mut planner = self.planner.lock();
        observe(&mut planner, Instant::now());
        if planner.has_agenda() {
            self.changed.notify_one();
        }
    }

    /// Waits until the planner may have something to do.
    async fn idle(&self) {
        let due = self.planner.lock().next_due();
        tokio::select! {
            () = self.changed.notified() => {}
            () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {}
        }
    }
}
