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
//! | A child of a supervisor | `container` | Confines itself and becomes the container's program |
//!
//! The last two outlive the others, and a new main process finds them through their folders.

mod cgroup;
mod channel;
mod config;
mod container;
mod embedded;
mod error;
mod folder;
mod interface;
mod preflight;
mod protocol;
mod signal;
mod status;
mod supervisor;
mod sys;

pub use config::{
    Capabilities, ContainerConfig, ExecConfig, LogConfig, Mount, PidNamespace, Propagation, Resources, SandboxConfig,
    Seccomp, Security, Streams, User,
};
pub use embedded::{Embedded, remove_all};
pub use error::{Error, Result};
pub use interface::{Connection, Input, Output, Runtime, Session, Terminal, TerminalSize};
pub use preflight::preflight;
pub use status::{ContainerId, ContainerStatus, Exit, ExitReason, SandboxId, SandboxState, SandboxStatus};
pub use supervisor::zygote::enter;
