//! The images, storage and network of a simulated node.

use std::collections::HashMap;
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use coracle_api::core::Volume;
use coracle_images::{Credential, Image, ImageConfig, Progress, Reference, Thresholds};
use coracle_network::{Stack, nth_address};
use coracle_runtime::{ContainerStatus, Mount, Runtime, SandboxId};
use coracle_volumes::Files;
use parking_lot::Mutex;

use crate::Error;
use crate::platform::{Images, PodNetwork, PodStorage, Run, Storage};

/// Stores nothing. Every image is there, except those of a registry under `.invalid`, which cannot be pulled either.
pub struct Nothing;

#[async_trait]
impl Images for Nothing {
    async fn get(&self, name: &Reference) -> Result<Option<Image>, Error> {
        // Not root, so that it passes `runAsNonRoot`.
        let config = ImageConfig { cmd: vec!["simulated".into()], user: "65534".into(), ..Default::default() };
        Ok((!name.registry().ends_with(".invalid")).then(|| Image::without_layers(name.clone(), config)))
    }

    fn list(&self) -> Result<Vec<Image>, Error> {
        Ok(Vec::new())
    }

    async fn pull(&self, name: &Reference, _: &Credential) -> Result<Image, Error> {
        self.get(name)
            .await?
            .ok_or_else(|| Error::Simulation(format!("the registry {} does not exist", name.registry())))
    }

    fn progress(&self, _: &Reference, _: &Credential) -> Option<Progress> {
        None
    }

    fn reclaim(&self, _: u64) -> Result<u64, Error> {
        Ok(0)
    }

    fn make_room(&self, _: Thresholds) -> Result<u64, Error> {
        Ok(0)
    }

    fn hold(&self, _: &Image, _: &str) -> Result<Vec<PathBuf>, Error> {
        Ok(Vec::new())
    }

    fn release(&self, _: &str) -> Result<(), Error> {
        Ok(())
    }
}

impl Storage for Nothing {
    fn keeps_files(&self) -> bool {
        false
    }

    fn pod_uids(&self) -> Vec<String> {
        Vec::new()
    }

    fn of(&self, _: &str) -> Result<Arc<dyn PodStorage>, Error> {
        Ok(Arc::new(Self))
    }
}

impl PodStorage for Nothing {
    fn prepare(&self, _: &Volume, _: Option<u32>, _: i64) -> Result<(), Error> {
        Ok(())
    }

    fn project(&self, _: &Volume, _: &Files, _: Option<u32>) -> Result<(), Error> {
        Ok(())
    }

    fn mounts(&self, _: Run) -> Result<Vec<Mount>, String> {
        Ok(Vec::new())
    }

    fn termination_log(&self, _: &ContainerStatus) -> Option<PathBuf> {
        None
    }

    fn remove_logs(&self, _: &ContainerStatus) -> Result<(), Error> {
        Ok(())
    }

    fn release(&self) -> Result<(), Error> {
        Ok(())
    }

    fn remove(&self) -> Result<(), Error> {
        Ok(())
    }
}

/// Hands out addresses at which nothing answers.
#[derive(Clone)]
pub struct Addresses {
    stacks: Vec<Stack>,
    /// The places in the ranges that are taken, with the uid of each one's pod.
    taken: Arc<Mutex<HashMap<u32, String>>>,
}

impl Addresses {
    pub fn new(stacks: Vec<Stack>) -> Self {
        Self { stacks, taken: Arc::default() }
    }

    /// Gives a pod from before a restart its place again, if `address` is in one of the ranges.
    pub fn adopt(&self, pod_uid: &str, address: IpAddr) {
        // The ranges have 256 addresses.
        let offset = match address {
            IpAddr::V4(address) => address.octets()[3],
            IpAddr::V6(address) => address.octets()[15],
        };
        if self.at(offset.into()).contains(&address) {
            self.taken.lock().insert(offset.into(), pod_uid.into());
        }
    }

    fn at(&self, offset: u32) -> Vec<IpAddr> {
        self.stacks.iter().map(|stack| nth_address(stack.pod_range, offset)).collect()
    }
}

#[async_trait]
impl PodNetwork for Addresses {
    async fn attach(
        &self,
        pod_uid: &str,
        runtime: &dyn Runtime,
        sandbox: &SandboxId,
    ) -> Result<Option<Vec<IpAddr>>, Error> {
        if runtime.watch(sandbox)?.borrow().config.host_network {
            return Ok(None);
        }
        let mut taken = self.taken.lock();
        let own = taken.iter().find(|(_, holder)| *holder == pod_uid).map(|(offset, _)| *offset);
        let offset = own.or_else(|| (1..255).find(|offset| !taken.contains_key(offset)));
        let full = || Error::Simulation(format!("no address is left in {}", self.stacks[0].pod_range));
        let offset = offset.ok_or_else(full)?;
        taken.insert(offset, pod_uid.into());
        Ok(Some(self.at(offset)))
    }

    async fn detach(&self, pod_uid: &str) -> Result<(), Error> {
        self.taken.lock().retain(|_, holder| holder != pod_uid);
        Ok(())
    }

    fn attached(&self) -> Vec<(String, Vec<IpAddr>)> {
        self.taken.lock().iter().map(|(offset, holder)| (holder.clone(), self.at(*offset))).collect()
    }

    fn carries_traffic(&self) -> bool {
        false
    }
}
