//! A pod must tolerate every taint of the node that is more than a preference.

use coracle_rules::untolerated;

use super::{Demands, Host, Reason};

pub fn check<'a>(pod: &'a Demands, host: &'a Host, reasons: &mut Vec<Reason<'a>>) {
    // The taint is not named, because a pod's owner may have no right to read nodes.
    if untolerated(&host.offer.taints, &["NoSchedule", "NoExecute"], &pod.tolerations).next().is_some() {
        reasons.push(Reason::Phrase("node(s) had untolerated taint(s)"));
    }
}
