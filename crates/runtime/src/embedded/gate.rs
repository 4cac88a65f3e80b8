//! Holds a new container back while the main process runs the hooks that belong on the host.

use std::os::fd::OwnedFd;

use anyhow::{Context, Result};

use crate::HookStage;
use crate::channel::Channel;
use crate::hooks::Hooks;

/// The container says its process id once it has its mounts, and waits to hear of a failure or of none.
pub struct Gate {
    hooks: Hooks,
    container: Channel,
}

impl Gate {
    /// Also gives the end for the container.
    pub fn new(hooks: Hooks) -> Result<(Self, OwnedFd)> {
        let (container, theirs) = Channel::pair().context("cannot make a channel for hooks")?;
        Ok((Self { hooks, container }, theirs.0))
    }

    /// Blocks. It gives what runs the hooks for after the start, unless the container did not get this far.
    pub fn keep(self) -> Option<impl FnOnce() + Send> {
        let (pid, _) = self.container.receive_blocking::<i32>().ok()??;
        let stages = [HookStage::Prestart, HookStage::CreateRuntime];
        let failure = stages.into_iter().try_for_each(|stage| self.hooks.run(stage, pid)).err();
        self.container.send(&failure.map(|error| format!("{error:#}")), &[]).ok()?;
        Some(move || self.hooks.run_all(HookStage::Poststart, pid))
    }
}
