//! Why a node cannot start, or cannot clean up.

use std::io;

/// Each message names the cause and, where there is one, the remedy.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("running containers needs root. Use sudo, or pass --without node to run only the API")]
    NotRoot,
    #[error("--system-reserved and --eviction-hard leave no {0} for pods on this machine")]
    AllReserved(&'static str),
    #[error(
        "port {0}, which the node needs for logs and exec, is taken. Stop the kubelet or the other Coracle that \
         listens there, or pass --without node"
    )]
    PortTaken(u16),
    #[error(
        "{0:?} cannot name a node, which needs at most 63 letters, digits, dashes and dots. Change the host name, \
         or pass --node-name"
    )]
    BadName(String),
    #[error("this node's pods were started with {0}. Run `coracle down` before changing the runtime")]
    OtherRuntime(String),
    #[error("a Coracle node is running on this machine. Stop it first")]
    AlreadyRunning,
    #[error(
        "another machine is the node {0}. Choose a name with --node-name, or delete that Node if its machine is gone"
    )]
    NameTaken(String),
    #[error(
        "the Node {node} has the pod range {ranges}, which is outside the cluster's. Go back to the earlier --pod-cidr, \
         or run `coracle down`, start with --without node and delete the Node"
    )]
    ForeignRanges { node: String, ranges: String },
    #[error("the Node was made anew with another pod range, so the node must start again")]
    RangesChanged,
    #[error("cannot register the node: {0}")]
    Registration(#[from] coracle_api::ApiError),
    #[error("{0}")]
    Simulation(String),
    #[error("{0}")]
    Devices(String),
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
