//! Control groups, version 1 and version 2.

mod branch;
mod devices;
mod hierarchy;
mod huge_pages;
mod limits;
mod pod;
mod resize;
mod usage;

use std::fs::{self, File};
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{Pid, PidfdFlags, pidfd_open};

pub use self::branch::{Branch, MemoryAlarm};
pub use self::devices::{DeviceRule, STANDARD_DEVICES};
pub use self::hierarchy::{Hierarchy, ROOT};
pub use self::huge_pages::size_name;
pub use self::limits::{PERIOD_MICROS, cpu_quota, cpu_shares};
pub use self::pod::PodCgroup;
use crate::folder::{self, unless_missing};
use crate::{ContainerConfig, Resources, SandboxConfig, sys};

/// How long killed processes get to disappear.
const KILL_PATIENCE: Duration = Duration::from_secs(10);
/// The most processes that are waited for at a time, since each takes a descriptor.
const WAIT_BATCH: usize = 64;

/// One group, which on version 1 is a folder in each controller's tree.
#[derive(Clone)]
pub struct Cgroup {
    hierarchy: Hierarchy,
    path: PathBuf,
}

impl Cgroup {
    pub fn new(hierarchy: Hierarchy, path: &Path) -> Result<Self> {
        let plain = path.components().all(|part| matches!(part, Component::Normal(_)));
        ensure!(plain && path.file_name().is_some(), "the cgroup {path:?} is not a plain relative path");
        Ok(Self { hierarchy, path: path.into() })
    }

    pub fn child(&self, name: &str) -> Self {
        Self { hierarchy: self.hierarchy.clone(), path: self.path.join(name) }
    }

    /// Below the root of the hierarchy.
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn hierarchy(&self) -> &Hierarchy {
        &self.hierarchy
    }

    /// The group's folder in one of [`Hierarchy::trees`].
    pub fn folder(&self, tree: &str) -> PathBuf {
        Path::new(ROOT).join(tree).join(&self.path)
    }

    fn folders(&self) -> impl Iterator<Item = PathBuf> {
        self.hierarchy.trees().map(|tree| self.folder(tree))
    }

    /// A control file, whose name begins with that of its controller.
    fn file(&self, name: &str) -> PathBuf {
        match (&self.hierarchy, name.split_once('.')) {
            (Hierarchy::V1(_), Some((controller, _))) => self.folder(controller).join(name),
            _ => self.folder("").join(name),
        }
    }

    /// Makes a group that holds other groups, and any missing group above it.
    pub fn create_branch(&self, config: &SandboxConfig) -> Result<()> {
        self.hierarchy.create_branch(&self.path)?;
        self.limit(&config.resources)?;
        self.limit_huge_pages(&config.huge_pages)
    }

    /// Removes a branch and the branches above it, as far as they are empty.
    pub fn prune(&self) {
        self.hierarchy.prune(&self.path);
    }

    /// The same in the trees of other controllers too, where an OCI runtime leaves the branches that it made.
    pub fn prune_everywhere(&self) {
        if self.hierarchy != Hierarchy::V2 {
            Hierarchy::V1(folder::names_in(Path::new(ROOT)).unwrap_or_default()).prune(&self.path);
        }
    }

    /// Makes a group that holds processes.
    pub fn create_leaf(&self, config: &ContainerConfig) -> Result<()> {
        self.folders().try_for_each(|path| folder::create(&path))?;
        self.limit(&config.resources)?;
        self.limit_huge_pages(&config.huge_pages)?;
        if self.hierarchy == Hierarchy::V2 {
            // A container that lost only some of its processes would limp on unnoticed.
            folder::write(&self.file("memory.oom.group"), "1")?;
        }
        if config.security.privileged {
            return Ok(());
        }
        devices::restrict(self, &config.devices).context("cannot restrict access to devices")
    }

    fn limit(&self, resources: &Resources) -> Result<()> {
        self.write_settings(limits::settings(&self.hierarchy, resources))
    }

    fn write_settings(&self, settings: Vec<(&'static str, String)>) -> Result<()> {
        for (name, value) in settings {
            let file = self.file(name);
            if !limits::SWAP_FILES.contains(&name) || file.exists() {
                folder::write(&file, value)?;
            }
        }
        Ok(())
    }

    /// On version 2, the folder that a new process is born in. On version 1 it calls [`Self::join`] instead.
    pub fn birthplace(&self) -> Result<Option<File>> {
        let open = || File::open(self.folder("")).context("cannot open the cgroup");
        (self.hierarchy == Hierarchy::V2).then(open).transpose()
    }

    /// Moves the calling thread into the group on version 1.
    pub fn join(&self) -> Result<()> {
        if self.hierarchy == Hierarchy::V2 {
            return Ok(());
        }
        // Moving a process through `cgroup.procs` waits for an RCU grace period. A thread that moves itself does not.
        self.folders().try_for_each(|path| folder::write(&path.join("tasks"), "0"))
    }

    pub fn saw_oom_kill(&self) -> bool {
        let name = if self.hierarchy == Hierarchy::V2 { "memory.events" } else { "memory.oom_control" };
        let counters = fs::read_to_string(self.file(name)).unwrap_or_default();
        counters.lines().filter_map(|line| line.strip_prefix("oom_kill ")).any(|count| count != "0")
    }

    /// Sends SIGKILL to every process in and below the group, and lists them.
    pub fn kill(&self) -> Result<Vec<Pid>> {
        let limit = self.file("pids.max");
        // With forks refused, the list is complete but for those already under way.
        unless_missing(fs::write(&limit, "0")).context("cannot stop the cgroup from forking")?;
        let mut members = Vec::new();
        for group in subtree(&limit.with_file_name(""))? {
            members.extend(processes(&group)?);
        }
        for pid in &members {
            // It may have ended by itself.
            let _ = rustix::process::kill_process(*pid, rustix::process::Signal::KILL);
        }
        Ok(members)
    }

    /// Removes the group and those below it. Fails while they hold processes.
    pub fn remove(&self) -> Result<()> {
        for top in self.folders() {
            for group in subtree(&top)?.iter().rev() {
                unless_missing(fs::remove_dir(group)).with_context(|| format!("cannot remove {}", group.display()))?;
            }
        }
        Ok(())
    }

    /// Kills the group's processes, waits for them and removes it.
    pub fn destroy(&self) -> Result<()> {
        let deadline = Instant::now() + KILL_PATIENCE;
        loop {
            let members = self.kill()?;
            let exits: Vec<OwnedFd> =
                members.iter().take(WAIT_BATCH).filter_map(|pid| pidfd_open(*pid, PidfdFlags::empty()).ok()).collect();
            for exit in exits {
                let left = Timespec::try_from(deadline.saturating_duration_since(Instant::now()))?;
                retry_on_intr(|| poll(&mut [PollFd::new(&exit, PollFlags::IN)], Some(&left)))?;
            }
            match self.remove() {
                Err(error) if is_busy(&error) && Instant::now() < deadline => {}
                outcome => return outcome,
            }
            if members.is_empty() {
                // A process in the last steps of its exit is no longer listed, so there is nothing to wait on.
                std::thread::sleep(Duration::from_millis(5));
            }
        }
    }

    fn attach_device_filter(&self, instructions: &[[u8; 8]]) -> Result<()> {
        Ok(sys::attach_device_filter(File::open(self.folder(""))?.as_fd(), instructions)?)
    }
}

fn is_busy(error: &anyhow::Error) -> bool {
    error.downcast_ref().and_then(Errno::from_io_error) == Some(Errno::BUSY)
}

/// A group and all below it, each before its children.
fn subtree(top: &Path) -> Result<Vec<PathBuf>> {
    let mut groups = vec![top.to_path_buf()];
    let mut visited = 0;
    while let Some(group) = groups.get(visited).cloned() {
        groups.extend(folder::names_in(&group)?.iter().map(|name| group.join(name)));
        visited += 1;
    }
    Ok(groups)
}

fn processes(group: &Path) -> Result<Vec<Pid>> {
    let list = unless_missing(fs::read_to_string(group.join("cgroup.procs"))).context("cannot list a cgroup")?;
    Ok(list.unwrap_or_default().lines().filter_map(|line| Pid::from_raw(line.parse().ok()?)).collect())
}
