//! The storage of a running node: its pods' own volumes, and those that outlive them.

use coracle_client::{Client, Informers};
use coracle_disks::Disks;
use coracle_rules::storage::DISK_DRIVER;
use coracle_volumes::{Manager, OwnDrivers, Site, Volumes};

use super::*;
use crate::config::KUBELET_FOLDER;

/// The volumes of the built-in class.
pub fn disks(data_dir: &std::path::Path) -> Arc<Disks> {
    Disks::at(&data_dir.join("disks"))
}

/// Where the node with this data folder has its persistent volumes.
pub fn site(data_dir: &std::path::Path, disks: Arc<Disks>) -> Site {
    let drivers = OwnDrivers::default().with(DISK_DRIVER, disks);
    Site { root: KUBELET_FOLDER.into(), records: data_dir.join("mounts"), drivers }
}

pub struct HostStorage {
    volumes: Volumes,
    pub manager: Arc<Manager>,
    pub disks: Arc<Disks>,
}

impl HostStorage {
    pub fn open(volumes: Volumes, config: &Config, client: &Client, informers: &Informers) -> Arc<Self> {
        let disks = disks(&config.data_dir);
        let site = site(&config.data_dir, disks.clone());
        let manager = Manager::open(site, &config.name, client.clone(), informers.clone());
        Arc::new(Self { volumes, manager, disks })
    }
}

#[async_trait]
impl Storage for HostStorage {
    fn pod_uids(&self) -> Vec<String> {
        let mut all = self.manager.pod_uids();
        all.extend(self.volumes.pod_uids());
        Vec::from_iter(all)
    }

    fn of(&self, pod_uid: &str) -> Result<Arc<dyn PodStorage>, Error> {
        Storage::of(&self.volumes, pod_uid)
    }

    async fn mount(&self, pod: &Pod, volume: &Volume) -> Option<Mounted> {
        Some(self.manager.mount(pod, volume).await)
    }

    async fn unmount(&self, pod_uid: &str) -> Result<(), Error> {
        Ok(self.manager.unmount(pod_uid).await?)
    }

    fn pod_changed(&self, pod_uid: &str) {
        self.manager.refresh(pod_uid);
    }

    async fn volume_stats(&self, pod_uid: &str) -> Vec<VolumeStats> {
        self.manager.stats(pod_uid).await
    }
}
