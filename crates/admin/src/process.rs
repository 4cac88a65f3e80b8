//! Which process runs the cluster of a data folder.
//!
//! It holds a POSIX lock, whose owner the kernel reports. Unlike a stored process id, that is never stale.

use std::{fs::File, io::ErrorKind, os::unix::fs::OpenOptionsExt, path::Path};

use anyhow::{Context, Result, bail, ensure};
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    fs::{FlockOperation, fcntl_lock},
    io::Errno,
    process::{Flock, FlockType, Pid, PidfdFlags, Signal, fcntl_getlk, pidfd_open, pidfd_send_signal},
};

pub const LOCK_FILE: &str = "lock";
const STOP_TIMEOUT: Timespec = Timespec { tv_sec: 30, tv_nsec: 0 };

/// Makes this process the one that works in a data folder, until it is dropped.
pub struct Claim {
    _lock: File,
}

impl Claim {
    /// Makes the folder if it is missing.
    pub fn take(data_dir: &Path) -> Result<Self> {
        let folder = data_dir.display();
        let lock = coracle_pki::files::make_folder(data_dir).and_then(|()| {
            File::options().write(true).create(true).truncate(false).mode(0o600).open(data_dir.join(LOCK_FILE))
        });
        let lock = lock.with_context(|| format!("cannot write to {folder}; choose another folder with --data-dir"))?;
        match fcntl_lock(&lock, FlockOperation::NonBlockingLockExclusive) {
            Err(Errno::AGAIN | Errno::ACCESS) => {
                bail!(
                    "{folder} is in use by another Coracle; stop it with `coracle down`, or choose another --data-dir"
                )
            }
            locked => locked.map(|()| Self { _lock: lock }).with_context(|| format!("cannot lock {folder}")),
        }
    }
}

/// The process that has claimed the folder, if any other has.
pub fn holder(data_dir: &Path) -> Result<Option<Pid>> {
    let lock = match File::open(data_dir.join(LOCK_FILE)) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        opened => opened.with_context(|| format!("cannot read {}; try again as its owner", data_dir.display()))?,
    };
    let held = fcntl_getlk(&lock, &Flock::from(FlockType::WriteLock))?;
    held.map(|held| held.pid.context("the cluster runs in another PID namespace; run this command there")).transpose()
}

/// Asks the folder's process to stop, if there is one, and blocks until it has.
pub fn stop(data_dir: &Path) -> Result<()> {
    let Some(pid) = holder(data_dir)? else { return Ok(()) };
    let process = pidfd_open(pid, PidfdFlags::empty());
    // The id could have passed to another process before the descriptor pinned it.
    if holder(data_dir)? == Some(pid) {
        let process = process?;
        pidfd_send_signal(&process, Signal::TERM).with_context(|| format!("cannot stop process {pid}"))?;
        let ended = poll(&mut [PollFd::new(&process, PollFlags::IN)], Some(&STOP_TIMEOUT))?;
        ensure!(ended > 0, "process {pid} did not stop within {} seconds", STOP_TIMEOUT.tv_sec);
    }
    Ok(())
}
