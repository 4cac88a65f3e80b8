//! The owner, mode, time and extended attributes of an entry.

use std::io::{self, Read};

use rustix::fs::{AtFlags, FileType, Gid, Mode, Timespec, Timestamps, Uid, XattrFlags};
use rustix::io::Errno;

use super::tree::Place;

const XATTR_PREFIX: &[u8] = b"SCHILY.xattr.";
/// With overlayfs's own attributes a layer could redirect lookups, and labels are the host's to give.
const WITHHELD_XATTRS: [&[u8]; 3] = [b"trusted.", b"user.overlay.", b"security.selinux"];

pub struct Attributes {
    owner: Option<(Uid, Gid)>,
    mode: Mode,
    pub modified: i64,
    xattrs: Vec<(Vec<u8>, Vec<u8>)>,
}

impl Attributes {
    pub fn of_entry(entry: &mut tar::Entry<'_, impl Read>) -> io::Result<Self> {
        // The parser splits records at line feeds, so it fails on a binary value that has one. That costs one
        // attribute and should not cost the image.
        let records = entry.pax_extensions()?.into_iter().flatten().filter_map(Result::ok);
        let xattrs = records
            .filter_map(|record| Some((record.key_bytes().strip_prefix(XATTR_PREFIX)?, record.value_bytes())))
            .filter(|(name, _)| !WITHHELD_XATTRS.iter().any(|prefix| name.starts_with(prefix)))
            .map(|(name, value)| (name.to_vec(), value.to_vec()))
            .collect();
        let header = entry.header();
        let fields = header.as_old();
        let (uid, gid) = (number(&fields.uid, || header.uid())?, number(&fields.gid, || header.gid())?);
        Ok(Self {
            owner: Some((Uid::from_raw(id(uid)?), Gid::from_raw(id(gid)?))),
            mode: Mode::from_raw_mode(number(&fields.mode, || header.mode())?),
            modified: number(&fields.mtime, || header.mtime())?.try_into().unwrap_or(0),
            xattrs,
        })
    }

    pub fn of_place(place: &Place<'_>) -> io::Result<Self> {
        let stat = place.stat()?.ok_or(io::ErrorKind::NotFound)?;
        let owner = Some((Uid::from_raw(stat.st_uid), Gid::from_raw(stat.st_gid)));
        Ok(Self { owner, mode: Mode::from_raw_mode(stat.st_mode), ..Self::of_implied_folder() })
    }

    pub fn of_implied_folder() -> Self {
        Self { owner: None, mode: Mode::from_raw_mode(0o755), modified: 0, xattrs: Vec::new() }
    }

    pub fn apply(&self, place: &Place<'_>) -> io::Result<()> {
        // The owner comes first: changing it clears set-user-id bits and file capabilities.
        if let Some((uid, gid)) = self.owner {
            rustix::fs::chownat(&place.folder, place.name, Some(uid), Some(gid), AtFlags::SYMLINK_NOFOLLOW)?;
        }
        for (name, value) in &self.xattrs {
            match rustix::fs::lsetxattr(place.path(), name.as_slice(), value, XattrFlags::empty()) {
                // Attributes of other systems, and user attributes on links and devices.
                Err(Errno::NOTSUP) => {}
                Err(Errno::PERM) if name.starts_with(b"user.") => {}
                set => set?,
            }
        }
        // This call would follow a link.
        if place.file_type()? != Some(FileType::Symlink) {
            rustix::fs::chmodat(&place.folder, place.name, self.mode, AtFlags::empty())?;
        }
        set_time(place, self.modified)
    }
}

pub fn set_time(place: &Place<'_>, seconds: i64) -> io::Result<()> {
    let time = Timespec { tv_sec: seconds, tv_nsec: 0 };
    let times = Timestamps { last_access: time, last_modification: time };
    Ok(rustix::fs::utimensat(&place.folder, place.name, &times, AtFlags::SYMLINK_NOFOLLOW)?)
}

/// Some writers leave a field blank to mean zero.
fn number<T: Default>(field: &[u8], parse: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    if field.iter().all(|byte| matches!(byte, 0 | b' ')) { Ok(T::default()) } else { parse() }
}

fn id(number: u64) -> io::Result<u32> {
    // To the kernel, the highest number means "leave as it is".
    let id = u32::try_from(number).ok().filter(|id| *id != u32::MAX);
    id.ok_or_else(|| io::Error::other(format!("{number} is not a valid user or group id")))
}
