//! RuntimeClass.

use std::collections::BTreeSet;

use coracle_api::Time;
use coracle_api::node::{RuntimeClass, Scheduling};

use crate::check::Checker;
use crate::core::pod_spec::{check_overhead, check_tolerations};
use crate::rules::labels::check_labels;
use crate::rules::names::dns_label;
use crate::rules::node_selector::warn_of_deprecated_label;
use crate::strategy::{Profile, Strategy};
use crate::table::{AGE, Column, NAME, Row, age, row};

impl Strategy for RuntimeClass {
    const PROFILE: Profile = Profile {
        prefixed_finalizers: false,
        put_creates: true,
        unconditional_update: false,
        columns: &[NAME, Column::text("Handler"), AGE],
        ..Profile::USUAL
    };

    fn validate(&self, at: &Checker) {
        at.field("handler").check(&self.handler, dns_label);
        at.field("overhead").nested(&self.overhead, |overhead, at| check_overhead(&overhead.pod_fixed, at));
        at.field("scheduling").nested(&self.scheduling, check_scheduling);
    }

    fn validate_update(&self, old: &Self, at: &Checker) {
        self.validate(at);
        at.field("handler").immutable(&self.handler, &old.handler);
    }

    fn warn(&self, _old: Option<&Self>, at: &Checker) {
        for key in self.scheduling.iter().flat_map(|scheduling| scheduling.node_selector.keys()) {
            warn_of_deprecated_label(key, &at.field("scheduling.nodeSelector"));
        }
    }

    fn row(&self, now: Time) -> Row {
        row![self.metadata.name, self.handler, age(&self.metadata, now)]
    }
}

fn check_scheduling(scheduling: &Scheduling, at: &Checker) {
    check_labels(&scheduling.node_selector, &at.field("nodeSelector"));
    // Upstream's causes name the field twice.
    check_tolerations(&scheduling.tolerations, &at.field("tolerations.tolerations"));
    let mut seen = BTreeSet::new();
    at.field("tolerations").each(&scheduling.tolerations, |it, at| {
        if !seen.insert([&it.key, &it.operator, &it.value, &it.effect]) {
            at.duplicate(&it.key);
        }
    });
}
