//! The machine and the images of a node whose pods run in a CRI runtime.

use std::path::Path;

use coracle_api::core::NodeRuntimeHandlerFeatures;
use coracle_cri::{Cri, CriImages};
use coracle_runtime::Features;
use tokio::runtime::Handle;

use super::*;
use crate::config::cri_folder;
use crate::{host, unsupported};

/// Adopts the node's pods in the runtime at `socket`, and tells it the node's ranges.
pub async fn open(socket: &Path, config: &Config) -> Result<Containers, Error> {
    let runtime = Arc::new(Cri::open(socket, &cri_folder(&config.data_dir)).await?);
    runtime.set_pod_ranges(Vec::from_iter(config.stacks.iter().map(|it| it.pod_range.to_string())).join(",")).await?;
    let machine = Box::new(CriHost { data_dir: config.data_dir.clone(), runtime: runtime.clone() });
    Ok((machine, runtime.clone(), Arc::new(runtime.images())))
}

struct CriHost {
    data_dir: PathBuf,
    runtime: Arc<Cri>,
}

impl Machine for CriHost {
    fn capacity(&self) -> BTreeMap<String, Quantity> {
        host::capacity(&self.data_dir)
    }

    fn system_info(&self, runtime: &str) -> NodeSystemInfo {
        let container_runtime_version = format!("{runtime}://{}", self.runtime.facts().version);
        NodeSystemInfo { container_runtime_version, ..host::system_info(runtime) }
    }

    fn marks(&self) -> (BTreeMap<String, String>, Vec<Taint>) {
        Default::default()
    }

    fn unsupported(&self, pod: &Pod) -> Option<String> {
        unsupported::in_pod(pod, self.features()?)
    }

    fn features(&self) -> Option<Features> {
        let (host, facts) = (Features::of_host(), self.runtime.facts());
        let (app_armor, se_linux) = (host.app_armor && facts.has_app_armor, host.se_linux && facts.has_se_linux);
        Some(Features { app_armor, se_linux, user_namespaces: false })
    }

    fn runtime_handlers(&self, _: &Config) -> Vec<NodeRuntimeHandler> {
        let describe = |(name, is_recursive): (&String, &bool)| {
            let (recursive_read_only_mounts, user_namespaces) = (Some(*is_recursive), Some(false));
            let features = NodeRuntimeHandlerFeatures { recursive_read_only_mounts, user_namespaces };
            NodeRuntimeHandler { name: name.clone(), features: Some(Box::new(features)) }
        };
        self.runtime.facts().handlers.iter().map(describe).collect()
    }

    fn outage(&self) -> Option<watch::Receiver<Option<String>>> {
        Some(self.runtime.absence())
    }

    fn has_strict_groups(&self) -> bool {
        self.runtime.facts().has_strict_groups
    }
}

#[async_trait]
impl Images for CriImages {
    async fn get(&self, name: &Reference) -> Result<Option<Image>, Error> {
        Ok(Self::get(self, name).await?)
    }

    fn list(&self) -> Result<Vec<Image>, Error> {
        Ok(Handle::current().block_on(Self::list(self))?)
    }

    async fn pull(&self, name: &Reference, credential: &Credential) -> Result<Image, Error> {
        Ok(Self::pull(self, name, credential).await?)
    }

    fn progress(&self, _: &Reference, _: &Credential) -> Option<Progress> {
        None
    }

    fn reclaim(&self, bytes: u64) -> Result<u64, Error> {
        Ok(Handle::current().block_on(Self::reclaim(self, bytes, Duration::ZERO))?)
    }

    fn make_room(&self, thresholds: Thresholds) -> Result<u64, Error> {
        Handle::current().block_on(async {
            let Some(disk) = self.disk().await? else { return Ok(0) };
            Ok(Self::reclaim(self, thresholds.excess_at(&disk)?, RECENT_USE).await?)
        })
    }

    fn hold(&self, image: &Image, pod_uid: &str) -> Result<Vec<PathBuf>, Error> {
        Self::hold(self, image, pod_uid);
        Ok(Vec::new())
    }

    fn release(&self, pod_uid: &str) -> Result<(), Error> {
        Self::release(self, pod_uid);
        Ok(())
    }
}
