//! The root file system. It is mounted only in the container's own namespace, and so goes away with it.

use std::collections::BTreeSet;
use std::ffi::CString;
use std::fs::File;
use std::os::fd::{AsFd, AsRawFd};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rustix::fs::Mode;
use rustix::mount::{MountFlags, MountPropagationFlags, UnmountFlags, mount, mount_change, unmount};
use rustix::process::{chdir, pivot_root};

use crate::folder::ContainerFolder;
use crate::sys::{self, Reach};

/// The most that overlayfs stacks.
const MOST_LAYERS: usize = 500;

pub fn enter_overlay(folder: &ContainerFolder, layers: &[PathBuf]) -> Result<()> {
    detach_from_host()?;
    mount_overlay(folder, layers).context("cannot mount the root file system")?;
    pivot(&folder.0)
}

pub fn enter_empty(scratch: &Path) -> Result<()> {
    detach_from_host()?;
    mount("tmpfs", scratch, "tmpfs", MountFlags::RDONLY, None)?;
    pivot(scratch)
}

pub fn make_read_only() -> Result<()> {
    sys::set_read_only(File::open("/")?.as_fd(), Reach::Top).context("cannot make the root read-only")
}

fn detach_from_host() -> Result<()> {
    mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC).context("cannot make mounts private")
}

fn mount_overlay(folder: &ContainerFolder, layers: &[PathBuf]) -> Result<()> {
    let open = |path: &Path| File::open(path).with_context(|| format!("cannot open {}", path.display()));
    let make = |path: PathBuf| {
        rustix::fs::mkdir(&path, Mode::from_raw_mode(0o755))?;
        open(&path)
    };
    // Overlayfs refuses a layer that is named twice. Its highest place hides the others anyway.
    let mut seen = BTreeSet::new();
    let unique: Vec<_> = layers.iter().rev().filter(|layer| seen.insert(*layer)).collect();
    ensure!(unique.len() <= MOST_LAYERS, "the image has more than {MOST_LAYERS} layers");
    let mut lower: Vec<File> = unique.into_iter().map(|layer| open(layer)).collect::<Result<_>>()?;
    if lower.is_empty() {
        lower.push(make(folder.0.join("empty"))?);
    }
    let (upper, work) = (make(folder.upper())?, make(folder.work())?);

    // The options must fit in one page and give `:` and `,` a meaning, so folders are named by their descriptors.
    chdir("/proc/self/fd")?;
    let lower_names: Vec<_> = lower.iter().map(|layer| layer.as_raw_fd().to_string()).collect();
    // A writable layer is never mounted twice. Without `volatile`, each exit would sync the host's whole disk.
    let options = format!(
        "lowerdir={},upperdir={},workdir={},index=off,volatile",
        lower_names.join(":"),
        upper.as_raw_fd(),
        work.as_raw_fd()
    );
    Ok(mount("overlay", &folder.0, "overlay", MountFlags::empty(), CString::new(options)?.as_c_str())?)
}

fn pivot(root: &Path) -> Result<()> {
    chdir(root)?;
    // This stacks the old root on top of the new one, which so needs no folder to put it in.
    pivot_root(".", ".")
        .context("cannot change the root (a host that runs from an initramfs must switch_root first)")?;
    unmount(".", UnmountFlags::DETACH)?;
    Ok(chdir("/")?)
}
