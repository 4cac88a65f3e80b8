//! What is mounted into a container: its volumes, and the files that the node makes for it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use coracle_api::core::{Container, Pod, Volume, VolumeMount};
use coracle_runtime::{Device, Mount, Propagation};
use coracle_volumes::{PodVolumes, Projection};

use super::{Environment, dns, hosts};
use crate::lifecycle::Launch;
use crate::{Config, host};

/// The volumes that some container uses. The others are never set up, as upstream.
pub fn mounted_volumes(pod: &Pod) -> impl Iterator<Item = &Volume> {
    let spec = &pod.spec;
    spec.volumes.iter().filter(|volume| {
        let lasting = spec.init_containers.iter().chain(&spec.containers);
        let ephemeral = spec.ephemeral_containers.iter().map(|it| &it.ephemeral_container_common);
        (lasting.map(|it| (&it.volume_mounts, &it.volume_devices)))
            .chain(ephemeral.map(|it| (&it.volume_mounts, &it.volume_devices)))
            .flat_map(|(mounts, devices)| mounts.iter().map(|it| &it.name).chain(devices.iter().map(|it| &it.name)))
            .any(|name| *name == volume.name)
    })
}

/// The devices of a container's block volumes. It blocks.
pub fn volume_devices(volumes: &PodVolumes, pod: &Pod, spec: &Container) -> Result<Vec<Device>, String> {
    let mut devices = Vec::new();
    for wanted in &spec.volume_devices {
        let volume = pod.spec.volumes.iter().find(|volume| volume.name == wanted.name);
        let mounted = volume.and_then(|volume| volumes.mounted(volume)).filter(|mounted| !mounted.path.is_dir());
        let mounted = mounted.ok_or_else(|| format!("volume {:?} is not mapped as a block device", wanted.name))?;
        let (path, access) = (Path::new("/").join(&wanted.device_path), if mounted.read_only { "r" } else { "rwm" });
        devices.extend(Device::of_host(&mounted.path, &path, access).map_err(|error| error.to_string())?);
    }
    Ok(devices)
}

/// The volume, with the size of the huge pages that its pod asks for in its medium if that leaves the size open.
pub fn with_page_size(pod: &Pod, volume: &Volume) -> Result<Volume, String> {
    let mut volume = volume.clone();
    if let Some(empty) = volume.volume_source.empty_dir.as_mut().filter(|empty| empty.medium.starts_with("HugePages")) {
        let containers = pod.spec.init_containers.iter().chain(&pod.spec.containers).map(|it| &it.resources);
        let names = containers.chain(pod.spec.resources.as_deref()).flat_map(|it| it.limits.keys());
        let media = names.filter_map(|name| name.strip_prefix("hugepages-")).map(|size| format!("HugePages-{size}"));
        let mut media = BTreeSet::from_iter(media.filter(|it| empty.medium == "HugePages" || empty.medium == *it));
        let only = media.pop_first().filter(|_| media.is_empty());
        empty.medium =
            only.ok_or_else(|| format!("medium {} must match one size of the pod's huge pages", empty.medium))?;
    }
    Ok(volume)
}

pub fn termination_log_name(container: &str, attempt: u32) -> String {
    format!("termination.{container}.{attempt}.log")
}

/// The mounts of one run of a container.
pub struct MountPlan<'a> {
    pub config: &'a Config,
    pub volumes: &'a PodVolumes,
    /// Its status must hold its addresses.
    pub pod: &'a Pod,
    pub spec: &'a Container,
    pub env: &'a Environment,
    pub launch: &'a Launch,
}

impl MountPlan<'_> {
    /// Makes the files and folders that the mounts need, and so blocks.
    pub fn prepare(&self) -> Result<Vec<Mount>, String> {
        let used =
            self.spec.volume_mounts.iter().map(|mount| self.volume_mount(mount)).collect::<Result<Vec<_>, _>>()?;
        let volumes = used.iter().map(|(volume, _)| *volume).collect::<Vec<_>>();
        let mut mounts: Vec<_> = used.into_iter().map(|(_, mount)| mount).collect();
        for own in self.own_files().map_err(|error| error.to_string())? {
            if mounts.iter().all(|chosen| chosen.destination != own.destination) {
                mounts.push(Mount { relabel: true, ..own });
            }
        }
        self.make_nested_mount_points(&volumes, &mounts).map_err(|error| error.to_string())?;
        Ok(mounts)
    }

    fn volume_mount(&self, mount: &VolumeMount) -> Result<(&Volume, Mount), String> {
        let volume = self.pod.spec.volumes.iter().find(|volume| volume.name == mount.name);
        let volume = volume.ok_or_else(|| format!("the pod has no volume {:?}", mount.name))?;
        let sub_path = match mount.sub_path_expr.as_str() {
            "" => mount.sub_path.clone(),
            expression => self.env.expand_strictly(expression)?,
        };
        let sub_path = (!sub_path.is_empty()).then(|| PathBuf::from(sub_path));
        if let Some(sub_path) = &sub_path {
            let failed = |error| format!("failed to prepare subPath for volumeMount {:?}: {error}", mount.name);
            self.volumes.make_sub_path(volume, sub_path).map_err(failed)?;
        }
        let persistent = self.volumes.mounted(volume);
        let is_read_only = persistent.as_ref().is_some_and(|it| it.read_only) || Projection::of(volume).is_some();
        let mount = Mount {
            source: self.volumes.path(volume).map_err(|error| error.to_string())?,
            sub_path,
            destination: Path::new("/").join(&mount.mount_path),
            read_only: mount.read_only || is_read_only,
            recursive_read_only: matches!(mount.recursive_read_only.as_deref(), Some("Enabled" | "IfPossible")),
            propagation: match mount.mount_propagation.as_deref() {
                Some("HostToContainer") => Propagation::HostToContainer,
                Some("Bidirectional") => Propagation::Bidirectional,
                _ => Propagation::None,
            },
            relabel: persistent.map_or(volume.volume_source.host_path.is_none(), |it| it.is_private),
            ..Default::default()
        };
        Ok((volume, mount))
    }

    /// The first three are shared by the containers of a sandbox, whose address they name.
    fn own_files(&self) -> coracle_volumes::Result<Vec<Mount>> {
        let (pod, config) = (self.pod, self.config);
        let read_only =
            self.spec.security_context.as_ref().is_some_and(|it| it.read_only_root_filesystem == Some(true));
        let name =
            if pod.spec.host_network { host::host_name() } else { hosts::kernel_name(pod, config).unwrap_or_default() };
        let mut mounts = Vec::new();
        for (name, content) in [
            ("hosts", hosts::hosts_file(pod, config, || host::text("/etc/hosts"))),
            ("hostname", name + "\n"),
            ("resolv.conf", dns::resolv_conf(pod, config, &dns::hosts_own(pod))),
        ] {
            let source = self.volumes.own_file(&format!("{name}.{}", self.launch.sandbox), 0o644, &content)?;
            mounts.push(Mount { source, destination: Path::new("/etc").join(name), read_only, ..Default::default() });
        }
        if !self.spec.termination_message_path.is_empty() {
            let source =
                self.volumes.own_file(&termination_log_name(&self.spec.name, self.launch.attempt), 0o666, "")?;
            let destination = Path::new("/").join(&self.spec.termination_message_path);
            mounts.push(Mount { source, destination, ..Default::default() });
        }
        Ok(mounts)
    }

    /// The runtime cannot make a mount point inside a read-only mount. `volumes` belong to the first of `mounts`.
    fn make_nested_mount_points(&self, volumes: &[&Volume], mounts: &[Mount]) -> coracle_volumes::Result<()> {
        for inner in mounts {
            let around = volumes.iter().zip(mounts).filter_map(|(volume, outer)| {
                let within = inner.destination.strip_prefix(&outer.destination).ok()?;
                (within != Path::new("")).then_some((volume, outer, within))
            });
            let nearest = around.min_by_key(|(.., within)| within.components().count());
            if let Some((volume, outer, within)) = nearest
                && outer.read_only
                && volume.volume_source.host_path.is_none()
            {
                let source = inner.sub_path.as_ref().map_or_else(|| inner.source.clone(), |sub| inner.source.join(sub));
                self.volumes.make_mount_point(
                    volume,
                    &outer.sub_path.clone().unwrap_or_default().join(within),
                    &source,
                )?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::pod;

    #[test]
    fn an_empty_dir_of_huge_pages_needs_one_size_that_its_pod_asks_for() {
        for (limits, medium, expected) in [
            ("hugepages-2Mi: 2Mi", "HugePages", Some("HugePages-2Mi")),
            ("hugepages-2Mi: 2Mi, hugepages-1Gi: 1Gi", "HugePages", None),
            ("hugepages-2Mi: 2Mi, hugepages-1Gi: 1Gi", "HugePages-1Gi", Some("HugePages-1Gi")),
            ("hugepages-2Mi: 2Mi", "HugePages-1Gi", None),
            ("", "Memory", Some("Memory")),
        ] {
            let containers = format!("containers: [{{resources: {{limits: {{{limits}}}}}}}]");
            let pod = pod(&format!("{containers}, volumes: [{{emptyDir: {{medium: {medium}}}}}]"));
            let sized = with_page_size(&pod, &pod.spec.volumes[0]).ok().and_then(|it| it.volume_source.empty_dir);
            assert_eq!(sized.as_ref().map(|empty| &*empty.medium), expected, "{limits} {medium}");
        }
    }
}
