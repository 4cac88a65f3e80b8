//! The namespaces that a pod's containers share.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;

use anyhow::{Context, Result};
use rustix::process::{PidfdFlags, getpid, pidfd_open};
use rustix::thread::UnshareFlags;

use super::child::{Child, Placement};
use super::sysctl;
use crate::cgroup::{Cgroup, Hierarchy};
use crate::folder::{self, SandboxFolder};
use crate::protocol::Versioned;
use crate::sys::{self, SingleThreaded};
use crate::{PidNamespace, SandboxStatus, container};

pub struct Pod {
    pub process: SingleThreaded,
    pub folder: SandboxFolder,
    pub cgroup: Cgroup,
    pub shared_memory: PathBuf,
    pid_namespace: PidNamespace,
    /// The supervisor's own pidfd, which stands for the host's PID namespace.
    supervisor: OwnedFd,
    /// The first process of a PID namespace that the containers share.
    reaper: Option<Child>,
}

impl Pod {
    /// Moves this process into the pod's network, IPC and UTS namespaces. Its mounts stay the host's, so that every
    /// container starts from the volumes as they are.
    pub fn create(process: SingleThreaded, folder: SandboxFolder) -> Result<Self> {
        let record: Versioned<SandboxStatus> = folder::load(&folder.record())?.context("the sandbox has no record")?;
        let SandboxStatus { id, config, .. } = record.body;
        rustix::process::setsid()?;
        let mut namespaces = UnshareFlags::empty();
        namespaces.set(UnshareFlags::NEWNET | UnshareFlags::NEWUTS, !config.host_network);
        namespaces.set(UnshareFlags::NEWIPC, !config.host_ipc);
        sys::unshare(namespaces).context("cannot make the pod's namespaces")?;
        if !config.host_network {
            rustix::system::sethostname(config.hostname.as_bytes())
                .with_context(|| format!("cannot set the host name {:?}", config.hostname))?;
        }
        sysctl::apply(&config)?;
        let mut pod = Self {
            process,
            cgroup: Cgroup::new(Hierarchy::detect()?, &config.cgroup)?,
            shared_memory: if config.host_ipc { "/dev/shm".into() } else { folder.shared_memory() },
            folder,
            pid_namespace: config.pid_namespace,
            supervisor: pidfd_open(getpid(), PidfdFlags::empty())?,
            reaper: None,
        };
        if config.pid_namespace == PidNamespace::Pod {
            pod.reaper = Some(pod.start_reaper(&pod.cgroup.child(&id.0)).context("cannot share a PID namespace")?);
        }
        Ok(pod)
    }

    fn start_reaper(&self, cgroup: &Cgroup) -> Result<Child> {
        let namespaces = UnshareFlags::NEWNS | UnshareFlags::NEWPID;
        let placement = Placement { cgroup, beside: self.supervisor.as_fd(), namespaces };
        let mut reaper = Child::spawn(self.process, &placement, Vec::new(), |report| {
            // The kernel then reaps the orphans that this process inherits.
            sys::ignore_signal(libc::SIGCHLD);
            container::renounce_everything(&self.folder.0, report)?;
            loop {
                rustix::event::pause();
            }
        })?;
        reaper.wait_until_started()?;
        Ok(reaper)
    }

    /// Where the first process of a container goes.
    pub fn placement<'a>(&'a self, cgroup: &'a Cgroup) -> Placement<'a> {
        let mut namespaces = UnshareFlags::NEWNS;
        namespaces.set(UnshareFlags::NEWPID, self.pid_namespace == PidNamespace::Container);
        Placement { cgroup, beside: self.reaper().unwrap_or(self.supervisor.as_fd()), namespaces }
    }

    /// A pidfd that becomes readable if the shared PID namespace is lost.
    pub fn reaper(&self) -> Option<BorrowedFd<'_>> {
        self.reaper.as_ref().map(Child::pidfd)
    }

    pub fn finish(self) {
        if let Some(reaper) = self.reaper {
            reaper.signal(libc::SIGKILL);
            reaper.reap();
        }
    }
}
