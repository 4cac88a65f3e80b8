//! Where volumes live on the host.
//!
//! ```text
//! ROOT/pods/UID/volumes/kubernetes.io~empty-dir/NAME   where backup tools look for it
//! ROOT/pods/UID/coracle/                               /etc/hosts and the like; marks the folder as ours
//! ROOT/projected/UID/NAME                              one tmpfs for all pods
//! ```
//!
//! Every pod has a projected volume, and each mount on the host slows the start of every container, so those volumes
//! share one tmpfs. Containers get them read-only, so none can fill it.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::fs::{self, DirBuilder, Permissions};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use coracle_api::Quantity;
use coracle_api::core::{EmptyDirVolumeSource, Volume};
use parking_lot::Mutex;
use rustix::io::Errno;
use rustix::mount::{
    MountFlags, MountPropagationFlags, UnmountFlags, mount, mount_bind_recursive, mount_change, unmount,
};

use crate::beneath::{self, Leaf};
use crate::error::{Doing, Error, Result};
use crate::mounting::{self, is_mount_point};
use crate::remove::remove_tree;
use crate::writer::{self, Files};
use crate::{Mounted, Projection, host_path, is_persistent};

const OWN_FILES: &str = "coracle";
/// Marks a root that is mounted on itself only so that it can be shared.
const BOUND: &str = ".bound-by-coracle";
const EMPTY_DIRS: &str = "volumes/kubernetes.io~empty-dir";

/// The volumes of all pods of a node.
#[derive(Clone, Debug)]
pub struct Volumes {
    root: PathBuf,
    pods: PathBuf,
    projected: PathBuf,
}

impl Volumes {
    /// Touches nothing.
    pub fn at(root: &Path) -> Self {
        Self { root: root.into(), pods: root.join("pods"), projected: root.join("projected") }
    }

    /// Mounts the tmpfs for projected volumes, unless an earlier run has.
    pub fn mount(&self) -> Result<()> {
        // CSI drivers mount it with the type `Directory`.
        make_private_folders(&self.pods)?;
        make_private_folders(&self.projected)?;
        if !is_mount_point(&self.projected) {
            self.share_root()?;
        }
        mount_tmpfs(&self.projected, "mode=0700")
    }

    /// CSI drivers mount from within containers, which reaches the host only below a shared mount. Under systemd every
    /// mount is one.
    fn share_root(&self) -> Result<()> {
        let root = &self.root;
        if mounting::is_shared(root).doing("inspect", root)? {
            return Ok(());
        }
        if !is_mount_point(root) {
            fs::write(root.join(BOUND), "").doing("write in", root)?;
            mount_bind_recursive(root, root).doing("mount", root)?;
        }
        mount_change(root, MountPropagationFlags::SHARED | MountPropagationFlags::REC).doing("share", root)
    }

    /// Removes the volumes of every pod, and the tmpfs.
    pub fn remove_all(&self) -> Result<()> {
        self.pod_uids().iter().try_for_each(|uid| self.of(uid)?.remove())?;
        unmount_if_mounted(&self.projected)?;
        if fs::remove_file(self.root.join(BOUND)).is_ok() && is_mount_point(&self.root) {
            unmount(&self.root, UnmountFlags::DETACH).doing("unmount", &self.root)?;
        }
        remove_tree(&self.projected)
    }

    /// The pods that have a folder. Those that a kubelet left on this host are not among them.
    pub fn pod_uids(&self) -> Vec<String> {
        let folders = fs::read_dir(&self.pods).into_iter().flatten().flatten();
        // A crash leaves one empty just before it gets its mark, and just after it has lost it.
        let is_empty = |folder: PathBuf| fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_none());
        let ours = folders.filter(|folder| folder.path().join(OWN_FILES).exists() || is_empty(folder.path()));
        ours.filter_map(|folder| folder.file_name().into_string().ok()).collect()
    }

    pub fn of(&self, pod_uid: &str) -> Result<PodVolumes> {
        let (folder, projected) = (child(&self.pods, pod_uid)?, child(&self.projected, pod_uid)?);
        Ok(PodVolumes { folder, projected, persistent: Arc::default() })
    }
}

/// The volumes of one pod. Every call can be repeated.
#[derive(Clone, Debug)]
pub struct PodVolumes {
    folder: PathBuf,
    projected: PathBuf,
    persistent: Arc<Mutex<BTreeMap<String, Mounted>>>,
}

impl PodVolumes {
    /// What to mount into a container.
    pub fn path(&self, volume: &Volume) -> Result<PathBuf> {
        match &volume.volume_source.host_path {
            Some(host) => Ok(PathBuf::from(&host.path)),
            None if Projection::of(volume).is_some() => child(&self.projected, &volume.name),
            None if is_persistent(volume) => (self.mounted(volume).map(|mounted| mounted.path))
                .ok_or_else(|| Error::Persistent(format!("volume {:?} is not mounted yet", volume.name))),
            None => child(&self.folder.join(EMPTY_DIRS), &volume.name),
        }
    }

    /// Notes where the manager has put a persistent volume.
    pub fn adopt(&self, volume: &Volume, mounted: Mounted) {
        self.persistent.lock().insert(volume.name.clone(), mounted);
    }

    pub fn mounted(&self, volume: &Volume) -> Option<Mounted> {
        self.persistent.lock().get(&volume.name).cloned()
    }

    /// Makes an `emptyDir`, or checks a `hostPath`. One in memory holds at most `memory_bytes`.
    pub fn prepare(&self, volume: &Volume, fs_group: Option<u32>, memory_bytes: i64) -> Result<()> {
        match (&volume.volume_source.host_path, &volume.volume_source.empty_dir) {
            (Some(host), _) => host_path::prepare(&host.path, host.r#type.as_deref().unwrap_or_default()),
            (_, Some(empty)) => self.make_empty_dir(&self.path(volume)?, empty, fs_group, memory_bytes),
            _ => Err(Error::BadField("this type of volume is not supported".into())),
        }
    }

    fn make_empty_dir(&self, path: &Path, spec: &EmptyDirVolumeSource, group: Option<u32>, memory: i64) -> Result<()> {
        self.claim()?;
        make_private_folders(&self.folder.join(EMPTY_DIRS))?;
        writer::make_folder(path, 0o777, group)?;
        if spec.medium.is_empty() || is_mount_point(path) {
            return Ok(());
        }
        if spec.medium != "Memory" {
            let size = spec.medium.strip_prefix("HugePages-").and_then(|size| size.parse::<Quantity>().ok());
            let size = size.ok_or_else(|| Error::BadField(format!("unknown storage medium {:?}", spec.medium)))?;
            let options = [format!("nosuid,nodev,pagesize={}", size.value())];
            mounting::mount(Path::new("nodev"), path, "hugetlbfs", &options).doing("mount huge pages at", path)?;
            return writer::share_folder(path, 0o777, group);
        }
        let limit = spec.size_limit.map(|limit| limit.value()).filter(|bytes| *bytes > 0);
        mount_tmpfs(path, &format!("size={}", limit.map_or(memory, |limit| limit.min(memory))))?;
        writer::share_folder(path, 0o1777, group)
    }

    /// Makes a projected volume hold exactly `files`. Readers see all the old files or all the new ones.
    pub fn project(&self, volume: &Volume, files: &Files, fs_group: Option<u32>) -> Result<()> {
        self.claim()?;
        make_private_folders(&self.projected)?;
        let path = self.path(volume)?;
        writer::make_folder(&path, 0o755, fs_group)?;
        writer::write(&path, files, fs_group)
    }

    /// Makes `sub_path` as a folder if it is missing, and refuses one that leads out of the volume.
    pub fn make_sub_path(&self, volume: &Volume, sub_path: &Path) -> Result<()> {
        beneath::make(&self.path(volume)?, sub_path, Leaf::Folder)
    }

    /// Makes the place where `source` will be mounted within a volume, which a read-only mount would not allow later.
    pub fn make_mount_point(&self, volume: &Volume, at: &Path, source: &Path) -> Result<()> {
        beneath::make(&self.path(volume)?, at, if source.is_dir() { Leaf::Folder } else { Leaf::File })
    }

    /// Where [`own_file`](Self::own_file) puts a file.
    pub fn own_path(&self, name: &str) -> Result<PathBuf> {
        child(&self.folder.join(OWN_FILES), name)
    }

    /// A file that the node shows to containers. One that exists is kept, with whatever they have written to it.
    pub fn own_file(&self, name: &str, mode: u32, content: &str) -> Result<PathBuf> {
        let path = self.own_path(name)?;
        if !path.exists() {
            self.claim()?;
            let draft = self.own_path(".draft")?;
            fs::write(&draft, content).doing("write", &path)?;
            fs::set_permissions(&draft, Permissions::from_mode(mode)).doing("change the mode of", &path)?;
            fs::rename(&draft, &path).doing("write", &path)?;
        }
        Ok(path)
    }

    /// Removes the [`own_file`](Self::own_file)s whose names end so.
    pub fn remove_own_files(&self, suffix: &str) -> Result<()> {
        let files = fs::read_dir(self.folder.join(OWN_FILES)).into_iter().flatten().flatten();
        let mut spent = files.filter(|file| file.file_name().to_string_lossy().ends_with(suffix)).map(|it| it.path());
        spent.try_for_each(|path| fs::remove_file(&path).doing("remove", &path))
    }

    /// Removes the volumes of a pod that has ended. Its own files stay, since its status is made from them.
    pub fn release(&self) -> Result<()> {
        remove_tree(&self.projected)?;
        let empty_dirs = self.folder.join(EMPTY_DIRS);
        for volume in fs::read_dir(&empty_dirs).into_iter().flatten().flatten() {
            unmount_if_mounted(&volume.path())?;
        }
        remove_tree(&empty_dirs)
    }

    pub fn remove(&self) -> Result<()> {
        self.release()?;
        // The mark goes last, so that after a crash the rest is still known to be ours.
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        for entry in entries.filter(|it| it.file_name() != OWN_FILES && it.file_type().is_ok_and(|it| it.is_dir())) {
            remove_tree(&entry.path())?;
        }
        remove_tree(&self.folder)
    }

    /// Comes before anything else is made for the pod, so that clean-up after a crash finds it.
    pub(crate) fn claim(&self) -> Result<()> {
        make_private_folders(&self.folder.join(OWN_FILES))
    }
}

fn child(folder: &Path, name: &str) -> Result<PathBuf> {
    if matches!(name, "" | "." | "..") || name.contains('/') {
        return Err(Error::BadPath(name.to_owned()));
    }
    Ok(folder.join(name))
}

pub(crate) fn make_private_folders(path: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o750).create(path).doing("create", path)
}

fn mount_tmpfs(path: &Path, options: &str) -> Result<()> {
    if is_mount_point(path) {
        return Ok(());
    }
    let attempt = |options: String| {
        let options = CString::new(options).map_err(|_| Errno::INVAL)?;
        mount("tmpfs", path, "tmpfs", MountFlags::NOSUID | MountFlags::NODEV, options.as_c_str())
    };
    // `noswap` keeps secrets off the disk even under memory pressure. Kernels before 6.4 do not know it.
    attempt(format!("{options},noswap")).or_else(|_| attempt(options.to_owned())).doing("mount a tmpfs at", path)
}

fn unmount_if_mounted(path: &Path) -> Result<()> {
    if !is_mount_point(path) {
        return Ok(());
    }
    mounting::detach(path).doing("unmount", path)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::MetadataExt;

    use coracle_api::json;
    use coracle_testkit::isolated;

    use super::*;
    use crate::File;

    fn volume(text: &str) -> Volume {
        json::from_slice(text.as_bytes()).unwrap()
    }

    fn is_tmpfs(path: &Path) -> bool {
        rustix::fs::statfs(path).unwrap().f_type == 0x0102_1994
    }

    #[test]
    fn secrets_and_memory_volumes_stay_off_the_disk_and_leave_no_mount() {
        isolated(|machine| {
            let mounts = || fs::read_to_string("/proc/self/mounts").unwrap();
            let before = mounts();
            let volumes = Volumes::at(machine.scratch());
            let pod = volumes.of("uid").unwrap();
            let secret = volume(r#"{"name": "s", "secret": {}}"#);
            let memory = volume(r#"{"name": "m", "emptyDir": {"medium": "Memory", "sizeLimit": "8Ki"}}"#);
            let files = Files::from([("key".into(), File { content: b"hunter2".into(), mode: 0o400, owner: None })]);
            for _ in 0..2 {
                volumes.mount().unwrap();
                pod.project(&secret, &files, None).unwrap();
                pod.prepare(&memory, Some(2000), 1 << 30).unwrap();
            }
            assert_eq!(mounts().lines().count(), before.lines().count() + 2);
            let memory = pod.path(&memory).unwrap();
            assert!(is_tmpfs(&pod.path(&secret).unwrap().join("key")) && is_tmpfs(&memory));
            fs::write(memory.join("small"), "x").unwrap();
            assert_eq!(fs::metadata(memory.join("small")).unwrap().gid(), 2000);
            assert!(fs::write(memory.join("large"), vec![0; 1 << 20]).is_err());

            volumes.remove_all().unwrap();
            assert_eq!((mounts(), volumes.pod_uids()), (before, vec![]));
        });
    }

    #[test]
    fn clean_up_stops_at_a_bind_mount_from_the_same_file_system() {
        isolated(|machine| {
            let pod = Volumes::at(machine.scratch()).of("uid").unwrap();
            let empty = volume(r#"{"name": "e", "emptyDir": {}}"#);
            pod.prepare(&empty, None, 0).unwrap();
            let (precious, inside) = (machine.scratch().join("precious"), pod.path(&empty).unwrap().join("inside"));
            fs::create_dir_all(precious.join("data")).unwrap();
            fs::create_dir(&inside).unwrap();
            rustix::mount::mount_bind(&precious, &inside).unwrap();

            assert!(matches!(pod.remove(), Err(Error::StillMounted { .. })));
            assert!(precious.join("data").exists());
        });
    }

    #[test]
    fn the_root_is_shared_while_the_node_is_up_on_a_host_whose_mounts_are_private() {
        isolated(|machine| {
            mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC).unwrap();
            let root = machine.scratch().join("kubelet");
            Volumes::at(&root).mount().unwrap();
            assert!(mounting::is_shared(&root).unwrap());
            Volumes::at(&root).remove_all().unwrap();
            assert!(!is_mount_point(&root) && !root.join(BOUND).exists());
        });
    }

    #[test]
    fn a_folder_is_found_again_wherever_its_removal_is_cut_short() {
        isolated(|machine| {
            let (volumes, folder) = (Volumes::at(machine.scratch()), machine.scratch().join("pods/uid"));
            let (pod, obstacle) = (volumes.of("uid").unwrap(), folder.join("volumes/obstacle"));
            fs::create_dir_all(&folder).unwrap();
            assert_eq!(volumes.pod_uids(), ["uid"]);
            pod.claim().unwrap();
            fs::create_dir_all(&obstacle).unwrap();
            mount_tmpfs(&obstacle, "size=1m").unwrap();
            pod.remove().unwrap_err();
            assert_eq!(volumes.pod_uids(), ["uid"]);
        });
    }

    #[test]
    fn the_folders_of_a_kubelet_are_not_ours() {
        let root = tempfile::tempdir().unwrap();
        fs::create_dir_all(root.path().join("pods/theirs/volumes")).unwrap();
        let volumes = Volumes::at(root.path());
        volumes.of("ours").unwrap().own_file("hosts", 0o644, "").unwrap();
        assert_eq!(volumes.pod_uids(), ["ours"]);
    }
}
