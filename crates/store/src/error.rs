use std::path::PathBuf;

use coracle_api::Revision;

/// Why a store could not be opened.
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("{} is in use by another process; stop that one or choose another data folder", path.display())]
    Locked { path: PathBuf },
    #[error("{} has format {found}, and this program reads only up to {known}; use a newer Coracle", path.display())]
    NewerFormat { path: PathBuf, found: i32, known: i32 },
    #[error("{} is damaged ({cause}); restore it from a backup", path.display())]
    Damaged { path: PathBuf, cause: String },
    #[error("cannot open {}: {cause}", path.display())]
    Unavailable { path: PathBuf, cause: String },
    #[error("{} is missing, and the stored Secrets cannot be read without it; restore it from a backup", path.display())]
    MissingKey { path: PathBuf },
    #[error("the stored Secrets were encrypted with another key than {}; restore the one that belongs to them", path.display())]
    WrongKey { path: PathBuf },
    #[error("the Secret {secret:?} has been altered in the store; restore the store from a backup")]
    ForgedSecret { secret: String },
    #[error(transparent)]
    Keys(#[from] coracle_pki::Error),
}

/// Why a write was not made.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum WriteError {
    #[error("the object already exists")]
    AlreadyExists,
    #[error("the object does not exist")]
    NotFound,
    #[error("the object has been modified, and is at revision {current}")]
    Conflict { current: Revision },
    #[error("the write could not be stored: {0}")]
    Failed(String),
    #[error("the store is closed")]
    Closed,
}

/// The history does not reach back to a revision.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("too old resource version: {requested} ({oldest})")]
pub struct Expired {
    pub requested: Revision,
    pub oldest: Revision,
}

/// Why a collection cannot be read at a revision.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ReadError {
    #[error(transparent)]
    Expired(#[from] Expired),
    #[error("Too large resource version: {requested}, current: {current}")]
    Future { requested: Revision, current: Revision },
}

/// Why a watch delivers nothing more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum WatchEnded {
    #[error("the watcher fell too far behind")]
    Lagged,
    #[error("the watcher's filter panicked")]
    FilterPanicked,
    #[error("the store is closed")]
    Closed,
}
