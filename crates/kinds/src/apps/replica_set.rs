//! ReplicaSet.

use coracle_api::Time;
use coracle_api::apps::ReplicaSet;

use crate::check::Checker;
use crate::core::pod_spec::{default_template, drop_disabled};
use crate::rules::numbers::non_negative;
use crate::strategy::{Profile, Strategy, spec_and_status};
use crate::table::{Row, row, selector_cell};
use crate::workload::{self, Counts, REPLICA_COLUMNS, scales_by_replicas};

impl Strategy for ReplicaSet {
    const PROFILE: Profile = Profile { counts_generations: true, columns: REPLICA_COLUMNS, ..Profile::USUAL };

    spec_and_status!();
    scales_by_replicas!();

    fn set_defaults(&mut self) {
        self.spec.replicas.get_or_insert(1);
        default_template(&mut self.spec.template);
    }

    fn drop_disabled(&mut self) {
        drop_disabled(&mut self.spec.template.spec);
        self.status.terminating_replicas = None;
    }

    fn validate(&self, at: &Checker) {
        at.field("spec.replicas").check(self.spec.replicas, non_negative);
        at.field("spec.minReadySeconds").check(self.spec.min_ready_seconds, non_negative);
        workload::check_selector_and_template(self.spec.selector.as_deref(), &self.spec.template, &at.field("spec"));
    }

    fn validate_update(&self, old: &Self, at: &Checker) {
        self.validate(at);
        at.field("spec.selector").immutable(&self.spec.selector, &old.spec.selector);
    }

    fn validate_status(&self, _: &Self, at: &Checker) {
        let status = &self.status;
        Counts { all: status.replicas, ready: status.ready_replicas, available: status.available_replicas }
            .check(&[("fullyLabeledReplicas", status.fully_labeled_replicas)], &at.field("status"));
        at.field("status.observedGeneration").check(status.observed_generation, non_negative);
    }

    fn warn(&self, old: Option<&Self>, at: &Checker) {
        workload::warn(&self.metadata, &self.spec.template, old.is_none(), at);
    }

    fn row(&self, now: Time) -> Row {
        let Self { metadata, spec, status } = self;
        let own = row![spec.replicas, status.replicas, status.ready_replicas];
        workload::cells(metadata, own, &spec.template, selector_cell(spec.selector.as_deref()), now)
    }
}
