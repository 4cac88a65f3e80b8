//! A cordoned node takes only pods that tolerate that, whether or not it carries the taint yet.

use std::sync::LazyLock;

use coracle_api::core::Taint;
use coracle_rules::tolerates;

use super::{Case, Check, Filter, Reason};

pub const FILTER: Filter = Filter {
    name: "NodeUnschedulable",
    prepare,
    could_help: |_, change| change.alters_node(|before, after| before.unschedulable && !after.unschedulable),
};

static CORDON: LazyLock<Taint> = LazyLock::new(|| Taint {
    key: "node.kubernetes.io/unschedulable".into(),
    effect: "NoSchedule".into(),
    ..Taint::default()
});

fn prepare<'a>(case: &Case<'a>) -> Option<Check<'a>> {
    if case.pod.tolerations.iter().any(|toleration| tolerates(toleration, &CORDON)) {
        return None;
    }
    Some(Box::new(|trial, reasons| {
        if trial.host.offer.unschedulable {
            reasons.push(Reason::unsuitable("node(s) were unschedulable"));
        }
    }))
}
