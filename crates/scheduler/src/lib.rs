//! The scheduler.
//!
//! `observers` tell the `planner` about the cluster. For each unbound pod in turn, a `case` runs the `filters` over
//! the nodes and the `scores` over those that remain, or looks for `preemption` if none does. The planner counts the
//! pod against the winner at once. The `executor` then writes the binding while the planner goes on to the next pod.
//! A pod whose claims have yet to get `volumes` is counted against its node too, and is bound when they have.

mod case;
mod cluster;
mod config;
mod devices;
mod executor;
mod filters;
mod kin;
mod observers;
mod planner;
mod pod;
mod preemption;
mod scores;
mod spread;
mod volumes;

use std::sync::Arc;

use coracle_client::{Client, Informers};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

pub use crate::config::{Config, ConfigError};
use crate::executor::Executor;
use crate::observers::Observers;
use crate::planner::Planner;

/// How many decisions are carried out at once. Enough to fill the store's commits.
const CONCURRENCY: usize = 64;

struct Shared {
    planner: Mutex<Planner>,
    changed: Notify,
}

/// Places the pods whose `schedulerName` is that of a profile, until `shutdown`.
pub async fn run(config: Config, client: Client, informers: &Informers, shutdown: CancellationToken) {
    let config = Arc::new(config);
    let shared = Arc::new(Shared { planner: Mutex::new(Planner::new(config.backoff)), changed: Notify::new() });
    let observers = Observers::start(informers, &config, &shared);
    let work = async {
        observers.synced().await;
        schedule(&shared, &Arc::new(Executor::new(client, &config, observers.claims.clone()))).await;
    };
    shutdown.run_until_cancelled(work).await;
}

async fn schedule(shared: &Arc<Shared>, executor: &Arc<Executor>) {
    let mut running = JoinSet::new();
    loop {
        while running.try_join_next().is_some() {}
        if running.len() >= CONCURRENCY {
            running.join_next().await;
        }
        shared.due().await;
        let decision = shared.planner.lock().step(Instant::now());
        if let Some(decision) = decision {
            let (shared, executor) = (shared.clone(), executor.clone());
            running.spawn(async move {
                let outcome = executor.execute(&decision).await;
                shared.tell(|planner| planner.observe_outcome(&decision, outcome, Instant::now()));
            });
        }
        tokio::task::coop::consume_budget().await;
    }
}

impl Shared {
    fn tell(&self, observe: impl FnOnce(&mut Planner)) {
        let mut planner = self.planner.lock();
        observe(&mut planner);
        if planner.next_due(Instant::now()).is_some() {
            self.changed.notify_one();
        }
    }

    /// Waits until the planner may have something to do.
    async fn due(&self) {
        let now = Instant::now();
        let due = self.planner.lock().next_due(now);
        if due.is_none_or(|due| due > now) {
            tokio::select! {
                () = self.changed.notified() => {}
                () = sleep_until(due.unwrap_or(now)), if due.is_some() => {}
            }
        }
    }
}
