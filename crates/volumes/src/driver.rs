//! What stands behind a persistent volume on a node: a CSI driver, or one of Coracle's own.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use async_trait::async_trait;

pub type Properties = BTreeMap<String, String>;

/// Shaped like CSI's node service. A volume is staged once on a node, and then published once for each pod.
///
/// Every call must be safe to repeat, also after a crash in the middle of it, and a reverse call succeeds where there
/// is nothing to reverse. A volume has at most one call at a time, `stats` aside.
#[async_trait]
pub trait Driver: Send + Sync {
    /// Asked before each round of calls, so this is also where a driver says that it is not ready.
    async fn abilities(&self) -> DriverResult<Abilities>;

    /// The folder `at.staging` exists.
    async fn stage(&self, _at: &Place, _request: &Request) -> DriverResult<()> {
        Ok(())
    }

    async fn unstage(&self, _at: &Place) -> DriverResult<()> {
        Ok(())
    }

    /// Makes `at.target`, whose parent exists, and mounts the volume there: a folder, or a file for a block device.
    async fn publish(&self, at: &Place, request: &Request) -> DriverResult<()>;

    async fn unpublish(&self, at: &Place) -> DriverResult<()>;

    /// Grows a volume that is published at `at.target` to `request.bytes`.
    async fn expand(&self, _at: &Place, _request: &Request) -> DriverResult<()> {
        Ok(())
    }

    async fn stats(&self, at: &Place) -> DriverResult<Stats>;
}

/// A volume, and where it is on the host.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Place {
    /// The driver's name for the volume.
    pub handle: String,
    pub staging: PathBuf,
    /// Means nothing to `stage` and `unstage`.
    pub target: PathBuf,
}

/// How a volume is to be used. It has no `Debug`, because it holds secrets.
#[derive(Clone, Default)]
pub struct Request {
    pub is_block: bool,
    pub fs_type: String,
    pub mount_options: Vec<String>,
    /// As the API writes it, such as `ReadWriteOnce`.
    pub access_mode: String,
    /// Concerns only `publish`.
    pub read_only: bool,
    /// The capacity of the persistent volume.
    pub bytes: i64,
    /// The pod's `fsGroup`, for a driver that applies it itself.
    pub group: Option<u32>,
    pub attributes: Properties,
    /// What the driver's controller said when it attached the volume.
    pub attachment: Properties,
    pub secrets: Properties,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Abilities {
    pub stages: bool,
    pub expands: bool,
    pub applies_group: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stats {
    pub bytes: Amounts,
    pub inodes: Amounts,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Amounts {
    pub total: u64,
    pub used: u64,
    pub available: u64,
}

impl Stats {
    /// Of the file system that holds `path`. It blocks.
    pub fn of_file_system(path: &Path) -> std::io::Result<Self> {
        let found = rustix::fs::statvfs(path)?;
        let amounts = |unit: u64, total: u64, free: u64, available: u64| Amounts {
            total: total.saturating_mul(unit),
            used: total.saturating_sub(free).saturating_mul(unit),
            available: available.saturating_mul(unit),
        };
        Ok(Self {
            bytes: amounts(found.f_frsize, found.f_blocks, found.f_bfree, found.f_bavail),
            inodes: amounts(1, found.f_files, found.f_ffree, found.f_ffree),
        })
    }
}

/// The text goes into an event.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DriverError {
    #[error("{0}")]
    Failed(String),
    /// The call was cut off, and the driver may still be at work.
    #[error("{0}")]
    Unfinished(String),
    /// The volume can grow only while no pod uses it.
    #[error("{0}")]
    InUse(String),
    /// Asking for the same again will not help.
    #[error("{0}")]
    Infeasible(String),
}

impl DriverError {
    pub fn failed(cause: impl ToString) -> Self {
        Self::Failed(cause.to_string())
    }
}

pub type DriverResult<T> = Result<T, DriverError>;
