//! What all the pods of a node share.

use std::collections::BTreeMap;
use std::sync::Arc;

use coracle_api::Quantity;
use coracle_client::{Cache, Client, Informers, Recorder};
use coracle_images::ImageStore;
use coracle_network::Network;
use coracle_runtime::{Runtime, SandboxStatus};
use coracle_volumes::Volumes;

use crate::Config;
use crate::spec::ServiceLink;

pub struct Context {
    pub config: Config,
    pub client: Client,
    pub informers: Informers,
    pub recorder: Recorder,
    pub runtime: Arc<dyn Runtime>,
    pub images: ImageStore,
    pub network: Network,
    pub volumes: Volumes,
    pub services: Cache<ServiceLink>,
    pub allocatable: BTreeMap<String, Quantity>,
}

impl Context {
    /// The oldest first.
    pub fn sandboxes_of(&self, pod_uid: &str) -> Vec<SandboxStatus> {
        let mut sandboxes = self.runtime.sandboxes();
        sandboxes.retain(|sandbox| sandbox.config.uid == pod_uid);
        sandboxes.sort_by_key(|sandbox| sandbox.config.attempt);
        sandboxes
    }

    pub fn memory_bytes(&self) -> i64 {
        self.allocatable.get("memory").map_or(i64::MAX, |memory| memory.value())
    }
}

/// Runs file operations off the threads that also serve the API.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(result) => result,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // The program is ending.
        Err(_) => std::future::pending().await,
    }
}
