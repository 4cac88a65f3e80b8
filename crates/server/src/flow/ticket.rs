//! One request's wait for its seats, and its hold on them.

use std::{sync::Arc, time::Duration};

use coracle_api::ApiError;
use http::{HeaderMap, HeaderName};
use tokio::{sync::oneshot, time::timeout};

use super::{
    FlowControl,
    demand::PERIOD,
    queues::{Claim, Refusal},
    schema::Schema,
};

const UID_HEADERS: [HeaderName; 2] = [
    HeaderName::from_static("x-kubernetes-pf-flowschema-uid"),
    HeaderName::from_static("x-kubernetes-pf-prioritylevel-uid"),
];
const RETRY_AFTER_SECONDS: i32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rejection {
    ConcurrencyLimit,
    QueueFull,
    TimeOut,
    Cancelled,
}

impl Rejection {
    pub const ALL: [Self; 4] = [Self::ConcurrencyLimit, Self::QueueFull, Self::TimeOut, Self::Cancelled];

    pub fn label(self) -> &'static str {
        match self {
            Self::ConcurrencyLimit => "concurrency-limit",
            Self::QueueFull => "queue-full",
            Self::TimeOut => "time-out",
            Self::Cancelled => "cancelled",
        }
    }
}

/// What a level says to a request that arrives.
pub enum Arrival {
    Started(Claim),
    Queued(Claim, oneshot::Receiver<()>),
    Refused(Refusal),
}

enum Phase {
    Waiting(oneshot::Receiver<()>),
    Running,
    Rejected(Rejection),
}

/// Dropping it leaves the queue or frees the seats.
pub struct Ticket {
    control: Arc<FlowControl>,
    schema: Arc<Schema>,
    claim: Option<Claim>,
    phase: Phase,
    /// When the phase began.
    since: Duration,
}

impl Ticket {
    pub(super) fn new(control: Arc<FlowControl>, schema: Arc<Schema>, arrival: Arrival, now: Duration) -> Self {
        let (claim, phase) = match arrival {
            Arrival::Started(claim) => (Some(claim), Phase::Running),
            Arrival::Queued(claim, turn) => (Some(claim), Phase::Waiting(turn)),
            Arrival::Refused(Refusal::ConcurrencyLimit) => (None, Phase::Rejected(Rejection::ConcurrencyLimit)),
            Arrival::Refused(Refusal::QueueFull) => (None, Phase::Rejected(Rejection::QueueFull)),
        };
        let ticket = Self { control, schema, claim, phase, since: now };
        ticket.count_phase(Duration::ZERO);
        ticket
    }

    /// Waits at most `patience` for the seats.
    pub async fn seated(&mut self, patience: Duration) -> Result<(), ApiError> {
        if let Phase::Waiting(turn) = &mut self.phase {
            let wait = async {
                // If no request comes or goes, only those that wait can have unused seats lent to their level.
                while timeout(PERIOD, &mut *turn).await.is_err() {
                    drop(self.control.current());
                }
            };
            let phase = timeout(patience, wait).await.map_or(Phase::Rejected(Rejection::TimeOut), |()| Phase::Running);
            self.end_wait(phase);
        }
        let Phase::Rejected(why) = self.phase else { return Ok(()) };
        let (level, reason) = (self.schema.level(), why.label());
        tracing::debug!(priority_level = level, reason, "too many requests");
        let message = format!("Too many requests at priority level {level:?} ({reason}), please try again later.");
        Err(ApiError::new(429, "TooManyRequests", message).retry_after(RETRY_AFTER_SECONDS))
    }

    /// Tells the client how its request was classified.
    pub fn sign(&self, headers: &mut HeaderMap) {
        for (name, uid) in UID_HEADERS.into_iter().zip(&self.schema.uids) {
            headers.insert(name, uid.clone());
        }
    }

    fn seats(&self) -> u32 {
        self.claim.as_ref().map_or(0, Claim::seats)
    }

    fn end_wait(&mut self, next: Phase) {
        let now = self.control.now();
        self.schema.meters.waiting.remove(self.seats());
        self.phase = next;
        self.count_phase(now - self.since);
        self.since = now;
    }

    fn count_phase(&self, waited: Duration) {
        let meters = &self.schema.meters;
        match self.phase {
            Phase::Waiting(_) => meters.waiting.add(self.seats()),
            Phase::Running => {
                meters.running.add(self.seats());
                meters.dispatched.inc();
                meters.waits.observe(waited.as_secs_f64());
            }
            Phase::Rejected(why) => {
                meters.rejected[why as usize].inc();
                meters.vain_waits.observe(waited.as_secs_f64());
            }
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        if matches!(self.phase, Phase::Waiting(_)) {
            self.end_wait(Phase::Rejected(Rejection::Cancelled));
        }
        let Some(claim) = self.claim.take() else { return };
        let seats = claim.seats();
        let took = self.control.leave(self.schema.level(), claim, self.since);
        if matches!(self.phase, Phase::Running) {
            self.schema.meters.running.remove(seats);
            self.schema.meters.executions.observe(took.as_secs_f64());
        }
    }
}
