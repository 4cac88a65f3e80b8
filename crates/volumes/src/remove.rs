//! Deletes a tree that a container has written to.

use std::ffi::{CStr, CString};
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use rustix::fs::{AtFlags, Dir, Mode, OFlags, ResolveFlags, open, openat2, unlinkat};
use rustix::io::Errno;

use crate::error::{Doing, Error, Result};

const FOLDER: OFlags = OFlags::RDONLY.union(OFlags::DIRECTORY).union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);

/// Removes `path` and all under it, without following a link or entering a mount, a bind mount included.
///
/// The depth is the container's choice, so this neither recurses nor keeps a descriptor for each level. Climbing
/// through `..` is safe because nothing writes to the tree any more.
pub fn remove_tree(path: &Path) -> Result<()> {
    let mut here = match open(path, FOLDER, Mode::empty()) {
        Err(Errno::NOENT) => return Ok(()),
        opened => opened.doing("open", path)?,
    };
    // For each level, the folders still to be removed. The last of every level but the deepest has been entered.
    let mut levels = vec![remove_files(&here, path)?];
    while let Some(level) = levels.last() {
        if let Some(name) = level.last() {
            here = enter(&here, name, path)?;
            levels.push(remove_files(&here, path)?);
            continue;
        }
        levels.pop();
        if let Some(emptied) = levels.last_mut().and_then(Vec::pop) {
            here = enter(&here, c"..", path)?;
            unlinkat(&here, &emptied, AtFlags::REMOVEDIR).doing("remove a folder in", path)?;
        }
    }
    std::fs::remove_dir(path).doing("remove", path)
}

fn enter(folder: impl AsFd, name: &CStr, tree: &Path) -> Result<OwnedFd> {
    match openat2(folder, name, FOLDER, Mode::empty(), ResolveFlags::NO_XDEV | ResolveFlags::NO_SYMLINKS) {
        Err(Errno::XDEV) => Err(still_mounted(tree, name)),
        opened => opened.doing("open a folder in", tree),
    }
}

/// Removes all in `folder` that is not a folder, and returns the names of the rest.
fn remove_files(folder: &OwnedFd, tree: &Path) -> Result<Vec<CString>> {
    let mut folders = Vec::new();
    for entry in Dir::read_from(folder).doing("list", tree)? {
        let entry = entry.doing("list", tree)?;
        let name = entry.file_name();
        if name == c"." || name == c".." {
            continue;
        }
        match unlinkat(folder, name, AtFlags::empty()) {
            Err(Errno::ISDIR) => folders.push(name.to_owned()),
            Err(Errno::BUSY) => return Err(still_mounted(tree, name)),
            removed => removed.doing("remove a file in", tree)?,
        }
    }
    Ok(folders)
}

fn still_mounted(tree: &Path, name: &CStr) -> Error {
    Error::StillMounted { folder: tree.to_owned(), name: name.to_string_lossy().into_owned() }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn links_are_removed_and_not_followed() {
        let scratch = tempfile::tempdir().unwrap();
        let (tree, outside) = (scratch.path().join("tree"), scratch.path().join("outside"));
        for folder in [tree.join("a/b"), tree.join("c"), outside.join("kept")] {
            fs::create_dir_all(folder).unwrap();
        }
        std::os::unix::fs::symlink(&outside, tree.join("a/link")).unwrap();
        remove_tree(&tree).unwrap();
        assert!(!tree.exists() && outside.join("kept").exists());
    }

    #[test]
    fn a_tree_deeper_than_the_longest_path_is_removed() {
        let scratch = tempfile::tempdir().unwrap();
        let mut here = open(scratch.path(), FOLDER, Mode::empty()).unwrap();
        for _ in 0..3000 {
            rustix::fs::mkdirat(&here, "deep", Mode::RWXU).unwrap();
            here = enter(&here, c"deep", scratch.path()).unwrap();
        }
        remove_tree(&scratch.path().join("deep")).unwrap();
        assert_eq!(fs::read_dir(scratch.path()).unwrap().count(), 0);
    }
}
