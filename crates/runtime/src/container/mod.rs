//! What a forked child of a supervisor does to become a container's process.

pub mod binds;
pub mod capabilities;
pub mod external;
mod identity;
mod mounting;
mod process;
mod rootfs;
mod seccomp;
mod stdio;
pub mod system_mounts;

use std::convert::Infallible;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

use anyhow::{Context, Result, bail};
use rustix::fs::Mode;
use rustix::process::{getpid, umask};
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
use crate::hooks::Hooks;
use crate::users::{self, UserNamespace};
use crate::{ContainerConfig, ContainerId, HookStage, RunAs, sys};

/// What a child tells its supervisor. The channel closes when the child's program starts.
#[derive(Serialize, Deserialize)]
pub enum Report {
    /// Comes with the master side of the process's terminal.
    Terminal,
    /// Comes with a parcel that [`join`] needs.
    Process(RunAs),
    /// Comes with the pidfd of the program, from a child that only monitors it.
    Program,
    Failed(String),
}

/// Where on the host the parts of a new container are.
pub struct Site<'a> {
    pub id: &'a ContainerId,
    pub folder: &'a ContainerFolder,
    pub cgroup: &'a Cgroup,
    pub shared_memory: &'a Path,
    pub users: Option<&'a UserNamespace>,
    /// Leads to the main process, if the container has hooks.
    pub gate: Option<BorrowedFd<'a>>,
}

/// Builds a container around this process, which has a mount namespace of its own, and runs its program.
pub fn start(site: &Site<'_>, config: BorrowedFd<'_>, stdio: &Stdio, report: &Channel) -> Result<Infallible> {
    let config: ContainerConfig = unpack(config)?;
    adjust_oom_score(config.oom_score_adj)?;
    if !config.security.privileged {
        sys::unshare(UnshareFlags::NEWCGROUP).context("cannot make a cgroup namespace")?;
    }
    let privileges = Privileges::resolve(&config.security)?;
    let transition = privileges.labels.prepare()?;
    let hooks = Hooks::of(site.id, site.folder, &config);
    let dev = enter_root(site, &config, hooks.as_ref())?;

    let process = Process::resolve(&config, privileges, site.users.map(|users| users.range))?;
    mounting::make(&process.working_dir, Kind::Folder)
        .with_context(|| format!("cannot make the working directory {}", process.working_dir.display()))?;
    stdio.install(process.uid_on_host()?, report)?;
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
    report.send(&Report::Process(process.identity.summary()), &[pack(&process)?.as_fd()])?;
    transition.arm()?;
    if let Some(namespace) = site.users {
        users::enter(namespace.as_fd())?;
        // The pod's root may add mounts to this copy, and the kernel keeps it from undoing those that are there.
        sys::unshare(UnshareFlags::NEWNS).context("cannot hand the mounts to the user namespace")?;
    }
    let process = process.confine(stdio)?;
    hooks.map_or(Ok(()), |hooks| hooks.run(HookStage::StartContainer, getpid().as_raw_pid()))?;
    process.execute(&config.command)
}

/// Makes the container's root with all its mounts the root of this namespace, and gives its `/dev`.
fn enter_root(site: &Site<'_>, config: &ContainerConfig, hooks: Option<&Hooks>) -> Result<OwnedFd> {
    umask(Mode::empty());
    // All that comes from the host is picked up first, so that no path of the image is followed while the host's
    // files are in reach.
    let binds = Bind::prepare_all(&config.mounts, site.users)?;
    let system = SystemMounts::prepare(site, config)?;
    let root = if hooks.is_some() { site.folder.root() } else { site.folder.0.clone() };
    let act_as_pod = || site.users.map_or(Ok(()), UserNamespace::act_as_root);
    rootfs::detach_from_host()?;
    act_as_pod()?;
    rootfs::mount_overlay(site, config, &root)?;
    let furnish = || {
        let dev = system.attach()?;
        binds.into_iter().try_for_each(Bind::attach).map(|()| dev)
    };
    let Some(hooks) = hooks else { return rootfs::pivot(&root).and_then(|()| furnish()) };

    let visit = rootfs::Visit::begin(&root)?;
    let dev = furnish()?;
    visit.end()?;
    users::act_as_host()?;
    umask(Mode::WGRP | Mode::WOTH);
    await_host_hooks(&Channel(site.gate.context("nobody runs the host's hooks")?))?;
    hooks.run(HookStage::CreateContainer, getpid().as_raw_pid())?;
    rootfs::pivot(&root).and_then(|()| act_as_pod()).map(|()| dev)
}

fn await_host_hooks(gate: &Channel<BorrowedFd<'_>>) -> Result<()> {
    let pid_on_host: i32 = std::fs::read_link("/proc/self")?.to_string_lossy().parse()?;
    gate.send(&pid_on_host, &[])?;
    match gate.receive_blocking::<Option<String>>()?.context("the node stopped before the hooks had run")? {
        (Some(failure), _) => bail!(failure),
        (None, _) => Ok(()),
    }
}

/// Enters the container whose first process is `first`, and runs a command under the same confinement.
pub fn join([first, process, command]: [BorrowedFd<'_>; 3], stdio: &Stdio, report: &Channel) -> Result<Infallible> {
    let (process, command): (Process, Vec<String>) = (unpack(process)?, unpack(command)?);
    adjust_oom_score(process.oom_score_adj)?;
    let transition = process.privileges.labels.prepare()?;
    move_into_thread_name_spaces(first, ThreadNameSpaceType::MOUNT | ThreadNameSpaceType::CONTROL_GROUP)
        .context("cannot enter the container")?;
    stdio.install(process.uid_on_host()?, report)?;
    transition.arm()?;
    if process.id_range.is_some() {
        users::enter(first)?;
    }
    process.confine(stdio)?.execute(&command)
}

/// Leaves this process nothing that a container which can trace it could use. `scratch` is any folder.
pub fn renounce_everything(scratch: &Path, report: &Channel) -> Result<()> {
    const NOBODY: u32 = 65535;
    rootfs::enter_empty(scratch)?;
    for redirect in stdio::REDIRECTS {
        redirect(std::io::pipe()?.0.as_fd())?;
    }
    let nobody = Identity { uid: NOBODY, gid: NOBODY, ..Identity::default() };
    process::drop_privileges(&nobody, &Privileges::none())?;
    Ok(rustix::net::shutdown(report, rustix::net::Shutdown::Both)?)
}
