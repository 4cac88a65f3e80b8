//! What all the pods of a node share.

use std::collections::BTreeMap;
use std::sync::Arc;

use coracle_api::Quantity;
use coracle_client::{Cache, Client, Informers, Recorder, Selection};
use coracle_runtime::{Runtime, SandboxStatus};
use tokio::sync::Notify;

use crate::platform::{Images, Machine, Platform, PodNetwork, Storage};
use crate::spec::ServiceLink;
use crate::{Config, host};

pub struct Context {
    pub config: Config,
    pub client: Client,
    pub informers: Informers,
    pub recorder: Recorder,
    pub machine: Box<dyn Machine>,
    pub runtime: Arc<dyn Runtime>,
    pub images: Arc<dyn Images>,
    pub network: Box<dyn PodNetwork>,
    pub storage: Arc<dyn Storage>,
    pub image_pulled: Notify,
    pub services: Cache<ServiceLink>,
    pub allocatable: BTreeMap<String, Quantity>,
}

impl Context {
    pub fn new(config: Config, client: Client, informers: Informers, platform: Platform) -> Arc<Self> {
        let Platform { machine, runtime, images, network, storage } = platform;
        Arc::new(Self {
            recorder: Recorder::new(client.clone(), "kubelet", &config.name),
            services: informers.cache(Selection::all(), ServiceLink::of),
            allocatable: host::allocatable(&machine.capacity()),
            image_pulled: Notify::new(),
            config,
            client,
            informers,
            machine,
            runtime,
            images,
            network,
            storage,
        })
    }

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
