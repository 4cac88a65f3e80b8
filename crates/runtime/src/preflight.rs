//! Whether this host can run containers, and what to do if not.

use std::os::fd::AsFd;
use std::path::Path;

use anyhow::{Context, ensure};
use rustix::io::Errno;
use rustix::mount::{FsOpenFlags, fsopen};
use rustix::thread::CapabilitySet;

use crate::Result;
use crate::cgroup::Hierarchy;
use crate::container::capabilities;
use crate::sys::{self, Reach};

const NAMESPACES: [(&str, &str); 6] = [
    ("mnt", "CONFIG_NAMESPACES"),
    ("net", "CONFIG_NET_NS"),
    ("pid", "CONFIG_PID_NS"),
    ("ipc", "CONFIG_IPC_NS"),
    ("uts", "CONFIG_UTS_NS"),
    ("cgroup", "CONFIG_CGROUPS"),
];

const FILE_SYSTEMS: [(&str, &str); 3] = [
    ("overlay", "run `modprobe overlay`, or use a kernel with CONFIG_OVERLAY_FS"),
    ("devpts", "use a kernel with CONFIG_UNIX98_PTYS"),
    ("mqueue", "use a kernel with CONFIG_POSIX_MQUEUE"),
];

/// Checks that the embedded runtime can work on this host. The error names what is missing and the remedy.
pub fn preflight() -> Result<()> {
    Ok(privileges().and_then(|()| kernel()).and_then(|()| Hierarchy::detect()?.check_writable())?)
}

fn privileges() -> anyhow::Result<()> {
    ensure!(rustix::process::geteuid().is_root(), "running containers needs root: run this with sudo");
    let needed = capabilities::DEFAULT | CapabilitySet::SYS_ADMIN | CapabilitySet::NET_ADMIN;
    let missing = needed - capabilities::available()?;
    ensure!(
        missing.is_empty(),
        "running containers needs {}: if this is itself a container, make it privileged",
        capabilities::names(missing)
    );
    Ok(())
}

fn kernel() -> anyhow::Result<()> {
    // `mount_setattr` is the youngest of the calls in use. A pipe is no mount, so this changes nothing.
    let (pipe, _) = std::io::pipe()?;
    let probe = sys::set_read_only(pipe.as_fd(), Reach::Top).err().and_then(|error| Errno::from_io_error(&error));
    ensure!(probe != Some(Errno::NOSYS), "this kernel lacks mount_setattr: use Linux 5.12 or later");
    for (name, option) in NAMESPACES {
        let present = Path::new("/proc/self/ns").join(name).exists();
        ensure!(present, "this kernel lacks {name} namespaces: use one with {option}");
    }
    for (name, remedy) in FILE_SYSTEMS {
        fsopen(name, FsOpenFlags::FSOPEN_CLOEXEC)
            .with_context(|| format!("the {name} file system is not available ({remedy})"))?;
    }
    Ok(())
}

/// Checks that containers' writable layers can be kept in `folder`.
pub fn check_folder(folder: &Path) -> anyhow::Result<()> {
    let kind = rustix::fs::statfs(folder)?.f_type;
    ensure!(
        kind != libc::OVERLAYFS_SUPER_MAGIC as rustix::fs::FsWord && kind != rustix::fs::NFS_SUPER_MAGIC,
        "{} is on overlayfs or NFS, which cannot hold containers' files: choose a data folder on a local disk",
        folder.display()
    );
    Ok(())
}
