//! Waking readers when a log grows. They share one inotify instance, since a user gets only 128 by default.

use std::collections::HashMap;
use std::io;
use std::mem::MaybeUninit;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use tokio::net::unix::pipe;
use tokio::sync::{OnceCell, watch};
use tokio_util::task::AbortOnDropHandle;

/// Costs nothing until a log is followed.
#[derive(Default)]
pub struct Changes(OnceCell<(Arc<Watcher>, AbortOnDropHandle<io::Result<()>>)>);

struct Watcher {
    /// Not a pipe, but it is waited for like one, and tokio has no other safe way to wait for a descriptor.
    inotify: pipe::Receiver,
    /// By watch descriptor, which the kernel gives once for each folder.
    folders: Mutex<HashMap<i32, watch::Sender<()>>>,
}

pub struct Subscription {
    watcher: Arc<Watcher>,
    folder: i32,
    changed: watch::Receiver<()>,
}

impl Changes {
    /// Reports writes to `file`, to whatever replaces it and to its neighbours.
    pub async fn subscribe(&self, file: &Path) -> io::Result<Subscription> {
        let start = async || -> io::Result<_> {
            let inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
            let inotify = pipe::Receiver::from_owned_fd_unchecked(inotify)?;
            let watcher = Arc::new(Watcher { inotify, folders: Mutex::default() });
            Ok((watcher.clone(), AbortOnDropHandle::new(tokio::spawn(watcher.run()))))
        };
        let (watcher, _) = self.0.get_or_try_init(start).await?;
        let mut folders = watcher.folders.lock();
        let folder = inotify::add_watch(&watcher.inotify, file.parent().unwrap_or(file), WatchFlags::MODIFY)?;
        Ok(Subscription { watcher: watcher.clone(), folder, changed: folders.entry(folder).or_default().subscribe() })
    }
}

impl Watcher {
    async fn run(self: Arc<Self>) -> io::Result<()> {
        loop {
            self.inotify.readable().await?;
            match self.inotify.try_io(|| self.dispatch()) {
                Err(error) if error.kind() != io::ErrorKind::WouldBlock => return Err(error),
                _ => {}
            }
        }
    }

    /// Handles the events of one read.
    fn dispatch(&self) -> io::Result<()> {
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut events = inotify::Reader::new(&self.inotify, &mut buffer);
        let folders = self.folders.lock();
        loop {
            let event = events.next()?;
            if event.events().contains(ReadFlags::QUEUE_OVERFLOW) {
                folders.values().for_each(|readers| readers.send_replace(()));
            } else if let Some(readers) = folders.get(&event.wd()) {
                readers.send_replace(());
            }
            if events.is_buffer_empty() {
                return Ok(());
            }
        }
    }
}

impl Subscription {
    /// Returns once there was a write since the last call.
    pub async fn next(&mut self) {
        self.changed.changed().await.expect("a folder is watched while it has a subscription");
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut folders = self.watcher.folders.lock();
        // Leaving under the lock lets the last of two that end at once see that it is the last.
        self.changed = watch::Sender::new(()).subscribe();
        if folders.get(&self.folder).is_some_and(watch::Sender::is_closed) {
            folders.remove(&self.folder);
            // It fails if the folder has been deleted, which ended the watch.
            let _ = inotify::remove_watch(&self.watcher.inotify, self.folder);
        }
    }
}
