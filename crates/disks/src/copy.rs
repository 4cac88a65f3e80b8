//! Copies a disk as it is at one moment, although pods may be writing to it.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::fd::OwnedFd;
use std::time::Duration;

use coracle_volumes::{DriverError, DriverResult};
use parking_lot::Mutex;
use rustix::fs::{self as sys, ioctl_ficlone, seek};
use rustix::io::Errno;

use crate::error::Doing;
use crate::loops::Loop;
use crate::{ext4, kernel};

/// Longer than the steps in which any common file system counts the time of a write.
const CLOCK_STEP: Duration = Duration::from_millis(20);

/// The file systems that are frozen now, so that a node that stops can let their pods go on.
#[derive(Default)]
pub struct Freezer(Mutex<Frozen>);

#[derive(Default)]
struct Frozen {
    roots: Vec<(std::path::PathBuf, OwnedFd)>,
    is_closed: bool,
}

impl Freezer {
    /// Holds the writes to a mounted file system while its file is copied.
    pub fn copy(&self, disk: &Loop, from: &File, to: &File) -> DriverResult<()> {
        let root = ext4::open_root(disk)?;
        // Most of the writing is done here, before anything has to wait for it.
        sys::syncfs(&root).doing("write the volume's data out")?;
        let stopping = || DriverError::failed("the node is stopping");
        {
            let mut frozen = self.0.lock();
            if frozen.is_closed {
                return Err(stopping());
            }
            kernel::freeze(&root).doing("freeze the volume")?;
            frozen.roots.push((disk.path.clone(), root));
        }
        let copied = still(from, to);
        let own = self.0.lock().roots.extract_if(.., |(path, _)| *path == disk.path).next();
        kernel::thaw(own.ok_or_else(stopping)?.1).doing("thaw the volume")?;
        copied
    }

    /// Thaws everything. The copies that are under way fail.
    pub fn close(&self) {
        let mut frozen = self.0.lock();
        frozen.is_closed = true;
        for (device, root) in frozen.roots.drain(..) {
            if let Err(error) = kernel::thaw(root) {
                tracing::error!(device = %device.display(), %error, "cannot thaw a volume");
            }
        }
    }
}

/// Writes to a raw device cannot be held, so a copy that is not instant counts only if there were none.
pub fn raw(disk: &Loop, from: &File, to: &File) -> DriverResult<()> {
    let last_write = || disk.device.sync_all().and_then(|()| from.metadata()?.modified()).doing("flush the volume");
    let before = last_write()?;
    if ioctl_ficlone(to, from).is_ok() {
        return Ok(());
    }
    std::thread::sleep(CLOCK_STEP);
    still(from, to)?;
    if last_write()? == before {
        return Ok(());
    }
    Err(DriverError::failed("the block volume was written to while it was copied; pause or stop the pod that uses it"))
}

/// Copies a file that nothing writes to. It shares the blocks where the host's file system can, and keeps the holes.
pub fn still(from: &File, to: &File) -> DriverResult<()> {
    ioctl_ficlone(to, from).or_else(|_| copy_data(from, to)).doing("copy the disk")
}

fn copy_data(mut from: &File, mut to: &File) -> io::Result<()> {
    to.set_len(from.metadata()?.len())?;
    let mut end = 0;
    loop {
        let start = match seek(from, sys::SeekFrom::Data(end)) {
            Err(Errno::NXIO) => return Ok(()),
            found => found?,
        };
        end = seek(from, sys::SeekFrom::Hole(start))?;
        from.seek(SeekFrom::Start(start))?;
        to.seek(SeekFrom::Start(start))?;
        io::copy(&mut from.take(end - start), &mut to)?;
    }
}
