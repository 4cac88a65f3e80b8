//! Devices of the host that a container is given, and the programs that their drivers run around it.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow};
use rustix::fs::{FileType, major, minor};
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::folder::unless_missing;

/// A node that is made in a container, which may then open that device.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Device {
    /// Within the container.
    pub path: PathBuf,
    pub kind: DeviceKind,
    pub major: u32,
    pub minor: u32,
    /// Some of the letters `r`, `w` and `m`. Empty means all three.
    pub access: String,
    /// The permission bits of the node.
    pub mode: u32,
    pub uid: u32,
    pub gid: u32,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum DeviceKind {
    #[default]
    Character,
    Block,
    /// A named pipe, which has no numbers and needs no rule.
    Fifo,
}

impl DeviceKind {
    /// As `mknod` and OCI name it.
    pub(crate) fn letter(self) -> char {
        match self {
            Self::Character => 'c',
            Self::Block => 'b',
            Self::Fifo => 'p',
        }
    }
}

impl Device {
    /// The host's device at `host_path`, or all those below it if it is a folder, shown at `path`. It blocks.
    pub fn of_host(host_path: &Path, path: &Path, access: &str) -> Result<Vec<Self>> {
        let mut devices = Vec::new();
        let found = host_path.canonicalize().and_then(|real| Self::find(&real, path, &[], &mut devices));
        found.with_context(|| format!("cannot find the device {}", host_path.display()))?;
        if devices.is_empty() {
            return Err(anyhow!("{} is not a device", host_path.display()).into());
        }
        Ok(devices.into_iter().map(|device| Self { access: access.into(), ..device }).collect())
    }

    /// Adds the devices at and below `host_path`, but for the `skipped` paths. Links are not followed.
    pub(crate) fn find(host_path: &Path, path: &Path, skipped: &[&str], into: &mut Vec<Self>) -> std::io::Result<()> {
        let found = unless_missing(host_path.symlink_metadata())?;
        let Some(found) = found.filter(|_| !skipped.iter().any(|one| host_path == Path::new(one))) else {
            return Ok(());
        };
        let kind = match FileType::from_raw_mode(found.mode()) {
            FileType::BlockDevice => DeviceKind::Block,
            FileType::CharacterDevice => DeviceKind::Character,
            FileType::Directory => {
                return unless_missing(host_path.read_dir())?.into_iter().flatten().try_for_each(|entry| {
                    let name = entry?.file_name();
                    Self::find(&host_path.join(&name), &path.join(&name), skipped, into)
                });
            }
            _ => return Ok(()),
        };
        into.push(Self {
            path: path.into(),
            kind,
            major: major(found.rdev()),
            minor: minor(found.rdev()),
            access: String::new(),
            mode: found.mode() & 0o7777,
            uid: found.uid(),
            gid: found.gid(),
        });
        Ok(())
    }
}

/// An OCI hook: a program that reads the container's state from its standard input.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hook {
    pub stage: HookStage,
    pub path: PathBuf,
    /// The first is the name that it runs under.
    pub args: Vec<String>,
    /// Its whole environment, each as `NAME=value`.
    pub env: Vec<String>,
    /// `None` means two minutes.
    pub timeout: Option<Duration>,
}

/// When a hook runs, in this order. It is read from and written as its name in OCI and CDI, such as `createContainer`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum HookStage {
    /// The older name of `CreateRuntime`.
    Prestart,
    /// On the host, once the container has its mounts.
    CreateRuntime,
    /// In the container's namespaces, while their root is still the host's.
    CreateContainer,
    /// A program of the container, just before its own.
    StartContainer,
    Poststart,
    /// When the container is removed.
    Poststop,
}
