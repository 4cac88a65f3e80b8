//! What a node needs of its machine besides a runtime. `real` has the host behind it, and `simulated` has nothing.

mod real;

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use coracle_api::Quantity;
use coracle_api::core::{Container, NodeSystemInfo, Pod, Taint, Volume};
use coracle_images::{Credential, Image, Reference};
use coracle_runtime::{ContainerStatus, Mount, Runtime, SandboxId};
use coracle_volumes::Files;

pub use self::real::Host;
use crate::host::Pressure;
use crate::lifecycle::Launch;
use crate::spec::Environment;
use crate::{Config, Error};

pub struct Platform {
    pub machine: Box<dyn Machine>,
    pub runtime: Arc<dyn Runtime>,
    pub images: Arc<dyn Images>,
    pub network: Box<dyn PodNetwork>,
    pub storage: Arc<dyn Storage>,
}

pub trait Machine: Send + Sync {
    fn capacity(&self) -> BTreeMap<String, Quantity>;

    fn system_info(&self, runtime: &str) -> NodeSystemInfo;

    fn pressure(&self) -> Pressure;

    /// The labels that its Node always has beyond the standard ones, and the taints that it is registered with.
    fn marks(&self) -> (BTreeMap<String, String>, Vec<Taint>);

    /// Names the fields of a pod that cannot be honoured here, if it has any.
    fn unsupported(&self, pod: &Pod) -> Option<String>;
}

/// All but `pull` may block.
#[async_trait]
pub trait Images: Send + Sync {
    fn get(&self, name: &Reference) -> Result<Option<Image>, Error>;

    fn list(&self) -> Result<Vec<Image>, Error>;

    async fn pull(&self, name: &Reference, credential: &Credential) -> Result<Image, Error>;

    /// Keeps the image for a pod, and gives the folders of its layers, the lowest first.
    fn hold(&self, image: &Image, pod_uid: &str) -> Result<Vec<PathBuf>, Error>;

    fn release(&self, pod_uid: &str) -> Result<(), Error>;
}

#[async_trait]
pub trait PodNetwork: Send + Sync {
    /// Gives a sandbox its address, which is the same if its pod had one. There is none on the host's network.
    async fn attach(
        &self,
        pod_uid: &str,
        runtime: &dyn Runtime,
        sandbox: &SandboxId,
    ) -> Result<Option<Ipv4Addr>, Error>;

    async fn detach(&self, pod_uid: &str) -> Result<(), Error>;

    /// The uid and address of each pod that has one.
    fn attached(&self) -> Vec<(String, Ipv4Addr)>;

    /// Without traffic, probes and hooks that would make a connection succeed and make none.
    fn carries_traffic(&self) -> bool;
}

pub trait Storage: Send + Sync {
    /// The pods that have something stored.
    fn pod_uids(&self) -> Vec<String>;

    fn of(&self, pod_uid: &str) -> Result<Arc<dyn PodStorage>, Error>;
}

/// A pod's volumes and logs. Every call may block, and can be repeated.
pub trait PodStorage: Send + Sync {
    /// Sets up a volume that the node does not fill. One in memory holds at most `memory_bytes`.
    fn prepare(&self, volume: &Volume, fs_group: Option<u32>, memory_bytes: i64) -> Result<(), Error>;

    /// Makes a volume hold exactly `files`.
    fn project(&self, volume: &Volume, files: &Files, fs_group: Option<u32>) -> Result<(), Error>;

    /// Makes what a run of a container has mounted. An error is the text for an event.
    fn mounts(&self, run: Run) -> Result<Vec<Mount>, String>;

    /// The file in which a container can say why it ended.
    fn termination_log(&self, container: &ContainerStatus) -> Option<PathBuf>;

    fn remove_logs(&self, container: &ContainerStatus) -> Result<(), Error>;

    /// Removes the volumes of a pod that has ended.
    fn release(&self) -> Result<(), Error>;

    fn remove(&self) -> Result<(), Error>;
}

/// A run of a container that is about to start.
pub struct Run<'a> {
    pub config: &'a Config,
    /// Its status must hold its addresses.
    pub pod: &'a Pod,
    pub spec: &'a Container,
    pub env: &'a Environment,
    pub launch: &'a Launch,
}
