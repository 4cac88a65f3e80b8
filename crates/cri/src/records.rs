//! What a later run needs to know. What never changes is an annotation in the runtime, so that it appears and
//! vanishes with its sandbox or container. The rest is in files.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::Context;
use coracle_pki::files;
use coracle_runtime::{
    ContainerConfig, ContainerId, ContainerStatus, Exit, ExitReason, LogConfig, Resources, Result, RunAs, SandboxConfig,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::messages::{ContainerState, EXITED, Labels};

/// The label that tells our sandboxes from those of others. Its value is the path of the [`Folder`].
pub const OWNER: &str = "coracle.dev/owner";
const RECORD: &str = "coracle.dev/record";
const SOCKET: &str = "socket";

#[derive(Serialize, Deserialize)]
pub struct SandboxRecord {
    pub config: SandboxConfig,
    pub log_folder: PathBuf,
    pub has_privileged_container: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ContainerRecord {
    name: String,
    attempt: u32,
    labels: Labels,
    image: String,
    image_id: String,
    pub log: LogConfig,
    pub stdin: bool,
    pub tty: bool,
    pub oom_score_adj: i32,
}

/// What resizes have changed in a sandbox.
#[derive(Serialize, Deserialize)]
pub struct Sizes {
    pub pod: Resources,
    pub labels: BTreeMap<ContainerId, Labels>,
}

pub fn annotation(record: &impl Serialize) -> Result<(String, String)> {
    Ok((RECORD.into(), serde_json::to_string(record).context("cannot make a record")?))
}

pub fn from_annotations<T: DeserializeOwned>(annotations: &Labels) -> Option<T> {
    serde_json::from_str(annotations.get(RECORD)?).ok()
}

impl ContainerRecord {
    pub fn of(config: &ContainerConfig) -> Self {
        let ContainerConfig { name, attempt, labels, image, image_id, log, stdin, tty, oom_score_adj, .. } =
            config.clone();
        Self { name, attempt, labels, image, image_id, log, stdin, tty, oom_score_adj }
    }

    pub fn status(&self, id: ContainerId, state: &ContainerState) -> ContainerStatus {
        let Self { name, attempt, labels, image, image_id, log, .. } = self.clone();
        let user = state.user.as_ref().and_then(|user| user.linux.as_ref()).map(|user| RunAs {
            uid: user.uid as u32,
            gid: user.gid as u32,
            groups: user.groups.iter().map(|group| *group as u32).collect(),
        });
        let started_at = time(state.started_at.max(state.created_at));
        let exit = exit(state);
        ContainerStatus { id, name, attempt, labels, image, image_id, log_path: log.path, started_at, user, exit }
    }
}

pub fn time(nanos: i64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_nanos(nanos.try_into().unwrap_or(0))
}

pub fn exit(state: &ContainerState) -> Option<Exit> {
    let reason = match (&*state.reason, state.exit_code) {
        ("OOMKilled", _) => ExitReason::OomKilled,
        ("StartError", _) => ExitReason::StartError,
        ("Unknown", _) => ExitReason::Unknown,
        (_, 0) => ExitReason::Completed,
        _ => ExitReason::Error,
    };
    let finished_at = time(state.finished_at.max(state.started_at).max(state.created_at));
    (state.state == EXITED).then(|| Exit { code: state.exit_code, reason, message: state.message.clone(), finished_at })
}

/// The socket of the runtime that may hold pods of the node whose records are in `folder`.
pub fn socket_in_use(folder: &Path) -> Option<PathBuf> {
    folder.join(SOCKET).read_link().ok()
}

/// The files of one node. Everything here blocks.
#[derive(Clone)]
pub struct Folder(PathBuf);

impl Folder {
    pub fn open(path: &Path, socket: &Path) -> Result<Self> {
        let open = || {
            for name in ["images", "sizes", "staging"] {
                files::make_folder(&path.join(name))?;
            }
            if socket_in_use(path).is_none() {
                symlink(socket, path.join(SOCKET))?;
            }
            path.canonicalize()
        };
        Ok(Self(open().with_context(|| format!("cannot make {}", path.display()))?))
    }

    /// Notes that the runtime holds no pods any more.
    pub fn close(&self) -> Result<()> {
        remove(&self.0.join(SOCKET))
    }

    pub fn owner(&self) -> (String, String) {
        (OWNER.into(), self.0.to_string_lossy().into())
    }

    pub fn staging(&self) -> PathBuf {
        self.0.join("staging")
    }

    pub fn sizes(&self, sandbox: &impl ToString) -> PathBuf {
        self.0.join("sizes").join(sandbox.to_string())
    }

    pub fn image(&self, id: coracle_images::Digest) -> PathBuf {
        self.0.join("images").join(id.hex())
    }
}

/// A crash leaves the file either old or new.
pub fn save(path: &Path, record: &impl Serialize) -> Result<()> {
    let write = || files::replace(path, &serde_json::to_vec(record)?);
    Ok(write().with_context(|| format!("cannot write {}", path.display()))?)
}

pub fn load<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    match fs::read(path).and_then(|bytes| Ok(serde_json::from_slice(&bytes)?)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        outcome => Ok(Some(outcome.with_context(|| format!("cannot read {}", path.display()))?)),
    }
}

pub fn remove(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        outcome => Ok(outcome.with_context(|| format!("cannot remove {}", path.display()))?),
    }
}
