//! Opens the embedded backend, with a way back from any change of its format.

use std::fs;
use std::path::Path;

use coracle_pki::SecretKeys;

use crate::backend::Backend;
use crate::backup::Packer;
use crate::encrypted::Encrypted;
use crate::sqlite::{FILE_NAME, Sqlite};
use crate::{Backup, OpenError, last_backup};

pub(crate) fn open_backend(folder: &Path, key_file: &Path) -> Result<Encrypted<Sqlite>, OpenError> {
    let path = folder.join(FILE_NAME);
    // SQLite would take it for a new database. The key is made only after the tables.
    if fs::metadata(&path).is_ok_and(|file| file.len() == 0) && key_file.exists() {
        return Err(OpenError::damaged(&path, "it is empty".into()));
    }
    // An empty cluster in its place would stop every pod.
    if !path.exists() && (path.with_extension("db-wal").exists() || last_backup::find(folder).is_some()) {
        return Err(OpenError::damaged(&path, "it is missing".into()));
    }
    let mut sqlite = Sqlite::open(folder)?;
    if let Some(format) = sqlite.older_format() {
        let path = folder.join(format!("format-{format}.backup"));
        back_up(&mut sqlite, key_file)?.save(&path).map_err(OpenError::Backup)?;
        last_backup::note(folder, &path);
        tracing::info!("the store's format is about to change; {} is a backup of it", path.display());
    }
    Encrypted::new(sqlite, key_file)
}

/// The only older format has plain Secrets, and no key for them yet.
fn back_up(sqlite: &mut Sqlite, key_file: &Path) -> Result<Backup, OpenError> {
    let (mut objects, mut file) = (Vec::new(), Vec::new());
    sqlite.load(&mut |stored| {
        objects.push((stored.collection.to_owned(), stored.key.to_owned(), stored.bytes.to_vec()));
        Ok(())
    })?;
    SecretKeys::read(key_file)?.save()?;
    let mut packer = Packer::new(&mut file, key_file, sqlite.revision())?;
    objects.into_iter().try_for_each(|(collection, key, bytes)| packer.add(&collection, &key, bytes))?;
    packer.finish()?;
    Backup::parse(file).map_err(|cause| OpenError::Backup(std::io::Error::other(cause)))
}
