//! Errors go into events, so each says what was being done.

use std::fmt::Display;
use std::io;

use coracle_volumes::{DriverError, DriverResult};

pub trait Doing<T> {
    fn doing(self, what: impl Display) -> DriverResult<T>;
}

impl<T, E: Into<io::Error>> Doing<T> for Result<T, E> {
    fn doing(self, what: impl Display) -> DriverResult<T> {
        self.map_err(|cause| DriverError::Failed(format!("cannot {what}: {}", cause.into())))
    }
}

/// Runs file operations off the threads that also serve the API.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> DriverResult<T> + Send + 'static) -> DriverResult<T> {
    tokio::task::spawn_blocking(work).await.map_err(DriverError::failed)?
}
