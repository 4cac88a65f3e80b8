//! What all the pods of a node share.

use std::collections::BTreeMap;
use std::sync::Arc;

use coracle_api::Quantity;
use coracle_client::{Cache, Client, Informers, Recorder, Selection};
use coracle_runtime::{Runtime, SandboxStatus};
pub use coracle_volumes::blocking;
use tokio::sync::Notify;

use crate::Config;
use crate::devices::Devices;
use crate::eviction::Evictions;
use crate::platform::{Images, Machine, Platform, PodNetwork, Storage};
use crate::probes::ProbeCounts;
use crate::spec::ServiceLink;
use crate::static_pods::StaticPods;
use crate::usage::Meter;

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
        let mut sandboxes = self.runtime.sandboxes();
        sandboxes.retain(|sandbox| sandbox.config.uid == pod_uid);
        sandboxes.sort_by_key(|sandbox| sandbox.config.attempt);
        sandboxes
    }

    pub fn memory_bytes(&self) -> i64 {
        self.allocatable.get("memory").map_or(i64::MAX, |memory| memory.value())
    }
}
