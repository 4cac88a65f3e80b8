//! File paths that must not lead out of the folder that they are meant for.

use crate::check::{Verdict, must};

pub fn no_backsteps(path: &str) -> Verdict {
    must(path.split('/').all(|step| step != ".."), "must not contain '..'")
}

pub fn descending(path: &str) -> Verdict {
    must(!path.starts_with('/'), "must be a relative path")?;
    no_backsteps(path)
}

/// A file that the node writes into a volume, where names that start with `..` are its own.
pub fn unreserved(path: &str) -> Verdict {
    descending(path)?;
    must(!path.starts_with(".."), "must not start with '..'")
}
