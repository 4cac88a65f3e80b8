//! What all the pods of a node share.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use coracle_api::Quantity;
use coracle_client::{Cache, Client, Informers, Recorder, Selection};
use coracle_runtime::{Runtime, SandboxStatus};
pub use coracle_volumes::blocking;
use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use crate::Config;
use crate::devices::Devices;
use crate::eviction::Evictions;
use crate::platform::{Images, Machine, Platform, PodNetwork, Storage};
use crate::probes::ProbeCounts;
use crate::shutdown::Halts;
use crate::spec::ServiceLink;
use crate::static_pods::StaticPods;
use crate::usage::Meter;

/// How long each part of a start waits for a server before it goes on with what the machine remembers.
pub const SERVER_PATIENCE: Duration = Duration::from_secs(2);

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
    pub devices: Option<Devices>,
    pub static_pods: Arc<StaticPods>,
    pub image_pulled: Notify,
    pub meter: Meter,
    pub evictions: Evictions,
    pub halts: watch::Sender<Halts>,
    /// From then on, static pods do not wait for a server.
    pub server_due: Instant,
    /// As far as is known, the cluster has no NetworkPolicy.
    pub has_no_policies: AtomicBool,
    pub probe_counts: ProbeCounts,
    pub services: Cache<ServiceLink>,
    pub allocatable: BTreeMap<String, Quantity>,
}

impl Context {
    pub fn new(config: Config, client: Client, informers: Informers, platform: Platform) -> Arc<Self> {
        let Platform { machine, runtime, images, network, storage, devices } = platform;
        Arc::new(Self {
            recorder: Recorder::new(client.clone(), "kubelet", &config.name),
            services: informers.cache(Selection::all(), ServiceLink::of),
            allocatable: config.settings.resources.allocatable(&machine.capacity()),
            image_pulled: Notify::new(),
            meter: Meter::default(),
            evictions: Evictions::default(),
            halts: watch::Sender::default(),
            server_due: Instant::now() + SERVER_PATIENCE,
            has_no_policies: AtomicBool::new(false),
            probe_counts: ProbeCounts::default(),
            config,
            client,
            informers,
            machine,
            runtime,
            images,
            network,
            storage,
            devices,
            static_pods: Arc::default(),
        })
    }

    /// The oldest first.
    pub fn sandboxes_of(&self, pod_uid: &str) -> Vec<SandboxStatus> {
        let mut sandboxes = self.runtime.sandboxes_of(pod_uid);
        sandboxes.sort_by_key(|sandbox| sandbox.config.attempt);
        sandboxes
    }

    /// Does work that blocks if the node keeps files, and otherwise is not worth a thread.
    pub async fn with_files<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        if self.storage.keeps_files() { blocking(work).await } else { work() }
    }

    pub fn memory_bytes(&self) -> i64 {
        self.allocatable.get("memory").map_or(i64::MAX, |memory| memory.value())
    }
}
