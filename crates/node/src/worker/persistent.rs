//! Has the node's volume manager mount a pod's persistent volumes.

use std::collections::BTreeSet;
use std::sync::Arc;

use coracle_api::Object;
use coracle_api::core::{Pod, Volume};
use coracle_volumes::is_persistent;
use futures_util::future::join_all;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::PodContext;
use crate::spec::mounted_volumes;

/// Cancels `mounted` once the containers can start, and goes on for those that are added later. It can be dropped.
pub async fn mount(context: Arc<PodContext>, mut updates: watch::Receiver<Object>, mounted: CancellationToken) {
    let mut done = BTreeSet::new();
    loop {
        Box::pin(mount_new(&context, &mut updates, &mut done)).await;
        mounted.cancel();
        if updates.changed().await.is_err() {
            return;
        }
        context.node.storage.pod_changed(context.uid());
    }
}

async fn mount_new(context: &PodContext, updates: &mut watch::Receiver<Object>, done: &mut BTreeSet<String>) {
    let Ok(pod) = updates.borrow_and_update().decode::<Pod>() else { return };
    let is_new = |volume: &&Volume| is_persistent(volume) && done.insert(volume.name.clone());
    let new = Vec::from_iter(mounted_volumes(&pod).filter(is_new));
    let places = join_all(Vec::from_iter(new.iter().map(|volume| context.node.storage.mount(&pod, volume)))).await;
    for (volume, place) in new.into_iter().zip(places) {
        place.into_iter().for_each(|place| context.storage.adopt(volume, place));
    }
}
