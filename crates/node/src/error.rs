//! Why a node cannot start, or cannot clean up.

use std::io;

/// Each message names the cause and, where there is one, the remedy.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("running containers needs root. Use sudo, or pass --without node to run only the API")]
    NotRoot,
    #[error(
        "port {0}, which the node needs for logs and exec, is taken. Stop the kubelet or the other Coracle that \
         listens there, or pass --without node"
    )]
    PortTaken(u16),
    #[error(
        "the host name {0:?} cannot name a node, which needs at most 63 letters, digits, dashes and dots. Change it \
         with `hostname`"
    )]
    BadName(String),
    #[error("a Coracle node is running on this machine. Stop it first")]
    AlreadyRunning,
    #[error("{0}")]
    Simulation(String),
    #[error("cannot {action}: {cause}")]
    Io { action: String, cause: io::Error },
    #[error(transparent)]
    Runtime(#[from] coracle_runtime::Error),
    #[error(transparent)]
    Images(#[from] coracle_images::Error),
    #[error(transparent)]
    Network(#[from] coracle_network::Error),
    #[error(transparent)]
    Volumes(#[from] coracle_volumes::Error),
}

impl Error {
    pub(crate) fn io(action: impl ToString) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { action: action.to_string(), cause }
    }
}
