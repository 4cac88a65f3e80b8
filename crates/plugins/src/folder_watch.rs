//! Waiting for a change in some folders.

use std::io;
use std::path::Path;

use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;

/// Says that something changed and not what, so its user reads the folders again and an overflow loses nothing.
pub struct FolderWatch {
    /// Not a pipe, but it is waited for like one, and tokio has no other safe way to wait for a descriptor.
    inotify: pipe::Receiver,
}

impl FolderWatch {
    pub fn new() -> io::Result<Self> {
        let inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
        Ok(Self { inotify: pipe::Receiver::from_owned_fd_unchecked(inotify)? })
    }

    /// Follows the entries of `folder` for as long as it exists. Adding it again changes nothing.
    pub fn add(&self, folder: &Path) -> io::Result<()> {
        let changes = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE | WatchFlags::CLOSE_WRITE;
        inotify::add_watch(&self.inotify, folder, changes | WatchFlags::MOVE_SELF)?;
        Ok(())
    }

    /// Returns once an entry has been made, written, moved or removed since the last call.
    pub async fn changed(&mut self) -> io::Result<()> {
        self.inotify.read(&mut vec![0; 4096]).await.map(drop)
    }
}
