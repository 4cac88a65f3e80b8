//! The node must have enough left of everything that the pod requests.

use super::{Case, Change, Check, Filter, Reason, Stopped};

pub const FILTER: Filter = Filter { name: "NodeResourcesFit", prepare, could_help };

fn prepare<'a>(case: &Case<'a>) -> Option<Check<'a>> {
    let requests = &case.pod.footprint.usage.requests;
    Some(Box::new(move |trial, reasons| {
        let (used, allocatable) = (&trial.used.requests, &trial.host.offer.allocatable);
        if requests.fits(used, allocatable) {
            return;
        }
        requests.shortages(used, allocatable).for_each(|short| {
            reasons.push(Reason::Insufficient {
                resource: short.resource,
                even_if_empty: short.requested > short.capacity,
            });
        });
    }))
}

fn could_help(stopped: &Stopped, change: &Change) -> bool {
    stopped.blame.short_of.iter().any(|resource| match change {
        Change::Pod { before: Some(before), after, .. } => {
            before.usage.requests.of(resource) > after.as_ref().map_or(0, |after| after.usage.requests.of(resource))
        }
        _ => change.alters_node(|before, after| after.allocatable.of(resource) > before.allocatable.of(resource)),
    })
}
