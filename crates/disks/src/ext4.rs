//! The file system inside a disk, and the host programs that make and grow it.

use std::env;
use std::fs::File;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use coracle_volumes::{DriverError, DriverResult};
use rustix::fs::{AtFlags, Mode, OFlags, fchmod, openat, unlinkat};
use rustix::io::Errno;
use rustix::mount::{
    FsMountFlags, FsOpenFlags, MountAttrFlags, fsconfig_create, fsconfig_set_flag, fsconfig_set_string, fsmount, fsopen,
};

use crate::error::Doing;
use crate::loops::Loop;

/// The package that has the programs, under this name in every common distribution.
pub const PACKAGE: &str = "e2fsprogs";
pub const BLOCK_BYTES: u64 = 4096;

const MAKE: &str = "mkfs.ext4";
const CHECK: &str = "e2fsck";
const RESIZE: &str = "resize2fs";
/// A service's `PATH` often lacks them.
const SYSTEM_FOLDERS: [&str; 2] = ["/usr/sbin", "/sbin"];
/// How much of what a program has said goes into an event.
const EXCERPT: usize = 400;

/// The host programs that volumes with a file system need and that are not installed. All are in [`PACKAGE`].
pub fn missing_programs() -> Vec<&'static str> {
    [MAKE, CHECK, RESIZE].into_iter().filter(|program| locate(program).is_err()).collect()
}

fn locate(program: &str) -> DriverResult<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = env::split_paths(&path).filter(|it| it.is_absolute()).chain(SYSTEM_FOLDERS.map(PathBuf::from));
    let found = folders.map(|folder| folder.join(program)).find(|candidate| candidate.is_file());
    found.ok_or_else(|| DriverError::Failed(format!("the node has no {program}: install the package {PACKAGE} there")))
}

fn run(program: &str, arguments: &[&str], disk: &Path, input: Stdio, worst_good_code: i32) -> DriverResult<()> {
    let output = Command::new(locate(program)?).args(arguments).arg(disk).stdin(input).output();
    let output = output.doing(format_args!("run {program}"))?;
    if output.status.code().is_some_and(|code| code <= worst_good_code) {
        return Ok(());
    }
    let said = String::from_utf8_lossy(if output.stderr.is_empty() { &output.stdout } else { &output.stderr });
    let said = Vec::from_iter(said.split_whitespace()).join(" ");
    Err(DriverError::Failed(format!(
        "{program} failed ({}): {}",
        output.status,
        &said[..said.floor_char_boundary(EXCERPT)]
    )))
}

/// Formats a file that holds only zeros. Its root is empty and open to every user, as databases and pods that are not
/// root expect.
pub fn make(file: &Path) -> DriverResult<()> {
    let (block, lazily) = (BLOCK_BYTES.to_string(), "lazy_itable_init=1,lazy_journal_init=1");
    // Not by its name, which the next attempt's file has too if the program outlives a crash of the node.
    let (opened, name) = (File::open(file).doing("open the disk")?, Path::new("/proc/self/fd/0"));
    run(MAKE, &["-q", "-F", "-T", "default", "-b", &block, "-m", "0", "-E", lazily], name, opened.into(), 0)?;
    let root = open_root(&Loop::attach(file, false)?)?;
    drop_empty_lost_and_found(&root);
    fchmod(&root, Mode::from_raw_mode(0o777)).doing("open the new file system to all users")?;
    rustix::fs::syncfs(&root).doing("write the new file system out")
}

pub fn require_growth_programs() -> DriverResult<()> {
    [CHECK, RESIZE].into_iter().try_for_each(|program| locate(program).map(drop))
}

/// Makes a file system that is not mounted fill its disk.
pub fn grow(disk: &Loop) -> DriverResult<()> {
    // 1 means that it has put something right, such as the missing lost+found.
    run(CHECK, &["-f", "-p"], &disk.path, Stdio::null(), 1)?;
    run(RESIZE, &[], &disk.path, Stdio::null(), 0)?;
    drop_empty_lost_and_found(&open_root(disk)?);
    Ok(())
}

fn drop_empty_lost_and_found(root: &OwnedFd) {
    _ = unlinkat(root, "lost+found", AtFlags::REMOVEDIR);
}

/// The root folder, through a mount that is in no mount table and ends with the descriptor. If the disk is mounted
/// already, the two share one file system.
pub fn open_root(disk: &Loop) -> DriverResult<OwnedFd> {
    let open = |is_read_only: bool| {
        let context = fsopen("ext4", FsOpenFlags::FSOPEN_CLOEXEC)?;
        fsconfig_set_string(&context, "source", &disk.path)?;
        if is_read_only {
            fsconfig_set_flag(&context, "ro")?;
        }
        fsconfig_create(&context)?;
        let mount = fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, MountAttrFlags::empty())?;
        openat(mount, ".", OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())
    };
    // A second mount must agree with the first on whether it writes.
    open(false).or_else(|error| if error == Errno::BUSY { open(true) } else { Err(error) }).doing("mount the disk")
}
