use std::fmt::Display;

use crate::{Digest, Reference};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Causes are kept as text, because every waiter of a shared pull gets a copy.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("invalid image name {name:?}: {reason}")]
    InvalidName { name: String, reason: &'static str },
    #[error("image {0} is not on this node")]
    NotFound(Reference),
    #[error("expected content with digest {expected}, but it has {actual}")]
    DigestMismatch { expected: Digest, actual: Digest },
    #[error("{0}")]
    InvalidImage(String),
    #[error("cannot {action}: {cause}")]
    Failed { action: String, cause: String },
}

pub(crate) trait Context<T> {
    /// Says what was being done, in words that follow "cannot".
    fn doing(self, action: impl Display) -> Result<T>;
}

impl<T, E: std::error::Error> Context<T> for Result<T, E> {
    fn doing(self, action: impl Display) -> Result<T> {
        self.map_err(|error| {
            let causes = std::iter::successors(error.source(), |cause| cause.source());
            let cause = causes.fold(error.to_string(), |text, cause| format!("{text}: {cause}"));
            Error::Failed { action: action.to_string(), cause }
        })
    }
}
