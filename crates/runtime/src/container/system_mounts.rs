//! `/proc`, `/sys` and `/dev`.

use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use anyhow::{Context, Result};
use rustix::fs::{self, AtFlags, CWD, FileType, Gid, Mode, OFlags, Uid};
use rustix::io::Errno;
use rustix::mount::{MountAttrFlags, MountPropagationFlags};

use super::Site;
use super::mounting::{self, INERT, Kind, file_system};
use crate::cgroup::{self, STANDARD_DEVICES};
use crate::folder::unless_missing;
use crate::labels::se_linux;
use crate::sys::{self, Reach};
use crate::users::IdRange;
use crate::{ContainerConfig, Device, DeviceKind};

pub const MASKED: [&str; 12] = [
    "/proc/acpi",
    "/proc/asound",
    "/proc/interrupts",
    "/proc/kcore",
    "/proc/keys",
    "/proc/latency_stats",
    "/proc/sched_debug",
    "/proc/scsi",
    "/proc/timer_list",
    "/proc/timer_stats",
    "/sys/devices/virtual/powercap",
    "/sys/firmware",
];
pub const READ_ONLY: [&str; 5] = ["/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"];

const LINKS: [(&str, &str); 6] = [
    ("/dev/core", "/proc/kcore"),
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/ptmx", "pts/ptmx"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
];
/// What even a privileged container has its own of.
const OWN: [&str; 5] = ["/dev/console", "/dev/mqueue", "/dev/ptmx", "/dev/pts", "/dev/shm"];

const READ_ONLY_INERT: MountAttrFlags = INERT.union(MountAttrFlags::MOUNT_ATTR_RDONLY);

/// The parts that come from the host.
pub struct SystemMounts {
    privileged: bool,
    shared_memory: OwnedFd,
    /// By the name of their tree. An empty name stands for all of `/sys/fs/cgroup`.
    cgroups: Vec<(String, OwnedFd)>,
    devices: Vec<Device>,
    ids: Option<IdRange>,
    /// The option that labels a new file system for SELinux.
    context: Option<String>,
}

impl SystemMounts {
    pub fn prepare(site: &Site<'_>, config: &ContainerConfig) -> Result<Self> {
        let security = &config.security;
        let standard = STANDARD_DEVICES.iter().map(|(name, major, minor)| Device {
            path: Path::new("/dev").join(name),
            major: *major,
            minor: *minor,
            mode: 0o666,
            ..Device::default()
        });
        let mut devices: Vec<_> = standard.collect();
        let mut cgroups = Vec::new();
        if security.privileged {
            devices.splice(..0, host_devices()?);
            cgroups.push((String::new(), private_copy(Path::new(cgroup::ROOT))?));
        } else {
            for tree in site.cgroup.hierarchy().trees() {
                let group = private_copy(&site.cgroup.folder(tree))?;
                sys::set_read_only(group.as_fd(), Reach::Tree)?;
                cgroups.push((tree.into(), group));
            }
        }
        devices.extend_from_slice(&config.devices);
        Ok(Self {
            privileged: security.privileged,
            shared_memory: private_copy(site.shared_memory)?,
            cgroups,
            devices,
            ids: site.users.map(|users| users.range),
            context: security.se_linux.as_ref().map(|label| format!("context={}", se_linux::for_files(label))),
        })
    }

    /// Runs in the new root, and gives its `/dev`.
    pub fn attach(self) -> Result<OwnedFd> {
        place("/proc", file_system("proc", &[], INERT))?;
        place("/sys", file_system("sysfs", &[], if self.privileged { INERT } else { READ_ONLY_INERT }))?;
        attach_cgroups(self.cgroups)?;
        let labelled = |kind, options: &[&str], flags| {
            file_system(kind, &[options, self.context.as_deref().as_slice()].concat(), flags)
        };
        let dev = place("/dev", labelled("tmpfs", &["mode=755", "size=65536k"], MountAttrFlags::MOUNT_ATTR_NOSUID))?;
        let terminal_group = format!("gid={}", self.ids.map_or(0, |ids| ids.0) + 5);
        let with_devices = INERT - MountAttrFlags::MOUNT_ATTR_NODEV;
        place("/dev/pts", labelled("devpts", &["ptmxmode=0666", "mode=0620", &terminal_group], with_devices))?;
        place("/dev/mqueue", file_system("mqueue", &[], INERT))?;
        place("/dev/shm", Ok(self.shared_memory))?;
        for (link, target) in LINKS {
            fs::symlink(target, link)?;
        }
        for device in &self.devices {
            create_device(device, self.ids).with_context(|| format!("cannot create {}", device.path.display()))?;
        }
        Ok(dev)
    }
}

fn create_device(device: &Device, ids: Option<IdRange>) -> Result<()> {
    let path = Path::new("/").join(&device.path);
    let (folder, name) = path.parent().zip(path.file_name()).context("it names no file")?;
    let folder = mounting::make(folder, Kind::Folder)?;
    let kind = match device.kind {
        DeviceKind::Character => FileType::CharacterDevice,
        DeviceKind::Block => FileType::BlockDevice,
        DeviceKind::Fifo => FileType::Fifo,
    };
    let make =
        || fs::mknodat(&folder, name, kind, Mode::from_raw_mode(device.mode), fs::makedev(device.major, device.minor));
    match make() {
        Err(Errno::EXIST) => fs::unlinkat(&folder, name, AtFlags::empty()).and_then(|()| make())?,
        outcome => outcome?,
    }
    let on_host = |id| ids.map_or(Ok(id), |ids| ids.on_host(id));
    let (uid, gid) = (Uid::from_raw(on_host(device.uid)?), Gid::from_raw(on_host(device.gid)?));
    Ok(fs::chownat(&folder, name, Some(uid), Some(gid), AtFlags::SYMLINK_NOFOLLOW)?)
}

/// Those that a privileged container gets.
pub fn host_devices() -> Result<Vec<Device>> {
    let mut devices = Vec::new();
    Device::find(Path::new("/dev"), Path::new("/dev"), &OWN, &mut devices).context("cannot list the host's devices")?;
    Ok(devices)
}

fn private_copy(path: &Path) -> Result<OwnedFd> {
    let tree = mounting::copy(CWD, path).with_context(|| format!("cannot bind {}", path.display()))?;
    sys::set_propagation(tree.as_fd(), MountPropagationFlags::PRIVATE)?;
    Ok(tree)
}

/// Attaches a mount at a real folder. An image could use a link there to move it out from under the masks.
fn place(path: &str, mount: rustix::io::Result<OwnedFd>) -> Result<OwnedFd> {
    let attached = mount.and_then(|mount| {
        mounting::make(Path::new(path), Kind::Folder)?;
        let target = mounting::open(Path::new(path), OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW)?;
        mounting::attach(&mount, target).map(|()| mount)
    });
    attached.with_context(|| format!("cannot mount {path}"))
}

fn attach_cgroups(mut trees: Vec<(String, OwnedFd)>) -> Result<()> {
    if let Some((_, whole)) = trees.pop_if(|(name, _)| name.is_empty()) {
        return place(cgroup::ROOT, Ok(whole)).map(drop);
    }
    let root = place(cgroup::ROOT, file_system("tmpfs", &["mode=755"], INERT))?;
    for (name, tree) in trees {
        place(&format!("{}/{name}", cgroup::ROOT), Ok(tree))?;
        for controller in name.split(',').filter(|controller| *controller != name) {
            fs::symlinkat(&name, &root, controller)?;
        }
    }
    Ok(sys::set_read_only(root.as_fd(), Reach::Top)?)
}

/// Shows the process's terminal as `/dev/console`.
pub fn show_console(dev: &OwnedFd) -> Result<()> {
    let target = fs::openat(dev, "console", OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC, Mode::RUSR)?;
    mounting::attach(mounting::copy(std::io::stdin(), "")?, target).context("cannot mount /dev/console")
}

/// Hides or freezes the files through which a container could read or steer the host's kernel.
///
/// The null device comes from `dev` and not from its path, which a volume may have covered.
pub fn protect_kernel_files(dev: &OwnedFd) -> Result<()> {
    cover(&READ_ONLY, |target| {
        let copy = mounting::copy(target, "")?;
        sys::set_read_only(copy.as_fd(), Reach::Tree)?;
        Ok(copy)
    })?;
    cover(&MASKED, |target| match mounting::file_type(target)? {
        FileType::Directory => Ok(file_system("tmpfs", &[], READ_ONLY_INERT)?),
        _ => Ok(mounting::copy(dev, "null")?),
    })
}

fn cover(paths: &[&str], with: impl Fn(&OwnedFd) -> Result<OwnedFd>) -> Result<()> {
    for path in paths {
        if let Some(target) = unless_missing(mounting::open(Path::new(path), OFlags::PATH))? {
            let covered = with(&target).and_then(|mount| Ok(mounting::attach(mount, &target)?));
            covered.with_context(|| format!("cannot protect {path}"))?;
        }
    }
    Ok(())
}
