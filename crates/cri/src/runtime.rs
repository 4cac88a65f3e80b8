//! The node's interface to a runtime, over CRI.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use coracle_runtime::shared::{PodCgroup, to_the_end};
use coracle_runtime::{
    Connection, ContainerConfig, ContainerId, Detail, Error, ExecConfig, Resize, Result, Runtime, SandboxConfig,
    SandboxId, SandboxStatus, SandboxUsage, Session, Streams,
};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::client::{CONFIGURE, Client, LIST_SANDBOXES, RUN_SANDBOX};
use crate::messages::{Labels, ListSandboxes, NetworkConfig, RuntimeConfig, SandboxFilter, UpdateRuntimeConfig};
use crate::records::{Folder, socket_in_use};
use crate::sandbox::{Node, Sandbox};
use crate::{CriImages, Facts, blocking, presence, requests, sessions, staging, usage};

/// Runs pods in a CRI runtime. Dropping it leaves them running.
pub struct Cri {
    registry: Arc<Registry>,
    absence: watch::Receiver<Option<String>>,
    _following: DropGuard,
}

struct Registry {
    node: Arc<Node>,
    sandboxes: Mutex<BTreeMap<SandboxId, Arc<Sandbox>>>,
}

impl Cri {
    /// Takes over the pods that were made with the same `folder`. It leaves all others in the runtime alone.
    pub async fn open(socket: &Path, folder: &Path) -> Result<Self> {
        let (client, closed) = (Client::new(socket), CancellationToken::new());
        let (facts, _following) = (Facts::ask(&client).await?, closed.clone().drop_guard());
        let node = Arc::new(Node { client, facts, folder: Folder::open(folder, socket)?, closed });
        staging::clear_all(&node.folder.staging());
        let registry = Arc::new(Registry { node, sandboxes: Mutex::default() });
        for id in registry.strangers(Labels::new()).await? {
            registry.adopt(id).await?;
        }
        let (sender, absence) = watch::channel(None);
        tokio::spawn(registry.node.closed.clone().run_until_cancelled_owned(presence::follow(socket.into(), sender)));
        Ok(Self { registry, absence, _following })
    }

    pub fn facts(&self) -> &Facts {
        &self.registry.node.facts
    }

    /// Why the runtime cannot be reached, while that is so.
    pub fn absence(&self) -> watch::Receiver<Option<String>> {
        self.absence.clone()
    }

    pub fn images(&self) -> CriImages {
        CriImages::new(self.client().clone(), self.registry.node.folder.clone())
    }

    /// Tells the runtime the node's ranges, separated by commas, which it may put into its network's settings.
    pub async fn set_pod_ranges(&self, pod_cidr: String) -> Result<()> {
        let config = Some(RuntimeConfig { network: Some(NetworkConfig { pod_cidr }) });
        self.client().call(&CONFIGURE, UpdateRuntimeConfig { config }).await
    }

    fn client(&self) -> &Client {
        &self.registry.node.client
    }

    fn get(&self, id: &SandboxId) -> Result<Arc<Sandbox>> {
        self.registry.sandboxes.lock().get(id).cloned().ok_or_else(|| Error::NotFound(format!("sandbox {id}")))
    }

    fn holding(&self, id: &ContainerId) -> Result<Arc<Sandbox>> {
        let found = self.registry.sandboxes.lock().values().find(|sandbox| sandbox.holds(id)).cloned();
        found.ok_or_else(|| Error::NotFound(format!("container {id}")))
    }
}

/// Stops and removes every pod that was made with `folder`, and counts them. Containers get `grace` to end.
pub async fn remove_all(folder: &Path, grace: Duration) -> Result<usize> {
    let Some(socket) = socket_in_use(folder) else { return Ok(0) };
    let runtime = Cri::open(&socket, folder).await.map_err(|error| {
        let link = folder.join("socket");
        Error::Failed(format!("{error}. Start the runtime, or remove {} if it is gone for good", link.display()))
    })?;
    let count = coracle_runtime::remove_all_of(&runtime, grace).await?;
    runtime.registry.node.folder.close().map(|()| count)
}

impl Registry {
    /// Our sandboxes with these labels that are not known here.
    async fn strangers(&self, mut labels: Labels) -> Result<Vec<SandboxId>> {
        labels.extend([self.node.folder.owner()]);
        let found =
            self.node.client.call(&LIST_SANDBOXES, ListSandboxes { filter: Some(SandboxFilter { labels }) }).await?;
        let known = self.sandboxes.lock();
        Ok(found.items.into_iter().map(|it| SandboxId(it.id)).filter(|id| !known.contains_key(id)).collect())
    }

    async fn adopt(&self, id: SandboxId) -> Result<()> {
        let sandbox = Sandbox::load(&self.node, id.clone()).await?;
        self.sandboxes.lock().extend(sandbox.map(|sandbox| (id, sandbox)));
        Ok(())
    }

    /// A try that has failed may leave a sandbox, which would hold the name of the next.
    async fn discard_strangers(&self, uid: &str) -> Result<()> {
        for id in self.strangers([("io.kubernetes.pod.uid".into(), uid.into())].into()).await? {
            self.node.discard(&id).await?;
        }
        Ok(())
    }

    async fn add(&self, mut config: SandboxConfig) -> Result<SandboxId> {
        let pod = config.cri.take().unwrap_or_default();
        let (request, cgroup) = (requests::sandbox(&config, *pod, self.node.folder.owner())?, PodCgroup::of(&config)?);
        let (uid, made) = (config.uid.clone(), cgroup.clone());
        self.discard_strangers(&uid).await?;
        let run = async {
            blocking(move || made.create(&config)).await?;
            let id = SandboxId(self.node.client.call(&RUN_SANDBOX, request).await?.id);
            self.adopt(id.clone()).await.map(|()| id)
        };
        let outcome = run.await;
        if outcome.is_err() {
            // The first error is the one to tell, and the next try looks again.
            let _ = self.discard_strangers(&uid).await;
            cgroup.prune();
        }
        outcome
    }

    async fn remove(&self, sandbox: &Sandbox) -> Result<()> {
        sandbox.stop().await?;
        self.node.discard(&sandbox.id).await?;
        let uid = sandbox.status.borrow().config.uid.clone();
        let is_last = {
            let mut all = self.sandboxes.lock();
            all.remove(&sandbox.id);
            all.values().all(|other| other.status.borrow().config.uid != uid)
        };
        if is_last { sandbox.prune_cgroup().await } else { Ok(()) }
    }
}

#[async_trait]
impl Runtime for Cri {
    fn name(&self) -> &str {
        &self.facts().name
    }

    fn sandboxes(&self) -> Vec<SandboxStatus> {
        self.registry.sandboxes.lock().values().map(|sandbox| sandbox.status.borrow().clone()).collect()
    }

    fn watch(&self, sandbox: &SandboxId) -> Result<watch::Receiver<SandboxStatus>> {
        Ok(self.get(sandbox)?.status.subscribe())
    }

    async fn run_sandbox(&self, config: SandboxConfig) -> Result<SandboxId> {
        let registry = self.registry.clone();
        to_the_end(async move { registry.add(config).await }).await
    }

    async fn network_namespace(&self, sandbox: &SandboxId) -> Result<Option<OwnedFd>> {
        self.get(sandbox).map(|_| None)
    }

    fn addresses(&self, sandbox: &SandboxId) -> Option<Vec<IpAddr>> {
        let sandbox = self.get(sandbox).ok().filter(|sandbox| sandbox.is_ready())?;
        let is_on_host = sandbox.status.borrow().config.host_network;
        (!is_on_host).then(|| sandbox.addresses.clone())
    }

    async fn stop_sandbox(&self, sandbox: &SandboxId) -> Result<()> {
        let Ok(sandbox) = self.get(sandbox) else { return Ok(()) };
        to_the_end(async move { sandbox.stop().await }).await
    }

    async fn remove_sandbox(&self, sandbox: &SandboxId) -> Result<()> {
        let (Ok(sandbox), registry) = (self.get(sandbox), self.registry.clone()) else { return Ok(()) };
        to_the_end(async move { registry.remove(&sandbox).await }).await
    }

    async fn run_container(&self, sandbox: &SandboxId, config: ContainerConfig) -> Result<ContainerId> {
        let sandbox = self.get(sandbox)?;
        to_the_end(async move { sandbox.run_container(config).await }).await
    }

    async fn resize(&self, sandbox: &SandboxId, resize: Resize) -> Result<()> {
        let sandbox = self.get(sandbox)?;
        to_the_end(async move { sandbox.resize(resize).await }).await
    }

    async fn stop_container(&self, container: &ContainerId, grace: Duration) -> Result<()> {
        let Ok(sandbox) = self.holding(container) else { return Ok(()) };
        sandbox.stop_container(container, grace).await
    }

    async fn remove_container(&self, container: &ContainerId) -> Result<()> {
        let (Ok(sandbox), id) = (self.holding(container), container.clone()) else { return Ok(()) };
        to_the_end(async move { sandbox.remove_container(&id).await }).await
    }

    async fn usage(&self, sandbox: &SandboxId, detail: Detail) -> Result<SandboxUsage> {
        usage::read(&*self.get(sandbox)?, detail).await
    }

    async fn exec(&self, container: &ContainerId, config: ExecConfig) -> Result<Session> {
        sessions::exec(self.client(), container, config).await
    }

    async fn run_command(
        &self,
        container: &ContainerId,
        command: Vec<String>,
        limit: Option<Duration>,
    ) -> Result<Session> {
        let (client, id) = (self.client().clone(), container.clone());
        match limit {
            // A call that is abandoned may leave its process running.
            Some(_) => to_the_end(async move { sessions::run(&client, &id, command, limit).await }).await,
            None => sessions::run(&client, &id, command, limit).await,
        }
    }

    async fn attach(&self, container: &ContainerId, streams: Streams) -> Result<Session> {
        let record = self.holding(container)?.record(container)?;
        let streams = Streams { stdin: streams.stdin && record.stdin, ..streams };
        sessions::attach(self.client(), container, streams, record.tty).await
    }

    async fn connect(&self, sandbox: &SandboxId, port: u16) -> Result<Box<dyn Connection>> {
        sessions::connect(self.client(), sandbox, port).await
    }
}
