//! The node's side of its agreement with the attach and detach controller: a volume is in `volumesInUse` from before
//! it is staged until after it is unstaged, and is staged only while it is attached.

use std::collections::BTreeSet;
use std::time::Duration;

use coracle_api::core::Node;
use coracle_api::storage::VolumeAttachment;
use coracle_api::{ApiError, Object};
use coracle_client::Key;
use coracle_rules::storage::{attachment_name, unique_name};

use super::state::VolumeId;
use super::{Failure, Manager, RETRY};
use crate::Properties;

/// How long attaching may take before the pod gets an event.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct InUse {
    pub wanted: BTreeSet<String>,
    /// Those that the API is known to show, and that no write in flight can take away.
    pub reported: BTreeSet<String>,
}

impl Manager {
    fn node_object(&self) -> Option<Object> {
        self.node.get(&Key::new("", &self.node_name)).map(|entry| entry.object.clone())
    }

    pub(super) fn own_node(&self) -> Option<Node> {
        self.node_object()?.decode().ok()
    }

    /// Waits for the Node, and gives its uid.
    pub(super) async fn node_exists(&self) -> String {
        let mut news = self.news.subscribe();
        loop {
            if let Some(node) = self.node_object() {
                return node.meta().uid().into();
            }
            let _ = news.changed().await;
        }
    }

    pub(super) fn set_in_use(&self, id: &VolumeId, is_in_use: bool) {
        let name = unique_name(&id.driver, &id.handle);
        self.in_use.send_if_modified(|in_use| {
            if is_in_use {
                return in_use.wanted.insert(name);
            }
            in_use.reported.remove(&name);
            in_use.wanted.remove(&name)
        });
    }

    /// What the driver's controller said when it attached the volume to this node.
    pub(super) async fn attachment(&self, id: &VolumeId) -> Result<Properties, Failure> {
        let name = unique_name(&id.driver, &id.handle);
        let not_yet = |cause: &str| Err(Failure::awaiting(cause.into(), PATIENCE));
        self.change(id, |volume| volume.needs_attachment = true);
        self.set_in_use(id, true);
        if !self.in_use.borrow().reported.contains(&name) {
            return not_yet("the node has not been able to report that it uses the volume");
        }
        if !self.own_node().is_some_and(|node| node.status.volumes_attached.iter().any(|it| it.name == name)) {
            return not_yet("the volume is not attached to the node yet");
        }
        let name = attachment_name(&id.driver, &id.handle, &self.node_name);
        let found = self.client.api::<VolumeAttachment>("").get(&name).await;
        let found = found.map_err(|error| format!("cannot read VolumeAttachment {name}: {error}"))?;
        if !found.status.attached || found.metadata.deletion_timestamp.is_some() {
            return not_yet("the volume is being attached or detached");
        }
        Ok(found.status.attachment_metadata)
    }

    /// Keeps `volumesInUse` right, whatever fails and whoever else writes to it. Never returns.
    pub(super) async fn report_in_use(&self) {
        let (mut news, mut wishes, mut failures) = (self.news.subscribe(), self.in_use.subscribe(), 0);
        loop {
            self.node_exists().await;
            news.mark_unchanged();
            let (wanted, is_reported) = {
                let in_use = wishes.borrow_and_update();
                (Vec::from_iter(in_use.wanted.iter().cloned()), in_use.wanted == in_use.reported)
            };
            let is_right = is_reported && self.own_node().is_some_and(|node| node.status.volumes_in_use == wanted);
            if !is_right && let Err(error) = self.write_in_use(wanted).await {
                tracing::warn!(%error, "cannot report the volumes in use");
                tokio::time::sleep(RETRY.delay(failures).min(PATIENCE)).await;
                failures += 1;
                continue;
            }
            failures = 0;
            tokio::select! {
                _ = news.changed() => {}
                _ = wishes.changed() => {}
            }
        }
    }

    async fn write_in_use(&self, wanted: Vec<String>) -> Result<(), ApiError> {
        let nodes = self.client.api::<Node>("");
        let written =
            nodes.modify_status(&self.node_name, |node| node.status.volumes_in_use.clone_from(&wanted)).await?;
        if written.decode::<Node>()?.status.volumes_in_use != wanted {
            return Err(ApiError::internal("the server changed the list"));
        }
        // Whatever reads `volumesAttached` from now on must not see an older one.
        self.node.caught_up(written.revision()).await;
        self.in_use.send_modify(|in_use| {
            in_use.reported = wanted.into_iter().filter(|name| in_use.wanted.contains(name)).collect();
        });
        self.news.send_replace(());
        Ok(())
    }

    /// Gives each new Node its CSINode and its drivers' labels. Never returns.
    pub(super) async fn follow_node(&self) {
        let (mut news, mut known, mut failures) = (self.news.subscribe(), String::new(), 0);
        loop {
            let uid = self.node_exists().await;
            if uid == known {
                let _ = news.changed().await;
            } else if let Err(error) = self.advertise_all().await {
                tracing::warn!(%error, "cannot report the node's CSI drivers");
                tokio::time::sleep(RETRY.delay(failures)).await;
                failures += 1;
            } else {
                (known, failures) = (uid, 0);
            }
        }
    }
}
