//! A cgroup for each test, which the test sees as the root of every hierarchy.

use std::ffi::{CString, OsStr};
use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{io, thread};

use rustix::mount::{MountFlags, UnmountFlags, mount, unmount};

use crate::mounts::mount_fresh;

const ROOT: &str = "/sys/fs/cgroup";
const MEMBERS: &str = "cgroup.procs";

/// One line of `/proc/self/cgroup` whose hierarchy is mounted.
struct Hierarchy {
    /// Such as `cpu,cpuacct` or `name=systemd`. It is empty for cgroup v2.
    controllers: String,
    mount_point: PathBuf,
    own_group: PathBuf,
}

impl Hierarchy {
    fn all() -> Vec<Self> {
        let lines = fs::read_to_string("/proc/self/cgroup").expect("reading /proc/self/cgroup");
        lines.lines().filter_map(Self::parse).filter(|found| found.mount_point.join(MEMBERS).exists()).collect()
    }

    fn parse(line: &str) -> Option<Self> {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        let root = Path::new(ROOT);
        let mount_point = match controllers {
            "" if root.join("cgroup.controllers").exists() => root.to_owned(),
            "" => root.join("unified"),
            _ => root.join(controllers.trim_start_matches("name=")),
        };
        let own_group = mount_point.join(path.trim_start_matches('/'));
        Some(Self { controllers: controllers.to_owned(), mount_point, own_group })
    }

    fn is_v2(&self) -> bool {
        self.controllers.is_empty()
    }

    /// Where a test's group goes. In v2 a group with processes, as ours is, cannot pass controllers
    /// down. In a container, the mount may show nothing but our own group.
    fn parent_for_tests(&self) -> &Path {
        if self.is_v2() || !self.own_group.exists() { &self.mount_point } else { &self.own_group }
    }

    /// Returns the file through which a process joins it.
    fn mount(&self) -> io::Result<File> {
        fs::create_dir_all(&self.mount_point)?;
        let kind = if self.is_v2() { "cgroup2" } else { "cgroup" };
        let options = CString::new(self.controllers.replace("name=", "none,name="))?;
        mount(kind, &self.mount_point, kind, MountFlags::empty(), options.as_c_str())?;
        if self.is_v2() {
            delegate_controllers(&self.mount_point)?;
        } else if self.controllers.contains(',') {
            for controller in self.controllers.split(',') {
                symlink(&self.mount_point, Path::new(ROOT).join(controller))?;
            }
        }
        File::options().write(true).open(self.mount_point.join(if self.is_v2() { "init" } else { "" }).join(MEMBERS))
    }
}

/// Leaves the root without processes and its controllers open to children, as an init system does.
fn delegate_controllers(root: &Path) -> io::Result<()> {
    fs::create_dir(root.join("init"))?;
    for process in fs::read_to_string(root.join(MEMBERS))?.lines() {
        fs::write(root.join("init").join(MEMBERS), process)?;
    }
    for controller in fs::read_to_string(root.join("cgroup.controllers"))?.split_whitespace() {
        fs::write(root.join("cgroup.subtree_control"), format!("+{controller}"))?;
    }
    Ok(())
}

/// Mounts the hierarchies afresh, so that their roots are those of the cgroup namespace. Returns what to [`join`].
pub fn mount_private_view() -> Vec<File> {
    let hierarchies = Hierarchy::all();
    unmount(ROOT, UnmountFlags::DETACH).expect("unmounting the host's cgroups");
    if hierarchies.iter().all(|hierarchy| hierarchy.mount_point != Path::new(ROOT)) {
        mount_fresh("tmpfs", ROOT);
    }
    let mount =
        |it: &Hierarchy| it.mount().unwrap_or_else(|error| panic!("mounting {}: {error}", it.mount_point.display()));
    hierarchies.iter().map(mount).collect()
}

/// Moves the calling process. It only makes system calls.
pub fn join(member_lists: &[File]) -> io::Result<()> {
    member_lists.iter().try_for_each(|list| Ok(rustix::io::write(list, b"0").map(drop)?))
}

/// All that a private machine has.
#[derive(Clone, Copy)]
pub struct Cap {
    pub pids: u64,
    pub memory_bytes: u64,
}

/// A test's group in each hierarchy. Dropping it removes them, with all that the test made in them.
pub struct TestCgroups {
    groups: Vec<PathBuf>,
}

impl TestCgroups {
    pub fn create(name: &OsStr) -> Self {
        let mut made = Self { groups: Vec::new() };
        for hierarchy in Hierarchy::all() {
            let parent = hierarchy.parent_for_tests();
            let group = parent.join(name);
            fs::create_dir(&group).unwrap_or_else(|error| panic!("making {}: {error}", group.display()));
            made.groups.push(group.clone());
            if hierarchy.controllers.split(',').any(|controller| controller == "cpuset") {
                // A v1 cpuset starts empty, and admits no process until it has both.
                for file in ["cpuset.cpus", "cpuset.mems"] {
                    let inherited = fs::read(parent.join(file)).expect("reading a cpuset");
                    fs::write(group.join(file), inherited).expect("filling a cpuset");
                }
            }
        }
        made
    }

    pub fn cap(&self, Cap { pids, memory_bytes }: Cap) {
        for (names, limit) in [(&["pids.max"][..], pids), (&["memory.limit_in_bytes", "memory.max"], memory_bytes)] {
            let mut files = self.groups.iter().flat_map(|group| names.iter().map(|name| group.join(name)));
            let file = files.find(|file| file.exists()).unwrap_or_else(|| panic!("no cgroup offers {names:?}"));
            fs::write(file, limit.to_string()).expect("capping the test");
        }
    }

    /// The files to which a process writes `0` to join the groups.
    pub fn member_lists(&self) -> Vec<File> {
        let open = |group: &PathBuf| File::options().write(true).open(group.join(MEMBERS));
        self.groups.iter().map(open).collect::<Result<_, _>>().expect("opening cgroup.procs")
    }
}

impl Drop for TestCgroups {
    fn drop(&mut self) {
        for group in &self.groups {
            assert!(remove_when_empty(group) || thread::panicking(), "{} could not be removed", group.display());
        }
    }
}

/// A group stays busy for a moment after its last process has been reaped.
pub fn remove_when_empty(group: &Path) -> bool {
    (0..1000).any(|_| remove_tree(group).inspect_err(|_| thread::sleep(Duration::from_millis(10))).is_ok())
}

fn remove_tree(group: &Path) -> io::Result<()> {
    for entry in fs::read_dir(group)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            remove_tree(&entry.path())?;
        }
    }
    fs::remove_dir(group)
}
