//! Hands a persistent volume to a pod's `fsGroup`.

use std::ffi::{CStr, CString};
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;

use rustix::fs::{
    AtFlags, Dir, FileType, Gid, Mode, OFlags, ResolveFlags, Stat, chmod, chownat, fstat, open, openat, openat2,
};
use rustix::io::Errno;

use crate::error::{Doing, Result};

const HANDLE: OFlags = OFlags::PATH.union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);
const FILE_BITS: u32 = 0o660;
const FOLDER_BITS: u32 = 0o2770;

/// Lets `group` read and write all of `volume`. With `trusts_root` nothing is done if the top folder is right already.
///
/// Another pod may be writing to the volume, so all goes through descriptors, and no link or mount is followed. Blocks.
pub(crate) fn hand_over(volume: &Path, group: u32, trusts_root: bool) -> Result<()> {
    let root = open(volume, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).doing("open", volume)?;
    if trusts_root && is_shared(&fstat(&root).doing("inspect", volume)?, group) {
        return Ok(());
    }
    walk(root, group).doing("apply fsGroup to", volume)
}

/// A folder is changed after all within it, so the top one is right only once the work is complete.
fn walk(root: OwnedFd, group: u32) -> rustix::io::Result<()> {
    let mut levels = vec![(names(&root)?, root)];
    while let Some((remaining, folder)) = levels.last_mut() {
        let Some(name) = remaining.pop() else {
            share(folder, group)?;
            levels.pop();
            continue;
        };
        let entry = match openat2(&*folder, &name, HANDLE, Mode::empty(), ResolveFlags::NO_XDEV) {
            Err(Errno::NOENT | Errno::XDEV) => continue,
            opened => opened?,
        };
        if kind(&fstat(&entry)?) == FileType::Directory {
            levels.push((names(&entry)?, entry));
        } else {
            share(&entry, group)?;
        }
    }
    Ok(())
}

fn names(folder: &OwnedFd) -> rustix::io::Result<Vec<CString>> {
    let listing = match openat(folder, c".", OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty()) {
        Err(Errno::ACCESS | Errno::NOENT) => return Ok(Vec::new()),
        opened => Dir::new(opened?)?,
    };
    let is_child = |name: &CStr| name != c"." && name != c"..";
    let names = listing.map(|entry| entry.map(|entry| entry.file_name().to_owned()));
    names.filter(|name| name.as_deref().map_or(true, is_child)).collect()
}

fn kind(found: &Stat) -> FileType {
    FileType::from_raw_mode(found.st_mode)
}

fn wanted_mode(found: &Stat) -> u32 {
    match kind(found) {
        FileType::Symlink => found.st_mode,
        FileType::Directory => found.st_mode | FOLDER_BITS,
        _ => found.st_mode | FILE_BITS,
    }
}

fn is_shared(found: &Stat, group: u32) -> bool {
    found.st_gid == group && found.st_mode == wanted_mode(found)
}

fn share(entry: &OwnedFd, group: u32) -> rustix::io::Result<()> {
    let found = fstat(entry)?;
    if is_shared(&found, group) {
        return Ok(());
    }
    let mut changed = chownat(entry, c"", None, Some(Gid::from_raw(group)), AtFlags::EMPTY_PATH);
    if changed.is_ok() && kind(&found) != FileType::Symlink {
        changed = chmod(format!("/proc/self/fd/{}", entry.as_raw_fd()), Mode::from_raw_mode(wanted_mode(&found)));
    }
    match changed {
        // File servers that squash root, and file systems without owners. Pods run on these upstream too.
        Err(Errno::PERM | Errno::ACCESS | Errno::ROFS | Errno::NOTSUP | Errno::NOSYS) => Ok(()),
        changed => changed,
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};

    use coracle_testkit::isolated;

    use super::*;

    #[test]
    fn the_group_gets_the_volume_and_nothing_that_it_points_to() {
        isolated(|machine| {
            let (volume, outside) = (machine.scratch().join("volume"), machine.scratch().join("outside"));
            let private = |path: &Path| {
                fs::create_dir_all(path.parent().unwrap()).unwrap();
                fs::write(path, "").unwrap();
                fs::set_permissions(path, fs::Permissions::from_mode(0o400)).unwrap();
            };
            let state = |path: &Path| fs::metadata(path).map(|found| (found.gid(), found.mode() & 0o2770)).unwrap();
            private(&volume.join("a/file"));
            private(&outside.join("file"));
            symlink(outside.join("file"), volume.join("link")).unwrap();
            crate::mounting::bind(&outside, &volume.join("mount"), false, &[]).unwrap();

            hand_over(&volume, 2000, true).unwrap();
            assert_eq!([state(&volume.join("a")), state(&volume.join("a/file"))], [(2000, 0o2770), (2000, 0o660)]);
            assert_eq!(state(&outside.join("file")), (0, 0o400));

            private(&volume.join("a/file"));
            hand_over(&volume, 2000, true).unwrap();
            assert_eq!(state(&volume.join("a/file")).1, 0o400);
            hand_over(&volume, 2000, false).unwrap();
            assert_eq!(state(&volume.join("a/file")).1, 0o660);
        });
    }
}
