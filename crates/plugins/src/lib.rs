//! The programs that extend a node, which it reaches over sockets under the kubelet's folder.
//!
//! - `registration` finds plugins of any kind and hands each to the [`Handler`] of its kind.
//! - `devices` and `dra` get devices for containers, from device plugins and from DRA drivers.
//! - `cdi` resolves the names that both give to `edits` of a container.
//! - `pod_resources` tells other programs who has which device.
//! - `folder_watch` wakes whoever follows a folder, and `state_file` keeps what must outlive the process.

pub mod cdi;
pub mod devices;
pub mod dra;
pub mod edits;
mod folder_watch;
pub mod pod_resources;
pub mod registration;
mod state_file;

use std::io;
use std::path::Path;

pub use edits::Edits;
pub use folder_watch::FolderWatch;
pub use registration::{Handler, Plugin, Registry};
pub use state_file::StateFile;
use tokio::net::UnixListener;

/// Takes the place of an earlier node's socket.
fn listen(socket: &Path) -> io::Result<UnixListener> {
    registration::make_folder(socket.parent().unwrap_or(socket))?;
    let _ = std::fs::remove_file(socket);
    UnixListener::bind(socket)
}
