//! Has nodes take and delete the snapshots behind the VolumeSnapshotContents of the built-in driver.
//!
//! It works the same under Coracle's snapshot controller and under the external one.

use coracle_api::ApiError;
use coracle_client::{Cache, Key};
use coracle_rules::storage::DISK_DRIVER;
use coracle_rules::storage::disks::{Handle, Order, Reply};
use jiff::Timestamp;
use serde_json::json;

use super::errands::{Desk, Keepers};
use crate::executor::{Controller, Executor};
use crate::plan::{Action, Plan};
use crate::snapshots::{BEING_DELETED, CONTENT_FINALIZER, CONTENTS, Record, Snapshots};

const PREFIX: &str = "snapshot-";
const MAY_CHANGE_MODE: &str = "snapshot.storage.kubernetes.io/allow-volume-mode-change";

pub fn is_snapshot(disk: &str) -> bool {
    disk.starts_with(PREFIX)
}

/// Where the content's data is or will be. It never names a volume's disk, which its deletion would take along.
fn handle(content: &Record) -> Option<Handle> {
    let given = content.text("/status/snapshotHandle").or(content.text("/spec/source/snapshotHandle"));
    let own = || {
        let node = Handle::parse(content.text("/spec/source/volumeHandle")?)?.node;
        Some(Handle { node, disk: format!("{PREFIX}{}", content.object.meta().uid()) })
    };
    given.map_or_else(own, Handle::parse).filter(|handle| is_own(content) && is_snapshot(&handle.disk))
}

fn is_own(content: &Record) -> bool {
    content.text("/spec/driver") == Some(DISK_DRIVER)
}

/// The disk to restore from, and whether a claim must be for a raw device, if its mode is bound.
pub fn origin(content: &Record) -> Result<(Handle, Option<bool>), String> {
    let handle = handle(content).ok_or_else(|| format!("the snapshot was not taken by {DISK_DRIVER}"))?;
    let mode = content.text("/spec/sourceVolumeMode");
    let mode = mode.filter(|_| content.object.meta().annotation(MAY_CHANGE_MODE) != Some("true"));
    Ok((handle, mode.map(|mode| mode == "Block")))
}

pub async fn run(executor: Executor, all: Snapshots, keepers: Keepers) {
    let queue = crate::queue_of(&all.contents);
    let by_disk = all.contents.index(|it| [None, handle(&Record::of(&it.object)).map(|handle| handle.disk)]);
    let woken = queue.clone();
    keepers.on_change(move |disk| by_disk.get(&disk.map(Into::into)).iter().for_each(|it| woken.add(it.key.clone())));
    all.contents.synced().await;
    executor.run(Snapshotter { contents: all.contents, keepers }, queue).await;
}

struct Snapshotter {
    contents: Cache<()>,
    keepers: Keepers,
}

impl Controller for Snapshotter {
    type Key = Key;

    async fn plan(&self, key: &Key) -> Result<Plan, ApiError> {
        let content = self.contents.get(key).map(|it| Record::of(&it.object));
        let Some(content) = content.filter(is_own) else { return Ok(Plan::default()) };
        let desk = handle(&content).and_then(|handle| self.keepers.desk(&handle.node, &handle.disk));
        Ok(plan(&content, desk.as_ref(), Timestamp::now()))
    }
}

pub fn plan(content: &Record, desk: Option<&Desk>, now: Timestamp) -> Plan {
    let (plan, meta) = (Plan::default(), content.object.meta());
    let is_released = meta.annotation(BEING_DELETED).is_some() || content.text("/spec/volumeSnapshotRef/uid").is_none();
    if content.is_deleted() && is_released {
        return delete(content, desk);
    }
    let Some(desk) = desk else {
        let why = "its handle names no snapshot or volume on a node that keeps disks";
        return plan.then(if content.is_ready() { None } else { content.fail(CONTENTS, why, now) });
    };
    if content.is_ready() {
        return plan.then(desk.clear());
    }
    // One that an administrator has named is copied onto itself, which only finds out whether it is there.
    let source =
        content.text("/spec/source/volumeHandle").and_then(Handle::parse).map_or(desk.disk.clone(), |it| it.disk);
    let is_block = content.text("/spec/sourceVolumeMode") == Some("Block");
    let order = Order::Create { bytes: 0, is_block, source: Some(source) };
    match desk.reply_to(&order) {
        Some(Reply::Done(size)) => {
            let handle = Handle { node: desk.node.clone(), disk: desk.disk.clone() }.to_string();
            let taken = i64::try_from(now.as_nanosecond()).unwrap_or_default();
            let status = json!({"snapshotHandle": handle, "readyToUse": true, "restoreSize": size, "creationTime": taken, "error": null});
            plan.then(content.set_status(CONTENTS, status)).then(desk.clear())
        }
        Some(Reply::Failed(why) | Reply::Infeasible(why)) => {
            plan.then(content.fail(CONTENTS, &format!("On {}: {why}", desk.node), now))
        }
        // The finalizer comes first, so that no disk is made that nothing would delete.
        _ => plan.then(desk.ask(&order).filter(|_| content.has_finalizer(CONTENT_FINALIZER))),
    }
}

fn delete(content: &Record, desk: Option<&Desk>) -> Plan {
    let let_go = || Action::remove_finalizer(CONTENTS, &content.object, CONTENT_FINALIZER);
    let is_unfinished = !content.is_ready() && content.text("/spec/source/snapshotHandle").is_none();
    let is_disposable = content.text("/spec/deletionPolicy") == Some("Delete") || is_unfinished;
    match desk {
        _ if !content.has_finalizer(CONTENT_FINALIZER) => Plan::default(),
        Some(desk) if is_disposable && !matches!(desk.reply_to(&Order::Delete), Some(Reply::Done(_))) => {
            Plan::default().then(desk.ask(&Order::Delete))
        }
        _ => Plan::default().then([let_go()]).then(desk.and_then(Desk::clear)),
    }
}
