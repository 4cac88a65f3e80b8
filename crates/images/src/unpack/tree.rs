//! Reaching into a layer without leaving it.

use std::ffi::OsStr;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::{fs, io};

use rustix::fs::{AtFlags, FileType, Mode, OFlags, ResolveFlags, Stat, XattrFlags};
use rustix::io::Errno;

const FOLDER: OFlags = OFlags::PATH.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);
/// The kernel gives up on `..` in a link when anything on the machine is renamed or mounted meanwhile.
const RESOLVE_ATTEMPTS: usize = 128;

pub struct Tree(OwnedFd);

impl Tree {
    pub fn open(root: &Path) -> io::Result<Self> {
        Ok(Self(rustix::fs::open(root, FOLDER, Mode::empty())?))
    }

    /// Where `name` is or would be in `folder`, if there is such a folder.
    pub fn place<'n>(&self, folder: &Path, name: &'n OsStr) -> io::Result<Option<Place<'n>>> {
        let (path, resolve) = (Path::new(".").join(folder), ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS);
        for _ in 0..RESOLVE_ATTEMPTS {
            match rustix::fs::openat2(&self.0, &path, FOLDER, Mode::empty(), resolve) {
                Err(Errno::AGAIN) => {}
                Err(Errno::NOENT | Errno::NOTDIR) => return Ok(None),
                folder => return Ok(Some(Place { folder: folder?, name })),
            }
        }
        Err(Errno::AGAIN.into())
    }

    /// The place of `path`, if something is there.
    pub fn find<'n>(&self, path: &'n Path) -> io::Result<Option<Place<'n>>> {
        let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else { return Ok(None) };
        match self.place(folder, name)? {
            Some(place) if place.stat()?.is_some() => Ok(Some(place)),
            _ => Ok(None),
        }
    }
}

/// One name in an open folder of a layer.
pub struct Place<'n> {
    pub folder: OwnedFd,
    pub name: &'n OsStr,
}

impl Place<'_> {
    /// A path for the calls that take no folder descriptor. They must not follow a link at its end.
    pub fn path(&self) -> PathBuf {
        self.folder_path().join(self.name)
    }

    fn folder_path(&self) -> PathBuf {
        Path::new("/proc/self/fd").join(self.folder.as_raw_fd().to_string())
    }

    pub fn stat(&self) -> io::Result<Option<Stat>> {
        match rustix::fs::statat(&self.folder, self.name, AtFlags::SYMLINK_NOFOLLOW) {
            Err(Errno::NOENT) => Ok(None),
            stat => Ok(Some(stat?)),
        }
    }

    pub fn file_type(&self) -> io::Result<Option<FileType>> {
        Ok(self.stat()?.map(|stat| FileType::from_raw_mode(stat.st_mode)))
    }

    /// Whether nothing is here, or only a whiteout.
    pub fn is_vacant(&self) -> io::Result<bool> {
        let is_device = |stat: &Stat| FileType::from_raw_mode(stat.st_mode) == FileType::CharacterDevice;
        Ok(self.stat()?.is_none_or(|stat| is_device(&stat) && stat.st_rdev == 0))
    }

    pub fn clear(&self) -> io::Result<()> {
        match rustix::fs::unlinkat(&self.folder, self.name, AtFlags::empty()) {
            Err(Errno::NOENT) => Ok(()),
            Err(Errno::ISDIR) => fs::remove_dir_all(self.path()),
            removed => Ok(removed?),
        }
    }

    pub fn ensure_folder(&self) -> io::Result<()> {
        let create = || {
            // Through links an archive could nest folders without end, and removing them recurses. The kernel names no
            // folder whose path is longer than 4,096 bytes.
            fs::read_link(self.folder_path())?;
            io::Result::Ok(rustix::fs::mkdirat(&self.folder, self.name, Mode::RWXU)?)
        };
        match self.file_type()? {
            Some(FileType::Directory) => Ok(()),
            None => create(),
            // What it replaces hid the lower layers, so it must too.
            Some(_) => {
                self.clear()?;
                create()?;
                self.make_opaque()
            }
        }
    }

    pub fn make_whiteout(&self) -> io::Result<()> {
        Ok(rustix::fs::mknodat(&self.folder, self.name, FileType::CharacterDevice, Mode::empty(), 0)?)
    }

    pub fn make_opaque(&self) -> io::Result<()> {
        Ok(rustix::fs::lsetxattr(self.path(), "trusted.overlay.opaque", b"y", XattrFlags::empty())?)
    }
}
