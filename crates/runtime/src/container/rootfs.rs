//! The root file system. It is mounted only in the container's own namespace, and so goes away with it.

use std::collections::BTreeSet;
use std::ffi::CString;
use std::fs::File;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rustix::fs::{CWD, Mode};
use rustix::mount::{MountFlags, MountPropagationFlags, UnmountFlags, mount, mount_change, unmount};
use rustix::process::{chdir, chroot, fchdir, pivot_root};

use super::{Site, mounting};
use crate::ContainerConfig;
use crate::labels::se_linux;
use crate::sys::{self, Reach};
use crate::users::UserNamespace;

/// The most that overlayfs stacks.
const MOST_LAYERS: usize = 500;

pub fn enter_empty(scratch: &Path) -> Result<()> {
    detach_from_host()?;
    mount("tmpfs", scratch, "tmpfs", MountFlags::RDONLY, None)?;
    pivot(scratch)
}

pub fn make_read_only() -> Result<()> {
    sys::set_read_only(File::open("/")?.as_fd(), Reach::Top).context("cannot make the root read-only")
}

pub fn detach_from_host() -> Result<()> {
    mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC).context("cannot make mounts private")
}

/// No mount of this namespace may propagate to the host.
pub fn mount_overlay(site: &Site<'_>, config: &ContainerConfig, root: &Path) -> Result<()> {
    stack_layers(site, config, root).context("cannot mount the root file system")
}

fn stack_layers(Site { folder, users, .. }: &Site<'_>, config: &ContainerConfig, root: &Path) -> Result<()> {
    let open =
        |path: &Path| File::open(path).map(OwnedFd::from).with_context(|| format!("cannot open {}", path.display()));
    let make = |path: PathBuf| {
        rustix::fs::mkdir(&path, Mode::from_raw_mode(0o755))?;
        open(&path)
    };
    // Overlayfs refuses a layer that is named twice. Its highest place hides the others anyway.
    let mut seen = BTreeSet::new();
    let unique: Vec<_> = config.layers.iter().rev().filter(|layer| seen.insert(*layer)).collect();
    ensure!(unique.len() <= MOST_LAYERS, "the image has more than {MOST_LAYERS} layers");
    let open_layer = |layer: &PathBuf| users.map_or_else(|| open(layer), |users| shifted(layer, open(layer)?, users));
    let mut lower: Vec<OwnedFd> = unique.into_iter().map(open_layer).collect::<Result<_>>()?;
    if lower.is_empty() {
        lower.push(make(folder.0.join("empty"))?);
    }
    let (upper, work) = (make(folder.upper())?, make(folder.work())?);

    // The options must fit in one page and give `:` and `,` a meaning, so folders are named by their descriptors.
    chdir("/proc/self/fd")?;
    let lower_names: Vec<_> = lower.iter().map(|layer| layer.as_raw_fd().to_string()).collect();
    let label = config.security.se_linux.as_ref().map(|label| format!(",context=\"{}\"", se_linux::for_files(label)));
    // A writable layer is never mounted twice. Without `volatile`, each exit would sync the host's whole disk.
    let options = format!(
        "lowerdir={},upperdir={},workdir={},index=off,volatile{}",
        lower_names.join(":"),
        upper.as_raw_fd(),
        work.as_raw_fd(),
        label.unwrap_or_default()
    );
    mount("overlay", root, "overlay", MountFlags::empty(), CString::new(options)?.as_c_str())?;
    Ok(chdir("/")?)
}

/// The layer as the pod's users own it. Overlayfs takes only mounts that are attached, so it covers the original.
fn shifted(layer: &Path, original: OwnedFd, users: &UserNamespace) -> Result<OwnedFd> {
    let copy = mounting::copy(CWD, layer)?;
    users.shift(copy.as_fd())?;
    mounting::attach(&copy, original)?;
    Ok(copy)
}

/// A stay in a root that can be left again, for when the host's programs have yet to run in this namespace.
pub struct Visit(File);

impl Visit {
    pub fn begin(root: &Path) -> Result<Self> {
        let host = File::open("/")?;
        chdir(root).and_then(|()| chroot(".")).context("cannot enter the root")?;
        Ok(Self(host))
    }

    pub fn end(self) -> Result<()> {
        fchdir(self.0).and_then(|()| chroot(".")).context("cannot return to the host's root")
    }
}

pub fn pivot(root: &Path) -> Result<()> {
    chdir(root)?;
    // This stacks the old root on top of the new one, which so needs no folder to put it in.
    pivot_root(".", ".")
        .context("cannot change the root (a host that runs from an initramfs must switch_root first)")?;
    unmount(".", UnmountFlags::DETACH)?;
    Ok(chdir("/")?)
}
