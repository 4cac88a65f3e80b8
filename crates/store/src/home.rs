//! A cluster's state in a data folder: its keys, and its store or a note that the store is in etcd.

use std::fs;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use coracle_api::Revision;
use coracle_pki::{Keys, SecretKeys, files};
use tokio::task::spawn_blocking;

use crate::backend::{Backend, Record};
use crate::backup::Packer;
use crate::etcd::{Etcd, Site};
use crate::key_set::KeySet;
use crate::sqlite::{FILE_NAME, Sqlite};
use crate::{Backup, EtcdConfig, Limits, OpenError, Store, last_backup};

const STORE: &str = "store";
const KEYS: &str = "keys";
/// A restore prepares the store and the keys in the first of these, renames it to the second, and moves them out of
/// there. What they replace goes to the third.
const DRAFT: &str = "restore.new";
const RESTORED: &str = "restore.ready";
const REPLACED: &str = "before-restore";

/// Whoever opens or restores it keeps other processes out of the folder.
#[derive(Clone)]
pub struct Home(PathBuf);

impl Home {
    pub fn new(data_dir: &Path) -> Self {
        Self(data_dir.into())
    }

    pub fn store_dir(&self) -> PathBuf {
        self.0.join(STORE)
    }

    pub fn keys_dir(&self) -> PathBuf {
        self.0.join(KEYS)
    }

    /// That of the key of Secrets.
    pub fn key_file(&self) -> PathBuf {
        self.keys_dir().join("secrets.key")
    }

    /// It lists etcd's URLs, for people to read.
    fn etcd_note(&self) -> PathBuf {
        self.store_dir().join("etcd")
    }

    fn is_embedded(&self) -> bool {
        self.store_dir().join(FILE_NAME).exists()
    }

    pub fn has_cluster(&self) -> bool {
        self.is_embedded() || self.etcd_note().exists() || self.0.join(RESTORED).exists()
    }

    /// Opens the store, or makes an empty one. With etcd, the cluster's keys are in [`Self::keys_dir`] afterwards.
    ///
    /// A folder of the other kind is refused: its node would find an empty cluster, and stop every pod.
    pub async fn open(&self, etcd: Option<&EtcdConfig>, limits: Limits) -> Result<Store, OpenError> {
        self.finish_restore()?;
        let Some(config) = etcd else {
            self.require_embedded()?;
            return Store::open_with(&self.store_dir(), &self.key_file(), limits);
        };
        if self.is_embedded() {
            return Err(OpenError::NotInEtcd { path: self.0.clone() });
        }
        let (site, key_file, had_keys) = (Site::connect(config).await?, self.key_file(), self.keys_dir().exists());
        let tenant = match site.tenant().await? {
            Some(tenant) => tenant,
            None if self.etcd_note().exists() => return Err(OpenError::GoneFromEtcd { note: self.etcd_note() }),
            None => {
                Keys::open(&self.keys_dir())?;
                SecretKeys::read(&key_file)?.save()?;
                site.found(&KeySet::read(&key_file)?).await?
            }
        };
        let keys = site.keys(&tenant).await?;
        if had_keys && keys.would_replace_others(&key_file)? {
            return Err(OpenError::OtherCluster { keys: self.keys_dir() });
        }
        keys.write(&key_file)?;
        self.note_etcd(config)?;
        Store::mirror(Etcd::new(site, &tenant, keys.secrets(&key_file)?), limits).await
    }

    fn require_embedded(&self) -> Result<(), OpenError> {
        match files::read_if_present(&self.etcd_note())? {
            Some(urls) => Err(OpenError::InEtcd { path: self.0.clone(), urls: urls.trim().into() }),
            None => Ok(()),
        }
    }

    fn note_etcd(&self, config: &EtcdConfig) -> Result<(), coracle_pki::Error> {
        let note = config.urls.join(",") + "\n";
        if files::read_if_present(&self.etcd_note())?.as_ref() == Some(&note) {
            return Ok(());
        }
        files::create_folder(&self.store_dir())?;
        files::write(&self.etcd_note(), &note)
    }

    /// Encrypts the Secrets of a store that is not open with a new key, and destroys the former key.
    pub fn rotate_key(&self) -> Result<(), OpenError> {
        self.finish_restore()?;
        if self.etcd_note().exists() {
            return Err(OpenError::Etcd("the key of Secrets can be rotated only in the embedded store".into()));
        }
        Store::rotate_key(&self.store_dir(), &self.key_file())
    }

    /// Writes a backup of this folder's open store, with every write that has been acknowledged. Writes go on meanwhile.
    pub async fn export<W: Write + Send + 'static>(&self, store: &Store, mut out: W) -> Result<W, OpenError> {
        store.catch_up().await.map_err(|cause| OpenError::Etcd(cause.0))?;
        let (key_file, (revision, collections)) = (self.key_file(), store.shared().state.read().everything());
        let pack = move || {
            let mut packer = Packer::new(BufWriter::new(&mut out), &key_file, revision)?;
            for (collection, objects) in &collections {
                objects.iter().try_for_each(|(key, object)| packer.add(collection, key, object.unstamped()))?;
            }
            packer.finish()?;
            Ok(out)
        };
        spawn_blocking(pack).await.map_err(|cause| OpenError::Backup(cause.into()))?
    }

    /// Writes a file of mode 0600, whole or not at all. It replaces only another backup.
    pub fn save(&self, backup: &Backup, path: &Path) -> io::Result<()> {
        backup.save(path).map(|()| last_backup::note(&self.store_dir(), path))
    }

    /// Makes this folder, and etcd if it is given, hold the cluster of the backup. Returns where the folder's former
    /// store and keys are now, if it had any.
    pub async fn restore(
        &self,
        backup: &Backup,
        etcd: Option<&EtcdConfig>,
        overwrite: bool,
    ) -> Result<Option<PathBuf>, OpenError> {
        self.finish_restore()?;
        // Moving the folder's own cluster into etcd destroys nothing.
        let is_other = backup.keys().would_replace_others(&self.key_file())?;
        if !overwrite && (is_other || (self.has_cluster() && etcd.is_none())) {
            return Err(OpenError::Occupied { place: self.0.display().to_string() });
        }
        let has_rows = fs::metadata(self.store_dir().join(FILE_NAME)).is_ok_and(|file| file.len() > 0);
        let replaced = match has_rows.then(|| Sqlite::open(&self.store_dir())) {
            Some(Err(locked @ OpenError::Locked { .. })) => return Err(locked),
            Some(Ok(sqlite)) => sqlite.revision(),
            Some(Err(_)) | None => Revision(0),
        };
        let (draft, replaces) = (Self(self.0.join(DRAFT)), self.has_cluster() || self.keys_dir().exists());
        remove(&draft.0)?;
        if let Err(error) = draft.fill(backup, etcd, replaced, overwrite).await {
            _ = remove(&draft.0);
            return Err(error);
        }
        remove(&self.0.join(REPLACED))?;
        rename(&draft.0, &self.0.join(RESTORED))?;
        self.finish_restore()?;
        Ok(replaces.then(|| self.0.join(REPLACED)))
    }

    async fn fill(
        &self,
        backup: &Backup,
        etcd: Option<&EtcdConfig>,
        replaced: Revision,
        overwrite: bool,
    ) -> Result<(), OpenError> {
        files::create_folder(&self.0)?;
        backup.keys().write(&self.key_file())?;
        if let Some(config) = etcd {
            self.note_etcd(config)?;
            return Site::connect(config).await?.restore(backup, replaced, overwrite).await;
        }
        let (items, last) = (backup.items(), backup.revision_after_restore(replaced));
        let records = items.iter().zip(last.0 - items.len() as u64..).map(|(item, revision)| Record {
            collection: &item.collection,
            key: &item.key,
            revision: Revision(revision),
            bytes: Some(&item.bytes),
            replaces: None,
        });
        // The newest row holds the store's revision, even if it deletes nothing.
        let end = Record { collection: "", key: "", revision: last, bytes: None, replaces: None };
        let mut sqlite = Sqlite::open(&self.store_dir())?;
        // An empty load marks the file as sound, so that closing it empties the write-ahead log.
        sqlite.load(&mut |_| Ok(()))?;
        let written = sqlite.commit(&Vec::from_iter(records.chain([end])));
        written.map_err(|cause| OpenError::Unavailable { path: self.store_dir(), cause: cause.to_string() })
    }

    /// Each step can be taken again, so whoever comes next finishes a restore that a crash has cut short.
    fn finish_restore(&self) -> Result<(), OpenError> {
        let (restored, replaced) = (self.0.join(RESTORED), self.0.join(REPLACED));
        if !restored.exists() {
            return Ok(());
        }
        for name in [STORE, KEYS].into_iter().filter(|name| restored.join(name).exists()) {
            if self.0.join(name).exists() {
                files::create_folder(&replaced)?;
                rename(&self.0.join(name), &replaced.join(name))?;
            }
            rename(&restored.join(name), &self.0.join(name))?;
        }
        if let Some(backup) = last_backup::find(&replaced.join(STORE)) {
            last_backup::note(&self.store_dir(), &backup);
        }
        remove(&restored)
    }
}

fn rename(from: &Path, to: &Path) -> Result<(), OpenError> {
    let renamed = fs::rename(from, to).and_then(|()| files::sync_parent(to));
    renamed.map_err(|cause| coracle_pki::Error::Write { path: to.into(), cause }.into())
}

fn remove(folder: &Path) -> Result<(), OpenError> {
    match fs::remove_dir_all(folder) {
        Err(cause) if cause.kind() != io::ErrorKind::NotFound => {
            Err(coracle_pki::Error::Write { path: folder.into(), cause }.into())
        }
        _ => Ok(()),
    }
}
