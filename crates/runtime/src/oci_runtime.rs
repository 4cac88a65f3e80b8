//! The command line of an OCI runtime such as runc, and the folder that it keeps one sandbox's state in.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use crate::{ContainerId, SandboxConfig, SandboxId, folder, program};

const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

#[derive(Clone)]
pub struct OciRuntime {
    pub program: String,
    flags: Vec<String>,
    /// In memory, since a runtime may keep the environment, and short enough for the address of a socket.
    folder: PathBuf,
}

impl OciRuntime {
    /// `None` if the sandbox's containers are made without one.
    pub fn of(id: &SandboxId, config: &SandboxConfig) -> Option<Self> {
        let (program, flags) = config.oci_runtime.split_first()?;
        Some(Self {
            program: program.clone(),
            flags: flags.into(),
            folder: format!("/run/coracle-{:.16}", id.0).into(),
        })
    }

    /// Each container mounts its own bundle here, in its own mount namespace.
    pub fn bundle(&self) -> PathBuf {
        self.folder.join("bundle")
    }

    pub fn create_folder(&self) -> Result<()> {
        folder::create(&self.bundle())?;
        Ok(rustix::fs::chmod(&self.folder, rustix::fs::Mode::RWXU)?)
    }

    /// The caller adds further global flags, then a verb.
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.env_clear().env("PATH", PATH).arg("--root").arg(self.folder.join("state")).args(&self.flags);
        command
    }

    /// Has the runtime free what it made for a container. One that it does not know has nothing to free.
    pub fn delete(&self, id: &ContainerId) {
        if !self.folder.exists() {
            return;
        }
        let deleted = program::run_quietly(self.command().args(["delete", "--force", &id.0]), &[], program::PATIENCE);
        if let Err(error) = deleted.with_context(|| format!("{} delete failed", self.program)) {
            tracing::debug!(container = %id, error = format!("{error:#}"), "cannot delete a container");
        }
    }

    pub fn remove_folder(&self) -> Result<()> {
        // A runtime may keep a namespace alive by mounting it there.
        for entry in self.folder.join("state").read_dir().into_iter().flatten().flatten() {
            let _ = rustix::mount::unmount(entry.path(), rustix::mount::UnmountFlags::DETACH);
        }
        folder::remove(&self.folder)
    }
}
