//! The node must have no more volumes of a CSI driver than its CSINode allows.

use super::{Case, Change, Check, Filter, Reason, Stopped, volume_binding, volume_restrictions};

pub const FILTER: Filter = Filter { name: "NodeVolumeLimits", prepare, could_help };

fn prepare<'a>(&Case { pod, volumes, .. }: &Case<'a>) -> Option<Check<'a>> {
    let wanted = Vec::from_iter(pod.footprint.usage.volumes.iter().filter_map(|used| volumes.disk_name(used)));
    if wanted.is_empty() {
        return None;
    }
    Some(Box::new(move |trial, reasons| {
        if volumes.exceeds_limit(&trial.host.offer.name, &trial.used.volumes, &wanted) {
            reasons.push(Reason::Crowded("node(s) exceed max volume count"));
        }
    }))
}

fn could_help(stopped: &Stopped, change: &Change) -> bool {
    matches!(change, Change::Attachments)
        || volume_restrictions::frees_volumes(change)
        || volume_binding::could_help(stopped, change)
}
