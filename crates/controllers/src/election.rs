//! Leader election on a Lease in `kube-system`, which upstream's components can take part in too.
//!
//! No two clocks are compared. A candidate takes the Lease once it has seen it unchanged for the Lease's duration, and
//! a leader stops working well before that much time has passed since it began its last renewal.

use std::time::Duration;

use coracle_api::coordination::Lease;
use coracle_api::{ApiError, MicroTime};
use coracle_client::{Api, Client};
use tokio::time::{Instant, sleep, timeout, timeout_at};

const DURATION_SECONDS: i32 = 12;
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const RENEW_INTERVAL: Duration = Duration::from_secs(2);
/// Upstream's role for the controllers may not watch its Lease, so candidates read it this often.
const RETRY_INTERVAL: Duration = Duration::from_secs(1);
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Candidate {
    leases: Api<Lease>,
    name: String,
    identity: String,
}

/// The resource version that the Lease has had since a time.
type Sighting = Option<(String, Instant)>;

impl Candidate {
    /// No other process may have the same `identity`.
    pub fn new(client: &Client, lease: &str, identity: &str) -> Self {
        Self { leases: client.api("kube-system"), name: lease.into(), identity: identity.into() }
    }

    /// Runs a new `work` for each term as leader, and drops it when the term ends. Returns when `work` does.
    pub async fn lead<Work: Future>(&self, work: impl Fn() -> Work) -> Work::Output {
        loop {
            let since = self.campaign().await;
            tracing::info!("this server now leads {}", self.name);
            tokio::select! {
                biased;
                () = self.hold(since) => tracing::warn!("this server no longer leads {}", self.name),
                output = work() => return output,
            }
        }
    }

    /// Lets another candidate take over at once. The work must have stopped.
    pub async fn resign(&self) -> Result<(), ApiError> {
        let Some(mut lease) = self.leases.get_opt(&self.name).await?.filter(|it| holder(it) == self.identity) else {
            return Ok(());
        };
        lease.spec.holder_identity = Some(String::new());
        self.leases.update(&lease).await.map(drop)
    }

    async fn campaign(&self) -> Instant {
        let mut sighting = None;
        loop {
            let began = Instant::now();
            if self.attempt(&mut sighting).await == Some(true) {
                return began;
            }
            sleep(RETRY_INTERVAL).await;
        }
    }

    async fn hold(&self, mut renewed: Instant) {
        let renew = || async {
            sleep(RENEW_INTERVAL).await;
            loop {
                let began = Instant::now();
                match self.attempt(&mut None).await {
                    Some(is_leader) => return is_leader.then_some(began),
                    None => sleep(RETRY_INTERVAL / 4).await,
                }
            }
        };
        while let Ok(Some(began)) = timeout_at(renewed + RENEW_DEADLINE, renew()).await {
            renewed = began;
        }
    }

    /// Whether this candidate has the Lease, if that could be found out.
    async fn attempt(&self, sighting: &mut Sighting) -> Option<bool> {
        let outcome = timeout(ATTEMPT_TIMEOUT, self.take(sighting)).await.ok()?;
        outcome.inspect_err(|error| tracing::debug!("cannot take the Lease {}: {error}", self.name)).ok()
    }

    async fn take(&self, sighting: &mut Sighting) -> Result<bool, ApiError> {
        let Some(lease) = self.leases.get_opt(&self.name).await? else {
            let mut lease = Lease::default();
            lease.metadata.name.clone_from(&self.name);
            return self.leases.create(&taken(lease, &self.identity)).await.map(|_| true);
        };
        if !is_available(&lease, &self.identity, sighting, Instant::now()) {
            return Ok(false);
        }
        self.leases.update(&taken(lease, &self.identity)).await.map(|_| true)
    }
}

fn holder(lease: &Lease) -> &str {
    lease.spec.holder_identity.as_deref().unwrap_or_default()
}

fn is_available(lease: &Lease, candidate: &str, sighting: &mut Sighting, now: Instant) -> bool {
    let version = &lease.metadata.resource_version;
    sighting.take_if(|(seen, _)| seen != version);
    let (_, since) = sighting.get_or_insert_with(|| (version.clone(), now));
    let seconds = lease.spec.lease_duration_seconds.unwrap_or(DURATION_SECONDS).unsigned_abs();
    ["", candidate].contains(&holder(lease)) || now >= *since + Duration::from_secs(seconds.into())
}

fn taken(mut lease: Lease, candidate: &str) -> Lease {
    let now = Some(MicroTime::now());
    if holder(&lease) != candidate {
        lease.spec.holder_identity = Some(candidate.into());
        lease.spec.acquire_time = now;
        lease.spec.lease_transitions = Some(lease.spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
    }
    (lease.spec.renew_time, lease.spec.lease_duration_seconds) = (now, Some(DURATION_SECONDS));
    lease
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lease_is_taken_only_after_it_has_been_seen_unchanged_for_its_duration() {
        let (start, mut sighting) = (Instant::now(), None);
        let mut lease = taken(Lease::default(), "leader");
        // Its own times, here from a clock that is far behind, do not count.
        lease.spec.renew_time = Some(MicroTime::default());
        for (seconds, version, is_free) in
            [(0, 1, false), (11, 1, false), (12, 2, false), (23, 2, false), (24, 2, true)]
        {
            lease.metadata.resource_version = version.to_string();
            let now = start + Duration::from_secs(seconds);
            assert_eq!(is_available(&lease, "rival", &mut sighting, now), is_free, "after {seconds} s");
            assert!(is_available(&lease, "leader", &mut None, now));
        }
        let lease = taken(taken(lease, "rival"), "rival");
        assert_eq!((holder(&lease), lease.spec.lease_transitions), ("rival", Some(1)));
    }
}
