use std::path::Path;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use coracle_api::{Object, Revision};
use parking_lot::{Mutex, RwLock};
use tokio::task::AbortHandle;

use crate::backend::Backend;
use crate::contents::Change;
use crate::etcd::{Etcd, Mirror};
use crate::migration::open_backend;
use crate::queue::Queue;
use crate::state::{CollectionId, State};
use crate::watch::Watchers;
use crate::writer::Writer;
use crate::{Collection, OpenError, Unreachable};

const PANICKED: &str = "the store has stopped after a panic. Every acknowledged write is safe; start Coracle again";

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
    source_has_panicked: tokio::sync::watch::Sender<bool>,
}

impl Shared {
    pub fn new(state: State, limits: Limits) -> Arc<Self> {
        Arc::new(Self {
            queue: Queue::new(),
            watchers: Mutex::new(Watchers::new(limits.watcher_bytes)),
            dispatched: tokio::sync::watch::Sender::new(state.revision()),
            state: RwLock::new(state),
            source_has_panicked: Default::default(),
        })
    }

    /// Shows changes that are durable.
    pub fn publish(&self, changes: &[(CollectionId, Change)]) {
        let Some((_, last)) = changes.last() else { return };
        // A new watcher takes this lock too, so it meets each change either in the state or as an event.
        let watchers = self.watchers.lock();
        self.state.write().apply(changes, Instant::now());
        watchers.dispatch(changes);
        self.dispatched.send_replace(last.revision());
    }

    pub async fn reached(&self, revision: Revision) {
        let mut dispatched = self.dispatched.subscribe();
        dispatched.wait_for(|&reached| reached >= revision).await.expect("the store holds the sender");
    }

    /// Refuses all writes and ends all watches.
    pub fn close(&self) {
        self.queue.abandon();
        self.watchers.lock().close();
    }
}

/// Held by whatever changes the store. Memory may differ from the disk after a panic there, so the store is given up.
struct Vigil(Arc<Shared>);

impl Drop for Vigil {
    fn drop(&mut self) {
        if thread::panicking() {
            self.0.close();
            self.0.source_has_panicked.send_replace(true);
        }
    }
}

/// An open store. Clones share it, and it closes when the last clone and the last [`Collection`] are dropped.
#[derive(Clone)]
pub struct Store(Arc<Open>);

struct Open {
    shared: Arc<Shared>,
    source: Source,
}

/// Where changes come from.
enum Source {
    Writer(Mutex<Option<JoinHandle<()>>>),
    Etcd { etcd: Arc<Etcd>, mirror: AbortHandle },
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
        open_backend(folder, key_file)?.rotate_key()
    }

    pub fn open_with(folder: &Path, key_file: &Path, limits: Limits) -> Result<Self, OpenError> {
        Self::on(Box::new(open_backend(folder, key_file)?), folder, limits)
    }

    fn on(mut backend: Box<dyn Backend>, folder: &Path, limits: Limits) -> Result<Self, OpenError> {
        let shared = Shared::new(load(&mut *backend, limits)?, limits);
        let (writer, vigil) = (Writer::new(shared.clone(), backend), Vigil(shared.clone()));
        let writer = thread::Builder::new().name("store".into()).spawn(|| {
            let _vigil = vigil;
            writer.run();
        });
        let writer =
            writer.map_err(|cause| OpenError::Unavailable { path: folder.into(), cause: cause.to_string() })?;
        Ok(Self(Arc::new(Open { shared, source: Source::Writer(Mutex::new(Some(writer))) })))
    }

    pub(crate) async fn mirror(etcd: Etcd, limits: Limits) -> Result<Self, OpenError> {
        let etcd = Arc::new(etcd);
        let mirror = Mirror::load(etcd.clone(), limits).await?;
        let (shared, vigil) = (mirror.shared().clone(), Vigil(mirror.shared().clone()));
        let mirror = tokio::spawn(async {
            let _vigil = vigil;
            mirror.run().await;
        });
        let mirror = mirror.abort_handle();
        Ok(Self(Arc::new(Open { shared, source: Source::Etcd { etcd, mirror } })))
    }

    /// Whether other servers may write to it too. Its reads then lag behind their writes, short of [`Self::catch_up`].
    pub fn is_shared(&self) -> bool {
        self.etcd().is_some()
    }

    /// Waits until reads show every write that any server has acknowledged before this call.
    pub async fn catch_up(&self) -> Result<(), Unreachable> {
        match self.etcd() {
            None => Ok(()),
            Some(etcd) => Box::pin(etcd.catch_up(self.shared())).await,
        }
    }

    /// Whether the last attempt to catch up has succeeded.
    pub fn is_reachable(&self) -> bool {
        self.etcd().is_none_or(Etcd::is_reachable)
    }

    /// Waits until the store has closed by itself, and says why.
    pub async fn failure(&self) -> String {
        let mut has_panicked = self.shared().source_has_panicked.subscribe();
        tokio::select! {
            _ = has_panicked.wait_for(|it| *it) => PANICKED.into(),
            Some(cause) = async { Some(self.etcd()?.failure().await) } => cause,
        }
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
        self.shared().reached(revision).await;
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

    pub(crate) fn etcd(&self) -> Option<&Etcd> {
        match &self.0.source {
            Source::Writer(_) => None,
            Source::Etcd { etcd, .. } => Some(etcd),
        }
    }
}

impl Open {
    fn close(&self) {
        self.shared.queue.close();
        match &self.source {
            Source::Writer(writer) => {
                if writer.lock().take().is_some_and(|writer| writer.join().is_err()) {
                    tracing::error!("the store's writer had panicked");
                }
            }
            Source::Etcd { mirror, .. } => {
                mirror.abort();
                self.shared.close();
            }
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::WriteError;
    use crate::backend::{Record, Take};

    struct Faulty;

    impl Backend for Faulty {
        fn revision(&self) -> Revision {
            Revision(1)
        }

        fn load(&mut self, _: Take<'_>) -> Result<(), OpenError> {
            Ok(())
        }

        fn commit(&mut self, _: &[Record<'_>]) -> Result<(), WriteError> {
            panic!("a fault")
        }

        fn compact(&mut self) -> Result<(), String> {
            Ok(())
        }
    }

    #[tokio::test]
    async fn a_panic_of_the_writer_fails_the_write_and_is_reported() {
        let store = Store::on(Box::new(Faulty), Path::new(""), Limits::default()).unwrap();
        let (maps, object) = (store.collection("maps"), Object::new(&coracle_api::core::ConfigMap::default()));
        assert!(matches!(maps.create("", "a", object.bytes().to_vec().into()).await, Err(WriteError::Closed)));
        assert_eq!((&*store.failure().await, store.is_open(), maps.get("", "a")), (PANICKED, false, None));
    }
}
