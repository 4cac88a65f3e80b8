//! Pod sandboxes and containers.
//!
//! The node sees only [`Runtime`], an interface shaped like CRI.

mod config;
mod error;
mod interface;
mod status;

pub use config::{
    Capabilities, ContainerConfig, ExecConfig, LogConfig, Mount, PidNamespace, Propagation, Resources, SandboxConfig,
    Security, Streams, User,
};
pub use error::{Error, Result};
pub use interface::{Connection, Input, Output, Runtime, Session, Terminal, TerminalSize};
pub use status::{ContainerId, ContainerStatus, Exit, ExitReason, SandboxId, SandboxState, SandboxStatus};
