//! The images, storage and network of a simulated node.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use coracle_api::core::Volume;
use coracle_images::{Credential, Image, ImageConfig, Reference};
use coracle_runtime::{ContainerStatus, Mount, Runtime, SandboxId};
use coracle_volumes::Files;
use ipnet::Ipv4Net;
use parking_lot::Mutex;

use crate::Error;
use crate::platform::{Images, PodNetwork, PodStorage, Run, Storage};

/// Stores nothing. Every image is there, except those of a registry under `.invalid`, which cannot be pulled either.
pub struct Nothing;

#[async_trait]
impl Images for Nothing {
    fn get(&self, name: &Reference) -> Result<Option<Image>, Error> {
        // Not root, so that it passes `runAsNonRoot`.
        let config = ImageConfig { cmd: vec!["simulated".into()], user: "65534".into(), ..Default::default() };
        Ok((!name.registry().ends_with(".invalid")).then(|| Image::without_layers(name.clone(), config)))
    }

    fn list(&self) -> Result<Vec<Image>, Error> {
        Ok(Vec::new())
    }

    async fn pull(&self, name: &Reference, _: &Credential) -> Result<Image, Error> {
        self.get(name)?.ok_or_else(|| Error::Simulation(format!("the registry {} does not exist", name.registry())))
    }

    fn hold(&self, _: &Image, _: &str) -> Result<Vec<PathBuf>, Error> {
        Ok(Vec::new())
    }

    fn release(&self, _: &str) -> Result<(), Error> {
        Ok(())
    }
}

impl Storage for Nothing {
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
pub struct Addresses {
    range: Ipv4Net,
    /// With the uid of each one's pod.
    taken: Mutex<HashMap<Ipv4Addr, String>>,
}

impl Addresses {
    pub fn new(range: Ipv4Net) -> Self {
        Self { range, taken: Mutex::default() }
    }
}

#[async_trait]
impl PodNetwork for Addresses {
    async fn attach(
        &self,
        pod_uid: &str,
        runtime: &dyn Runtime,
        sandbox: &SandboxId,
    ) -> Result<Option<Ipv4Addr>, Error> {
        if runtime.watch(sandbox)?.borrow().config.host_network {
            return Ok(None);
        }
        let mut taken = self.taken.lock();
        let own = taken.iter().find(|(_, holder)| *holder == pod_uid).map(|(address, _)| *address);
        let address = own.or_else(|| self.range.hosts().find(|address| !taken.contains_key(address)));
        let address = address.ok_or_else(|| Error::Simulation(format!("no address is left in {}", self.range)))?;
        taken.insert(address, pod_uid.into());
        Ok(Some(address))
    }

    async fn detach(&self, pod_uid: &str) -> Result<(), Error> {
        self.taken.lock().retain(|_, holder| holder != pod_uid);
        Ok(())
    }

    fn attached(&self) -> Vec<(String, Ipv4Addr)> {
        self.taken.lock().iter().map(|(address, holder)| (holder.clone(), *address)).collect()
    }

    fn carries_traffic(&self) -> bool {
        false
    }
}
