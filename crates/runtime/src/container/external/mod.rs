//! Containers that an OCI runtime such as runc makes.
//!
//! The supervisor's child stays outside, as a monitor. It prepares the bundle, calls the runtime, inherits the process
//! that the runtime leaves behind, and ends as that does.

mod spec;

use std::convert::Infallible;
use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixListener;
use std::path::PathBuf;

use anyhow::{Context, Result};
use rustix::fs::Mode;
use rustix::mount::{MountFlags, MountPropagationFlags, mount, mount_change};
use rustix::process::{Pid, PidfdFlags, WaitOptions, getpid, pidfd_open, set_child_subreaper, umask};
use rustix::thread::{ThreadNameSpaceType, move_into_thread_name_spaces};

use super::binds::Bind;
use super::process::{Privileges, Process};
use super::{Report, Site, Stdio, adjust_oom_score, rootfs};
use crate::channel::{Channel, pack, unpack};
use crate::oci_runtime::OciRuntime;
use crate::{ContainerConfig, ContainerId, folder, program};

/// Starts a container. It joins the PID namespace of `beside`, or gets one of its own.
pub fn start(
    runtime: &OciRuntime,
    site: &Site<'_>,
    beside: Option<BorrowedFd<'_>>,
    config: BorrowedFd<'_>,
    stdio: &Stdio,
    report: &Channel,
) -> Result<Infallible> {
    let config: ContainerConfig = unpack(config)?;
    adjust_oom_score(config.oom_score_adj)?;
    umask(Mode::WGRP | Mode::WOTH);
    let privileges = Privileges::resolve(&config.security)?;
    let binds = Bind::prepare_all(&config.mounts, None)?;
    // The host's mounts stay in this namespace, and must go from it when they go from the host.
    mount_change("/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC)?;
    let (bundle, root) = (runtime.bundle(), runtime.bundle().join("rootfs"));
    mount("bundle", &bundle, "tmpfs", MountFlags::empty(), c"mode=755").context("cannot mount the bundle")?;
    folder::create(&root)?;
    rootfs::mount_overlay(site, &config, &root)?;
    let staged = binds.into_iter().enumerate().map(|(index, bind)| bind.stage(&bundle.join(format!("mount{index}"))));
    let mounts = staged.collect::<Result<Vec<_>>>()?;

    let visit = rootfs::Visit::begin(&root)?;
    let process = Process::resolve(&config, privileges, None)?;
    visit.end()?;
    folder::save(&bundle.join("config.json"), &spec::describe(site, &config, &process, &mounts, beside)?)?;
    report.send(&Report::Process(process.identity.summary()), &[pack(&process)?.as_fd()])?;

    let monitor = Monitor::new(runtime, site.id)?;
    let pid = monitor.launch(&["create", "--bundle", &bundle.to_string_lossy()], stdio, report)?;
    monitor.call(&["start"])?;
    follow(pid, report)
}

/// Runs a command in the container whose monitor is `first`.
pub fn join(
    runtime: &OciRuntime,
    id: &ContainerId,
    [first, process, command]: [BorrowedFd<'_>; 3],
    stdio: &Stdio,
    report: &Channel,
) -> Result<Infallible> {
    let (process, command): (Process, Vec<String>) = (unpack(process)?, unpack(command)?);
    adjust_oom_score(process.oom_score_adj)?;
    move_into_thread_name_spaces(first, ThreadNameSpaceType::MOUNT).context("cannot reach the container's bundle")?;
    let monitor = Monitor::new(runtime, id)?;
    let description = monitor.scratch.join("process.json");
    folder::save(&description, &process.describe(&command, matches!(stdio, Stdio::Terminal)))?;
    let pid = monitor.launch(&["exec", "--detach", "--process", &description.to_string_lossy()], stdio, report)?;
    drop(monitor);
    follow(pid, report)
}

struct Monitor<'a> {
    runtime: &'a OciRuntime,
    id: &'a ContainerId,
    scratch: PathBuf,
}

impl<'a> Monitor<'a> {
    fn new(runtime: &'a OciRuntime, id: &'a ContainerId) -> Result<Self> {
        set_child_subreaper(Some(getpid()))?;
        rustix::thread::disable_transparent_huge_pages(false)?;
        let scratch = runtime.bundle().join(getpid().as_raw_nonzero().to_string());
        folder::create(&scratch)?;
        Ok(Self { runtime, id, scratch })
    }

    /// Calls a verb that leaves a process behind, and hands the supervisor that process and its terminal.
    fn launch(&self, words: &[&str], stdio: &Stdio, report: &Channel) -> Result<Pid> {
        let [pid_file, socket] = ["pid", "console"].map(|name| self.scratch.join(name).display().to_string());
        let mut words = [words, &["--pid-file", &pid_file]].concat();
        let console = matches!(stdio, Stdio::Terminal).then(|| UnixListener::bind(&socket)).transpose()?;
        match console {
            Some(_) => words.extend(["--console-socket", &socket]),
            None => stdio.install(0, report)?,
        }
        self.call(&words)?;
        if let Some(console) = console {
            let terminal = Channel(console.accept()?.0).receive_into(&mut [0; 4096])?.pop();
            let terminal = terminal.context("the runtime sent no terminal")?;
            rustix::io::ioctl_fionbio(&terminal, true)?;
            report.send(&Report::Terminal, &[terminal.as_fd()])?;
        }
        let pid = folder::read(pid_file.as_ref())?.trim().parse().ok().and_then(Pid::from_raw);
        let pid = pid.context("the runtime named no process")?;
        report.send(&Report::Program, &[pidfd_open(pid, PidfdFlags::empty())?.as_fd()])?;
        Ok(pid)
    }

    /// The runtime's own streams become the container's, so the cause of a failure is taken from its log.
    fn call(&self, words: &[&str]) -> Result<()> {
        let (path, mut command) = (self.scratch.join("log"), self.runtime.command());
        folder::write(&path, "")?;
        let log = File::open(&path)?;
        program::run(command.arg("--log").arg(&path).args(words).arg(&self.id.0), program::PATIENCE)
            .map_err(|error| program::quoting(&error, &log))
            .with_context(|| format!("{} {} failed", self.runtime.program, words[0]))
    }
}

impl Drop for Monitor<'_> {
    fn drop(&mut self) {
        let _ = folder::remove(&self.scratch);
    }
}

/// Tells the supervisor that the program runs, and ends with its code.
fn follow(program: Pid, report: &Channel) -> Result<Infallible> {
    rustix::net::shutdown(report, rustix::net::Shutdown::Both)?;
    loop {
        let ended = rustix::io::retry_on_intr(|| rustix::process::wait(WaitOptions::empty()))?;
        if let Some((_, status)) = ended.filter(|(pid, _)| *pid == program) {
            std::process::exit(status.exit_status().or(status.terminating_signal().map(|it| 128 + it)).unwrap_or(1));
        }
    }
}
