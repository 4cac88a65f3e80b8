//! What a runtime reports when it cannot do something.

use serde::{Deserialize, Serialize};

/// The result of a call to a runtime.
pub type Result<T> = std::result::Result<T, Error>;

/// Each message is fit to be shown to the user as it is.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Error {
    /// No sandbox or container has this id.
    #[error("{0} was not found")]
    NotFound(String),
    /// The sandbox or container exists, but has ended.
    #[error("{0} is not running")]
    NotRunning(String),
    /// The process could not be set up or its program could not be run.
    #[error("{0}")]
    Start(String),
    /// Anything else.
    #[error("{0}")]
    Failed(String),
}

impl From<anyhow::Error> for Error {
    fn from(error: anyhow::Error) -> Self {
        Self::Failed(format!("{error:#}"))
    }
}
