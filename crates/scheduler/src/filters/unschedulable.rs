//! A cordoned node takes only pods that tolerate that, whether or not it carries the taint yet.

use std::sync::LazyLock;

use coracle_api::core::Taint;
use coracle_rules::tolerates;

use super::{Demands, Host, Reason};

static CORDON: LazyLock<Taint> = LazyLock::new(|| Taint {
    key: "node.kubernetes.io/unschedulable".into(),
    effect: "NoSchedule".into(),
    ..Taint::default()
});

pub fn check<'a>(pod: &'a Demands, host: &'a Host, reasons: &mut Vec<Reason<'a>>) {
    if host.offer.unschedulable && !pod.tolerations.iter().any(|toleration| tolerates(toleration, &CORDON)) {
        reasons.push(Reason::Phrase("node(s) were unschedulable"));
    }
}
