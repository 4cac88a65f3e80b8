//! The node's name and labels must satisfy the pod's node selector and required node affinity.

use super::{Demands, Host, Reason};

pub fn check<'a>(pod: &'a Demands, host: &'a Host, reasons: &mut Vec<Reason<'a>>) {
    if !pod.nodes.matches(&host.offer.name, &host.offer.labels) {
        reasons.push(Reason::Phrase("node(s) didn't match Pod's node affinity/selector"));
    }
}
