//! Has a node delete the disk of a volume that is released or deleted, if its policy says so.

use coracle_api::core::PersistentVolume;
use coracle_api::{Kind, Object};
use coracle_client::reference_to;
use coracle_rules::storage::disks::{Order, Reply};

use super::errands::Desk;
use crate::plan::{Action, Note, Plan};

/// Keeps a volume until its disk is gone, in whichever order it and its claim are deleted.
pub const FINALIZER: &str = "disk.coracle.dev/data";

/// There is no plan for a volume that lives on, and no desk if its node is gone.
pub fn plan(object: &Object, volume: &PersistentVolume, desk: Option<&Desk>) -> Option<Plan> {
    let (plan, is_deleted) = (Plan::about(reference_to(volume)), volume.metadata.deletion_timestamp.is_some());
    let is_held = volume.metadata.finalizers.iter().any(|it| it == FINALIZER);
    let let_go = is_held.then(|| Action::remove_finalizer(PersistentVolume::RESOURCE, object, FINALIZER));
    if volume.spec.persistent_volume_reclaim_policy != "Delete" {
        return (is_deleted && is_held).then(|| plan.then(let_go));
    }
    if volume.status.phase != "Released" && !(is_deleted && is_held && volume.status.phase != "Bound") {
        return None;
    }
    let failed = |plan, why: &str| Plan { warning: Some(Note::new("VolumeFailedDelete", why)), ..plan };
    Some(match desk.map(|desk| (desk, desk.reply_to(&Order::Delete))) {
        None if is_deleted => plan.then(let_go),
        None => failed(plan, "Its node is gone. If that is for good, delete the volume"),
        Some((desk, Some(Reply::Done(_)))) => {
            plan.then(let_go).then((!is_deleted).then(|| Action::delete(volume))).then(desk.clear())
        }
        Some((_, Some(Reply::Failed(why) | Reply::Infeasible(why)))) => failed(plan, why),
        Some((desk, _)) => plan.then(desk.ask(&Order::Delete)),
    })
}
