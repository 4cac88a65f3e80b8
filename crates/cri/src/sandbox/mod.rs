//! One sandbox in the runtime, and its status as the node sees it.

mod containers;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use coracle_runtime::shared::PodCgroup;
use coracle_runtime::{ContainerId, CriSandbox, Error, Resize, Result, SandboxId, SandboxState, SandboxStatus};
use parking_lot::Mutex;
use tokio::sync::{RwLock, watch};
use tokio_util::sync::CancellationToken;

use crate::client::{Client, REMOVE_SANDBOX, SANDBOX_STATUS, STOP_SANDBOX, UPDATE_RESOURCES};
use crate::exits::Waiter;
use crate::messages::{Id, Labels, RunSandbox, SANDBOX_READY, UpdateResources};
use crate::records::{self, ContainerRecord, Folder, SandboxRecord, Sizes};
use crate::{Facts, blocking, requests};

/// What all sandboxes share.
pub struct Node {
    pub client: Client,
    pub facts: Facts,
    pub folder: Folder,
    /// Ends the tasks that follow them.
    pub closed: CancellationToken,
}

impl Node {
    /// Stops and removes a sandbox, whether or not it is known here.
    pub async fn discard(&self, id: &SandboxId) -> Result<()> {
        self.client.find(&STOP_SANDBOX, Id::of(id)).await?;
        self.client.find(&REMOVE_SANDBOX, Id::of(id)).await?;
        records::remove(&self.folder.sizes(id))
    }
}

pub struct Sandbox {
    pub id: SandboxId,
    pub node: Arc<Node>,
    pub status: watch::Sender<SandboxStatus>,
    pub addresses: Vec<IpAddr>,
    pub cgroup: PodCgroup,
    /// CRI wants it again with each container.
    request: RunSandbox,
    records: Mutex<BTreeMap<ContainerId, ContainerRecord>>,
    /// Starts share it and a stop has it alone, so that no container appears in a sandbox that has stopped.
    turn: RwLock<()>,
    stopped: CancellationToken,
}

impl Sandbox {
    /// Reads a sandbox from the runtime and follows it from then on. Gives nothing if it is gone.
    pub async fn load(node: &Arc<Node>, id: SandboxId) -> Result<Option<Arc<Self>>> {
        let report = node.client.find(&SANDBOX_STATUS, Id::of(&id)).await?;
        let Some(found) = report.and_then(|report| report.status) else { return Ok(None) };
        let SandboxRecord { config, log_folder, has_privileged_container } =
            records::from_annotations(&found.annotations).ok_or_else(|| {
                Error::Failed(format!("cannot read the record of the sandbox {id}; remove it with crictl"))
            })?;
        let (handler, labels, annotations) = (found.handler, found.labels, found.annotations);
        let pod = CriSandbox { handler, has_privileged_container, log_folder, labels, annotations };
        let network = found.network.unwrap_or_default();
        let addresses = [network.ip].into_iter().chain(network.additional_ips.into_iter().map(|it| it.ip));
        let (created_at, state) = (records::time(found.created_at), SandboxState::Ready);
        let sandbox = Arc::new(Self {
            id: id.clone(),
            node: node.clone(),
            addresses: addresses.filter_map(|address| address.parse().ok()).collect(),
            cgroup: PodCgroup::of(&config)?,
            request: requests::sandbox(&config, pod, node.folder.owner())?,
            status: watch::Sender::new(SandboxStatus { id, config, created_at, state, containers: Vec::new() }),
            records: Mutex::default(),
            turn: RwLock::default(),
            stopped: node.closed.child_token(),
        });
        sandbox.adopt_containers().await?;
        sandbox.recall_sizes()?;
        if found.state != SANDBOX_READY && sandbox.running().is_empty() {
            sandbox.show_stopped();
        } else {
            tokio::spawn(sandbox.stopped.clone().run_until_cancelled_owned(sandbox.clone().follow()));
        }
        Ok(Some(sandbox))
    }

    pub fn running(&self) -> Vec<ContainerId> {
        self.status.borrow().containers.iter().filter(|it| it.exit.is_none()).map(|it| it.id.clone()).collect()
    }

    pub fn is_ready(&self) -> bool {
        self.status.borrow().state == SandboxState::Ready
    }

    /// A sandbox that has lost its own process may still have containers and an address, which a stop takes away.
    async fn follow(self: Arc<Self>) {
        let mut waiter = Waiter::new(&self.id.0);
        loop {
            let info = match self.node.client.find(&SANDBOX_STATUS, Id::verbose(&self.id)).await {
                Ok(Some(report)) if report.status.as_ref().is_some_and(|it| it.state == SANDBOX_READY) => {
                    Ok(report.info)
                }
                Ok(_) => self.stop().await.map(|()| Labels::new()),
                Err(error) => Err(error),
            };
            let info = info.inspect_err(|error| tracing::debug!(%error, "cannot follow a sandbox"));
            waiter.wait(info.unwrap_or_default()).await;
        }
    }

    pub async fn stop(&self) -> Result<()> {
        let _turn = self.turn.write().await;
        self.node.client.find(&STOP_SANDBOX, Id::of(&self.id)).await?;
        for id in self.running() {
            self.expect_end(&id).await?;
        }
        // Once it shows as stopped, the cgroup may belong to the pod's next sandbox.
        if self.is_ready() {
            self.prune_cgroup().await?;
            self.show_stopped();
        }
        Ok(())
    }

    pub async fn prune_cgroup(&self) -> Result<()> {
        let cgroup = self.cgroup.clone();
        blocking(move || {
            cgroup.prune();
            Ok(())
        })
        .await
    }

    fn show_stopped(&self) {
        self.status.send_modify(|status| status.state = SandboxState::Stopped);
        self.stopped.cancel();
    }

    pub async fn resize(&self, resize: Resize) -> Result<()> {
        let _turn = self.turn.read().await;
        let mut status = self.status.borrow().clone();
        let (cgroup, old, wanted) = (self.cgroup.clone(), status.config.resources, resize.clone());
        blocking(move || cgroup.begin_resize(&old, &wanted)).await?;
        for container in &resize.containers {
            let linux = Some(requests::resources(&container.resources, self.record(&container.id)?.oom_score_adj));
            self.node.client.call(&UPDATE_RESOURCES, UpdateResources { id: container.id.to_string(), linux }).await?;
        }
        status.apply(resize.clone());
        let labels = status.containers.into_iter().map(|container| (container.id, container.labels)).collect();
        let (cgroup, path, wanted) = (self.cgroup.clone(), self.node.folder.sizes(&self.id), resize.clone());
        blocking(move || {
            cgroup.finish_resize(&wanted).and_then(|()| records::save(&path, &Sizes { pod: wanted.pod, labels }))
        })
        .await?;
        self.status.send_modify(|status| status.apply(resize));
        Ok(())
    }

    fn recall_sizes(&self) -> Result<()> {
        if let Some(Sizes { pod, mut labels }) = records::load(&self.node.folder.sizes(&self.id))? {
            self.status.send_modify(|status| {
                status.config.resources = pod;
                status.containers.iter_mut().for_each(|it| it.labels.extend(labels.remove(&it.id).unwrap_or_default()));
            });
        }
        Ok(())
    }
}
