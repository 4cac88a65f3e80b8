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
    if path.is_dir() {
        return Ok(());
    }
    let created = DirBuilder::new().recursive(true).mode(0o700).create(path);
    created.and_then(|()| sync_parent(path)).map_err(|cause| Error::Write { path: path.into(), cause })
}

pub fn write(path: &Path, text: &str) -> Result<(), Error> {
    // Its name is fixed, so that a draft which a crash left behind, with the keys in it, goes at the next write.
    let draft = path.with_added_extension("new");
    let replace = || {
        _ = fs::remove_file(&draft);
        let mut file = File::options().write(true).create_new(true).mode(0o600).open(&draft)?;
        file.write_all(text.as_bytes())?;
        file.sync_data()?;
        fs::rename(&draft, path)?;
        sync_parent(path)
    };
    replace().map_err(|cause| Error::Write { path: path.into(), cause })
}

pub fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Makes the creation or renaming of `path` durable.
pub fn sync_parent(path: &Path) -> io::Result<()> {
    File::open(parent(path))?.sync_all()
}
