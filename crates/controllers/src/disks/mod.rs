//! The control plane's half of the built-in storage class. Nodes do the work, on the orders in `errands`.
//!
//! It stands where a CSI driver has its sidecars: `provision` and `reclaim` for the provisioner, `resize` for the
//! resizer and `snapshotter` for the snapshotter. `furnish` makes the classes.

mod errands;
mod furnish;
mod provision;
mod reclaim;
mod resize;
mod snapshotter;
#[cfg(test)]
mod tests;
mod volumes;

use coracle_api::apiextensions::CustomResourceDefinition;
use coracle_client::{Cache, Selection, WorkQueue};
use coracle_kinds::apiextensions::conditions::is_established;
use coracle_rules::storage::disks::SNAPSHOT_GROUP;
use tokio::sync::watch;

use self::errands::Keepers;
use crate::executor::Executor;
use crate::snapshots::{self, Snapshots};

/// Nothing is made before a node is there that keeps disks.
pub async fn run(executor: Executor) {
    let keepers = Keepers::new(&executor.informers);
    crate::first_entry(&keepers.nodes).await;
    keepers.nodes.synced().await;
    let named = |name| Executor::new(name, executor.client.clone(), executor.informers.clone());
    let definitions = executor.informers.cache(Selection::all(), |it: &CustomResourceDefinition| {
        (it.spec.group == SNAPSHOT_GROUP).then(|| is_established(it) && it.metadata.deletion_timestamp.is_none())
    });
    let (volumes, queue) = (volumes::Volumes::new(&executor, keepers.clone()), WorkQueue::default());
    let wake_copies = volumes.follow(&queue);
    let serve_snapshots = async || {
        let all = Snapshots::new(&executor.informers);
        let wake_copies = wake_copies.clone();
        all.snapshots.on_change(move |_, new| new.iter().for_each(|snapshot| wake_copies(&snapshot.key)));
        all.first_use().await;
        tokio::join!(
            snapshots::run(named("snapshot-controller"), all.clone()),
            snapshotter::run(named("disk-snapshotter"), all, keepers.clone())
        );
    };
    let while_defined = async {
        let mut changes = changes_of(&definitions);
        loop {
            until(&mut changes, || snapshots::is_served(&definitions)).await;
            tokio::select! {
                () = until(&mut changes, || !snapshots::is_served(&definitions)) => {}
                () = serve_snapshots() => {}
            }
        }
    };
    let provide = async {
        volumes.synced().await;
        named("disk-controller").run(volumes, queue).await;
    };
    tokio::join!(furnish::run(named("disk-class-controller"), definitions.clone()), provide, while_defined);
}

fn changes_of(cache: &Cache<bool>) -> watch::Receiver<()> {
    let (sender, changes) = watch::channel(());
    cache.on_change(move |_, _| sender.send_replace(()));
    changes
}

async fn until(changes: &mut watch::Receiver<()>, holds: impl Fn() -> bool) {
    while !holds() && changes.changed().await.is_ok() {}
}
