//! The machine that the program runs on.

use coracle_images::ImageStore;
use coracle_network::Network;
use coracle_volumes::{PodVolumes, Volumes};

use super::*;
use crate::spec::{MountPlan, termination_log_name};
use crate::{host, logs, unsupported};

pub struct Host {
    pub data_dir: PathBuf,
}

impl Machine for Host {
    fn capacity(&self) -> BTreeMap<String, Quantity> {
        host::capacity(&self.data_dir)
    }

    fn system_info(&self, runtime: &str) -> NodeSystemInfo {
        host::system_info(runtime)
    }

    fn pressure(&self) -> Pressure {
        Pressure::measure(&self.data_dir)
    }

    fn marks(&self) -> (BTreeMap<String, String>, Vec<Taint>) {
        Default::default()
    }

    fn unsupported(&self, pod: &Pod) -> Option<String> {
        unsupported::in_pod(pod)
    }
}

#[async_trait]
impl Images for ImageStore {
    fn get(&self, name: &Reference) -> Result<Option<Image>, Error> {
        Ok(Self::get(self, name)?)
    }

    fn list(&self) -> Result<Vec<Image>, Error> {
        Ok(Self::list(self)?)
    }

    async fn pull(&self, name: &Reference, credential: &Credential) -> Result<Image, Error> {
        Ok(Self::pull(self, name, credential).await?)
    }

    fn hold(&self, image: &Image, pod_uid: &str) -> Result<Vec<PathBuf>, Error> {
        Self::hold(self, image, pod_uid)?;
        Ok(self.layer_folders(image))
    }

    fn release(&self, pod_uid: &str) -> Result<(), Error> {
        Ok(Self::release(self, pod_uid)?)
    }
}

#[async_trait]
impl PodNetwork for Network {
    async fn attach(
        &self,
        pod_uid: &str,
        runtime: &dyn Runtime,
        sandbox: &SandboxId,
    ) -> Result<Option<Ipv4Addr>, Error> {
        let Some(namespace) = runtime.network_namespace(sandbox).await? else { return Ok(None) };
        Ok(Some(Self::attach(self, pod_uid, namespace).await?))
    }

    async fn detach(&self, pod_uid: &str) -> Result<(), Error> {
        Ok(Self::detach(self, pod_uid).await?)
    }

    fn attached(&self) -> Vec<(String, Ipv4Addr)> {
        Self::attached(self)
    }

    fn carries_traffic(&self) -> bool {
        true
    }
}

impl Storage for Volumes {
    fn pod_uids(&self) -> Vec<String> {
        Self::pod_uids(self)
    }

    fn of(&self, pod_uid: &str) -> Result<Arc<dyn PodStorage>, Error> {
        Ok(Arc::new(PodFolders { volumes: Self::of(self, pod_uid)?, uid: pod_uid.into() }))
    }
}

struct PodFolders {
    volumes: PodVolumes,
    uid: String,
}

impl PodStorage for PodFolders {
    fn prepare(&self, volume: &Volume, fs_group: Option<u32>, memory_bytes: i64) -> Result<(), Error> {
        Ok(self.volumes.prepare(volume, fs_group, memory_bytes)?)
    }

    fn project(&self, volume: &Volume, files: &Files, fs_group: Option<u32>) -> Result<(), Error> {
        Ok(self.volumes.project(volume, files, fs_group)?)
    }

    fn mounts(&self, Run { config, pod, spec, env, launch }: Run) -> Result<Vec<Mount>, String> {
        MountPlan { config, volumes: &self.volumes, pod, spec, env, launch }.prepare()
    }

    fn termination_log(&self, container: &ContainerStatus) -> Option<PathBuf> {
        self.volumes.own_path(&termination_log_name(&container.name, container.attempt)).ok()
    }

    fn remove_logs(&self, container: &ContainerStatus) -> Result<(), Error> {
        let mut all = [container.log_path.clone()].into_iter().chain(self.termination_log(container));
        all.try_for_each(|log| logs::remove(&log)).map_err(Error::io("remove a log"))
    }

    fn release(&self) -> Result<(), Error> {
        Ok(self.volumes.release()?)
    }

    fn remove(&self) -> Result<(), Error> {
        logs::remove_pod(&self.uid).map_err(Error::io("remove the logs of a pod"))?;
        Ok(self.volumes.remove()?)
    }
}
