//! Makes paths inside a volume whose links a container may have chosen.

use std::os::fd::OwnedFd;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{Mode, OFlags, ResolveFlags, fchmod, fstat, mkdirat, open, openat, openat2};
use rustix::io::Errno;

use crate::error::{Doing, Error, Result};

/// What to make at the end of a path, if nothing is there.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Leaf {
    Folder,
    File,
}

/// Makes what is missing of `path` within `volume`. New folders get the volume's own mode.
pub(crate) fn make(volume: &Path, path: &Path, leaf: Leaf) -> Result<()> {
    let leaves = || Error::BadPath(path.to_string_lossy().into_owned());
    let root = open(volume, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).doing("open", volume)?;
    let mode = Mode::from_raw_mode(fstat(&root).doing("inspect", volume)?.st_mode);
    let find = |path: &Path| {
        let resolve = ResolveFlags::BENEATH | ResolveFlags::NO_MAGICLINKS;
        openat2(&root, path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), resolve)
    };
    let mut reached = PathBuf::from(".");
    let mut names = path.components().filter(|part| *part != Component::CurDir).peekable();
    while let Some(name) = names.next() {
        let Component::Normal(name) = name else { return Err(leaves()) };
        let next = reached.join(name);
        let kind = if names.peek().is_none() { leaf } else { Leaf::Folder };
        match find(&next) {
            Err(Errno::NOENT) => find(&reached).and_then(|parent| create(&parent, Path::new(name), kind, mode)),
            Err(Errno::XDEV) => return Err(leaves()),
            found => found.map(drop),
        }
        .doing("create", &volume.join(path))?;
        reached = next;
    }
    Ok(())
}

fn create(parent: &OwnedFd, name: &Path, kind: Leaf, folder_mode: Mode) -> rustix::io::Result<()> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    if kind == Leaf::File {
        return openat(parent, name, flags | OFlags::CREATE | OFlags::EXCL, Mode::from_raw_mode(0o644)).map(drop);
    }
    mkdirat(parent, name, folder_mode)?;
    fchmod(openat(parent, name, flags | OFlags::DIRECTORY, Mode::empty())?, folder_mode)
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};

    use super::*;

    #[test]
    fn missing_folders_get_the_mode_of_the_volume() {
        let volume = tempfile::tempdir().unwrap();
        fs::set_permissions(volume.path(), fs::Permissions::from_mode(0o777)).unwrap();
        make(volume.path(), Path::new("a/b/file"), Leaf::File).unwrap();
        assert_eq!(fs::metadata(volume.path().join("a/b")).unwrap().mode() & 0o777, 0o777);
        assert!(volume.path().join("a/b/file").is_file());
    }

    #[test]
    fn nothing_is_made_outside_the_volume() {
        let scratch = tempfile::tempdir().unwrap();
        let volume = scratch.path().join("volume");
        fs::create_dir(&volume).unwrap();
        symlink(scratch.path(), volume.join("absolute")).unwrap();
        symlink("..", volume.join("relative")).unwrap();
        for path in ["absolute/x", "relative/x", "relative", "../x", scratch.path().join("x").to_str().unwrap()] {
            assert!(matches!(make(&volume, Path::new(path), Leaf::Folder), Err(Error::BadPath(_))), "{path}");
        }
        assert_eq!(fs::read_dir(scratch.path()).unwrap().count(), 1);
    }
}
