//! What a sandbox takes on the host besides processes: folders, cgroups and one mount. Everything here blocks.

use std::ffi::CString;
use std::os::fd::OwnedFd;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use rustix::io::Errno;
use rustix::mount::{MountFlags, UnmountFlags, mount, unmount};

use crate::cgroup::Cgroup;
use crate::channel::Channel;
use crate::folder::{self, SandboxFolder, unless_missing};
use crate::hooks::Hooks;
use crate::oci_runtime::OciRuntime;
use crate::protocol::{VERSION, Versioned};
use crate::users::IdRange;
use crate::{
    AppArmor, ContainerConfig, ContainerId, ContainerStatus, Exit, ExitReason, HookStage, PidNamespace, Resize,
    Resources, SandboxConfig, SandboxId, SandboxStatus, labels,
};

const UNKNOWN_EXIT_CODE: i32 = 255;

#[derive(Clone)]
pub struct Footprint {
    pub id: SandboxId,
    pub folder: SandboxFolder,
    pub cgroup: Cgroup,
    /// That of the protocol which its supervisor speaks.
    pub version: u32,
    pub ids: Option<IdRange>,
    pub oci_runtime: Option<OciRuntime>,
}

impl Footprint {
    /// Gives the socket for the supervisor to listen on.
    pub fn create(&self, status: &SandboxStatus) -> Result<OwnedFd> {
        folder::create(&self.folder.0)?;
        folder::save(&self.folder.record(), &Versioned { version: self.version, body: status })?;
        self.ids.iter().try_for_each(|ids| folder::save(&self.folder.users(), ids))?;
        let listener = Channel::listen(&self.folder.socket()).context("cannot make the supervisor's socket")?;
        self.oci_runtime.iter().try_for_each(OciRuntime::create_folder)?;
        self.cgroup.create_branch(&status.config)?;
        if status.config.pid_namespace == PidNamespace::Pod {
            self.cgroup.child(&self.id.0).create_leaf(&ContainerConfig::default())?;
        }
        if !status.config.host_ipc {
            folder::create(&self.folder.shared_memory())?;
            let flags = MountFlags::NODEV | MountFlags::NOEXEC | MountFlags::NOSUID;
            let options = format!("mode=1777,size=65536k,uid={0},gid={0}", self.ids.map_or(0, |ids| ids.0));
            mount("shm", self.folder.shared_memory(), "tmpfs", flags, CString::new(options)?.as_c_str())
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
        if let Some(runtime) = &self.oci_runtime {
            self.folder.container_ids()?.iter().for_each(|id| runtime.delete(id));
            runtime.remove_folder()?;
            self.cgroup.prune_everywhere();
        }
        self.cgroup.prune();
        unmount_shared_memory(&self.folder)?;
        unless_missing(std::fs::remove_file(self.folder.socket()))?;
        Ok(())
    }

    pub fn remove(&self) -> Result<()> {
        self.release()?;
        self.folder.container_ids()?.iter().try_for_each(|id| self.run_last_hooks(id))?;
        remove_folder(&self.folder)
    }

    /// Settles `config` for the supervisor, and gives the hooks that the main process has a part in.
    pub fn create_container(
        &self,
        sandbox: &SandboxConfig,
        status: &ContainerStatus,
        config: &mut ContainerConfig,
    ) -> Result<Option<Hooks>> {
        if self.version < VERSION {
            keep_to_oldest_version(config)?;
        }
        labels::settle(config, &sandbox.uid, (!sandbox.host_ipc).then(|| self.folder.shared_memory()).as_deref())?;
        let container = self.folder.container(&status.id);
        folder::create(&container.0)?;
        folder::save(&container.planned(), status)?;
        folder::create(config.log.path.parent().context("the container has no path for its log")?)?;
        self.cgroup.child(&status.id.0).create_leaf(config)?;
        let hooks = Hooks::of(&status.id, &container, config).filter(|_| self.oci_runtime.is_none());
        hooks.iter().try_for_each(|hooks| hooks.record(&container))?;
        Ok(hooks)
    }

    pub fn resize(&self, old: &Resources, resize: &Resize) -> Result<()> {
        self.cgroup.resize_pod(old, resize)?;
        for resized in &resize.containers {
            let relabel = |status: &mut ContainerStatus| status.labels.extend(resized.labels.clone());
            folder::update(&self.folder.container(&resized.id).started(), relabel)?;
        }
        let record = |record: &mut Versioned<SandboxStatus>| record.body.config.resources = resize.pod;
        folder::update(&self.folder.record(), record)
    }

    fn run_last_hooks(&self, id: &ContainerId) -> Result<()> {
        let path = self.folder.container(id).hooks();
        if let Some(hooks) = folder::load::<Hooks>(&path)? {
            hooks.run_all(HookStage::Poststop, 0);
            std::fs::remove_file(path)?;
        }
        Ok(())
    }

    pub fn remove_container(&self, id: &ContainerId) -> Result<()> {
        self.cgroup.child(&id.0).destroy()?;
        self.oci_runtime.iter().for_each(|runtime| runtime.delete(id));
        self.run_last_hooks(id)?;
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

/// The supervisor of an earlier release would pass over what it does not know.
fn keep_to_oldest_version(config: &mut ContainerConfig) -> Result<()> {
    let security = &mut config.security;
    if security.app_armor == AppArmor::WhereAvailable {
        security.app_armor = AppArmor::Unconfined;
    }
    let has_label = security.app_armor != AppArmor::Unconfined || security.se_linux.is_some();
    let has_flags = config.mounts.iter().any(|mount| mount.no_devices || mount.no_programs || mount.no_set_id);
    ensure!(
        !has_label && !has_flags && config.devices.is_empty() && config.hooks.is_empty() && config.beside.is_none(),
        "the pod was started by an earlier release, which has no target containers, AppArmor, SELinux or devices: \
         create the pod again"
    );
    Ok(())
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
