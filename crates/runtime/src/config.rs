//! What the node asks a runtime for.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{ContainerId, Device, Hook};

/// The namespaces and the cgroup that a pod's containers share.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct SandboxConfig {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    /// Counts the sandboxes that the pod had before this one.
    pub attempt: u32,
    /// Kept for the caller, also across restarts.
    pub labels: BTreeMap<String, String>,
    /// Unused with `host_network`, which shares the host's name too.
    pub hostname: String,
    pub host_network: bool,
    pub host_ipc: bool,
    pub pid_namespace: PidNamespace,
    /// Names as in a pod's spec. One that the pod's own namespaces do not cover is refused.
    pub sysctls: BTreeMap<String, String>,
    /// The pod's cgroup below the root of the hierarchy, such as `kubepods/burstable/pod<uid>`.
    pub cgroup: PathBuf,
    pub resources: Resources,
    pub huge_pages: HugePages,
    /// Maps the pod's users and groups 0 to 65535 to ids that nothing else on the host has.
    pub user_namespace: bool,
    /// The OCI runtime that makes the containers, such as `runc`, and its global flags. Empty means none.
    pub oci_runtime: Vec<String>,
    /// Only for a CRI runtime, which keeps it itself.
    #[serde(skip)]
    pub cri: Option<Box<CriSandbox>>,
}

/// What a CRI runtime must know of a pod beforehand, or passes on to its plugins.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct CriSandbox {
    /// That of the pod's RuntimeClass. Empty means the runtime's default.
    pub handler: String,
    pub has_privileged_container: bool,
    /// Holds the logs of all its containers.
    pub log_folder: PathBuf,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
}

/// The most bytes for each size of page, in bytes. Other sizes cannot be used at all.
pub type HugePages = BTreeMap<u64, u64>;

/// New CPU and memory for a pod and some of its running containers. A limit can be set or changed, but not lifted.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Resize {
    pub pod: Resources,
    pub containers: Vec<ContainerResize>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ContainerResize {
    pub id: ContainerId,
    pub resources: Resources,
    /// Set on the container once its new limits are in force.
    pub labels: BTreeMap<String, String>,
}

/// Which processes a container sees.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum PidNamespace {
    #[default]
    Container,
    Pod,
    Host,
}

/// The limits of a pod or a container. `None` means no limit.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resources {
    /// Sets the weight when CPU is short. Zero gives the least.
    pub cpu_request_millis: u64,
    pub cpu_limit_millis: Option<u64>,
    pub memory_limit_bytes: Option<u64>,
    pub pids_limit: Option<u64>,
}

/// One run of a container, with the image's settings already merged in, as far as the runtime has told them.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ContainerConfig {
    pub name: String,
    /// Counts the earlier runs of this container.
    pub attempt: u32,
    /// Kept for the caller, also across restarts.
    pub labels: BTreeMap<String, String>,
    /// The image's name, which the status repeats.
    pub image: String,
    /// The image's digest, which the status repeats.
    pub image_id: String,
    /// Folders in overlayfs form, the base layer first.
    pub layers: Vec<PathBuf>,
    /// The program and its arguments.
    pub command: Vec<String>,
    /// Only for a CRI runtime: what follows `command`, or the image's entrypoint if that is empty.
    #[serde(skip)]
    pub args: Vec<String>,
    /// The last value of a name wins. `PATH`, `HOME`, `HOSTNAME` and, with a terminal, `TERM` are added if missing.
    pub env: Vec<(String, String)>,
    /// Made if missing. Empty means `/`.
    pub working_dir: PathBuf,
    /// In any order. `/etc/hosts`, `/etc/hostname` and `/etc/resolv.conf` are the caller's to mount.
    pub mounts: Vec<Mount>,
    /// Beyond the standard ones. The last one at a path wins.
    pub devices: Vec<Device>,
    /// Those of one stage run in this order. If one fails before the program runs, so does the start.
    pub hooks: Vec<Hook>,
    /// A running container of the same sandbox, whose PID namespace this one joins.
    pub beside: Option<ContainerId>,
    pub user: User,
    pub security: Security,
    pub resources: Resources,
    pub huge_pages: HugePages,
    /// Raised to the lowest value that the host allows, if need be.
    pub oom_score_adj: i32,
    /// A name such as `SIGQUIT`, or a number. Empty means `SIGTERM`.
    pub stop_signal: String,
    /// Keeps standard input open for [`attach`](crate::Runtime::attach).
    pub stdin: bool,
    /// Closes standard input when the first session that attached to it ends.
    pub stdin_once: bool,
    pub tty: bool,
    pub log: LogConfig,
}

/// A file or folder of the host, shown in a container.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mount {
    pub source: PathBuf,
    /// Mounts this existing path within `source` instead. No link can lead it out of `source`.
    pub sub_path: Option<PathBuf>,
    pub destination: PathBuf,
    pub read_only: bool,
    /// Extends `read_only` to the mounts below `source`.
    pub recursive_read_only: bool,
    pub propagation: Propagation,
    pub no_devices: bool,
    pub no_programs: bool,
    pub no_set_id: bool,
    /// Gives its files the SELinux label of the container, if that has one. Never for the host's own files.
    pub relabel: bool,
}

/// Which way later mounts below a [`Mount`] travel.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Propagation {
    #[default]
    None,
    HostToContainer,
    Bidirectional,
}

/// Whom a container runs as. Names are looked up in the image's `/etc/passwd` and `/etc/group`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct User {
    /// The image's setting: `user` or `user:group`, by name or number. Empty means root.
    pub image_user: String,
    /// Replaces all of `image_user`.
    pub uid: Option<u32>,
    pub gid: Option<u32>,
    pub supplemental_groups: Vec<u32>,
    /// Leaves out the groups that the image lists the user in.
    pub strict_groups: bool,
}

/// How a container is confined. The default is that of a container with no security context.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Security {
    /// All capabilities, all of the host's devices, a writable `/sys`, no masked paths and no seccomp filter.
    pub privileged: bool,
    pub capabilities: Capabilities,
    pub no_new_privileges: bool,
    pub read_only_root: bool,
    /// Leaves `/proc` and `/sys` without masked and read-only paths.
    pub unmasked_proc: bool,
    pub seccomp: Seccomp,
    pub app_armor: AppArmor,
    pub se_linux: Option<SeLinux>,
}

/// Which AppArmor profile confines a container.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum AppArmor {
    #[default]
    Unconfined,
    /// The runtime's own profile if the host can load it, and otherwise none.
    WhereAvailable,
    RuntimeDefault,
    /// One that the host has loaded.
    Localhost(String),
}

/// The parts of a container's SELinux label. An empty one is taken from the host's policy.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SeLinux {
    pub user: String,
    pub role: String,
    pub kind: String,
    pub level: String,
}

/// Which system calls a container may make.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Seccomp {
    #[default]
    Unconfined,
    /// Those that ordinary programs need, and those that go with the container's capabilities.
    RuntimeDefault,
    /// Those of the JSON profile at `path` within the host's `folder`. No link can lead it out of `folder`.
    Localhost { folder: PathBuf, path: PathBuf },
}

/// Changes to the default capabilities, named as in a pod's spec: `NET_ADMIN`, `ALL`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Capabilities {
    pub add: Vec<String>,
    pub drop: Vec<String>,
}

/// Where a container's output goes, in the CRI format.
///
/// A full file is renamed to `PATH.YYYYMMDD-hhmmss`, as the kubelet does, and a new file is made at `PATH`.
/// The runtime makes the folder; the caller removes the files.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogConfig {
    pub path: PathBuf,
    pub max_file_bytes: u64,
    /// Counts the current file too.
    pub max_files: u32,
}

impl Default for LogConfig {
    fn default() -> Self {
        Self { path: PathBuf::new(), max_file_bytes: 10 << 20, max_files: 5 }
    }
}

/// A further process in a running container, with the same user, environment and confinement.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ExecConfig {
    pub command: Vec<String>,
    pub streams: Streams,
    /// Runs it on a terminal, where all output arrives as `stdout`.
    pub tty: bool,
}

/// The streams that a session asks for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Streams {
    pub stdin: bool,
    pub stdout: bool,
    pub stderr: bool,
}
