//! What a runtime knows about its sandboxes and containers.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::{Resize, SandboxConfig};

/// Names a sandbox within its runtime.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SandboxId(pub String);

/// Names one run of a container within its runtime.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ContainerId(pub String);

impl fmt::Display for SandboxId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Display for ContainerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A sandbox with all its containers.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SandboxStatus {
    pub id: SandboxId,
    pub config: SandboxConfig,
    pub created_at: SystemTime,
    pub state: SandboxState,
    /// Running and ended containers that have not been removed, the oldest first.
    pub containers: Vec<ContainerStatus>,
}

impl SandboxStatus {
    pub fn container(&self, id: &ContainerId) -> Option<&ContainerStatus> {
        self.containers.iter().find(|container| container.id == *id)
    }

    /// Shows a resize that is in force.
    pub fn apply(&mut self, resize: Resize) {
        self.config.resources = resize.pod;
        for resized in resize.containers {
            if let Some(container) = self.containers.iter_mut().find(|container| container.id == resized.id) {
                container.labels.extend(resized.labels);
            }
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum SandboxState {
    Ready,
    /// Stopped on request, or lost to a crash or a reboot. All its containers have ended, and it never runs again.
    Stopped,
}

/// One run of a container.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ContainerStatus {
    pub id: ContainerId,
    pub name: String,
    pub attempt: u32,
    pub labels: BTreeMap<String, String>,
    pub image: String,
    pub image_id: String,
    pub log_path: PathBuf,
    pub started_at: SystemTime,
    /// Known only to the main process that started it.
    #[serde(skip)]
    pub user: Option<RunAs>,
    /// `None` while it runs. All its output is in the log before this is set.
    pub exit: Option<Exit>,
}

/// Whom a container's first process was started as.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunAs {
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
}

/// How a container ended.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exit {
    /// 128 plus the signal's number if one ended it.
    pub code: i32,
    pub reason: ExitReason,
    /// The cause of a `StartError` or of an `Unknown` end.
    pub message: String,
    pub finished_at: SystemTime,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum ExitReason {
    Completed,
    Error,
    OomKilled,
    StartError,
    /// Nobody saw it end: its supervisor was killed or the host went down.
    Unknown,
}

impl ExitReason {
    /// The word that a pod's status uses.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Completed => "Completed",
            Self::Error => "Error",
            Self::OomKilled => "OOMKilled",
            Self::StartError => "StartError",
            Self::Unknown => "Unknown",
        }
    }
}
