//! A store's folder remembers where its newest backup went, to name it when the store is damaged.

use std::path::{Path, PathBuf};

use coracle_pki::files;

const NOTE: &str = "last-backup";

/// The backup is good even if this fails, as it does on a full disk.
pub(crate) fn note(folder: &Path, backup: &Path) {
    if let Some(backup) = std::path::absolute(backup).ok().as_deref().and_then(Path::to_str) {
        _ = files::write(&folder.join(NOTE), backup);
    }
}

pub(crate) fn find(folder: &Path) -> Option<PathBuf> {
    files::read(&folder.join(NOTE)).ok().map(PathBuf::from)
}
