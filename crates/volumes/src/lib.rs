//! The volumes of pods.
//!
//! [`Projection`] and [`Downward`] work out what a volume holds and do no I/O. [`Volumes`] puts it on the host; its
//! calls block. Fetching the objects that a projection names is the caller's job.
//!
//! Volumes that outlive pods are the [`Manager`]'s. It reaches each through a [`Driver`]: one of `own`, or over `csi`.
//!
//! `layout` says where both sorts are on the host, and `tokens` has the service account tokens of a pod.

mod beneath;
mod csi;
mod downward;
mod driver;
mod error;
mod host_path;
mod layout;
mod manager;
pub mod mounting;
mod own;
mod ownership;
mod projection;
mod remove;
mod tokens;
mod writer;

pub use csi::protocol as csi_protocol;
pub use downward::Downward;
pub use driver::{Abilities, Amounts, Driver, DriverError, DriverResult, Place, Properties, Request, Stats};
pub use error::{Error, Result};
pub use layout::{PodVolumes, Volumes};
pub use manager::{Manager, Mounted, OwnDrivers, Site, VolumeStats, is_persistent};
pub use projection::{Contents, Data, Projection, Source, SourceKind, TokenSpec};
pub use remove::remove_tree;
pub use tokens::Tokens;
pub use writer::{File, Files};

/// Runs file operations off the threads that also serve the API.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(result) => result,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // The program is ending.
        Err(_) => std::future::pending().await,
    }
}
