//! The runtime that needs nothing but this program and the kernel.

mod footprint;
mod gate;
mod launcher;
mod link;
mod registry;
mod sandbox;
mod session;
mod usage;

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use async_trait::async_trait;
use futures_util::future::join_all;
use tokio::net::{TcpSocket, TcpStream};
use tokio::sync::watch;

use self::link::unexpected;
use self::registry::Registry;
use self::sandbox::Sandbox;
use self::session::Ends;
use crate::channel::pack;
use crate::protocol::{Reply, Request};
use crate::{
    Connection, ContainerConfig, ContainerId, Detail, Error, ExecConfig, Resize, Result, Runtime, SandboxConfig,
    SandboxId, SandboxStatus, SandboxUsage, Session, Streams,
};

/// Runs each pod under a supervisor of its own. Dropping it leaves the pods running.
///
/// The program must call [`enter`](crate::enter) at the top of `main`.
pub struct Embedded(Arc<Registry>);

impl Embedded {
    /// Takes over the pods that are recorded in `folder`, which only one process can have open.
    pub async fn open(folder: &Path) -> Result<Self> {
        Ok(Self(Arc::new(Registry::open(folder).await?)))
    }
}

/// Stops and removes every pod that is recorded in `folder`, and counts them. Containers get `grace` to end.
pub async fn remove_all(folder: &Path, grace: Duration) -> Result<usize> {
    if holds_pods(folder)? { remove_all_of(&Embedded::open(folder).await?, grace).await } else { Ok(0) }
}

/// Whether any pod is recorded in `folder`.
pub fn holds_pods(folder: &Path) -> Result<bool> {
    Ok(!crate::folder::names_in(folder)?.is_empty())
}

/// The same as [`remove_all`], for any runtime.
pub async fn remove_all_of(runtime: &dyn Runtime, grace: Duration) -> Result<usize> {
    let sandboxes = runtime.sandboxes();
    let remove = async |sandbox: &SandboxStatus| {
        // Whatever does not stop here is killed with its sandbox.
        join_all(sandbox.containers.iter().map(|container| runtime.stop_container(&container.id, grace))).await;
        runtime.remove_sandbox(&sandbox.id).await
    };
    join_all(sandboxes.iter().map(remove)).await.into_iter().collect::<Result<()>>()?;
    Ok(sandboxes.iter().map(|sandbox| &sandbox.config.uid).collect::<std::collections::BTreeSet<_>>().len())
}

#[async_trait]
impl Runtime for Embedded {
    fn name(&self) -> &str {
        "coracle"
    }

    fn sandboxes(&self) -> Vec<SandboxStatus> {
        self.0.statuses()
    }

    fn watch(&self, sandbox: &SandboxId) -> Result<watch::Receiver<SandboxStatus>> {
        Ok(self.0.get(sandbox)?.status.subscribe())
    }

    async fn run_sandbox(&self, config: SandboxConfig) -> Result<SandboxId> {
        let registry = self.0.clone();
        to_the_end(async move { registry.add(config).await }).await
    }

    async fn network_namespace(&self, sandbox: &SandboxId) -> Result<Option<OwnedFd>> {
        let sandbox = self.0.get(sandbox)?;
        if sandbox.status.borrow().config.host_network {
            return Ok(None);
        }
        sandbox.descriptor(Request::NetworkNamespace).await.map(Some)
    }

    async fn stop_sandbox(&self, sandbox: &SandboxId) -> Result<()> {
        let Ok(sandbox) = self.0.get(sandbox) else { return Ok(()) };
        to_the_end(async move { sandbox.stop().await }).await
    }

    async fn remove_sandbox(&self, sandbox: &SandboxId) -> Result<()> {
        let (registry, id) = (self.0.clone(), sandbox.clone());
        to_the_end(async move { registry.remove(&id).await }).await
    }

    async fn run_container(&self, sandbox: &SandboxId, config: ContainerConfig) -> Result<ContainerId> {
        let sandbox = self.0.get(sandbox)?;
        to_the_end(async move { sandbox.run_container(config).await }).await
    }

    async fn resize(&self, sandbox: &SandboxId, resize: Resize) -> Result<()> {
        let sandbox = self.0.get(sandbox)?;
        to_the_end(async move { sandbox.resize(resize).await }).await
    }

    async fn stop_container(&self, container: &ContainerId, grace: Duration) -> Result<()> {
        let Ok(sandbox) = self.0.holding(container) else { return Ok(()) };
        sandbox.stop_container(container, grace).await
    }

    async fn remove_container(&self, container: &ContainerId) -> Result<()> {
        let Ok(sandbox) = self.0.holding(container) else { return Ok(()) };
        let id = container.clone();
        to_the_end(async move { sandbox.remove_container(id).await }).await
    }

    async fn usage(&self, sandbox: &SandboxId, detail: Detail) -> Result<SandboxUsage> {
        let sandbox = self.0.get(sandbox)?;
        let status = sandbox.status.borrow().clone();
        let reading = tokio::task::spawn_blocking(move || usage::read(&sandbox.footprint, &status, detail));
        Ok(reading.await.context("the reading was cut short")?)
    }

    async fn exec(&self, container: &ContainerId, config: ExecConfig) -> Result<Session> {
        let request = Request::Exec { id: container.clone(), streams: config.streams, tty: config.tty };
        let command = pack(&config.command).context("cannot pass the command on")?;
        let link = self.0.holding(container)?.request(request, Some(command)).await?;
        let ends = Ends::receive(&link).await?;
        let exit = async move {
            match link.reply().await? {
                (Reply::Exited(code), _) => Ok(code),
                (other, _) => Err(unexpected(&other)),
            }
        };
        let session = ends.through_terminal(config.streams).and_then(|ends| ends.into_session(exit));
        Ok(session.context("cannot open the streams")?)
    }

    async fn attach(&self, container: &ContainerId, streams: Streams) -> Result<Session> {
        let sandbox = self.0.holding(container)?;
        let link = sandbox.request(Request::Attach { id: container.clone(), streams }, None).await?;
        let (exit, removed) = (sandbox.exit_of(container), Error::NotFound(format!("container {container}")));
        let session = Ends::receive(&link).await?.into_session(async move { exit.await.ok_or(removed) });
        Ok(session.context("cannot open the streams")?)
    }

    async fn connect(&self, sandbox: &SandboxId, port: u16) -> Result<Box<dyn Connection>> {
        let sandbox = self.0.get(sandbox)?;
        let stream = match dial(&sandbox, Ipv4Addr::LOCALHOST.into(), port).await {
            Ok(stream) => stream,
            Err(error) => dial(&sandbox, Ipv6Addr::LOCALHOST.into(), port).await.map_err(|_| error)?,
        };
        Ok(Box::new(stream))
    }
}

/// A socket stays in the network namespace that it was made in, whoever connects it.
async fn dial(sandbox: &Sandbox, address: IpAddr, port: u16) -> Result<TcpStream> {
    let socket =
        TcpSocket::from_std_stream(sandbox.descriptor(Request::Socket { ipv6: address.is_ipv6() }).await?.into());
    let connected = async {
        socket.set_nodelay(true)?;
        socket.connect((address, port).into()).await
    };
    Ok(connected.await.with_context(|| format!("cannot connect to port {port} in the pod"))?)
}

/// Finishes a change even if its caller stops waiting, so that none is left half made.
pub async fn to_the_end<T: Send + 'static>(change: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
    tokio::spawn(change).await.context("the change was cut short")?
}

/// As long as the ids of other runtimes, since log collectors match on that.
fn random_id() -> String {
    hex::encode(rand::random::<[u8; 32]>())
}
