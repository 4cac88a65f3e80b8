//! Mounting on the host. Every call blocks, and can be repeated.

use std::ffi::CString;
use std::path::Path;
use std::{fs, io};

use rustix::fs::{AtFlags, CWD, StatVfsMountFlags, StatxAttributes, StatxFlags, statvfs, statx};
use rustix::io::Errno;
use rustix::mount::{MountFlags, UnmountFlags, mount_bind, mount_remount};

/// The options that the kernel takes as flags: the word that sets each, and the word that clears it.
const FLAGS: [(&str, &str, MountFlags); 11] = [
    ("ro", "rw", MountFlags::RDONLY),
    ("nosuid", "suid", MountFlags::NOSUID),
    ("nodev", "dev", MountFlags::NODEV),
    ("noexec", "exec", MountFlags::NOEXEC),
    ("noatime", "atime", MountFlags::NOATIME),
    ("nodiratime", "diratime", MountFlags::NODIRATIME),
    ("relatime", "norelatime", MountFlags::RELATIME),
    ("strictatime", "nostrictatime", MountFlags::STRICTATIME),
    ("lazytime", "nolazytime", MountFlags::LAZYTIME),
    ("sync", "async", MountFlags::SYNCHRONOUS),
    ("dirsync", "nodirsync", MountFlags::DIRSYNC),
];

/// Knows bind mounts too, and does not ask a file server that may be gone.
pub fn is_mount_point(path: &Path) -> bool {
    let found = statx(CWD, path, AtFlags::SYMLINK_NOFOLLOW | AtFlags::STATX_DONT_SYNC, StatxFlags::empty());
    found.is_ok_and(|found| found.stx_attributes.contains(StatxAttributes::MOUNT_ROOT))
}

/// Whether mounts below `path` propagate to the copies of its mount.
pub(crate) fn is_shared(path: &Path) -> io::Result<bool> {
    let id = format!("{} ", statx(CWD, path, AtFlags::empty(), StatxFlags::MNT_ID)?.stx_mnt_id);
    let table = String::from_utf8_lossy(&fs::read("/proc/self/mountinfo")?).into_owned();
    Ok(table.lines().any(|line| line.starts_with(&id) && line.contains(" shared:")))
}

/// Mounts a file system at a folder that exists. `options` are written as `mount -o` takes them.
pub fn mount(source: &Path, target: &Path, fs_type: &str, options: &[String]) -> io::Result<()> {
    if is_mount_point(target) {
        return Ok(());
    }
    let (flags, rest) = parse(MountFlags::empty(), options);
    Ok(rustix::mount::mount(source, target, fs_type, flags, CString::new(rest)?.as_c_str())?)
}

/// Shows a folder, a file or a device at `target`, which is made to suit it. Of `options` only the flags apply.
pub fn bind(source: &Path, target: &Path, read_only: bool, options: &[String]) -> io::Result<()> {
    if !is_mount_point(target) {
        if fs::metadata(source)?.is_dir() { fs::create_dir_all(target) } else { fs::write(target, "") }?;
        mount_bind(source, target)?;
    }
    // A remount replaces all flags, and must not lift what the source's mount forbids.
    let present = statvfs(target)?.f_flag;
    let restrictions = [
        (StatVfsMountFlags::RDONLY, MountFlags::RDONLY),
        (StatVfsMountFlags::NOSUID, MountFlags::NOSUID),
        (StatVfsMountFlags::NODEV, MountFlags::NODEV),
        (StatVfsMountFlags::NOEXEC, MountFlags::NOEXEC),
    ];
    let kept = restrictions.into_iter().filter(|(shown, _)| present.contains(*shown)).map(|(_, flag)| flag).collect();
    let (mut flags, _) = parse(kept, options);
    flags |= if read_only { MountFlags::RDONLY } else { MountFlags::empty() };
    if flags != kept {
        mount_remount(target, flags | MountFlags::BIND, "")?;
    }
    Ok(())
}

/// Removes every mount at `path`. It fails while one is busy.
pub fn unmount(path: &Path) -> io::Result<()> {
    unmount_with(path, UnmountFlags::empty())
}

/// Removes every mount at and under `path` from sight, busy or not.
pub(crate) fn detach(path: &Path) -> io::Result<()> {
    unmount_with(path, UnmountFlags::DETACH)
}

fn unmount_with(path: &Path, flags: UnmountFlags) -> io::Result<()> {
    loop {
        match rustix::mount::unmount(path, flags | UnmountFlags::NOFOLLOW) {
            Ok(()) => {}
            Err(Errno::INVAL | Errno::NOENT) => return Ok(()),
            Err(error) => return Err(error.into()),
        }
    }
}

/// The flags, and the options that are the file system's to read.
fn parse(mut flags: MountFlags, options: &[String]) -> (MountFlags, String) {
    let mut rest = Vec::new();
    for word in options.iter().flat_map(|option| option.split(',')).filter(|word| !matches!(*word, "" | "defaults")) {
        match FLAGS.iter().find(|(sets, clears, _)| word == *sets || word == *clears) {
            Some((sets, _, flag)) => flags.set(*flag, word == *sets),
            None => rest.push(word),
        }
    }
    (flags, rest.join(","))
}

#[cfg(test)]
mod tests {
    use coracle_testkit::isolated;

    use super::*;

    #[test]
    fn options_are_split_into_flags_and_the_rest_and_the_last_word_wins() {
        let options = ["ro,noatime", "defaults", "data=ordered", "rw", "discard"].map(String::from);
        assert_eq!(parse(MountFlags::empty(), &options), (MountFlags::NOATIME, "data=ordered,discard".into()));
    }

    #[test]
    fn a_read_only_bind_is_made_once_and_keeps_the_restrictions_of_its_source() {
        isolated(|machine| {
            let (source, target) = (machine.scratch().join("source"), machine.scratch().join("target"));
            fs::create_dir(&source).unwrap();
            mount(Path::new("tmpfs"), &source, "tmpfs", &["nosuid,size=1m".into()]).unwrap();
            for _ in 0..2 {
                bind(&source, &target, true, &["noexec".into()]).unwrap();
            }
            let expected = StatVfsMountFlags::RDONLY | StatVfsMountFlags::NOSUID | StatVfsMountFlags::NOEXEC;
            assert!(statvfs(&target).unwrap().f_flag.contains(expected));
            fs::write(source.join("still writable"), "").unwrap();
            rustix::mount::unmount(&target, UnmountFlags::empty()).unwrap();
            assert!(!is_mount_point(&target));
            unmount(&target).unwrap();
        });
    }
}
