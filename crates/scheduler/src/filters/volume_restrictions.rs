//! A `ReadWriteOncePod` claim has one pod in the cluster, and a disk that pods name themselves one writer on a node.

use super::{Case, Change, Check, Filter, Reason, Usage, volume_binding};
use crate::volumes::{Sharing, VolumeUse};

pub const FILTER: Filter = Filter {
    name: "VolumeRestrictions",
    prepare,
    could_help: |stopped, change| frees_volumes(change) || volume_binding::could_help(stopped, change),
};

const IN_USE: &str =
    "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode already in-use by another pod";

fn prepare<'a>(&Case { pod, volumes, cluster, .. }: &Case<'a>) -> Option<Check<'a>> {
    let own = &pod.footprint.usage.volumes;
    let claims = Vec::from_iter(own.iter().filter_map(VolumeUse::claim).filter(|claim| volumes.is_for_one_pod(claim)));
    if claims.is_empty() && own.iter().all(|used| used.claim().is_some()) {
        return None;
    }
    let holds = move |used: &Usage| used.volumes.iter().filter_map(VolumeUse::claim).any(|it| claims.contains(&it));
    let holders = Vec::from_iter(cluster.hosts().iter().filter(|host| holds(&host.used)).map(|host| host.position));
    Some(Box::new(move |trial, reasons| {
        if holders.iter().any(|holder| *holder != trial.host.position) {
            reasons.push(Reason::unsuitable(IN_USE));
        } else if holds(trial.used) {
            reasons.push(Reason::Crowded(IN_USE));
        } else if own.iter().any(|wanted| trial.used.volumes.iter().any(|taken| clash(wanted, taken))) {
            reasons.push(Reason::Crowded("node(s) had no available disk"));
        }
    }))
}

fn clash(one: &VolumeUse, other: &VolumeUse) -> bool {
    let (VolumeUse::Disk { name, sharing }, VolumeUse::Disk { name: other, sharing: theirs }) = (one, other) else {
        return false;
    };
    name == other && [sharing, theirs].contains(&&Sharing::None)
}

pub fn frees_volumes(change: &Change) -> bool {
    matches!(change, Change::Pod { before: Some(gone), after: None, .. } if !gone.usage.volumes.is_empty())
}
