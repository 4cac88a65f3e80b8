use std::path::Path;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use coracle_api::{Object, Revision};
use parking_lot::{Mutex, RwLock};

use crate::backend::Backend;
use crate::encrypted::Encrypted;
use crate::queue::Queue;
use crate::sqlite::Sqlite;
use crate::state::State;
use crate::watch::Watchers;
use crate::writer::Writer;
use crate::{Collection, OpenError};

/// Bounds on what the store keeps in memory beside the live objects.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The size of all collections' history. A large store allows it an eighth of its live objects' size instead.
    pub history_bytes: usize,
    /// How long a change stays in the history if there is room.
    pub history_age: Duration,
    /// How much in objects may wait for one watcher before it is ended.
    pub watcher_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { history_bytes: 4 << 20, history_age: Duration::from_mins(5), watcher_bytes: 16 << 20 }
    }
}

/// What the writer shares with everyone else. Whoever needs both locks takes `watchers` first.
pub(crate) struct Shared {
    pub queue: Queue,
    pub watchers: Mutex<Watchers>,
    pub state: RwLock<State>,
    /// Every change up to this revision is in the state and has been handed to its watchers.
    pub dispatched: tokio::sync::watch::Sender<Revision>,
}

/// An open store. Clones share it, and it closes when the last clone and the last [`Collection`] are dropped.
#[derive(Clone)]
pub struct Store(Arc<Open>);

struct Open {
    shared: Arc<Shared>,
    writer: Mutex<Option<JoinHandle<()>>>,
}

impl Store {
    /// Opens the store in `folder`, or makes an empty one there, and keeps other processes out of it.
    ///
    /// Secrets are encrypted with the key in `key_file`, which is made if it is missing and no stored Secret needs it.
    pub fn open(folder: &Path, key_file: &Path) -> Result<Self, OpenError> {
        Self::open_with(folder, key_file, Limits::default())
    }

    /// Encrypts the Secrets of a store that is not open with a new key, and destroys the former key.
    pub fn rotate_key(folder: &Path, key_file: &Path) -> Result<(), OpenError> {
        Encrypted::new(Sqlite::open(folder)?, key_file)?.rotate_key()
    }

    pub fn open_with(folder: &Path, key_file: &Path, limits: Limits) -> Result<Self, OpenError> {
        let mut backend = Box::new(Encrypted::new(Sqlite::open(folder)?, key_file)?);
        let shared = Arc::new(Shared {
            queue: Queue::new(),
            watchers: Mutex::new(Watchers::new(limits.watcher_bytes)),
            state: RwLock::new(load(&mut *backend, limits)?),
            dispatched: tokio::sync::watch::Sender::new(backend.revision()),
        });
        let writer = Writer::new(shared.clone(), backend);
        let writer = thread::Builder::new().name("store".into()).spawn(|| writer.run());
        let writer =
            writer.map_err(|cause| OpenError::Unavailable { path: folder.into(), cause: cause.to_string() })?;
        Ok(Self(Arc::new(Open { shared, writer: Mutex::new(Some(writer)) })))
    }

    /// The collection of this name, which is empty if nothing was ever written to it. Keep it: finding it takes a lock.
    pub fn collection(&self, name: &str) -> Collection {
        Collection::new(self.clone(), self.shared().state.write().collection(name), name)
    }

    /// The revision of the newest write.
    pub fn revision(&self) -> Revision {
        self.shared().state.read().revision()
    }

    /// Waits until the store is at `revision` or beyond. The caller sets the time limit.
    pub async fn reached(&self, revision: Revision) {
        let mut dispatched = self.shared().dispatched.subscribe();
        dispatched.wait_for(|&reached| reached >= revision).await.expect("the store holds the sender");
    }

    /// Whether writes are still taken.
    pub fn is_open(&self) -> bool {
        self.shared().queue.is_open()
    }

    /// Blocks until the queued writes are made, ends all watches and releases the files. Reads still work afterwards.
    pub fn close(&self) {
        self.0.close();
    }

    pub(crate) fn shared(&self) -> &Arc<Shared> {
        &self.0.shared
    }
}

impl Open {
    fn close(&self) {
        self.shared.queue.close();
        if self.writer.lock().take().is_some_and(|writer| writer.join().is_err()) {
            tracing::error!("the store's writer had panicked");
        }
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        self.close();
    }
}

fn load(backend: &mut dyn Backend, limits: Limits) -> Result<State, OpenError> {
    let mut state = State::new(backend.revision(), limits);
    backend.load(&mut |stored| {
        let collection = state.collection(stored.collection);
        state[collection].insert(stored.key.into(), Object::stamp(stored.bytes, stored.revision));
        Ok(())
    })?;
    Ok(state)
}
