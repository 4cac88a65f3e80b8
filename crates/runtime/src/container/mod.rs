//! What a forked child of a supervisor does to become a container's process.

mod binds;
pub mod capabilities;
mod identity;
mod mounting;
mod process;
mod rootfs;
mod seccomp;
mod stdio;
mod system_mounts;

use std::convert::Infallible;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;

use anyhow::{Context, Result};
use rustix::thread::{ThreadNameSpaceType, UnshareFlags, move_into_thread_name_spaces};
use serde::{Deserialize, Serialize};

use self::binds::Bind;
use self::identity::Identity;
use self::mounting::Kind;
pub use self::process::adjust_oom_score;
use self::process::{Privileges, Process};
pub use self::stdio::Stdio;
use self::system_mounts::SystemMounts;
use crate::cgroup::Cgroup;
use crate::channel::{Channel, pack, unpack};
use crate::folder::ContainerFolder;
use crate::{ContainerConfig, sys};

/// What a child tells its supervisor. The channel closes when the child's program starts.
#[derive(Serialize, Deserialize)]
pub enum Report {
    /// Comes with the master side of the process's terminal.
    Terminal,
    /// Comes with a parcel that [`join`] needs.
    Process,
    Failed(String),
}

/// Where on the host the parts of a new container are.
pub struct Site<'a> {
    pub folder: &'a ContainerFolder,
    pub cgroup: &'a Cgroup,
    pub shared_memory: &'a Path,
}

/// Builds a container around this process, which has a mount namespace of its own, and runs its program.
pub fn start(site: &Site<'_>, config: BorrowedFd<'_>, stdio: &Stdio, report: &Channel) -> Result<Infallible> {
    let config: ContainerConfig = unpack(config)?;
    adjust_oom_score(config.oom_score_adj)?;
    if !config.security.privileged {
        sys::unshare(UnshareFlags::NEWCGROUP).context("cannot make a cgroup namespace")?;
    }
    rustix::process::umask(rustix::fs::Mode::empty());

    // All that comes from the host is picked up first, so that no path of the image is followed while the host's
    // files are in reach.
    let privileges = Privileges::resolve(&config.security)?;
    let binds = Bind::prepare_all(&config.mounts)?;
    let system = SystemMounts::prepare(site, &config.security)?;
    rootfs::enter_overlay(site.folder, &config.layers)?;
    let dev = system.attach()?;
    binds.into_iter().try_for_each(Bind::attach)?;

    let process = Process::resolve(&config, privileges)?;
    mounting::make(&process.working_dir, Kind::Folder)
        .with_context(|| format!("cannot make the working directory {}", process.working_dir.display()))?;
    stdio.install(process.identity.uid, report)?;
    if matches!(stdio, Stdio::Terminal) {
        system_mounts::show_console(&dev)?;
    }
    if !config.security.privileged && !config.security.unmasked_proc {
        system_mounts::protect_kernel_files(&dev)?;
    }
    if config.security.read_only_root {
        rootfs::make_read_only()?;
    }
    drop(dev);
    report.send(&Report::Process, &[pack(&process)?.as_fd()])?;
    process.run(&config.command, stdio)
}

/// Enters the container whose first process is `first`, and runs a command under the same confinement.
pub fn join(
    first: BorrowedFd<'_>,
    process: BorrowedFd<'_>,
    command: BorrowedFd<'_>,
    stdio: &Stdio,
    report: &Channel,
) -> Result<Infallible> {
    let (process, command): (Process, Vec<String>) = (unpack(process)?, unpack(command)?);
    adjust_oom_score(process.oom_score_adj)?;
    move_into_thread_name_spaces(first, ThreadNameSpaceType::MOUNT | ThreadNameSpaceType::CONTROL_GROUP)
        .context("cannot enter the container")?;
    stdio.install(process.identity.uid, report)?;
    process.run(&command, stdio)
}

/// Leaves this process nothing that a container which can trace it could use. `scratch` is any folder.
pub fn renounce_everything(scratch: &Path, report: &Channel) -> Result<()> {
    const NOBODY: u32 = 65535;
    rootfs::enter_empty(scratch)?;
    for redirect in stdio::REDIRECTS {
        redirect(std::io::pipe()?.0.as_fd())?;
    }
    let nobody = Identity { uid: NOBODY, gid: NOBODY, ..Identity::default() };
    process::drop_privileges(&nobody, &Privileges::NONE)?;
    Ok(rustix::net::shutdown(report, rustix::net::Shutdown::Both)?)
}
