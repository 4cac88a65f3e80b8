//! The private machine's view of the file system.

use std::path::Path;
use std::{env, fs, io};

use rustix::mount::{MountFlags, MountPropagationFlags, mount, mount_bind, mount_change};
use rustix::thread::UnshareFlags;

use crate::Machine;

/// Stops mounts from propagating to the host. It must come before any other change.
pub fn detach_from_host() {
    mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC).expect("making mounts private");
}

/// Makes mounts propagate within the machine, as they do under systemd.
pub fn share_all() {
    mount_change("/", MountPropagationFlags::SHARED | MountPropagationFlags::REC).expect("making mounts shared");
}

pub fn replace_system_folders(backing: &Path) {
    // It is often a link into /run, so it is resolved while that is still the host's.
    let resolv_conf = fs::canonicalize("/etc/resolv.conf").expect("finding /etc/resolv.conf");
    mount_fresh("proc", "/proc");
    mount_fresh("tmpfs", "/run");
    for name in ["lib", "log"] {
        let source = backing.join(name);
        fs::create_dir(&source).expect("making a folder for /var");
        mount_bind(source, Path::new("/var").join(name)).expect("replacing a folder of /var");
    }

    let own = backing.join("resolv.conf");
    fs::write(&own, format!("nameserver {}\n", Machine::NEIGHBOUR_ADDRESS)).expect("writing resolv.conf");
    if !resolv_conf.exists() {
        fs::create_dir_all(resolv_conf.parent().expect("a file has a folder")).expect("making the resolver's folder");
        fs::write(&resolv_conf, "").expect("making a mount point for resolv.conf");
    }
    mount_bind(own, resolv_conf).expect("replacing resolv.conf");
}

pub fn mount_fresh(kind: &str, target: &str) {
    mount(kind, target, kind, MountFlags::empty(), None)
        .unwrap_or_else(|error| panic!("mounting {kind} on {target}: {error}"));
}

/// Gives the calling thread mounts of its own, and as its root a small empty file system with only `/proc` in it.
/// Whatever the thread then writes, it writes there. It fails without root.
pub fn enter_empty_root() -> io::Result<()> {
    crate::isolation::unshare(UnshareFlags::NEWNS)?;
    detach_from_host();
    let root = env::temp_dir();
    mount("tmpfs", &root, "tmpfs", MountFlags::NODEV, c"size=64m,nr_inodes=50k")?;
    fs::create_dir(root.join("proc"))?;
    mount("proc", root.join("proc"), "proc", MountFlags::RDONLY, None)?;
    rustix::process::chroot(&root)?;
    env::set_current_dir("/")
}
