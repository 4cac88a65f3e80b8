//! The pod's allocated claims must be usable from the node, and the node must have devices for the others.

use super::{Case, Change, Check, Filter, Reason};

pub const FILTER: Filter = Filter {
    name: "DynamicResources",
    prepare,
    could_help: |_, change| matches!(change, Change::Devices) || change.alters_topology(),
};

fn prepare<'a>(case: &Case<'a>) -> Option<Check<'a>> {
    if case.pod.claims.is_empty() {
        return None;
    }
    let wants = case.devices.wants(case);
    Some(Box::new(move |trial, reasons| {
        let obstacle = match &wants {
            Ok(wants) => wants.allocate(&trial.host.offer).err(),
            Err(obstacle) => Some(obstacle.clone().into()),
        };
        reasons.extend(obstacle.map(Reason::Unsuitable));
    }))
}
