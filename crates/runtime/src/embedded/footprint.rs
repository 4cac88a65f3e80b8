//! What a sandbox takes on the host besides processes: folders, cgroups and one mount. Everything here blocks.

use std::os::fd::OwnedFd;
use std::time::SystemTime;

use anyhow::{Context, Result};
use rustix::io::Errno;
use rustix::mount::{MountFlags, UnmountFlags, mount, unmount};

use crate::cgroup::Cgroup;
use crate::channel::Channel;
use crate::folder::{self, SandboxFolder, unless_missing};
use crate::protocol::Versioned;
use crate::{
    ContainerConfig, ContainerId, ContainerStatus, Exit, ExitReason, PidNamespace, Resources, SandboxId, SandboxStatus,
};

const UNKNOWN_EXIT_CODE: i32 = 255;

#[derive(Clone)]
pub struct Footprint {
    pub id: SandboxId,
    pub folder: SandboxFolder,
    pub cgroup: Cgroup,
}

impl Footprint {
    /// Gives the socket for the supervisor to listen on.
    pub fn create(&self, status: &SandboxStatus) -> Result<OwnedFd> {
        folder::create(&self.folder.0)?;
        folder::save(&self.folder.record(), &Versioned::new(status))?;
        let listener = Channel::listen(&self.folder.socket()).context("cannot make the supervisor's socket")?;
        self.cgroup.create_branch(&status.config.resources)?;
        if status.config.pid_namespace == PidNamespace::Pod {
            self.cgroup.child(&self.id.0).create_leaf(&Resources::default(), false)?;
        }
        if !status.config.host_ipc {
            folder::create(&self.folder.shared_memory())?;
            let flags = MountFlags::NODEV | MountFlags::NOEXEC | MountFlags::NOSUID;
            mount("shm", self.folder.shared_memory(), "tmpfs", flags, c"mode=1777,size=65536k")
                .context("cannot mount the pod's shared memory")?;
        }
        Ok(listener)
    }

    /// Frees all but the files, once the supervisor is gone.
    pub fn release(&self) -> Result<()> {
        // The pod's cgroup may belong to its next sandbox by now.
        if !self.folder.socket().exists() {
            return Ok(());
        }
        for name in self.folder.container_ids()?.iter().map(|id| &id.0).chain([&self.id.0]) {
            self.cgroup.child(name).destroy()?;
        }
        self.cgroup.prune();
        unmount_shared_memory(&self.folder)?;
        unless_missing(std::fs::remove_file(self.folder.socket()))?;
        Ok(())
    }

    pub fn remove(&self) -> Result<()> {
        self.release()?;
        remove_folder(&self.folder)
    }

    pub fn create_container(&self, status: &ContainerStatus, config: &ContainerConfig) -> Result<()> {
        let container = self.folder.container(&status.id);
        folder::create(&container.0)?;
        folder::save(&container.planned(), status)?;
        folder::create(config.log.path.parent().context("the container has no path for its log")?)?;
        self.cgroup.child(&status.id.0).create_leaf(&config.resources, config.security.privileged)
    }

    pub fn remove_container(&self, id: &ContainerId) -> Result<()> {
        self.cgroup.child(&id.0).destroy()?;
        // With its record gone first, a crash cannot leave half a container that seems to have been lost.
        let container = self.folder.container(id);
        unless_missing(std::fs::remove_file(container.started()))?;
        folder::remove(&container.0)
    }

    /// The containers that were started, as their files describe them.
    pub fn recorded_containers(&self) -> Result<Vec<ContainerStatus>> {
        let mut containers = Vec::new();
        for id in self.folder.container_ids()? {
            let container = self.folder.container(&id);
            if let Some(status) = folder::load::<ContainerStatus>(&container.started())? {
                containers.push(ContainerStatus { exit: folder::load(&container.exit())?, ..status });
            }
        }
        containers.sort_by_key(|container| container.started_at);
        Ok(containers)
    }

    /// Squares the files with what is `running`, and removes the containers that a crash kept from being started.
    pub fn recover_containers(&self, running: &[ContainerId]) -> Result<Vec<ContainerStatus>> {
        let mut containers = self.recorded_containers()?;
        for lost in containers.iter_mut().filter(|one| one.exit.is_none() && !running.contains(&one.id)) {
            // Saving it only keeps the time the same after a restart.
            let _ = folder::save(&self.folder.container(&lost.id).exit(), lost.exit.insert(unseen_exit()));
        }
        for id in self.folder.container_ids()? {
            if !containers.iter().any(|container| container.id == id) {
                self.remove_container(&id)?;
            }
        }
        Ok(containers)
    }
}

pub fn unseen_exit() -> Exit {
    Exit {
        code: UNKNOWN_EXIT_CODE,
        reason: ExitReason::Unknown,
        message: "the pod's supervisor was killed, or the host went down".into(),
        finished_at: SystemTime::now(),
    }
}

pub fn remove_folder(sandbox: &SandboxFolder) -> Result<()> {
    unmount_shared_memory(sandbox)?;
    unless_missing(std::fs::remove_file(sandbox.record()))?;
    folder::remove(&sandbox.0)
}

fn unmount_shared_memory(sandbox: &SandboxFolder) -> Result<()> {
    match unmount(sandbox.shared_memory(), UnmountFlags::DETACH) {
        Err(Errno::INVAL | Errno::NOENT) => Ok(()),
        outcome => outcome.context("cannot unmount the pod's shared memory"),
    }
}
