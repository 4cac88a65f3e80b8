//! Of the servers that share a store, one at a time runs the controllers, and one the scheduler.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use coracle_client::{Client, restarting};
use coracle_controllers::election::Candidate;
use tokio::time::timeout;

/// A stop does not wait longer for a Lease, which runs out by itself.
const RESIGN_PATIENCE: Duration = Duration::from_millis(200);

pub struct Leadership {
    /// A lone server has none, and so writes no Leases.
    identity: Option<String>,
    candidates: Vec<Arc<Candidate>>,
}

impl Leadership {
    pub fn new(host_name: &str, has_rivals: bool) -> Self {
        let identity = has_rivals.then(|| format!("{host_name}_{}", uuid::Uuid::new_v4()));
        Self { identity, candidates: Vec::new() }
    }

    /// Runs `work` whenever this server holds the Lease, and afresh after a panic.
    pub fn run<Start, Work>(
        &mut self,
        client: &Client,
        lease: &'static str,
        work: Start,
    ) -> impl Future<Output = Result<()>> + use<Start, Work>
    where
        Start: Fn() -> Work,
        Work: Future<Output = ()>,
    {
        let candidate = self.identity.as_ref().map(|identity| Arc::new(Candidate::new(client, lease, identity)));
        self.candidates.extend(candidate.clone());
        async move {
            match candidate {
                Some(candidate) => restarting(lease, || candidate.lead(&work)).await,
                None => restarting(lease, work).await,
            }
            Ok(())
        }
    }

    /// Call it once the work has stopped.
    pub async fn resign(self) {
        for candidate in self.candidates {
            _ = timeout(RESIGN_PATIENCE, candidate.resign()).await;
        }
    }
}
