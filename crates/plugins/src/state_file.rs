//! The little that a node cannot read back from anywhere else after a restart.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub struct StateFile<T>(Arc<Shared<T>>);

struct Shared<T> {
    path: PathBuf,
    value: Mutex<T>,
    writing: Mutex<()>,
}

impl<T: Default + Serialize + DeserializeOwned + Send + 'static> StateFile<T> {
    /// A damaged file is an error: starting afresh could give one device to two pods.
    pub fn open(path: PathBuf) -> io::Result<Self> {
        let value = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => T::default(),
            bytes => serde_json::from_slice(&bytes?).map_err(|error| {
                io::Error::other(format!("{} is damaged ({error}). Run `coracle down` and remove it", path.display()))
            })?,
        };
        Ok(Self(Arc::new(Shared { path, value: Mutex::new(value), writing: Mutex::default() })))
    }

    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.value.lock()
    }

    /// Makes the present value durable, even if the future is dropped half-way.
    pub async fn save(&self) -> Result<(), String> {
        let shared = self.0.clone();
        let written = tokio::task::spawn_blocking(move || shared.write()).await;
        let written = written.unwrap_or_else(|error| Err(error.into()));
        written.map_err(|error| format!("cannot write {}: {error}", self.0.path.display()))
    }
}

impl<T: Serialize> Shared<T> {
    fn write(&self) -> io::Result<()> {
        let _turn = self.writing.lock();
        let bytes = serde_json::to_vec(&*self.value.lock())?;
        let folder = self.path.parent().unwrap_or(&self.path);
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        draft.write_all(&bytes)?;
        draft.as_file().sync_all()?;
        draft.persist(&self.path)?;
        File::open(folder)?.sync_all()
    }
}
