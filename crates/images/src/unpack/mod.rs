//! Turning a layer's tar archive into a folder that overlayfs can stack.
//!
//! Every path is resolved by the kernel as if the layer were the root, and its last part is never followed, so an
//! archive cannot reach outside however it arranges links.

mod attributes;
mod tree;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{AtFlags, FileType, Mode, OFlags};
use tar::{Entry, EntryType};

use self::attributes::Attributes;
use self::tree::{Place, Tree};

const WHITEOUT_PREFIX: &[u8] = b".wh.";
const OPAQUE_MARKER: &[u8] = b".wh..wh..opq";
/// The most that the names and extended attributes of one entry may take, since they are read into memory.
const MAX_HEADER_BYTES: u64 = 1 << 20;
const WRITE_BUFFER_BYTES: u64 = 128 << 10;

/// Unpacks `archive` into `folder`. `below` are the layers that it will lie on, highest first.
pub fn unpack(archive: &mut dyn Read, folder: &Path, below: &[PathBuf]) -> io::Result<()> {
    let mut unpacker = Unpacker { layer: Tree::open(folder)?, below, folder_times: BTreeMap::new() };
    let allowance = Cell::new(MAX_HEADER_BYTES);
    for entry in tar::Archive::new(Metered { inner: archive, allowance: &allowance }).entries()? {
        let mut entry = entry?;
        // The size of a sparse file includes holes, which the archive does not hold.
        let stored =
            if entry.header().entry_type().is_gnu_sparse() { entry.header().entry_size()? } else { entry.size() };
        allowance.set(stored.saturating_add(MAX_HEADER_BYTES));
        let path = normalize(&entry.path()?);
        unpacker.add(&path, &mut entry).map_err(|error| explain(&path, error))?;
    }
    unpacker.finish()
}

/// The relative path that `path` means when `..` stops at the root.
pub fn normalize(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for component in path.components() {
        match component {
            Component::Normal(name) => normal.push(name),
            Component::ParentDir => drop(normal.pop()),
            Component::RootDir | Component::CurDir | Component::Prefix(_) => {}
        }
    }
    normal
}

fn explain(path: &Path, error: io::Error) -> io::Error {
    let lacks_root = error.kind() == io::ErrorKind::PermissionDenied && !rustix::process::geteuid().is_root();
    let remedy = if lacks_root { " (owners and devices can only be restored by root)" } else { "" };
    io::Error::new(error.kind(), format!("{path:?}: {error}{remedy}"))
}

/// Fails once more is read than was allowed.
struct Metered<'a> {
    inner: &'a mut dyn Read,
    allowance: &'a Cell<u64>,
}

impl Read for Metered<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        let left = self.allowance.get().checked_sub(count as u64);
        let too_long = || io::Error::other(format!("an entry's header is longer than {MAX_HEADER_BYTES} bytes"));
        self.allowance.set(left.ok_or_else(too_long)?);
        Ok(count)
    }
}

struct Unpacker<'a> {
    layer: Tree,
    below: &'a [PathBuf],
    /// Set last, because adding to a folder changes its time.
    folder_times: BTreeMap<PathBuf, i64>,
}

impl Unpacker<'_> {
    fn add(&mut self, path: &Path, entry: &mut Entry<'_, Metered<'_>>) -> io::Result<()> {
        let kind = entry.header().entry_type();
        if kind.is_pax_global_extensions() {
            return Ok(());
        }
        let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else {
            // The root takes its owner and mode from the container's own layer.
            return Ok(());
        };
        if name.as_bytes() == OPAQUE_MARKER {
            return self.hide_contents(parent);
        }
        if let Some(hidden) = name.as_bytes().strip_prefix(WHITEOUT_PREFIX) {
            return self.hide(parent, OsStr::from_bytes(hidden));
        }
        let place = self.make_place(parent, name)?;
        if kind == EntryType::Link {
            return self.hard_link(&place, &normalize(&link_target(entry)?));
        }
        let attributes = Attributes::of_entry(entry)?;
        // Old archives mark a folder by a slash at the end alone.
        if kind.is_dir() || entry.path_bytes().ends_with(b"/") {
            place.ensure_folder()?;
            self.folder_times.insert(path.to_owned(), attributes.modified);
        } else {
            place.clear()?;
            create(&place, entry)?;
        }
        attributes.apply(&place)
    }

    /// Makes the folders that the archive leaves out.
    fn make_place<'n>(&self, parent: &Path, name: &'n OsStr) -> io::Result<Place<'n>> {
        if let Some(place) = self.layer.place(parent, name)? {
            return Ok(place);
        }
        let mut path = PathBuf::new();
        for part in parent {
            let place = self.layer.place(&path, part)?.ok_or(io::ErrorKind::NotADirectory)?;
            path.push(part);
            if place.is_vacant()? {
                place.ensure_folder()?;
                self.inherited_attributes(&path)?.apply(&place)?;
            }
        }
        Ok(self.layer.place(parent, name)?.ok_or(io::ErrorKind::NotADirectory)?)
    }

    /// overlayfs shows the highest layer's owner and mode, so a folder that is only implied repeats those below it.
    fn inherited_attributes(&self, folder: &Path) -> io::Result<Attributes> {
        match self.find_below(folder)? {
            Some(place) if place.file_type()? == Some(FileType::Directory) => Attributes::of_place(&place),
            _ => Ok(Attributes::of_implied_folder()),
        }
    }

    fn find_below<'n>(&self, path: &'n Path) -> io::Result<Option<Place<'n>>> {
        self.below.iter().find_map(|layer| Tree::open(layer).and_then(|tree| tree.find(path)).transpose()).transpose()
    }

    fn hard_link(&self, place: &Place<'_>, target: &Path) -> io::Result<()> {
        let found = self.layer.find(target)?.map_or_else(|| self.find_below(target), |found| Ok(Some(found)))?;
        let source = found.ok_or_else(|| io::Error::other(format!("links to {target:?}, which is not there")))?;
        place.clear()?;
        Ok(rustix::fs::linkat(&source.folder, source.name, &place.folder, place.name, AtFlags::empty())?)
    }

    /// A whiteout hides what lower layers have under a name, and never what this layer has.
    fn hide(&self, parent: &Path, name: &OsStr) -> io::Result<()> {
        if matches!(name.as_bytes(), b"" | b"." | b"..") {
            return Err(io::Error::other("a whiteout must name a file"));
        }
        let place = self.make_place(parent, name)?;
        match place.file_type()? {
            None => place.make_whiteout(),
            Some(FileType::Directory) => place.make_opaque(),
            Some(_) => Ok(()),
        }
    }

    fn hide_contents(&self, folder: &Path) -> io::Result<()> {
        if folder.file_name().is_some() {
            return self.make_place(folder, OsStr::new("."))?.make_opaque();
        }
        // overlayfs ignores the mark on the root of a layer.
        for layer in self.below {
            for entry in fs::read_dir(layer)? {
                self.hide(folder, &entry?.file_name())?;
            }
        }
        Ok(())
    }

    fn finish(self) -> io::Result<()> {
        for (path, modified) in &self.folder_times {
            if let Some(place) = self.layer.find(path)? {
                attributes::set_time(&place, *modified)?;
            }
        }
        Ok(())
    }
}

fn link_target(entry: &Entry<'_, Metered<'_>>) -> io::Result<PathBuf> {
    Ok(entry.link_name()?.ok_or_else(|| io::Error::other("a link has no target"))?.into_owned())
}

fn create(place: &Place<'_>, entry: &mut Entry<'_, Metered<'_>>) -> io::Result<()> {
    let private = Mode::RUSR | Mode::WUSR;
    let device = || -> io::Result<_> {
        let header = entry.header();
        Ok(rustix::fs::makedev(header.device_major()?.unwrap_or(0), header.device_minor()?.unwrap_or(0)))
    };
    let node = |kind, device| Ok(rustix::fs::mknodat(&place.folder, place.name, kind, private, device)?);
    match entry.header().entry_type() {
        EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            let file = File::from(rustix::fs::openat(&place.folder, place.name, flags, private)?);
            let mut file = BufWriter::with_capacity(entry.size().min(WRITE_BUFFER_BYTES) as usize, file);
            io::copy(entry, &mut file)?;
            file.flush()
        }
        EntryType::Symlink => Ok(rustix::fs::symlinkat(link_target(entry)?, &place.folder, place.name)?),
        EntryType::Char => node(FileType::CharacterDevice, device()?),
        EntryType::Block => node(FileType::BlockDevice, device()?),
        EntryType::Fifo => node(FileType::Fifo, 0),
        other => Err(io::Error::other(format!("entries of type {other:?} are not supported"))),
    }
}
