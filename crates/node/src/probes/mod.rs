//! Probes and lifecycle hooks.

mod counts;
mod http;
mod schedule;
mod target;
mod tls;

use std::time::{Duration, Instant, SystemTime};

use coracle_api::core::{Container, Probe};
use coracle_runtime::SandboxStatus;
use tokio::sync::{Mutex, mpsc, watch};

pub use self::counts::{DURATION_BOUNDS, ProbeCounts, Subject, Tally};
use self::schedule::Schedule;
pub use self::target::Target;
use crate::lifecycle::{Health, Outcome, ProbeFailure};
use crate::time::{between, seconds};

/// How one probe has ended. Each text is for an event.
#[derive(Debug, PartialEq, Eq)]
enum Finding {
    Passed,
    Warned(String),
    Failed(String),
    /// The container could not be asked, which says nothing about its health.
    Errored(String),
}

impl From<Result<(), String>> for Finding {
    fn from(result: Result<(), String>) -> Self {
        result.map_or_else(Self::Failed, |()| Self::Passed)
    }
}

/// Runs the probes of one run of a container.
pub struct Prober {
    target: Target,
    startup: Option<Box<Probe>>,
    liveness: Option<Box<Probe>>,
    readiness: Option<Box<Probe>>,
    health: Mutex<Health>,
    /// The container's age at one moment. Counting on from there is proof against changes of the clock.
    age: (Duration, Instant),
}

impl Prober {
    pub fn new(target: Target, spec: &Container, health: Health, started_at: SystemTime) -> Self {
        Self {
            target,
            startup: spec.startup_probe.clone().filter(|_| !health.started),
            liveness: spec.liveness_probe.clone(),
            readiness: spec.readiness_probe.clone(),
            health: Mutex::new(health),
            age: (between(started_at, SystemTime::now()), Instant::now()),
        }
    }

    /// Sends each change of health, until the container ends.
    pub async fn run(self, mut sandbox: watch::Receiver<SandboxStatus>, findings: mpsc::Sender<Box<Outcome>>) {
        let has_ended = |status: &SandboxStatus| status.container(&self.target.id).is_none_or(|it| it.exit.is_some());
        tokio::select! {
            biased;
            () = async { drop(sandbox.wait_for(has_ended).await) } => {}
            () = self.probe(&findings) => {}
        }
    }

    async fn probe(&self, findings: &mpsc::Sender<Box<Outcome>>) {
        let update = async |change: &(dyn Fn(&mut Health) + Sync)| {
            let mut health = self.health.lock().await;
            change(&mut health);
            let _ = findings.send(Outcome::Probed(self.target.id.clone(), *health).into()).await;
        };
        if let Some(probe) = &self.startup {
            if !self.next_verdict("Startup", probe, &mut self.schedule(probe, None)).await {
                return update(&|health| health.failed = Some(ProbeFailure::Startup)).await;
            }
            update(&|health| (health.started, health.ready) = (true, self.readiness.is_none())).await;
        }
        let liveness = async {
            let Some(probe) = &self.liveness else { return };
            self.next_verdict("Liveness", probe, &mut self.schedule(probe, Some(true))).await;
            update(&|health| health.failed = Some(ProbeFailure::Liveness)).await;
        };
        let readiness = async {
            let Some(probe) = &self.readiness else { return };
            let mut schedule = self.schedule(probe, Some(self.health.lock().await.ready));
            loop {
                let ready = self.next_verdict("Readiness", probe, &mut schedule).await;
                update(&|health| health.ready = ready).await;
            }
        };
        tokio::join!(liveness, readiness);
    }

    fn schedule(&self, probe: &Probe, verdict: Option<bool>) -> Schedule {
        Schedule::new(probe, verdict, self.age())
    }

    fn age(&self) -> Duration {
        self.age.0 + self.age.1.elapsed()
    }

    /// Probes until the verdict changes.
    async fn next_verdict(&self, kind: &'static str, probe: &Probe, schedule: &mut Schedule) -> bool {
        loop {
            tokio::time::sleep(schedule.wait(self.age())).await;
            let (began, events) = (Instant::now(), &self.target.events);
            // Boxed, so that a prober that waits does not hold the room for a connection.
            let finding =
                Box::pin(self.target.check(&probe.probe_handler, seconds(probe.timeout_seconds.max(1)))).await;
            let has_passed = matches!(finding, Finding::Passed | Finding::Warned(_));
            if has_passed || !schedule.is_early() {
                self.target.count(kind, &finding, began.elapsed());
                match &finding {
                    Finding::Passed => {}
                    Finding::Warned(text) => events.warning("ProbeWarning", format!("{kind} probe warning: {text}")),
                    Finding::Failed(text) => events.warning("Unhealthy", format!("{kind} probe failed: {text}")),
                    Finding::Errored(text) => events.warning("Unhealthy", format!("{kind} probe errored: {text}")),
                }
            }
            if matches!(finding, Finding::Errored(_)) {
                schedule.skip(self.age());
            } else if let Some(verdict) = schedule.record(has_passed, self.age()) {
                return verdict;
            }
        }
    }
}
