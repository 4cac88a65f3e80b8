//! A group above pods, such as the one that holds them all. It comes and goes with the pods in it.

use std::fs::{self, File};
use std::io::Write;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;

use anyhow::Context;
use rustix::event::{EventfdFlags, eventfd};
use tokio::io::Interest;

use super::{Cgroup, Hierarchy, limits};
use crate::folder::unless_missing;
use crate::{Resources, Result, Usage, sys};

/// Tasks that wait for memory for 50 ms in 2 s. Shorter windows need `CAP_SYS_RESOURCE`.
const STALL_TRIGGER: &[u8] = b"some 50000 2000000\0";

/// Its calls block.
#[derive(Clone)]
pub struct Branch(Cgroup);

/// A wake-up from the kernel when memory may be running short.
pub struct MemoryAlarm {
    source: OwnedFd,
    interest: Interest,
}

impl Branch {
    /// `path` is below the root of the hierarchy.
    pub fn at(path: &Path) -> Result<Self> {
        Ok(Self(Cgroup::new(Hierarchy::detect()?, path)?))
    }

    /// The top of the hierarchy. It has limits if this process runs in a container.
    pub fn root() -> Result<Self> {
        Ok(Self(Cgroup { hierarchy: Hierarchy::detect()?, path: Default::default() }))
    }

    pub fn pids_limit(&self) -> Option<u64> {
        fs::read_to_string(self.0.file("pids.max")).ok()?.trim().parse().ok()
    }

    pub fn child(&self, name: &str) -> Self {
        Self(self.0.child(name))
    }

    /// `None` while it holds no pod.
    pub fn usage(&self) -> Option<Usage> {
        self.0.usage()
    }

    /// Does nothing while it holds no pod.
    pub fn limit(&self, resources: &Resources) -> Result<()> {
        let settings = limits::settings(&self.0.hierarchy, resources);
        for (name, value) in settings.into_iter().filter(|(name, _)| !limits::SWAP_FILES.contains(name)) {
            let file = self.0.file(name);
            unless_missing(fs::write(&file, value)).with_context(|| format!("cannot write {}", file.display()))?;
        }
        Ok(())
    }

    /// On version 1 it rings when the group has grown by `bytes`. Version 2 has no such threshold, and rings when the
    /// group's tasks wait for memory. `None` while it holds no pod, or if the kernel offers neither.
    pub fn memory_alarm(&self, bytes: u64) -> Option<MemoryAlarm> {
        if self.0.hierarchy == Hierarchy::V2 {
            let mut trigger = File::options().read(true).write(true).open(self.0.file("memory.pressure")).ok()?;
            trigger.write_all(STALL_TRIGGER).ok()?;
            return Some(MemoryAlarm { source: trigger.into(), interest: Interest::PRIORITY });
        }
        let path = self.0.file("memory.usage_in_bytes");
        let level = fs::read_to_string(&path).ok()?.trim().parse::<u64>().ok()?.saturating_add(bytes);
        let (usage, source) = (File::open(&path).ok()?, eventfd(0, EventfdFlags::CLOEXEC).ok()?);
        let order = format!("{} {} {level}", source.as_raw_fd(), usage.as_raw_fd());
        fs::write(path.with_file_name("cgroup.event_control"), order).ok()?;
        Some(MemoryAlarm { source, interest: Interest::READABLE })
    }
}

impl MemoryAlarm {
    /// Also returns when the group is removed.
    pub async fn rung(self) {
        match sys::awaitable_for(self.source, self.interest) {
            Ok(source) => drop(source.ready(self.interest | Interest::ERROR).await),
            Err(_) => std::future::pending().await,
        }
    }
}
