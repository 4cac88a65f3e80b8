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

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use coracle_client::{Client, Informers, caught};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

pub use crate::config::{Config, ConfigError};
use crate::executor::Executor;
use crate::observers::Observers;
use crate::planner::{Failure, Planner};

/// How many decisions are carried out at once. That fills the store's commits, and more would only make every other
/// client of the server wait behind them.
const CONCURRENCY: usize = 32;

/// How long a planner that has panicked stays in use. So a pod that it cannot cope with takes little from the others.
const AFTER_PANIC: Duration = Duration::from_secs(30);

struct Shared {
    planner: Mutex<Planner>,
    changed: Notify,
    /// The planner may have been left half way through a change, and has lost sight of a pod.
    has_panicked: CancellationToken,
}

/// Places the pods whose `schedulerName` is that of a profile, until `shutdown`.
pub async fn run(config: Config, client: Client, informers: &Informers, shutdown: CancellationToken) {
    let config = Arc::new(config);
    let work = async {
        loop {
            let (shared, mut running) = (Shared::new(&config), JoinSet::new());
            let observers = Observers::start(informers, &config, &shared);
            observers.synced().await;
            let executor = Arc::new(Executor::new(client.clone(), &config, observers.claims.clone()));
            tokio::select! {
                () = schedule(&shared, &executor, &mut running) => {}
                () = shared.worn_out() => tracing::warn!("after its panic, the scheduler reads the cluster afresh"),
            }
            // The next planner must find these pods on their nodes.
            running.join_all().await;
        }
    };
    shutdown.run_until_cancelled(work).await;
}

async fn schedule(shared: &Arc<Shared>, executor: &Arc<Executor>, running: &mut JoinSet<()>) {
    loop {
        while running.try_join_next().is_some() {}
        if running.len() >= CONCURRENCY {
            running.join_next().await;
        }
        shared.due().await;
        let decision = shared.with_planner(|planner| planner.step(Instant::now()));
        if let Some(decision) = decision.flatten() {
            let (shared, executor) = (shared.clone(), executor.clone());
            running.spawn(async move {
                let outcome = caught(executor.execute(&decision)).await.unwrap_or(Err(Failure::Unknown));
                shared.tell(|planner| planner.observe_outcome(&decision, outcome, Instant::now()));
            });
        }
        tokio::task::coop::consume_budget().await;
    }
}

impl Shared {
    fn new(config: &Config) -> Arc<Self> {
        let planner = Mutex::new(Planner::new(config.backoff));
        Arc::new(Self { planner, changed: Notify::new(), has_panicked: CancellationToken::new() })
    }

    /// `None` if `work` has panicked.
    fn with_planner<T>(&self, work: impl FnOnce(&mut Planner) -> T) -> Option<T> {
        catch_unwind(AssertUnwindSafe(|| work(&mut self.planner.lock()))).map_err(|_| self.has_panicked.cancel()).ok()
    }

    fn tell(&self, observe: impl FnOnce(&mut Planner)) {
        let has_work = self.with_planner(|planner| {
            observe(planner);
            planner.next_due(Instant::now()).is_some()
        });
        if has_work != Some(false) {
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

    async fn worn_out(&self) {
        self.has_panicked.cancelled().await;
        sleep(AFTER_PANIC).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_planner_that_has_panicked_goes_on_for_a_while_and_is_then_given_up() {
        let shared = Shared::new(&Config::default());
        assert!(tokio::time::timeout(10 * AFTER_PANIC, shared.worn_out()).await.is_err());
        let began = Instant::now();
        shared.tell(|_| panic!("a fault"));
        assert_eq!(shared.with_planner(|planner| planner.step(began).is_none()), Some(true));
        shared.worn_out().await;
        assert_eq!(began.elapsed(), AFTER_PANIC);
    }
}
