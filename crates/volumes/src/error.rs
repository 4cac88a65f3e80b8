//! Why a volume could not be made or removed.

use std::io;
use std::path::{Path, PathBuf};

/// The text of an error is shown to the pod's owner in an event.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {action} {}: {cause}", path.display())]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
    #[error("{} holds a mount point, {name:?}, so it is left in place", folder.display())]
    StillMounted { folder: PathBuf, name: String },
    #[error("{0:?} is not a usable name or relative path")]
    BadPath(String),
    #[error("hostPath type check failed: {path} is not a {expected}")]
    HostPathType { path: String, expected: &'static str },
    #[error("{kind} {name:?} not found")]
    MissingSource { kind: &'static str, name: String },
    #[error("{kind} {name:?} references non-existent key {key:?}")]
    MissingKey { kind: &'static str, name: String, key: String },
    #[error("{0}")]
    BadField(String),
    #[error("{0}")]
    Persistent(String),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Adds to a system error what was being done, and to which file.
pub(crate) trait Doing<T> {
    fn doing(self, action: &'static str, path: &Path) -> Result<T>;
}

impl<T, E: Into<io::Error>> Doing<T> for std::result::Result<T, E> {
    fn doing(self, action: &'static str, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::Io { action, path: path.to_owned(), cause: cause.into() })
    }
}
