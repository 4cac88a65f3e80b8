//! What one pod uses: its cgroups, its links, and all that it keeps on disk.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::time::SystemTime;

use coracle_api::core::{Pod, Volume};
use coracle_runtime::{ContainerStatus, Detail, DiskUsage, InterfaceUsage, SandboxId, SandboxStatus};
use coracle_volumes::{Projection, Stats};

use super::Reading;
use crate::context::{Context, blocking};
use crate::platform::PodStorage;
use crate::spec::mounted_volumes;

pub struct PodSample {
    pub pod: Pod,
    pub sandbox: SandboxId,
    pub cgroup: PathBuf,
    pub started_at: SystemTime,
    /// `None` once the pod has stopped.
    pub total: Option<Reading>,
    /// The latest run of each, by name.
    pub containers: Vec<ContainerSample>,
    pub interfaces: Vec<InterfaceUsage>,
    pub volumes: Vec<VolumeSample>,
}

pub struct ContainerSample {
    pub status: ContainerStatus,
    pub running: Option<Reading>,
    pub layer: DiskUsage,
    /// With those of its earlier runs.
    pub logs: DiskUsage,
}

pub struct VolumeSample {
    pub name: String,
    pub claim: Option<String>,
    /// Of the file system that holds it, except that `used` is the volume's own.
    pub stats: Stats,
    /// Whether it is ephemeral storage.
    pub is_on_node_disk: bool,
}

impl PodSample {
    /// Leaves out the pods that have no sandbox. What is on disk counts as zero with [`Detail::Counters`].
    pub async fn of_all(node: &Context, pods: Vec<Pod>, detail: Detail) -> Vec<Self> {
        let mut sandboxes = node.runtime.sandboxes();
        sandboxes.sort_by_key(|sandbox| sandbox.config.attempt);
        let mut latest: HashMap<_, _> = sandboxes.into_iter().map(|it| (it.config.uid.clone(), it)).collect();
        let mut samples = Vec::new();
        for pod in pods {
            if let Some(sandbox) = latest.remove(&pod.metadata.uid) {
                samples.extend(Self::of(node, pod, sandbox, detail).await);
            }
        }
        samples
    }

    /// `None` if the sandbox has gone meanwhile.
    async fn of(node: &Context, pod: Pod, sandbox: SandboxStatus, detail: Detail) -> Option<Self> {
        let stamp = Reading::now();
        let found = node.runtime.usage(&sandbox.id, detail).await.ok()?;
        let latest: BTreeMap<_, _> = sandbox.containers.into_iter().map(|it| (it.name.clone(), it)).collect();
        let container = |status: ContainerStatus| ContainerSample {
            running: found.containers.get(&status.id).copied().map(stamp),
            layer: found.writable_layers.get(&status.id).copied().unwrap_or_default(),
            logs: DiskUsage::default(),
            status,
        };
        let sample = Self {
            pod,
            sandbox: sandbox.id,
            cgroup: sandbox.config.cgroup,
            started_at: sandbox.created_at,
            total: found.pod.map(stamp),
            containers: latest.into_values().map(container).collect(),
            interfaces: found.interfaces,
            volumes: Vec::new(),
        };
        if detail == Detail::Counters {
            return Some(sample);
        }
        let storage = node.storage.of(&sample.pod.metadata.uid).ok()?;
        Some(blocking(move || sample.with_files(&*storage)).await)
    }

    fn with_files(mut self, storage: &dyn PodStorage) -> Self {
        for container in &mut self.containers {
            container.logs = container.status.log_path.parent().and_then(DiskUsage::of).unwrap_or_default();
        }
        self.volumes = mounted_volumes(&self.pod).filter_map(|it| VolumeSample::of(it, storage)).collect();
        self
    }

    pub(super) async fn add_persistent_volumes(&mut self, node: &Context) {
        let found = node.storage.volume_stats(&self.pod.metadata.uid).await.into_iter();
        self.volumes.extend(found.map(|it| VolumeSample {
            name: it.name,
            claim: it.claim,
            stats: it.stats,
            is_on_node_disk: false,
        }));
    }

    pub fn layers(&self) -> DiskUsage {
        sum(self.containers.iter().map(|container| container.layer))
    }

    /// Its logs, and its volumes on the node's disk.
    pub fn files(&self) -> DiskUsage {
        let volumes = self.volumes.iter().filter(|volume| volume.is_on_node_disk);
        let volumes = volumes.map(|it| DiskUsage { bytes: it.stats.bytes.used, inodes: it.stats.inodes.used });
        sum(self.containers.iter().map(|container| container.logs).chain(volumes))
    }

    pub fn ephemeral_storage(&self) -> DiskUsage {
        sum([self.layers(), self.files()].into_iter())
    }
}

impl VolumeSample {
    /// Only of the volumes that the node makes itself.
    fn of(volume: &Volume, storage: &dyn PodStorage) -> Option<Self> {
        let (source, is_projected) = (&volume.volume_source, Projection::of(volume).is_some());
        let path = storage.volume_path(volume).filter(|_| source.empty_dir.is_some() || is_projected)?;
        let mut stats = Stats::of_file_system(&path).ok()?;
        let is_on_node_disk = source.empty_dir.as_ref().is_some_and(|empty| empty.medium.is_empty());
        // These share their file system with others.
        if is_on_node_disk || is_projected {
            let DiskUsage { bytes, inodes } = DiskUsage::of(&path)?;
            (stats.bytes.used, stats.inodes.used) = (bytes, inodes);
        }
        Some(Self { name: volume.name.clone(), claim: None, stats, is_on_node_disk })
    }
}

fn sum(parts: impl Iterator<Item = DiskUsage>) -> DiskUsage {
    parts.fold(DiskUsage::default(), |sum, part| DiskUsage {
        bytes: sum.bytes.saturating_add(part.bytes),
        inodes: sum.inodes.saturating_add(part.inodes),
    })
}

#[cfg(test)]
impl PodSample {
    /// A pod whose first container runs with this working set, has this much in its layer, and as much in the volume
    /// `v` on disk.
    pub fn example(pod: Pod, memory_bytes: u64, disk_bytes: u64) -> Self {
        let mut usage = coracle_runtime::Usage { tasks: 1, ..Default::default() };
        (usage.memory.working_set_bytes, usage.cpu.total_nanos) = (memory_bytes, 1_500_000_000);
        let (reading, name) = (Reading::now()(usage), pod.spec.containers.first().map_or("", |it| &it.name));
        let status = serde_json::json!({
            "id": "c1", "name": name, "attempt": 0, "labels": {}, "image": "shop:1", "image_id": "", "log_path": "",
            "started_at": reading.at,
        });
        let (status, layer) = (serde_json::from_value(status).unwrap(), DiskUsage { bytes: disk_bytes, inodes: 1 });
        let mut stats = Stats::default();
        stats.bytes.used = disk_bytes;
        Self {
            pod,
            sandbox: SandboxId("s1".into()),
            cgroup: "kubepods/podu1".into(),
            started_at: reading.at,
            total: Some(reading),
            containers: vec![ContainerSample { status, running: Some(reading), layer, logs: DiskUsage::default() }],
            interfaces: Vec::new(),
            volumes: vec![VolumeSample { name: "v".into(), claim: None, stats, is_on_node_disk: true }],
        }
    }
}
