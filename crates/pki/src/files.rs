//! Files that only their owner may read, and that are whole or absent after a power cut.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

use crate::Error;

pub fn read(path: &Path) -> Result<String, Error> {
    fs::read_to_string(path).map_err(|cause| Error::Read { path: path.into(), cause })
}

pub fn read_if_present(path: &Path) -> Result<Option<String>, Error> {
    match read(path) {
        Err(Error::Read { cause, .. }) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

pub fn create_folder(path: &Path) -> Result<(), Error> {
    make_folder(path).map_err(|cause| Error::Write { path: path.into(), cause })
}

/// Makes a folder, and those that lead to it, durably.
pub fn make_folder(path: &Path) -> io::Result<()> {
    let missing = Vec::from_iter(path.ancestors().take_while(|it| !it.as_os_str().is_empty() && !it.is_dir()));
    DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    missing.into_iter().try_for_each(sync_parent)
}

pub fn write(path: &Path, text: &str) -> Result<(), Error> {
    replace(path, text.as_bytes()).map_err(|cause| Error::Write { path: path.into(), cause })
}

/// Returns once `bytes` are durable. Until then the file is as it was. It has one writer at a time.
pub fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    // Its name is fixed, so that a draft which a crash left behind, with the keys in it, goes at the next write.
    let draft = path.with_added_extension("new");
    _ = fs::remove_file(&draft);
    let mut file = File::options().write(true).create_new(true).mode(0o600).open(&draft)?;
    file.write_all(bytes)?;
    file.sync_data()?;
    fs::rename(&draft, path)?;
    sync_parent(path)
}

pub fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Makes the creation or renaming of `path` durable.
pub fn sync_parent(path: &Path) -> io::Result<()> {
    File::open(parent(path))?.sync_all()
}
