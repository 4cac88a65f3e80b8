//! A node copies and deletes its disks as the annotations of its Node say. Many may annotate a Node, so giving such an
//! order takes the right to delete volumes. So does replying in the node's place.

use coracle_api::{
    AnyKind, ApiError, Kind,
    core::{Node, PersistentVolume},
};
use coracle_rules::storage::disks::errands;

use super::Change;
use crate::{
    access::{Attributes, node::node_of},
    pipeline::Call,
};

impl Call<'_> {
    /// It is no [`Plugin`](super::Plugin) because an authorizer may have to be waited for.
    pub(super) async fn require_right_over_disks(
        &self,
        change: Change<'_>,
        object: &dyn AnyKind,
    ) -> Result<(), ApiError> {
        let Some(new) = object.downcast_ref::<Node>().filter(|_| !matches!(change, Change::Delete(_))) else {
            return Ok(());
        };
        let is_the_node = node_of(&self.caller.user) == Some(&new.metadata.name);
        let Some(disk) = affected_disk(change.old(), new, is_the_node) else { return Ok(()) };
        let wanted = Attributes::on("delete", PersistentVolume::RESOURCE, "", "");
        if Box::pin(self.pipeline.decide(&self.caller.user, &wanted)).await.allows() {
            return Ok(());
        }
        let cause = format!("only those who may delete persistentvolumes may give orders about the disk {disk}");
        Err(self.forbid_unless_stale(change, object, cause))
    }
}

/// Taking an order or a reply away is harmless, since each is given again.
fn affected_disk(old: Option<&Node>, new: &Node, may_reply: bool) -> Option<String> {
    let before = old.map(|old| errands(&old.metadata.annotations)).unwrap_or_default();
    errands(&new.metadata.annotations).into_iter().find_map(|(disk, now)| {
        let before = before.get(&disk).cloned().unwrap_or_default();
        let orders = now.order.is_some() && now.order != before.order;
        let replies = now.reply.is_some() && now.reply != before.reply;
        (orders || replies && !may_reply).then_some(disk)
    })
}
