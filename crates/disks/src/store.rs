//! The folder of disks. Everything here blocks.
//!
//! A disk is made under another name and renamed when it is whole and durable. Beside it, an empty file marks work that
//! a crash must not lose track of.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use coracle_api::Quantity;
use coracle_rules::storage::disks::{Order, Reply};
use coracle_volumes::{DriverError, DriverResult, Stats};
use parking_lot::{Condvar, Mutex};

use crate::copy::{self, Freezer};
use crate::error::Doing;
use crate::loops::Loop;
use crate::{Keeper, ext4, kernel};

const MIB: u64 = 1 << 20;
/// A smaller ext4 would be mostly journal.
const SMALLEST_FILE_SYSTEM: u64 = 16 * MIB;

const DISK: &str = "img";
const PARTIAL: &str = "partial";
/// The file system is smaller than the disk.
const GROWING: &str = "growing";
/// The file system may be frozen.
const FROZEN: &str = "frozen";

/// The disks of one node.
pub struct Disks {
    pub(crate) this: Weak<Self>,
    folder: PathBuf,
    /// The disks that are being worked on.
    busy: Mutex<BTreeSet<String>>,
    freed: Condvar,
    freezer: Freezer,
}

pub(crate) struct Turn<'a>(&'a Disks, Vec<&'a str>);

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.0.busy.lock().retain(|disk| !self.1.contains(&disk.as_str()));
        self.0.freed.notify_all();
    }
}

impl Keeper for Disks {
    fn carry_out(&self, disk: &str, order: &Order) -> Reply {
        let source = if let Order::Create { source, .. } = order { source.as_deref() } else { None };
        let _turn = self.turn([disk].into_iter().chain(source).collect());
        let outcome = match *order {
            Order::Create { bytes, is_block, .. } => self.create(disk, bytes, is_block, source).map(Reply::Done),
            Order::Grow { bytes, is_block } => self.grow(disk, bytes, is_block),
            Order::Delete => self.delete(disk).map(|()| Reply::Done(0)),
        };
        outcome.unwrap_or_else(|error| match error {
            DriverError::Infeasible(why) => Reply::Infeasible(why),
            other => Reply::Failed(other.to_string()),
        })
    }

    fn recover(&self) {
        for disk in self.with_extension(FROZEN) {
            let _turn = self.turn(vec![&disk]);
            if let Err(error) = self.thaw(&disk) {
                tracing::error!(disk, %error, "cannot thaw a volume that was being copied when the node ended");
            }
        }
    }

    fn close(&self) {
        self.freezer.close();
    }
}

impl Disks {
    /// The folder is made with the first disk.
    pub fn at(folder: &Path) -> Arc<Self> {
        let folder = std::path::absolute(folder).unwrap_or_else(|_| folder.into());
        let (busy, freed, freezer) = Default::default();
        Arc::new_cyclic(|this| Self { this: this.clone(), folder, busy, freed, freezer })
    }

    /// Frees the loop devices of all disks, each as soon as it is unmounted. The data stays.
    pub fn detach_all(&self) -> DriverResult<()> {
        self.with_extension(DISK).iter().try_for_each(|disk| self.detach(disk))
    }

    pub(crate) fn detach(&self, disk: &str) -> DriverResult<()> {
        Loop::find(&self.file(disk, DISK))?.map_or(Ok(()), Loop::detach)
    }

    /// Waits until nothing else works on any of these disks.
    pub(crate) fn turn<'a>(&'a self, disks: Vec<&'a str>) -> Turn<'a> {
        let mut busy = self.busy.lock();
        self.freed.wait_while(&mut busy, |busy| disks.iter().any(|disk| busy.contains(*disk)));
        busy.extend(disks.iter().map(|disk| disk.to_string()));
        Turn(self, disks)
    }

    pub(crate) fn attach(&self, disk: &str, is_block: bool) -> DriverResult<Loop> {
        self.size(disk)?;
        Loop::attach(&self.file(disk, DISK), is_block)
    }

    pub(crate) fn size(&self, disk: &str) -> DriverResult<u64> {
        let file = self.file(disk, DISK);
        fs::metadata(&file).map(|it| it.len()).doing(format_args!("find the disk {}", file.display()))
    }

    fn create(&self, disk: &str, bytes: u64, is_block: bool, source: Option<&str>) -> DriverResult<u64> {
        if let Ok(size) = self.size(disk) {
            return Ok(size);
        }
        coracle_pki::files::make_folder(&self.folder).doing("make the folder of disks")?;
        let partial = self.file(disk, PARTIAL);
        remove(&partial)?;
        let made = self.fill(&partial, bytes, is_block, source).and_then(|()| self.install(&partial, disk));
        if made.is_err() {
            remove(&partial)?;
        }
        made.and_then(|()| self.size(disk))
    }

    fn fill(&self, partial: &Path, bytes: u64, is_block: bool, source: Option<&str>) -> DriverResult<()> {
        let file = File::options().write(true).create_new(true).mode(0o600).open(partial).doing("create the disk")?;
        let wanted = self.fitting_size(bytes, is_block)?;
        let Some(source) = source else {
            file.set_len(wanted).doing("size the disk")?;
            return if is_block { Ok(()) } else { ext4::make(partial) };
        };
        let original = self.size(source)?;
        if bytes > 0 && wanted < original {
            let (wanted, original) = (quantity(wanted), quantity(original));
            return Err(DriverError::Infeasible(format!("{wanted} is less than the {original} of the data source")));
        }
        self.copy(source, &file, is_block)?;
        file.set_len(wanted.max(original)).doing("size the disk")?;
        if !is_block && (wanted > original || self.file(source, GROWING).exists()) {
            ext4::grow(&Loop::attach(partial, false)?)?;
        }
        Ok(())
    }

    fn install(&self, partial: &Path, disk: &str) -> DriverResult<()> {
        File::open(partial).and_then(|file| file.sync_all()).doing("write the disk out")?;
        fs::rename(partial, self.file(disk, DISK)).doing("name the disk")?;
        self.sync_folder()
    }

    fn copy(&self, source: &str, to: &File, is_block: bool) -> DriverResult<()> {
        let path = self.file(source, DISK);
        let from = File::open(&path).doing("open the data source")?;
        match Loop::find(&path)? {
            Some(device) if is_block => copy::raw(&device, &from, to),
            Some(device) => {
                File::create(self.file(source, FROZEN)).doing("mark the volume as frozen")?;
                let copied = self.freezer.copy(&device, &from, to);
                self.thaw(source).and(copied)
            }
            None => copy::still(&from, to),
        }
    }

    fn thaw(&self, disk: &str) -> DriverResult<()> {
        if let Some(device) = Loop::find(&self.file(disk, DISK))? {
            kernel::thaw(ext4::open_root(&device)?).doing("thaw the volume")?;
        }
        remove(&self.file(disk, FROZEN))
    }

    fn grow(&self, disk: &str, bytes: u64, is_block: bool) -> DriverResult<Reply> {
        let (path, wanted) = (self.file(disk, DISK), self.fitting_size(bytes, is_block)?);
        if wanted > self.size(disk)? {
            if !is_block {
                ext4::require_growth_programs()?;
                File::create(self.file(disk, GROWING)).doing("mark the disk as growing")?;
                self.sync_folder()?;
            }
            let file = File::options().write(true).open(&path).doing("open the disk")?;
            file.set_len(wanted).and_then(|()| file.sync_all()).doing("grow the disk")?;
        }
        if let Some(device) = Loop::find(&path)? {
            kernel::reread_loop_size(&device.device).doing("tell the loop device of its size")?;
        }
        match self.finish_growing(disk) {
            Err(DriverError::InUse(_)) => Ok(Reply::AtNextMount),
            finished => finished.and_then(|()| self.size(disk)).map(Reply::Done),
        }
    }

    /// Makes the file system fill the disk, if it does not.
    pub(crate) fn finish_growing(&self, disk: &str) -> DriverResult<()> {
        let mark = self.file(disk, GROWING);
        if !mark.exists() {
            return Ok(());
        }
        let device = self.attach(disk, false)?;
        kernel::reread_loop_size(&device.device).doing("tell the loop device of its size")?;
        if device.is_mounted() {
            let grown = kernel::grow_mounted_ext4(ext4::open_root(&device)?, self.size(disk)? / ext4::BLOCK_BYTES);
            grown.map_err(|cause| {
                DriverError::InUse(format!("growing a mounted ext4 needs CAP_SYS_RESOURCE, and failed: {cause}"))
            })?;
        } else {
            ext4::grow(&device)?;
        }
        remove(&mark)
    }

    fn delete(&self, disk: &str) -> DriverResult<()> {
        if Loop::find(&self.file(disk, DISK))?.is_some() {
            return Err(DriverError::InUse("the volume is still in use on its node".into()));
        }
        [PARTIAL, DISK, GROWING, FROZEN].into_iter().try_for_each(|extension| remove(&self.file(disk, extension)))?;
        if self.folder.exists() { self.sync_folder() } else { Ok(()) }
    }

    /// Disks are sparse and may promise more together than the host has. But none may be one that could never be filled.
    fn fitting_size(&self, bytes: u64, is_block: bool) -> DriverResult<u64> {
        let total = Stats::of_file_system(&self.folder).doing("measure the node's disk")?.bytes.total;
        if bytes > total {
            let (bytes, total) = (quantity(bytes), quantity(total / MIB * MIB));
            return Err(DriverError::Infeasible(format!("{bytes} is more than the {total} of the node's whole disk")));
        }
        Ok(bytes.next_multiple_of(MIB).max(if is_block { MIB } else { SMALLEST_FILE_SYSTEM }))
    }

    fn file(&self, disk: &str, extension: &str) -> PathBuf {
        self.folder.join(format!("{disk}.{extension}"))
    }

    fn with_extension(&self, extension: &str) -> Vec<String> {
        let files = fs::read_dir(&self.folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let files = files.filter(|file| file.extension().is_some_and(|it| it == extension));
        files.filter_map(|file| Some(file.file_stem()?.to_str()?.to_owned())).collect()
    }

    fn sync_folder(&self) -> DriverResult<()> {
        File::open(&self.folder).and_then(|folder| folder.sync_all()).doing("write the folder of disks out")
    }
}

fn quantity(bytes: u64) -> Quantity {
    Quantity::from_bytes(bytes.try_into().unwrap_or(i64::MAX))
}

pub(crate) fn remove(file: &Path) -> DriverResult<()> {
    if_there(fs::remove_file(file)).doing(format_args!("remove {}", file.display()))
}

pub(crate) fn if_there(result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
