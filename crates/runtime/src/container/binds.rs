//! Files and folders of the host, shown in a container.

use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rustix::fs::{self, AtFlags, Mode, OFlags, ResolveFlags, StatxFlags};
use rustix::io::Errno;
use rustix::mount::{MountAttrFlags, MountPropagationFlags};

use super::mounting::{self, Kind};
use crate::sys::{self, Reach};
use crate::users::UserNamespace;
use crate::{Mount, Propagation, folder};

/// A lookup that must stay below a folder gives up whenever a mount or a rename happens anywhere on the host.
const LOOKUP_ATTEMPTS: usize = 64;

/// A mount that has been copied from the host and waits for its place.
pub struct Bind<'a> {
    config: &'a Mount,
    tree: OwnedFd,
}

impl<'a> Bind<'a> {
    /// Must run while this namespace's mounts are still peers of the host's. Parents come before their children.
    pub fn prepare_all(mounts: &'a [Mount], users: Option<&UserNamespace>) -> Result<Vec<Self>> {
        let mut mounts: Vec<_> = mounts.iter().collect();
        mounts.sort_by_key(|mount| Path::new("/").join(&mount.destination).components().count());
        let prepare = |config| Ok(Self { config, tree: copy_source(config, users).with_context(|| failure(config))? });
        mounts.into_iter().map(prepare).collect()
    }

    pub fn attach(self) -> Result<()> {
        self.attach_in_root().with_context(|| failure(self.config))
    }

    /// Attaches it at a path of the runtime's own, and gives the mount that takes it from there to its place.
    pub fn stage(self, path: &Path) -> Result<Mount> {
        mounting::attach(&self.tree, mounting::make(path, self.kind()?)?).with_context(|| failure(self.config))?;
        Ok(Mount { source: path.into(), sub_path: None, ..self.config.clone() })
    }

    fn kind(&self) -> Result<Kind> {
        Ok(if mounting::file_type(&self.tree)?.is_dir() { Kind::Folder } else { Kind::File })
    }

    fn attach_in_root(&self) -> Result<()> {
        let kind = self.kind()?;
        let target = mounting::make(&Path::new("/").join(&self.config.destination), kind)?;
        let onto_folder = mounting::file_type(&target)?.is_dir();
        ensure!(onto_folder == (kind == Kind::Folder), "one is a directory and the other is not a directory");
        let (place, root) = (fs::fstat(&target)?, fs::stat("/")?);
        ensure!((place.st_dev, place.st_ino) != (root.st_dev, root.st_ino), "it would cover the root");
        ensure!(!onto_folder || fs::fstatfs(&target)?.f_type != fs::PROC_SUPER_MAGIC, "it would cover part of /proc");
        Ok(mounting::attach(&self.tree, target)?)
    }
}

fn failure(mount: &Mount) -> String {
    let source = mount.sub_path.as_ref().map_or_else(|| mount.source.clone(), |path| mount.source.join(path));
    format!("cannot mount {} at {}", source.display(), mount.destination.display())
}

fn copy_source(mount: &Mount, users: Option<&UserNamespace>) -> Result<OwnedFd> {
    let is_shared = mount.propagation == Propagation::Bidirectional;
    ensure!(!is_shared || users.is_none(), "no mount can propagate out of a user namespace");
    let mut source = fs::open(&mount.source, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
    if let Some(path) = &mount.sub_path {
        source = open_beneath(&source, path)?;
    }
    let propagation = match mount.propagation {
        Propagation::None => MountPropagationFlags::PRIVATE,
        Propagation::HostToContainer => {
            require_tag(&source, &["shared:", "master:"])?;
            MountPropagationFlags::DOWNSTREAM
        }
        Propagation::Bidirectional => {
            require_tag(&source, &["shared:"])?;
            MountPropagationFlags::SHARED
        }
    };
    let tree = mounting::copy(&source, "")?;
    sys::set_propagation(tree.as_fd(), propagation)?;
    if mount.read_only {
        sys::set_read_only(tree.as_fd(), if mount.recursive_read_only { Reach::Tree } else { Reach::Top })?;
    }
    let mut flags = MountAttrFlags::empty();
    flags.set(MountAttrFlags::MOUNT_ATTR_NODEV, mount.no_devices);
    flags.set(MountAttrFlags::MOUNT_ATTR_NOEXEC, mount.no_programs);
    flags.set(MountAttrFlags::MOUNT_ATTR_NOSUID, mount.no_set_id);
    if !flags.is_empty() {
        sys::restrict(tree.as_fd(), flags)?;
    }
    users.map_or(Ok(()), |users| users.shift(tree.as_fd()))?;
    Ok(tree)
}

/// Opens a path within `folder`, out of which no link can lead.
pub fn open_beneath(folder: &OwnedFd, path: &Path) -> Result<OwnedFd> {
    let rules = ResolveFlags::BENEATH | ResolveFlags::NO_MAGICLINKS;
    let mut attempts =
        (0..LOOKUP_ATTEMPTS).map(|_| fs::openat2(folder, path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), rules));
    match attempts.find(|outcome| !matches!(outcome, Err(Errno::AGAIN))).unwrap_or(Err(Errno::AGAIN)) {
        Err(Errno::XDEV) => anyhow::bail!("the sub-path leads out of its volume"),
        outcome => Ok(outcome?),
    }
}

/// The kernel accepts a propagation that the source's mount cannot give, and then nothing propagates.
fn require_tag(source: &OwnedFd, tags: &[&str]) -> Result<()> {
    let id = fs::statx(source, "", AtFlags::EMPTY_PATH, StatxFlags::MNT_ID)?.stx_mnt_id;
    let table = folder::read(Path::new("/proc/self/mountinfo"))?;
    let prefix = format!("{id} ");
    let line = table.lines().find(|line| line.starts_with(&prefix)).context("its mount is not listed")?;
    let mut fields = line.split(' ').skip(4);
    let mount_point = fields.next().unwrap_or_default();
    ensure!(
        fields.take_while(|field| *field != "-").any(|field| tags.iter().any(|tag| field.starts_with(tag))),
        "{mount_point} is not a shared mount, which propagation needs: run `mount --make-rshared {mount_point}`"
    );
    Ok(())
}
