use std::io;
use std::path::{Path, PathBuf};

use coracle_api::Revision;

use crate::last_backup;

/// Why a store could not be opened, backed up or restored.
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("{} is in use by another process; stop that one or choose another data folder", path.display())]
    Locked { path: PathBuf },
    #[error("{} has format {found}, and this program reads only up to {known}; use a newer Coracle", path.display())]
    NewerFormat { path: PathBuf, found: i32, known: i32 },
    #[error("{} is damaged ({cause}); {}", path.display(), remedy(backup.as_deref()))]
    Damaged { path: PathBuf, cause: String, backup: Option<PathBuf> },
    #[error("cannot open {}: {cause}", path.display())]
    Unavailable { path: PathBuf, cause: String },
    #[error("{} is missing, and the stored Secrets cannot be read without it; restore it from a backup", path.display())]
    MissingKey { path: PathBuf },
    #[error("the stored Secrets were encrypted with another key than {}; restore the one that belongs to them", path.display())]
    WrongKey { path: PathBuf },
    #[error("the Secret {secret:?} has been altered in the store; restore the store from a backup")]
    ForgedSecret { secret: String },
    #[error("cannot use etcd: {0}")]
    Etcd(String),
    #[error("the cluster of {} is in etcd, last at {urls}; say where that is with --etcd", path.display())]
    InEtcd { path: PathBuf, urls: String },
    #[error("{} holds a cluster that is not in etcd; move it there with `coracle backup` and `coracle restore --etcd`", path.display())]
    NotInEtcd { path: PathBuf },
    #[error("etcd does not hold this server's cluster; check --etcd and --etcd-prefix, restore a backup, or remove {} to begin with an empty cluster", note.display())]
    GoneFromEtcd { note: PathBuf },
    #[error("etcd holds another cluster than the one whose keys are in {}; remove that folder to become one of its servers", keys.display())]
    OtherCluster { keys: PathBuf },
    #[error("{place} already holds a cluster; add --force to replace it")]
    Occupied { place: String },
    #[error("cannot write the backup: {0}")]
    Backup(io::Error),
    #[error(transparent)]
    Keys(#[from] coracle_pki::Error),
}

impl OpenError {
    pub(crate) fn damaged(path: &Path, cause: String) -> Self {
        Self::Damaged { path: path.into(), cause, backup: path.parent().and_then(last_backup::find) }
    }
}

fn remedy(backup: Option<&Path>) -> String {
    match backup {
        Some(backup) => format!("restore the newest backup with `coracle restore --force {}`", backup.display()),
        None => "restore a backup with `coracle restore --force FILE` (none is known to have been made here)".into(),
    }
}

/// A store in etcd cannot be known to be up to date.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("etcd is not available: {0}")]
pub struct Unreachable(pub(crate) String);

/// Why a write was not made.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum WriteError {
    #[error("the object already exists")]
    AlreadyExists,
    #[error("the object does not exist")]
    NotFound,
    #[error("the object has been modified, and is at revision {current}")]
    Conflict { current: Revision },
    #[error("the write could not be stored: {0}")]
    Failed(String),
    #[error("the write could not be stored: {0}")]
    Full(String),
    #[error("another server has written during the turn")]
    Overtaken,
    #[error(transparent)]
    Unreachable(#[from] Unreachable),
    #[error("the store is closed")]
    Closed,
}

/// The history does not reach back to a revision.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("too old resource version: {requested} ({oldest})")]
pub struct Expired {
    pub requested: Revision,
    pub oldest: Revision,
}

/// Why a collection cannot be read at a revision.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ReadError {
    #[error(transparent)]
    Expired(#[from] Expired),
    #[error("Too large resource version: {requested}, current: {current}")]
    Future { requested: Revision, current: Revision },
}

/// Why a watch delivers nothing more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum WatchEnded {
    #[error("the watcher fell too far behind")]
    Lagged,
    #[error("the watcher's filter panicked")]
    FilterPanicked,
    #[error("this server has lost touch with etcd")]
    CutOff,
    #[error("the store is closed")]
    Closed,
}
