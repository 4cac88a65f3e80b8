//! What the main process and a supervisor say to each other. Each connection carries one request.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{ContainerId, Error, Exit, LogConfig, RunAs, Streams};

/// Covers the messages, the parcels and the files of a sandbox. Supervisors outlive upgrades, so raise it with
/// any change that an older one would misread or ignore.
pub const VERSION: u32 = 3;
/// The main process still speaks this version, in which a container has no devices, hooks, labels or `beside`.
pub const OLDEST_VERSION: u32 = 2;

#[derive(Serialize, Deserialize)]
pub struct Versioned<T> {
    pub version: u32,
    pub body: T,
}

/// Asks for a supervisor. The socket that it is to listen on comes along.
#[derive(Serialize, Deserialize)]
pub struct Launch {
    pub folder: PathBuf,
}

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Answered by `Running`, then by `Ended` for each container that ends.
    Subscribe,
    /// Kills every container and ends the supervisor.
    Shutdown,
    NetworkNamespace,
    /// Asks for an unconnected TCP socket of the pod's network.
    Socket {
        ipv6: bool,
    },
    /// Comes with the container's config as a parcel, then with the gate for its hooks if it has any. Answered by
    /// `Started` (`Done` in version 2), or by `Ended` if it cannot start.
    Start(Supervision),
    Stop {
        id: ContainerId,
        force: bool,
    },
    /// Comes with the command as a parcel. Answered by `Session`, then by `Exited`. Hanging up kills the process.
    Exec {
        id: ContainerId,
        streams: Streams,
        tty: bool,
    },
    /// Answered by `Session`.
    Attach {
        id: ContainerId,
        streams: Streams,
    },
}

/// The part of a container's config that its supervisor acts on.
#[derive(Serialize, Deserialize)]
pub struct Supervision {
    pub id: ContainerId,
    pub stop_signal: i32,
    pub stdin: bool,
    pub stdin_once: bool,
    pub tty: bool,
    pub log: LogConfig,
    pub beside: Option<ContainerId>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    /// Comes with the descriptor that was asked for, if any.
    Done,
    Refused(Error),
    Started(Option<RunAs>),
    Running(Vec<ContainerId>),
    Ended(ContainerId, Exit),
    /// Comes with one descriptor for each flag that is set: input, output, error, terminal.
    Session {
        streams: Streams,
        terminal: bool,
    },
    Exited(i32),
}
