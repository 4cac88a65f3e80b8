//! The namespaces that a pod's containers share.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;

use anyhow::{Context, Result};
use rustix::process::{PidfdFlags, getpid, pidfd_open};
use rustix::thread::UnshareFlags;

use super::child::{Child, Placement};
use super::namespaces;
use crate::cgroup::{Cgroup, Hierarchy};
use crate::folder::{self, SandboxFolder};
use crate::oci_runtime::OciRuntime;
use crate::protocol::Versioned;
use crate::sys::{self, SingleThreaded};
use crate::users::UserNamespace;
use crate::{PidNamespace, SandboxStatus, container};

pub struct Pod {
    pub process: SingleThreaded,
    pub folder: SandboxFolder,
    pub cgroup: Cgroup,
    pub shared_memory: PathBuf,
    pub users: Option<UserNamespace>,
    pub oci_runtime: Option<OciRuntime>,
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
        let supervisor = pidfd_open(getpid(), PidfdFlags::empty())?;
        let users = namespaces::enter(process, supervisor.as_fd(), &config, folder::load(&folder.users())?)?;
        let mut pod = Self {
            process,
            cgroup: Cgroup::new(Hierarchy::detect()?, &config.cgroup)?,
            shared_memory: if config.host_ipc { "/dev/shm".into() } else { folder.shared_memory() },
            folder,
            users,
            oci_runtime: OciRuntime::of(&id, &config),
            pid_namespace: config.pid_namespace,
            supervisor,
            reaper: None,
        };
        if config.pid_namespace == PidNamespace::Pod {
            pod.reaper = Some(pod.start_reaper(&pod.cgroup.child(&id.0)).context("cannot share a PID namespace")?);
        }
        Ok(pod)
    }

    fn start_reaper(&self, cgroup: &Cgroup) -> Result<Child> {
        let namespaces = UnshareFlags::NEWNS | UnshareFlags::NEWPID;
        let placement = Placement { cgroup: Some(cgroup), beside: self.supervisor.as_fd(), namespaces };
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

    /// A process of the PID namespace that all containers are in, unless each has its own.
    pub fn shared_processes(&self) -> Option<BorrowedFd<'_>> {
        self.reaper().or((self.pid_namespace == PidNamespace::Host).then(|| self.supervisor.as_fd()))
    }

    /// Where a child goes that is to run a container's program: `beside` a process, or in a new PID namespace.
    pub fn placement<'a>(
        &'a self,
        cgroup: &'a Cgroup,
        beside: Option<BorrowedFd<'a>>,
        mut namespaces: UnshareFlags,
    ) -> Placement<'a> {
        if self.oci_runtime.is_some() {
            return Placement { cgroup: None, beside: self.supervisor.as_fd(), namespaces };
        }
        namespaces.set(UnshareFlags::NEWPID, beside.is_none());
        Placement { cgroup: Some(cgroup), beside: beside.unwrap_or(self.supervisor.as_fd()), namespaces }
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
