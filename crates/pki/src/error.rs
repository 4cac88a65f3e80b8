use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

/// Why a key, certificate or kubeconfig could not be made or used.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {}: {cause}", path.display())]
    Read { path: PathBuf, cause: io::Error },
    #[error("cannot write {}: {cause}", path.display())]
    Write { path: PathBuf, cause: io::Error },
    #[error("{} is damaged ({cause}); restore it from a backup", path.display())]
    Damaged { path: PathBuf, cause: String },
    #[error("cannot use the kubeconfig {}: {cause}", path.display())]
    Kubeconfig { path: PathBuf, cause: String },
    #[error("cannot issue a certificate: {0}")]
    Issue(String),
    #[error("cannot use the {what}: {cause}")]
    Unusable { what: &'static str, cause: String },
}

impl Error {
    pub(crate) fn damaged(path: &Path, cause: impl Display) -> Self {
        Self::Damaged { path: path.into(), cause: cause.to_string() }
    }

    pub(crate) fn unusable(what: &'static str, cause: impl Display) -> Self {
        Self::Unusable { what, cause: cause.to_string() }
    }
}

impl From<rcgen::Error> for Error {
    fn from(error: rcgen::Error) -> Self {
        Self::Issue(error.to_string())
    }
}
