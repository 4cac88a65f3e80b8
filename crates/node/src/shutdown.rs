//! Stops the pods when the host shuts down: the ordinary ones first, then the critical ones that they may need to the end.
//!
//! Workers stop the containers as for a deletion, and start none. The pods stay in the API and return with the host.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use coracle_api::core::Pod;
use coracle_runtime::SandboxStatus;
use futures_util::future::join_all;
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

use crate::api::Pods;
use crate::context::{Context, SERVER_PATIENCE, blocking};
use crate::critical::is_critical;
use crate::platform::HostStorage;
use crate::pods::PodCache;
use crate::{cleanup, eviction, registration, teardown};

/// What killing and unmounting may take, each time, before the shutdown goes on without them.
const SLACK: Duration = Duration::from_secs(5);

/// The most that a shutdown waits for pods, whatever their own grace periods.
#[derive(Clone, Copy, Debug, Default)]
pub struct ShutdownPolicy {
    /// With none, pods are left to the host.
    pub grace: Duration,
    /// The part of it that is kept for critical pods.
    pub critical_grace: Duration,
}

/// The two ways in which the program ends.
#[derive(Clone, Default)]
pub struct Stopper {
    /// Every part returns at once, and pods keep running.
    pub now: CancellationToken,
    host: CancellationToken,
    nodes: TaskTracker,
}

impl Stopper {
    /// Lets the node stop its pods while all other parts still serve them, and then stops those.
    pub async fn with_host(&self) {
        self.host.cancel();
        self.nodes.close();
        self.nodes.wait().await;
        self.now.cancel();
    }

    /// [`Self::with_host`] waits until this is dropped.
    pub(crate) fn delay(&self) -> TaskTrackerToken {
        self.nodes.token()
    }

    /// For a node that is not running yet. It gets the time in which it would begin to, even without a server.
    pub(crate) async fn give_up_starting(&self) {
        let host = async {
            self.host.cancelled().await;
            tokio::time::sleep(2 * SERVER_PATIENCE).await;
        };
        self.now.run_until_cancelled(host).await;
    }
}

/// By when the containers of each class of pod must have ended, once its turn has come.
#[derive(Clone, Copy, Default)]
pub struct Halts {
    ordinary: Option<SystemTime>,
    critical: Option<SystemTime>,
}

impl Halts {
    pub fn has_begun(&self) -> bool {
        self.ordinary.is_some()
    }

    pub fn deadline_of(&self, pod: &Pod) -> Option<SystemTime> {
        if is_critical(pod) { self.critical } else { self.ordinary }
    }
}

/// Returns once the host shuts down and the pods have stopped or had their time. Workers must run beside it.
pub async fn stop_pods(stopper: &Stopper, node: &Context, pods: &PodCache) {
    let ShutdownPolicy { grace, critical_grace } = node.config.settings.shutdown;
    stopper.host.cancelled().await;
    if grace.is_zero() {
        stopper.now.cancel();
        return std::future::pending().await;
    }
    tracing::info!("the host is shutting down, so the pods are stopped");
    _ = tokio::time::timeout_at(node.server_due, pods.synced()).await;

    let ordinary_grace = grace.saturating_sub(critical_grace);
    node.halts.send_modify(|halts| halts.ordinary = Some(SystemTime::now() + ordinary_grace));
    await_class(node, pods, false, ordinary_grace).await;
    node.halts.send_modify(|halts| halts.critical = Some(SystemTime::now() + critical_grace));
    await_class(node, pods, true, critical_grace).await;
    _ = timeout(SERVER_PATIENCE, async { tokio::join!(reported(pods), registration::reported_unready(node)) }).await;
}

async fn await_class(node: &Context, pods: &PodCache, critical: bool, grace: Duration) {
    let classes = Vec::from_iter(pods.list().into_iter().map(|pod| (is_critical(&pod), pod.metadata.uid)));
    let class_of = |uid: &str| classes.iter().find(|(_, known)| known == uid).map(|(class, _)| *class);
    let mut uids = Vec::from_iter(node.runtime.sandboxes().into_iter().map(|sandbox| sandbox.config.uid));
    uids.retain(|uid| class_of(uid).unwrap_or(false) == critical);
    uids.sort();
    uids.dedup();
    let halt = async |uid: &String| {
        let stopped = async {
            // Without a server the node knows nothing of a pod that it has adopted, so that has no worker.
            if class_of(uid).is_none() {
                let containers = Vec::from_iter(node.sandboxes_of(uid).into_iter().flat_map(|it| it.containers));
                join_all(containers.iter().map(|container| node.runtime.stop_container(&container.id, grace))).await;
            }
            eviction::stopped(node, uid).await;
            cleanup::halt_pod(node, uid).await
        };
        match timeout(grace + SLACK, stopped).await {
            Ok(Ok(())) => {}
            Ok(Err(error)) => tracing::warn!(%error, pod = uid, "cannot free what a pod holds"),
            Err(_) => tracing::warn!(pod = uid, "a pod has not stopped in time"),
        }
    };
    join_all(uids.iter().map(halt)).await;
}

/// Returns once the API shows no running container on this node.
async fn reported(pods: &PodCache) {
    let (changed, mut changes) = watch::channel(());
    pods.on_change(move |_| changed.send_replace(()));
    let runs = |pod: &Pod| {
        let mut all = pod.status.init_container_statuses.iter().chain(&pod.status.container_statuses);
        all.any(|container| container.state.running.is_some())
    };
    while pods.list().iter().any(runs) {
        _ = changes.changed().await;
    }
}

/// Kills and unmounts whatever has not gone in order. Nothing else may work on the volumes any more.
pub async fn sweep(node: &Context, storage: Arc<HostStorage>) {
    let stop = async |sandbox: SandboxStatus| node.runtime.stop_sandbox(&sandbox.id).await;
    _ = timeout(SLACK, join_all(node.runtime.sandboxes().into_iter().map(stop))).await;
    // On a thread that can be left behind, since a file server that is gone blocks whoever touches its mount.
    let data_dir = node.config.data_dir.clone();
    let unmount = move || Handle::current().block_on(teardown::unmount_volumes(&data_dir, storage.disks.clone()));
    match timeout(SLACK, blocking(unmount)).await {
        Ok(Ok(())) => tracing::info!("the pods are stopped and their volumes unmounted"),
        Ok(Err(error)) => tracing::warn!(%error, "cannot unmount every volume"),
        Err(_) => tracing::warn!("a volume does not let itself be unmounted, and is left to the host"),
    }
}
