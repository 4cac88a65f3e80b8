//! Loop devices. Which one serves which file is asked of the kernel each time.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use coracle_volumes::{DriverError, DriverResult};
use rustix::fs::{CWD, FileType, Mode, makedev, mknodat};

use crate::error::Doing;
use crate::kernel;

/// Any process on the machine may take a free device between the kernel's naming it and our binding it.
const ATTEMPTS: usize = 64;

/// It stays bound to its file at least as long as this exists.
pub struct Loop {
    pub path: PathBuf,
    pub device: File,
}

impl Loop {
    /// By the file's inode, since the path that the kernel remembers may be that of another mount namespace.
    pub fn find(file: &Path) -> DriverResult<Option<Self>> {
        let identity = match fs::metadata(file) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            found => found.map(|it| (it.dev(), it.ino())).doing(format_args!("inspect {}", file.display()))?,
        };
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        for entry in fs::read_dir("/sys/block").doing("list /sys/block")?.flatten() {
            if !fs::read_to_string(entry.path().join("loop/backing_file")).is_ok_and(|it| it.contains(&*name)) {
                continue;
            }
            let opened = Self::open(&entry.file_name().to_string_lossy(), false);
            match opened.and_then(|it| Ok((kernel::file_of_loop(&it.device)?, it))) {
                Ok((behind, found)) if behind == identity => return Ok(Some(found)),
                // Any other failure may hide the device, and two devices for one file would ruin it.
                Err(error) if error.raw_os_error() != Some(libc::ENXIO) => {
                    return Err(error).doing("open a loop device");
                }
                _ => {}
            }
        }
        Ok(None)
    }

    /// The file's device, or a new one. Unless that `stays`, it goes when it is neither open nor mounted.
    pub fn attach(file: &Path, stays: bool) -> DriverResult<Self> {
        if let Some(found) = Self::find(file)? {
            // A pod must not be given a device that is about to be free for another file.
            if stays && !kernel::loop_stays(&found.device).doing("inspect a loop device")? {
                return Err(DriverError::failed(format_args!("{} is still being detached", found.path.display())));
            }
            return Ok(found);
        }
        let file = File::options().read(true).write(true).open(file).doing(format_args!("open {}", file.display()))?;
        let control = File::open("/dev/loop-control").doing("open /dev/loop-control (is the module `loop` loaded?)")?;
        let attempt = || {
            let free = Self::open(&format!("loop{}", kernel::free_loop_number(&control)?), true)?;
            kernel::bind_loop(&free.device, &file, stays)?;
            // A kernel may refuse to mount a device that is open for writing.
            io::Result::Ok(Self { device: File::open(&free.path)?, path: free.path })
        };
        let is_race = |error: &io::Error| matches!(error.raw_os_error(), Some(libc::EBUSY | libc::ENXIO));
        let settled = (1..ATTEMPTS).map(|_| attempt()).find(|result| !result.as_ref().is_err_and(is_race));
        settled.unwrap_or_else(attempt).doing("set up a loop device")
    }

    fn open(name: &str, writes: bool) -> io::Result<Self> {
        let path = Path::new("/dev").join(name);
        // In a container, /dev has only the devices that existed when that was started.
        if !path.exists() {
            let numbers = fs::read_to_string(format!("/sys/block/{name}/dev"))?;
            let numbers = numbers.trim().split_once(':').and_then(|(a, b)| a.parse().ok().zip(b.parse().ok()));
            let (major, minor) = numbers.ok_or(ErrorKind::InvalidData)?;
            mknodat(CWD, &path, FileType::BlockDevice, Mode::RUSR | Mode::WUSR, makedev(major, minor))?;
        }
        Ok(Self { device: File::options().read(true).write(writes).open(&path)?, path })
    }

    /// In any mount namespace.
    pub fn is_mounted(&self) -> bool {
        File::options().read(true).custom_flags(libc::O_EXCL).open(&self.path).is_err()
    }

    pub fn detach(self) -> DriverResult<()> {
        kernel::unbind_loop(&self.device).doing(format_args!("detach {}", self.path.display()))
    }
}
