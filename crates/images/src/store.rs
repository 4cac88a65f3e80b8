//! The folder of images.
//!
//! | Path | Content |
//! |---|---|
//! | `names/HASH` | The [`Image`] under one name. Its modification time is that of its last use |
//! | `layers/CHAIN_ID/` | One unpacked layer |
//! | `holds/HOLDER/ID` | An [`Image`] that is in use, whether or not it still has a name |
//! | `scratch/` | Work in progress, renamed into place once it is on disk |
//! | `lock` | Shared while anything is added, exclusive while unused layers are picked out |

use std::collections::HashSet;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use tempfile::{NamedTempFile, TempDir};

use crate::error::Context;
use crate::pull::Pulls;
use crate::reference::Version;
use crate::{Digest, Error, Image, Reference, Result};

const NAMES: &str = "names";
const LAYERS: &str = "layers";
const HOLDS: &str = "holds";
const SCRATCH: &str = "scratch";

/// The images of one node. Clones are cheap and share their pulls.
///
/// All methods but [`pull`](Self::pull) block. `get`, `hold` and `layer_folders` take a few system calls; the others
/// may unpack or delete whole layers.
#[derive(Clone)]
pub struct ImageStore {
    root: Arc<Path>,
    pub(crate) pulls: Arc<Pulls>,
    pub(crate) registries_file: Option<Arc<Path>>,
}

/// While one exists, in any process, no layer is deleted.
pub(crate) struct Adding {
    _lock: Lock,
}

pub(crate) struct Lock(File);

impl Drop for Lock {
    /// Closing is not enough, since a child that another thread has just forked shares the descriptor.
    fn drop(&mut self) {
        _ = self.0.unlock();
    }
}

impl ImageStore {
    /// Opens the store in `folder`, which is made if it is missing.
    pub fn open(folder: &Path) -> Result<Self> {
        let create = || {
            for part in [NAMES, LAYERS, HOLDS, SCRATCH] {
                // Layers hold set-user-id programs and devices, which the host's users must not reach.
                coracle_pki::files::make_folder(&folder.join(part))?;
            }
            folder.canonicalize()
        };
        let root = create().doing(format_args!("open the image store in {}", folder.display()))?;
        Ok(Self { root: root.into(), pulls: Arc::default(), registries_file: None })
    }

    /// The image of that name. A digest also finds an image that arrived under a tag of the same repository.
    pub fn get(&self, name: &Reference) -> Result<Option<Image>> {
        match (read_record(&self.record_path(name))?, name.version()) {
            (None, Version::Digest(_)) => Ok(self.list()?.into_iter().find(|image| answers_to(image, name))),
            (found, _) => Ok(found),
        }
    }

    /// Every image, ordered by name.
    pub fn list(&self) -> Result<Vec<Image>> {
        let mut images = read_records(&self.root.join(NAMES))?;
        images.sort_by_cached_key(|image| image.name.to_string());
        Ok(images)
    }

    /// Removes a name, and the layers that no other name or holder needs.
    pub fn remove(&self, name: &Reference) -> Result<()> {
        let mut images = self.list()?;
        images.retain(|image| answers_to(image, name));
        if images.is_empty() {
            return Err(Error::NotFound(name.clone()));
        }
        for image in images {
            self.remove_name(&image.name)?;
        }
        sync_folder(&self.root.join(NAMES)).doing(format_args!("remove {name}"))?;
        self.collect_garbage();
        Ok(())
    }

    /// The folders to stack with overlayfs, lowest first.
    pub fn layer_folders(&self, image: &Image) -> Vec<PathBuf> {
        image.layers.iter().map(|layer| self.layer_path(*layer)).collect()
    }

    /// Keeps the layers of `image` until [`release`](Self::release), even if its name is removed or this process dies.
    /// Fails with [`Error::NotFound`] if they have gone since it was looked up.
    pub fn hold(&self, image: &Image, holder: &str) -> Result<()> {
        let adding = self.keep_layers(image)?;
        let folder = self.holder_path(holder);
        // Not synced: a power cut ends the containers too.
        let write = || -> io::Result<File> {
            fs::create_dir_all(&folder)?;
            Ok(self.draft_record(image, &adding)?.persist(folder.join(image.id.hex()))?)
        };
        write().map(drop).doing(format_args!("mark {} as in use", image.name))
    }

    /// Ends all holds of `holder`, if it has any.
    pub fn release(&self, holder: &str) -> Result<()> {
        for image in read_records(&self.holder_path(holder)).unwrap_or_default() {
            // The name may be gone.
            let _ = File::open(self.record_path(&image.name)).and_then(|it| it.set_modified(SystemTime::now()));
        }
        let removed = unless_missing(fs::remove_dir_all(self.holder_path(holder)));
        if removed.doing(format_args!("release the images of {holder}"))?.is_some() {
            self.collect_garbage();
        }
        Ok(())
    }

    pub(crate) fn root(&self) -> &Path {
        &self.root
    }

    pub(crate) fn last_use(&self, image: &Image) -> Option<SystemTime> {
        fs::metadata(self.record_path(&image.name)).and_then(|record| record.modified()).ok()
    }

    pub(crate) fn remove_name(&self, name: &Reference) -> Result<()> {
        unless_missing(fs::remove_file(self.record_path(name))).map(drop).doing(format_args!("remove {name}"))
    }

    /// Writes the record of an image that was in the store a moment ago.
    pub(crate) fn amend(&self, image: &Image) -> Result<()> {
        self.publish(std::slice::from_ref(image), Arc::new(self.keep_layers(image)?))
    }

    fn keep_layers(&self, image: &Image) -> Result<Adding> {
        let adding = self.start_adding()?;
        let is_whole = image.layers.iter().all(|layer| self.has_layer(*layer));
        if is_whole { Ok(adding) } else { Err(Error::NotFound(image.name.clone())) }
    }

    /// Gives nothing while an image is being added.
    pub(crate) fn try_exclude_adding(&self) -> Result<Option<Lock>> {
        let action = format_args!("lock the image store in {}", self.root.display());
        let lock = self.lock_file().doing(action)?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => Ok(None),
            locked => locked.map(|()| Some(Lock(lock))).doing(action),
        }
    }

    pub(crate) fn start_adding(&self) -> Result<Adding> {
        let lock = self.lock_file().and_then(|file| file.lock_shared().map(|()| Lock(file)));
        Ok(Adding { _lock: lock.doing(format_args!("lock the image store in {}", self.root.display()))? })
    }

    /// Names images whose layers are in place, then drops whatever the names meant before.
    pub(crate) fn publish(&self, images: &[Image], adding: Arc<Adding>) -> Result<()> {
        for image in images {
            let write = || {
                let record = self.draft_record(image, &adding)?;
                record.as_file().sync_all()?;
                record.persist(self.record_path(&image.name))?;
                sync_folder(&self.root.join(NAMES))
            };
            write().doing(format_args!("record the image {}", image.name))?;
        }
        drop(adding);
        self.collect_garbage();
        Ok(())
    }

    pub(crate) fn layer_path(&self, chain_id: Digest) -> PathBuf {
        self.root.join(LAYERS).join(chain_id.hex())
    }

    pub(crate) fn has_layer(&self, chain_id: Digest) -> bool {
        self.layer_path(chain_id).exists()
    }

    pub(crate) fn scratch_folder(&self, _: &Adding) -> io::Result<TempDir> {
        TempDir::new_in(self.root.join(SCRATCH))
    }

    /// A file without a name, which the kernel deletes when it is closed.
    pub(crate) fn scratch_file(&self) -> Result<File> {
        tempfile::tempfile_in(self.root.join(SCRATCH)).doing(format_args!("write in {}", self.root.display()))
    }

    fn draft_record(&self, image: &Image, _: &Adding) -> io::Result<NamedTempFile> {
        let mut file = NamedTempFile::new_in(self.root.join(SCRATCH))?;
        file.write_all(&serde_json::to_vec(image)?)?;
        Ok(file)
    }

    fn record_path(&self, name: &Reference) -> PathBuf {
        self.root.join(NAMES).join(Digest::of(name.to_string().as_bytes()).hex())
    }

    fn holder_path(&self, holder: &str) -> PathBuf {
        self.root.join(HOLDS).join(Digest::of(holder.as_bytes()).hex())
    }

    fn lock_file(&self) -> io::Result<File> {
        File::options().create(true).append(true).open(self.root.join("lock"))
    }

    /// Deletes unused layers and what crashes left behind. Failing costs only space, until the next attempt.
    pub(crate) fn collect_garbage(&self) {
        if let Err(error) = self.try_collect_garbage() {
            tracing::warn!(%error, "unused image layers were not deleted");
        }
    }

    fn try_collect_garbage(&self) -> Result<()> {
        const ACTION: &str = "delete unused layers";
        // Whoever is adding an image collects afterwards.
        let Some(lock) = self.try_exclude_adding()? else { return Ok(()) };
        let mut garbage = entries(&self.root.join(SCRATCH))?;
        let used = self.used_layers()?;
        let mut unused = entries(&self.root.join(LAYERS))?;
        unused.retain(|layer| !used.contains(layer));
        if !unused.is_empty() {
            garbage.push(self.set_aside(&unused).doing(ACTION)?);
        }
        drop(lock);
        for path in garbage {
            let removed = if path.is_dir() { fs::remove_dir_all(&path) } else { fs::remove_file(&path) };
            unless_missing(removed).doing(ACTION)?;
        }
        Ok(())
    }

    /// Moves layers out of the store in an order that leaves no name without its layers, and no layer half deleted,
    /// after a power cut.
    fn set_aside(&self, layers: &[PathBuf]) -> io::Result<PathBuf> {
        sync_folder(&self.root.join(NAMES))?;
        let bin = TempDir::new_in(self.root.join(SCRATCH))?.keep();
        for (number, layer) in layers.iter().enumerate() {
            fs::rename(layer, bin.join(number.to_string()))?;
        }
        sync_folder(&self.root.join(LAYERS))?;
        Ok(bin)
    }

    fn used_layers(&self) -> Result<HashSet<PathBuf>> {
        let images = [read_records(&self.root.join(NAMES))?, self.held()?];
        Ok(images.iter().flatten().flat_map(|image| self.layer_folders(image)).collect())
    }

    pub(crate) fn held(&self) -> Result<Vec<Image>> {
        let mut images = Vec::new();
        for holder in entries(&self.root.join(HOLDS))? {
            for hold in entries(&holder)? {
                let bytes = unless_missing(fs::read(&hold)).doing(format_args!("read {}", hold.display()))?;
                // What a power cut has torn was held for a container that it ended too.
                images.extend(bytes.and_then(|bytes| serde_json::from_slice::<Image>(&bytes).ok()));
            }
        }
        Ok(images)
    }
}

fn answers_to(image: &Image, name: &Reference) -> bool {
    image.name == *name || image.digest.is_some_and(|digest| image.name.at(digest) == *name)
}

pub(crate) fn sync_folder(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

/// Another process may delete anything between two calls.
fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let paths = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    Ok(unless_missing(paths).doing(format_args!("list {}", folder.display()))?.unwrap_or_default())
}

fn read_records(folder: &Path) -> Result<Vec<Image>> {
    entries(folder)?.iter().filter_map(|path| read_record(path).transpose()).collect()
}

fn read_record(path: &Path) -> Result<Option<Image>> {
    let action = format_args!("read the image record {}", path.display());
    let bytes = unless_missing(fs::read(path)).doing(action)?;
    bytes.map(|bytes| serde_json::from_slice(&bytes).doing(action)).transpose()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lock_ends_although_a_copy_of_its_descriptor_is_open() {
        let folder = tempfile::tempdir().unwrap();
        let store = ImageStore::open(folder.path()).unwrap();
        let adding = store.start_adding().unwrap();
        let _inherited = adding._lock.0.try_clone().unwrap();
        assert!(store.try_exclude_adding().unwrap().is_none());
        drop(adding);
        assert!(store.try_exclude_adding().unwrap().is_some());
    }
}
