//! Gives back what a pod held. Every function can be repeated, and finds what it removes from the pod's uid alone.

use std::sync::Arc;
use std::time::Duration;

use coracle_client::Backoff;
use futures_util::future::try_join_all;

use crate::Error;
use crate::context::{Context, blocking};
use crate::lifecycle::LEAST_GRACE;
use crate::platform::{Images, Storage};

const RETRY: Backoff = Backoff { first: Duration::from_secs(1), longest: Duration::from_secs(300) };

/// For a pod that has ended. What its status and its logs are read from stays.
pub async fn release_pod(node: &Context, uid: &str) -> Result<(), Error> {
    for sandbox in node.sandboxes_of(uid) {
        node.runtime.stop_sandbox(&sandbox.id).await?;
    }
    node.network.detach(uid).await?;
    release_devices(node, uid).await?;
    node.storage.unmount(uid).await?;
    let storage = node.storage.of(uid)?;
    blocking(move || storage.release()).await
}

/// For a pod that is to return after a reboot. It keeps its devices and its own volumes.
pub async fn halt_pod(node: &Context, uid: &str) -> Result<(), Error> {
    for sandbox in node.sandboxes_of(uid) {
        node.runtime.stop_sandbox(&sandbox.id).await?;
    }
    let (unmounted, detached) = tokio::join!(node.storage.unmount(uid), node.network.detach(uid));
    unmounted.and(detached)
}

/// For a pod that is gone from the API. Tries until nothing is left.
pub async fn remove_pod(node: Arc<Context>, uid: String) {
    let mut failures = 0;
    while let Err(error) = try_remove_pod(&node, &uid).await {
        tracing::warn!(%error, pod = uid, "cannot clean up after a pod");
        tokio::time::sleep(RETRY.delay(failures)).await;
        failures += 1;
    }
    node.probe_counts.forget(&uid);
    node.evictions.forget(&uid);
    node.evictions.pod_changed.notify_one();
    node.static_pods.cleared(&uid);
}

async fn release_devices(node: &Context, uid: &str) -> Result<(), Error> {
    if let Some(devices) = &node.devices { devices.release(uid).await } else { Ok(()) }
}

async fn try_remove_pod(node: &Context, uid: &str) -> Result<(), Error> {
    for sandbox in node.sandboxes_of(uid) {
        let running = sandbox.containers.iter().filter(|container| container.exit.is_none());
        try_join_all(running.map(|container| node.runtime.stop_container(&container.id, LEAST_GRACE))).await?;
        node.runtime.remove_sandbox(&sandbox.id).await?;
    }
    node.network.detach(uid).await?;
    release_devices(node, uid).await?;
    node.storage.unmount(uid).await?;
    let (storage, images, uid) = (node.storage.clone(), node.images.clone(), uid.to_owned());
    blocking(move || remove_files(&*storage, &*images, &uid)).await
}

/// The pod's folder goes last, because it is how a later run finds that something is left.
pub fn remove_files(storage: &dyn Storage, images: &dyn Images, uid: &str) -> Result<(), Error> {
    images.release(uid)?;
    storage.of(uid)?.remove()
}
