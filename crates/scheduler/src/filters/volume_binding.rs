//! The pod's volumes must be reachable from the node, and its other claims must be able to get volumes there.

use super::{Case, Change, Check, Filter, Reason, Stopped};

pub const FILTER: Filter = Filter { name: "VolumeBinding", prepare, could_help };

fn prepare<'a>(case: &Case<'a>) -> Option<Check<'a>> {
    let needs = case.volume_needs()?;
    Some(Box::new(move |trial, reasons| {
        reasons.extend(match &needs {
            Ok(needs) => needs.choose(&trial.host.offer).err().map(Reason::unsuitable),
            Err(obstacle) => Some(Reason::Unsuitable(obstacle.clone().into())),
        });
    }))
}

pub fn could_help(stopped: &Stopped, change: &Change) -> bool {
    match change {
        Change::Claim(claim) => stopped.pod.footprint.usage.volumes.iter().any(|used| used.claim() == Some(claim)),
        change => matches!(change, Change::Volumes) || change.alters_topology(),
    }
}
