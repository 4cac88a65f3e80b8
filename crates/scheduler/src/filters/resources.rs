//! The node must have enough left of everything that the pod requests.

use super::{Demands, Host, Reason};

pub fn check<'a>(pod: &'a Demands, host: &'a Host, reasons: &mut Vec<Reason<'a>>) {
    pod.footprint.requests.shortages(&host.used.requests, &host.offer.allocatable).for_each(|shortage| {
        reasons.push(match shortage.resource {
            "pods" => Reason::Phrase("Too many pods"),
            resource => Reason::Insufficient(resource),
        });
    });
}
