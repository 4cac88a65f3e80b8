//! Mounts as descriptors, and paths in a root that cannot be trusted.

use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use rustix::fs::{self, CWD, FileType, Mode, OFlags, ResolveFlags};
use rustix::io::{Errno, Result};
use rustix::mount::{self, FsMountFlags, FsOpenFlags, MountAttrFlags, MoveMountFlags, OpenTreeFlags};

/// The kernel's own limit for one lookup.
const MOST_LINKS: u32 = 40;

/// No devices, no programs and no set-user-id.
pub const INERT: MountAttrFlags =
    MountAttrFlags::MOUNT_ATTR_NODEV.union(MountAttrFlags::MOUNT_ATTR_NOEXEC).union(MountAttrFlags::MOUNT_ATTR_NOSUID);

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Folder,
    File,
}

pub fn file_type(fd: impl AsFd) -> Result<FileType> {
    Ok(FileType::from_raw_mode(fs::fstat(fd)?.st_mode))
}

/// Opens a path without following the links of `/proc`, which can lead out of the root.
pub fn open(path: &Path, flags: OFlags) -> Result<OwnedFd> {
    fs::openat2(CWD, path, flags | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::NO_MAGICLINKS)
}

/// Opens an absolute path, after making whatever is missing of it, even behind a dangling link.
pub fn make(path: &Path, kind: Kind) -> Result<OwnedFd> {
    make_following(path, kind, &mut { MOST_LINKS })
}

fn make_following(path: &Path, kind: Kind, links_left: &mut u32) -> Result<OwnedFd> {
    match open(path, OFlags::PATH) {
        Err(Errno::NOENT) => {}
        found => return found,
    }
    let parent_path = path.parent().ok_or(Errno::NOENT)?;
    let parent = make_following(parent_path, Kind::Folder, links_left)?;
    if let Some(name) = path.file_name() {
        if let Ok(target) = fs::readlinkat(&parent, name, Vec::new()) {
            *links_left = links_left.checked_sub(1).ok_or(Errno::LOOP)?;
            let target: &std::ffi::OsStr = std::os::unix::ffi::OsStrExt::from_bytes(target.as_bytes());
            return make_following(&parent_path.join(target), kind, links_left);
        }
        let made = match kind {
            Kind::Folder => fs::mkdirat(&parent, name, Mode::from_raw_mode(0o755)),
            Kind::File => fs::mknodat(&parent, name, FileType::RegularFile, Mode::from_raw_mode(0o644), 0),
        };
        // In a shared volume another container may have been faster.
        made.or_else(|error| if error == Errno::EXIST { Ok(()) } else { Err(error) })?;
    }
    open(path, OFlags::PATH)
}

/// A new file system that is not attached anywhere. An option is a flag or `name=value`.
pub fn file_system(kind: &str, options: &[&str], attributes: MountAttrFlags) -> Result<OwnedFd> {
    let context = mount::fsopen(kind, FsOpenFlags::FSOPEN_CLOEXEC)?;
    mount::fsconfig_set_string(&context, "source", kind)?;
    for option in options {
        match option.split_once('=') {
            Some((name, value)) => mount::fsconfig_set_string(&context, name, value)?,
            None => mount::fsconfig_set_flag(&context, *option)?,
        }
    }
    mount::fsconfig_create(&context)?;
    mount::fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, attributes)
}

/// An unattached copy of what is at `path` in `folder`, with the mounts below it. An empty path means `folder`.
pub fn copy(folder: impl AsFd, path: impl AsRef<Path>) -> Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_RECURSIVE
        | OpenTreeFlags::AT_EMPTY_PATH;
    mount::open_tree(folder, path.as_ref(), flags)
}

pub fn attach(mount: impl AsFd, target: impl AsFd) -> Result<()> {
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    mount::move_mount(mount, "", target, "", flags)
}
