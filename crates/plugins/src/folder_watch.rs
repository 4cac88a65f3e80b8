//! Waiting for a change in some folders.

use std::io;
use std::path::Path;

use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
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
        let mut has_changed = false;
        while !has_changed {
            self.inotify.readable().await?;
            // All is read, since the kernel wakes nobody for an event that repeats the last unread one.
            loop {
                match self.inotify.try_read(&mut [0; 4096]) {
                    Ok(_) => has_changed = true,
                    Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                    Err(error) => return Err(error),
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[tokio::test]
    async fn a_change_is_noticed_after_a_burst_that_ended_with_the_same() {
        let (folder, mut watch) = (tempfile::tempdir().unwrap(), FolderWatch::new().unwrap());
        let write = |number: u32| std::fs::write(folder.path().join(format!("{number:0>30}")), "").unwrap();
        watch.add(folder.path()).unwrap();
        (0..=200).for_each(write);
        watch.changed().await.unwrap();
        write(200);
        tokio::time::timeout(Duration::from_secs(60), watch.changed()).await.unwrap().unwrap();
    }
}
