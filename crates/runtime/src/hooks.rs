//! Runs OCI hooks. The main process runs those that belong on the host, and the container's first process the others.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::folder::{self, ContainerFolder};
use crate::{ContainerConfig, ContainerId, Hook, HookStage, program};

pub const OCI_VERSION: &str = "1.0.2";

/// The hooks of one container.
#[derive(Clone, Serialize, Deserialize)]
pub struct Hooks {
    id: ContainerId,
    bundle: PathBuf,
    all: Vec<Hook>,
}

impl Hooks {
    /// `None` if the container has no hook.
    pub fn of(id: &ContainerId, folder: &ContainerFolder, config: &ContainerConfig) -> Option<Self> {
        (!config.hooks.is_empty()).then(|| Self { id: id.clone(), bundle: folder.0.clone(), all: config.hooks.clone() })
    }

    /// Makes the container's folder a bundle in which hooks find its root. The environment stays off the disk.
    pub fn record(&self, folder: &ContainerFolder) -> Result<()> {
        folder::create(&folder.root())?;
        let spec = json!({"ociVersion": OCI_VERSION, "root": {"path": folder.root()}, "process": {"cwd": "/"}});
        folder::save(&folder.0.join("config.json"), &spec)?;
        folder::save(&folder.hooks(), self)
    }

    /// Runs those of a stage up to the first that fails. `pid` is that of the first process, as the hooks see it.
    pub fn run(&self, stage: HookStage, pid: i32) -> Result<()> {
        self.outcomes(stage, pid).collect()
    }

    /// For the stages after the start, at which a failure changes nothing.
    pub fn run_all(&self, stage: HookStage, pid: i32) {
        for error in self.outcomes(stage, pid).filter_map(Result::err) {
            tracing::warn!(container = %self.id, error = format!("{error:#}"), "a hook failed");
        }
    }

    fn outcomes(&self, stage: HookStage, pid: i32) -> impl Iterator<Item = Result<()>> {
        let status = match stage {
            HookStage::Prestart | HookStage::CreateRuntime | HookStage::CreateContainer => "creating",
            HookStage::StartContainer => "created",
            HookStage::Poststart => "running",
            HookStage::Poststop => "stopped",
        };
        let state =
            json!({"ociVersion": OCI_VERSION, "id": self.id, "status": status, "pid": pid, "bundle": self.bundle});
        self.all.iter().filter(move |hook| hook.stage == stage).map(move |hook| {
            run(hook, &state.to_string()).with_context(|| format!("the {} hook {:?} failed", stage.name(), hook.path))
        })
    }
}

fn run(hook: &Hook, state: &str) -> Result<()> {
    ensure!(hook.path.is_absolute(), "its path is not absolute");
    let mut command = Command::new(&hook.path);
    if let Some((name, arguments)) = hook.args.split_first() {
        command.arg0(name).args(arguments);
    }
    command.env_clear().envs(hook.env.iter().filter_map(|entry| entry.split_once('=')));
    program::run_quietly(&mut command, state.as_bytes(), hook.timeout.unwrap_or(program::PATIENCE))
}

impl HookStage {
    pub(crate) fn name(self) -> String {
        json!(self).as_str().unwrap_or_default().into()
    }
}
