//! Pod sandboxes and containers.
//!
//! The node sees only [`Runtime`], an interface shaped like CRI. [`Embedded`] implements it with four kinds of
//! process:
//!
//! | Process | Module | Its job |
//! |---|---|---|
//! | The main process | `embedded` | Makes and removes folders and cgroups, and keeps the status |
//! | The zygote | `supervisor::zygote` | This program run again, with one thread; forks supervisors |
//! | A supervisor for each pod | `supervisor` | Holds the namespaces, writes logs and records exits |
//! | A child of a supervisor | `container` | Confines itself and becomes the container's program, or has an OCI runtime start it |
//!
//! The last two outlive the others, and a new main process finds them through their folders.
//!
//! The main process and a supervisor speak `protocol` over a `channel`. `cgroup`, `labels`, `users` and `device` each
//! know one feature of the kernel, and `sys` has all of the crate's `unsafe`.

mod cgroup;
mod channel;
mod config;
mod container;
mod device;
mod embedded;
mod error;
mod features;
mod folder;
mod hooks;
mod interface;
mod labels;
mod oci_runtime;
mod preflight;
mod program;
mod protocol;
mod signal;
mod status;
mod supervisor;
mod sys;
mod usage;
mod users;

/// What another implementation of [`Runtime`] shares with the embedded one, so that a pod is held to the same.
pub mod shared {
    pub use crate::cgroup::{PERIOD_MICROS, PodCgroup, cpu_quota, cpu_shares, size_name};
    pub use crate::container::binds::open_beneath;
    pub use crate::container::system_mounts::{MASKED, READ_ONLY};
    pub use crate::embedded::to_the_end;
    pub use crate::sys::awaitable_for;
}

pub use cgroup::{Branch, MemoryAlarm};
pub use config::{
    AppArmor, Capabilities, ContainerConfig, ContainerResize, CriSandbox, ExecConfig, HugePages, LogConfig, Mount,
    PidNamespace, Propagation, Resize, Resources, SandboxConfig, SeLinux, Seccomp, Security, Streams, User,
};
pub use container::adjust_oom_score;
pub use device::{Device, DeviceKind, Hook, HookStage};
pub use embedded::{Embedded, holds_pods, remove_all, remove_all_of};
pub use error::{Error, Result};
pub use features::{Features, huge_page_pools};
pub use interface::{Connection, Input, Output, Runtime, Session, Terminal, TerminalSize};
pub use preflight::preflight;
pub use status::{ContainerId, ContainerStatus, Exit, ExitReason, RunAs, SandboxId, SandboxState, SandboxStatus};
pub use supervisor::zygote::enter;
pub use usage::{CpuUsage, Detail, DiskUsage, InterfaceUsage, MemoryUsage, SandboxUsage, Traffic, Usage};
