//! Which version the host uses, and the groups between its root and a pod.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use rustix::fs::{Access, FsWord, access, statfs};

use super::{is_busy, processes};
use crate::folder;

pub const ROOT: &str = "/sys/fs/cgroup";

/// No limit uses `cpuset` and `cpuacct`, but Java ignores all limits unless it finds them.
const V1_CONTROLLERS: [&str; 6] = ["cpu", "cpuacct", "cpuset", "devices", "memory", "pids"];
const V2_CONTROLLERS: [&str; 3] = ["cpu", "memory", "pids"];
/// Used where the host has it.
const HUGE_PAGES: &str = "hugetlb";

/// Takes the processes of a cgroup namespace's root, which on version 2 cannot hold both them and limited groups.
const REFUGE: &str = "init";
/// Bounds the chase after processes that fork while they are being moved.
const EVACUATION_ROUNDS: usize = 16;

/// Keeps one pod from pruning a branch in which another is about to appear.
static BRANCHES: Mutex<()> = Mutex::new(());

#[derive(Clone, PartialEq)]
pub enum Hierarchy {
    /// With the names of the trees in use, such as `cpu,cpuacct`. A hybrid host counts as this.
    V1(Vec<String>),
    V2,
}

impl Hierarchy {
    pub fn detect() -> Result<Self> {
        let root = Path::new(ROOT);
        let is = |path: &Path, magic| statfs(path).is_ok_and(|found| found.f_type == magic as FsWord);
        if is(root, libc::CGROUP2_SUPER_MAGIC) {
            let offered = folder::read(&root.join("cgroup.controllers"))?;
            for name in V2_CONTROLLERS {
                ensure!(
                    offered.split_whitespace().any(|word| word == name),
                    "the {name} cgroup controller is not available: boot with cgroup_enable={name}, \
                     or delegate it if this is a container"
                );
            }
            return Ok(Self::V2);
        }
        let mut trees = Vec::new();
        let optional = Some(HUGE_PAGES).filter(|name| is(&root.join(name), libc::CGROUP_SUPER_MAGIC));
        for name in V1_CONTROLLERS.into_iter().chain(optional) {
            let path = root.join(name);
            ensure!(
                is(&path, libc::CGROUP_SUPER_MAGIC),
                "the {name} cgroup controller is not mounted: mount it at {}, or mount cgroup2 at {ROOT}",
                path.display()
            );
            trees.extend(path.canonicalize()?.file_name().map(|tree| tree.to_string_lossy().into_owned()));
        }
        trees.sort();
        trees.dedup();
        Ok(Self::V1(trees))
    }

    /// The names of the trees within [`ROOT`]. The only one of version 2 has an empty name.
    pub fn trees(&self) -> impl Iterator<Item = &str> {
        let (named, unnamed) = match self {
            Self::V1(trees) => (trees.as_slice(), None),
            Self::V2 => ([].as_slice(), Some("")),
        };
        named.iter().map(String::as_str).chain(unnamed)
    }

    pub fn check_writable(&self) -> Result<()> {
        self.roots().try_for_each(|root| {
            access(&root, Access::WRITE_OK).with_context(|| {
                format!(
                    "cannot make cgroups in {} (mount it writable, or make this container privileged)",
                    root.display()
                )
            })
        })
    }

    fn roots(&self) -> impl Iterator<Item = PathBuf> {
        self.trees().map(|tree| Path::new(ROOT).join(tree))
    }

    pub(super) fn create_branch(&self, path: &Path) -> Result<()> {
        let _guard = BRANCHES.lock();
        self.roots().try_for_each(|root| folder::create(&root.join(path)))?;
        let mut group = PathBuf::from(ROOT);
        match self {
            Self::V1(_) => group.push("cpuset"),
            Self::V2 => delegate_from_root(&group)?,
        }
        for name in path {
            group.push(name);
            match self {
                Self::V1(_) => inherit_cpuset(&group)?,
                Self::V2 => delegate(&group)?,
            }
        }
        Ok(())
    }

    pub(super) fn prune(&self, path: &Path) {
        let _guard = BRANCHES.lock();
        for root in self.roots() {
            // The first refusal marks a group that is still in use.
            let mut branches = path.ancestors().filter(|branch| branch.file_name().is_some());
            let _ = branches.try_for_each(|branch| folder::unless_missing(fs::remove_dir(root.join(branch))).map(drop));
        }
    }
}

/// A new version 1 cpuset has no CPU and no memory, and takes no process until it has.
fn inherit_cpuset(group: &Path) -> Result<()> {
    let handed_down = group.join("cgroup.clone_children");
    if folder::read(&handed_down)?.trim() == "1" {
        return Ok(());
    }
    for name in ["cpuset.cpus", "cpuset.mems"] {
        if folder::read(&group.join(name))?.trim().is_empty() {
            folder::write(&group.join(name), folder::read(&group.with_file_name(name))?)?;
        }
    }
    folder::write(&handed_down, "1")
}

/// Lets the children of a version 2 group have limits.
fn delegate(group: &Path) -> Result<()> {
    let file = group.join("cgroup.subtree_control");
    let (enabled, offered) = (folder::read(&file)?, folder::read(&group.join("cgroup.controllers"))?);
    let wanted = offered.split_whitespace().filter(|name| V2_CONTROLLERS.contains(name) || *name == HUGE_PAGES);
    let missing = wanted.filter(|name| !enabled.split_whitespace().any(|word| word == *name));
    let orders: Vec<_> = missing.map(|name| format!("+{name}")).collect();
    if orders.is_empty() { Ok(()) } else { folder::write(&file, orders.join(" ")) }
}

fn delegate_from_root(root: &Path) -> Result<()> {
    for _ in 0..EVACUATION_ROUNDS {
        match delegate(root) {
            Err(error) if is_busy(&error) => folder::create(&root.join(REFUGE))?,
            outcome => return outcome,
        }
        for pid in processes(root)? {
            // One that has ended meanwhile needs no moving, and one that cannot be moved fails the next round.
            let _ = fs::write(root.join(REFUGE).join("cgroup.procs"), pid.as_raw_nonzero().to_string());
        }
    }
    delegate(root).context("the root cgroup holds processes that cannot be moved out of it")
}
