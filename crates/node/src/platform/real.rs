//! The machine that the program runs on.

use coracle_images::{ImageStore, Reclaimed};
use coracle_network::{Network, PodName};
use coracle_runtime::Features;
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

    fn marks(&self) -> (BTreeMap<String, String>, Vec<Taint>) {
        Default::default()
    }

    fn unsupported(&self, pod: &Pod) -> Option<String> {
        unsupported::in_pod(pod, Features::of_host())
    }

    fn features(&self) -> Option<Features> {
        Some(Features::of_host())
    }
}

fn logged(Reclaimed { images, bytes }: Reclaimed) -> u64 {
    images.iter().for_each(|image| tracing::info!(image = %image.name, "removed an unused image to make room"));
    bytes
}

#[async_trait]
impl Images for ImageStore {
    async fn get(&self, name: &Reference) -> Result<Option<Image>, Error> {
        Ok(Self::get(self, name)?)
    }

    fn list(&self) -> Result<Vec<Image>, Error> {
        Ok(Self::list(self)?)
    }

    async fn pull(&self, name: &Reference, credential: &Credential) -> Result<Image, Error> {
        Ok(Self::pull(self, name, credential).await?)
    }

    fn progress(&self, name: &Reference, credential: &Credential) -> Option<Progress> {
        Some(Self::progress(self, name, credential))
    }

    fn reclaim(&self, bytes: u64) -> Result<u64, Error> {
        Ok(logged(Self::reclaim(self, bytes, Duration::ZERO)?))
    }

    fn make_room(&self, thresholds: Thresholds) -> Result<u64, Error> {
        Ok(logged(Self::reclaim(self, self.excess(thresholds)?, RECENT_USE)?))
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
    ) -> Result<Option<Vec<IpAddr>>, Error> {
        if let Some(addresses) = runtime.addresses(sandbox) {
            self.adopt(pod_uid, &addresses);
            return Ok(Some(addresses));
        }
        let Some(namespace) = runtime.network_namespace(sandbox).await? else { return Ok(None) };
        let config = runtime.watch(sandbox)?.borrow().config.clone();
        let pod = PodName { uid: pod_uid.into(), namespace: config.namespace.clone(), name: config.name.clone() };
        Ok(Some(Self::attach(self, &pod, namespace).await?))
    }

    async fn fence(&self, pod: &Pod) -> Result<(), Error> {
        Ok(Self::fence(self, pod).await?)
    }

    async fn drain(&self, pod_uid: &str) {
        Self::drain(self, pod_uid).await;
    }

    async fn detach(&self, pod_uid: &str) -> Result<(), Error> {
        Ok(Self::detach(self, pod_uid).await?)
    }

    fn attached(&self) -> Vec<(String, Vec<IpAddr>)> {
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

    fn adopt(&self, volume: &Volume, mounted: Mounted) {
        self.volumes.adopt(volume, mounted);
    }

    fn devices(&self, pod: &Pod, spec: &Container) -> Result<Vec<coracle_runtime::Device>, String> {
        crate::spec::volume_devices(&self.volumes, pod, spec)
    }

    fn mounts(&self, Run { config, pod, spec, env, launch }: Run) -> Result<Vec<Mount>, String> {
        MountPlan { config, volumes: &self.volumes, pod, spec, env, launch }.prepare()
    }

    fn volume_path(&self, volume: &Volume) -> Option<PathBuf> {
        self.volumes.path(volume).ok()
    }

    fn termination_log(&self, container: &ContainerStatus) -> Option<PathBuf> {
        self.volumes.own_path(&termination_log_name(&container.name, container.attempt)).ok()
    }

    fn remove_logs(&self, container: &ContainerStatus) -> Result<(), Error> {
        let mut all = [container.log_path.clone()].into_iter().chain(self.termination_log(container));
        all.try_for_each(|log| logs::remove(&log)).map_err(Error::io("remove a log"))
    }

    fn remove_files_of(&self, sandbox: &SandboxId) -> Result<(), Error> {
        Ok(self.volumes.remove_own_files(&format!(".{sandbox}"))?)
    }

    fn release(&self) -> Result<(), Error> {
        Ok(self.volumes.release()?)
    }

    fn remove(&self) -> Result<(), Error> {
        logs::remove_pod(&self.uid).map_err(Error::io("remove the logs of a pod"))?;
        Ok(self.volumes.remove()?)
    }
}
