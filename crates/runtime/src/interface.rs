//! The interface between the node and whatever runs its containers.

use std::net::IpAddr;
use std::os::fd::OwnedFd;
use std::pin::Pin;
use std::time::Duration;

use async_trait::async_trait;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::watch;

use crate::{
    ContainerConfig, ContainerId, Detail, ExecConfig, Resize, Result, SandboxConfig, SandboxId, SandboxStatus,
    SandboxUsage, Streams,
};

/// Runs pods. When a call returns, the status already shows what it did.
///
/// Stopping or removing what is already stopped or gone succeeds.
#[async_trait]
pub trait Runtime: Send + Sync {
    /// The scheme of container ids in a pod's status, as in `coracle://<id>`.
    fn name(&self) -> &str;

    /// Every sandbox that has not been removed, including those from before a restart.
    fn sandboxes(&self) -> Vec<SandboxStatus>;

    /// Those of one pod.
    fn sandboxes_of(&self, pod_uid: &str) -> Vec<SandboxStatus> {
        self.sandboxes().into_iter().filter(|sandbox| sandbox.config.uid == pod_uid).collect()
    }

    /// The sandbox's current status, and a wake-up for each change. The channel closes when the sandbox is removed.
    fn watch(&self, sandbox: &SandboxId) -> Result<watch::Receiver<SandboxStatus>>;

    /// Makes a pod's namespaces and cgroup. A failure leaves nothing behind.
    async fn run_sandbox(&self, config: SandboxConfig) -> Result<SandboxId>;

    /// The network namespace for the caller to set up, with every link down.
    /// `None` if the pod uses the host's network or the runtime sets the network up itself.
    async fn network_namespace(&self, sandbox: &SandboxId) -> Result<Option<OwnedFd>>;

    /// The addresses of a sandbox that is ready, if the runtime has set its network up itself.
    fn addresses(&self, _sandbox: &SandboxId) -> Option<Vec<IpAddr>> {
        None
    }

    /// Kills the containers and frees the namespaces and cgroups. The status stays.
    async fn stop_sandbox(&self, sandbox: &SandboxId) -> Result<()>;

    /// Stops the sandbox and removes it with its containers.
    async fn remove_sandbox(&self, sandbox: &SandboxId) -> Result<()>;

    /// Creates a container and returns once its program runs.
    ///
    /// After [`Error::Start`](crate::Error::Start) the status lists it as ended with `StartError` and code 128.
    /// Other errors leave nothing behind.
    async fn run_container(&self, sandbox: &SandboxId, config: ContainerConfig) -> Result<ContainerId>;

    /// Changes limits in place. It refuses a memory limit below what is in use, and may be repeated after a failure.
    async fn resize(&self, sandbox: &SandboxId, resize: Resize) -> Result<()>;

    /// Sends the stop signal, kills the container after `grace`, and returns once it has ended.
    /// A second call with a shorter grace may overtake the first.
    async fn stop_container(&self, container: &ContainerId, grace: Duration) -> Result<()>;

    /// Kills the container if it runs, and removes its writable layer and its status.
    async fn remove_container(&self, container: &ContainerId) -> Result<()>;

    /// What the sandbox and its containers use at this moment. Nothing is measured between calls.
    async fn usage(&self, sandbox: &SandboxId, detail: Detail) -> Result<SandboxUsage>;

    /// Starts a process in a running container.
    async fn exec(&self, container: &ContainerId, config: ExecConfig) -> Result<Session>;

    /// Runs a probe or a hook, whose output may arrive only at its end. The caller gives up after `limit`, and a
    /// runtime that cannot kill the process at that moment has it killed then.
    async fn run_command(
        &self,
        container: &ContainerId,
        command: Vec<String>,
        _limit: Option<Duration>,
    ) -> Result<Session> {
        let streams = Streams { stdin: false, stdout: true, stderr: true };
        self.exec(container, ExecConfig { command, streams, tty: false }).await
    }

    /// Joins the streams of a container's first process. `stdin` is given only if the container keeps it open.
    async fn attach(&self, container: &ContainerId, streams: Streams) -> Result<Session>;

    /// Connects to a TCP port on the pod's own loopback address.
    async fn connect(&self, sandbox: &SandboxId, port: u16) -> Result<Box<dyn Connection>>;
}

/// A process's standard input. Dropping it ends the input, unless that is a terminal.
pub type Input = Box<dyn AsyncWrite + Send + Unpin>;

/// A process's standard output or error. A process whose output is not read comes to wait.
pub type Output = Box<dyn AsyncRead + Send + Unpin>;

/// The streams of an exec or an attach.
pub struct Session {
    pub stdin: Option<Input>,
    pub stdout: Option<Output>,
    pub stderr: Option<Output>,
    /// Present if the process runs on a terminal.
    pub terminal: Option<Box<dyn Terminal>>,
    /// Gives the exit code; output may still be unread then. Dropping it kills the process of an exec.
    pub exit: Pin<Box<dyn Future<Output = Result<i32>> + Send>>,
}

/// The terminal of a [`Session`].
pub trait Terminal: Send + Sync {
    fn resize(&self, size: TerminalSize) -> Result<()>;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TerminalSize {
    pub columns: u16,
    pub rows: u16,
}

/// A byte stream to a port of a pod.
pub trait Connection: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Connection for T {}
