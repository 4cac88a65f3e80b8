//! What a node needs of its machine besides a runtime. `real` has the host behind it, `cri` the host
//! and another runtime, and `simulated` has nothing.

mod choice;
mod cri;
mod persistent;
mod real;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use coracle_api::Quantity;
use coracle_api::core::{Container, NodeRuntimeHandler, NodeSystemInfo, Pod, Taint, Volume};
use coracle_images::{Credential, Image, Progress, Reference, Thresholds};
use coracle_runtime::{ContainerStatus, Mount, Runtime, SandboxId};
use coracle_volumes::{Files, Mounted, VolumeStats};
use tokio::sync::watch;

pub use self::choice::{check_runtime, open_runtime};
pub use self::persistent::{HostStorage, disks, site};
pub use self::real::Host;
use crate::devices::Devices;
use crate::lifecycle::Launch;
use crate::spec::Environment;
use crate::{Config, Error};

/// An image that was used this lately is not removed to make room for another.
const RECENT_USE: Duration = Duration::from_secs(120);

/// The parts of a platform that depend on its runtime.
type Containers = (Box<dyn Machine>, Arc<dyn Runtime>, Arc<dyn Images>);

pub struct Platform {
    pub machine: Box<dyn Machine>,
    pub runtime: Arc<dyn Runtime>,
    pub images: Arc<dyn Images>,
    pub network: Box<dyn PodNetwork>,
    pub storage: Arc<dyn Storage>,
    pub devices: Option<Devices>,
}

pub trait Machine: Send + Sync {
    fn capacity(&self) -> BTreeMap<String, Quantity>;

    fn system_info(&self, runtime: &str) -> NodeSystemInfo;

    /// The labels that its Node always has beyond the standard ones, and the taints that it is registered with.
    fn marks(&self) -> (BTreeMap<String, String>, Vec<Taint>);

    /// Names the fields of a pod that cannot be honoured here, if it has any.
    fn unsupported(&self, pod: &Pod) -> Option<String>;

    /// What it can do for a container. `None` if nothing really runs, so that any runtime will do.
    fn features(&self) -> Option<coracle_runtime::Features> {
        None
    }

    fn runtime_handlers(&self, config: &Config) -> Vec<NodeRuntimeHandler> {
        config.settings.containers.handlers(self.features().unwrap_or_default())
    }

    /// Why no pod can start, while that is so. `None` if that never happens.
    fn outage(&self) -> Option<watch::Receiver<Option<String>>> {
        None
    }

    /// Whether one more normal event about a pod may be recorded.
    fn affords_event(&self) -> bool {
        true
    }

    /// Whether it knows `supplementalGroupsPolicy`.
    fn has_strict_groups(&self) -> bool {
        true
    }
}

/// All that is not `async` may block.
#[async_trait]
pub trait Images: Send + Sync {
    async fn get(&self, name: &Reference) -> Result<Option<Image>, Error>;

    fn list(&self) -> Result<Vec<Image>, Error>;

    async fn pull(&self, name: &Reference, credential: &Credential) -> Result<Image, Error>;

    /// Of a pull that is under way, if that is known.
    fn progress(&self, name: &Reference, credential: &Credential) -> Option<Progress>;

    /// Removes unused images that can be pulled again, until `bytes` are freed. Gives how many were.
    fn reclaim(&self, bytes: u64) -> Result<u64, Error>;

    /// The same for as much as the disk is too full, sparing what was used a moment ago.
    fn make_room(&self, thresholds: Thresholds) -> Result<u64, Error>;

    /// Keeps the image for a pod, and gives the folders of its layers, the lowest first.
    fn hold(&self, image: &Image, pod_uid: &str) -> Result<Vec<PathBuf>, Error>;

    fn release(&self, pod_uid: &str) -> Result<(), Error>;
}

#[async_trait]
pub trait PodNetwork: Send + Sync {
    /// Gives a sandbox an address of each family. There are none on the host's network.
    async fn attach(
        &self,
        pod_uid: &str,
        runtime: &dyn Runtime,
        sandbox: &SandboxId,
    ) -> Result<Option<Vec<IpAddr>>, Error>;

    /// Returns once network policy holds for an attached pod.
    async fn fence(&self, _: &Pod) -> Result<(), Error> {
        Ok(())
    }

    /// Returns once Services on this node pass over a pod that is about to be stopped.
    async fn drain(&self, _pod_uid: &str) {}

    async fn detach(&self, pod_uid: &str) -> Result<(), Error>;

    /// The uid and addresses of each pod that has any.
    fn attached(&self) -> Vec<(String, Vec<IpAddr>)>;

    /// Without traffic, probes and hooks that would make a connection succeed and make none.
    fn carries_traffic(&self) -> bool;
}

#[async_trait]
pub trait Storage: Send + Sync {
    /// Without files, a volume that has been set up needs no looking after.
    fn keeps_files(&self) -> bool {
        true
    }

    /// The pods that have something stored.
    fn pod_uids(&self) -> Vec<String>;

    fn of(&self, pod_uid: &str) -> Result<Arc<dyn PodStorage>, Error>;

    /// Returns once a persistent volume is ready for the pod, and says where it is if it is anywhere.
    async fn mount(&self, _pod: &Pod, _volume: &Volume) -> Option<Mounted> {
        None
    }

    /// Takes its persistent volumes from a pod that has no containers any more.
    async fn unmount(&self, _pod_uid: &str) -> Result<(), Error> {
        Ok(())
    }

    fn pod_changed(&self, _pod_uid: &str) {}

    /// Of a pod's persistent volumes.
    async fn volume_stats(&self, _pod_uid: &str) -> Vec<VolumeStats> {
        Vec::new()
    }
}

/// A pod's volumes and logs. Every call may block, and can be repeated.
pub trait PodStorage: Send + Sync {
    /// Sets up a volume that the node does not fill. One in memory holds at most `memory_bytes`.
    fn prepare(&self, volume: &Volume, fs_group: Option<u32>, memory_bytes: i64) -> Result<(), Error>;

    /// Makes a volume hold exactly `files`.
    fn project(&self, volume: &Volume, files: &Files, fs_group: Option<u32>) -> Result<(), Error>;

    /// Notes where a persistent volume is.
    fn adopt(&self, _volume: &Volume, _mounted: Mounted) {}

    /// The block volumes of a container. An error is the text for an event.
    fn devices(&self, _pod: &Pod, _spec: &Container) -> Result<Vec<coracle_runtime::Device>, String> {
        Ok(Vec::new())
    }

    /// Makes what a run of a container has mounted. An error is the text for an event.
    fn mounts(&self, run: Run) -> Result<Vec<Mount>, String>;

    /// Where a volume is on the host, for measuring it.
    fn volume_path(&self, _volume: &Volume) -> Option<PathBuf> {
        None
    }

    /// The file in which a container can say why it ended.
    fn termination_log(&self, container: &ContainerStatus) -> Option<PathBuf>;

    fn remove_logs(&self, container: &ContainerStatus) -> Result<(), Error>;

    /// Removes what was made for the containers of a sandbox, which has none any more.
    fn remove_files_of(&self, _sandbox: &SandboxId) -> Result<(), Error> {
        Ok(())
    }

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
