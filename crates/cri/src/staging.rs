//! CRI takes only paths of the host. A sub-path is therefore pinned by a mount, where no container can swap it for a
//! link, and a device gets a node. Both are needed only until the container has started. Everything here blocks.

use std::fs::{self, File};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::{Path, PathBuf};

use anyhow::Context;
use coracle_runtime::shared::open_beneath;
use coracle_runtime::{ContainerConfig, Device, DeviceKind, Result};
use rustix::fs::{CWD, FileType, Mode, OFlags};
use rustix::mount::{MountPropagationFlags, UnmountFlags, mount_bind, mount_change, unmount};

use crate::messages::HostDevice;
use crate::requests::text;

/// Points the mounts of `config` that have a sub-path into `folder`, and gives its devices.
pub fn prepare(folder: &Path, config: &mut ContainerConfig) -> Result<Vec<HostDevice>> {
    let place = |name: String| fs::create_dir_all(folder).map(|()| folder.join(name));
    for (index, mount) in config.mounts.iter_mut().enumerate() {
        if let Some(sub_path) = mount.sub_path.take() {
            let is_private = mount.propagation == Default::default();
            let pinned = place(format!("mount-{index}")).map_err(Into::into);
            let pinned = pinned.and_then(|target| pin(&mount.source, &sub_path, target, is_private));
            mount.source = pinned.with_context(|| format!("cannot mount {}", mount.source.join(sub_path).display()))?;
        }
    }
    let stage = |(index, device): (usize, &Device)| {
        let made = place(format!("device-{index}")).and_then(|path| make_node(device, &path).map(|()| path));
        let host_path = text(&made.with_context(|| format!("cannot make the device {}", device.path.display()))?);
        let permissions = if device.access.is_empty() { "rwm" } else { &device.access }.into();
        Ok(HostDevice { container_path: text(&device.path), host_path, permissions })
    };
    config.devices.iter().enumerate().map(stage).collect()
}

fn pin(volume: &Path, sub_path: &Path, target: PathBuf, is_private: bool) -> anyhow::Result<PathBuf> {
    let volume = rustix::fs::open(volume, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
    let source: OwnedFd = open_beneath(&volume, sub_path)?;
    if FileType::from_raw_mode(rustix::fs::fstat(&source)?.st_mode).is_dir() {
        fs::create_dir(&target)?;
    } else {
        File::create_new(&target)?;
    }
    mount_bind(format!("/proc/self/fd/{}", source.as_raw_fd()), &target)?;
    if is_private {
        mount_change(&target, MountPropagationFlags::PRIVATE)?;
    }
    Ok(target)
}

fn make_node(device: &Device, path: &Path) -> std::io::Result<()> {
    let kind = match device.kind {
        DeviceKind::Character => FileType::CharacterDevice,
        DeviceKind::Block => FileType::BlockDevice,
        DeviceKind::Fifo => FileType::Fifo,
    };
    rustix::fs::mknodat(CWD, path, kind, Mode::empty(), rustix::fs::makedev(device.major, device.minor))?;
    chown(path, Some(device.uid), Some(device.gid))?;
    fs::set_permissions(path, fs::Permissions::from_mode(device.mode))
}

/// Removes what [`prepare`] has made. It never descends, since a mount that stays holds a user's data.
pub fn clear(folder: &Path) {
    let Ok(entries) = fs::read_dir(folder) else { return };
    for path in entries.flatten().map(|entry| entry.path()) {
        // Whatever stays shows when the folder cannot be removed.
        let _ = mount_change(&path, MountPropagationFlags::PRIVATE | MountPropagationFlags::REC);
        let _ = unmount(&path, UnmountFlags::DETACH | UnmountFlags::NOFOLLOW);
        let _ = fs::remove_file(&path).or_else(|_| fs::remove_dir(&path));
    }
    if let Err(error) = fs::remove_dir(folder) {
        tracing::warn!(%error, "cannot remove {}", folder.display());
    }
}

/// The same for all that a crash has left in the folder of such folders.
pub fn clear_all(parent: &Path) {
    fs::read_dir(parent).into_iter().flatten().flatten().for_each(|entry| clear(&entry.path()));
}
