//! DaemonSet.

use coracle_api::Time;
use coracle_api::apps::{DaemonSet, RollingUpdateDaemonSet};

use crate::check::{Checker, must};
use crate::core::pod_spec::{default_template, drop_disabled, fill};
use crate::rules::numbers::{count_or_share, magnitude, non_negative};
use crate::strategy::{Context, Part, Profile, Strategy, spec_and_status};
use crate::table::{Column, Row, labels_cell, row, selector_cell};
use crate::workload::{self, columns};

/// Counts the changes to the template. Controllers label each pod with it.
const TEMPLATE_GENERATION: &str = "deprecated.daemonset.template.generation";

impl Strategy for DaemonSet {
    const PROFILE: Profile = Profile {
        counts_generations: true,
        columns: columns![
            Column::integer("Desired"),
            Column::integer("Current"),
            Column::integer("Ready"),
            Column::integer("Up-to-date"),
            Column::integer("Available"),
            Column::text("Node Selector"),
        ],
        ..Profile::USUAL
    };

    spec_and_status!();

    fn set_defaults(&mut self) {
        let strategy = &mut self.spec.update_strategy;
        fill(&mut strategy.r#type, "RollingUpdate");
        if strategy.r#type == "RollingUpdate" {
            let rolling = strategy.rolling_update.get_or_insert_default();
            rolling.max_unavailable.get_or_insert(1.into());
            rolling.max_surge.get_or_insert(0.into());
        }
        self.spec.revision_history_limit.get_or_insert(10);
        default_template(&mut self.spec.template);
        // Upstream always has the annotation, so that whoever creates the object comes to own it.
        self.metadata.annotations.entry(TEMPLATE_GENERATION.into()).or_insert_with(|| "0".into());
    }

    fn drop_disabled(&mut self) {
        drop_disabled(&mut self.spec.template.spec);
    }

    fn prepare_create(&mut self, _: Context) {
        set_template_generation(self, template_generation(self).max(1));
    }

    fn prepare_update(&mut self, old: &Self, _: Part, _: Context) {
        let changes = i64::from(self.spec.template != old.spec.template);
        set_template_generation(self, template_generation(old).saturating_add(changes));
    }

    fn validate(&self, at: &Checker) {
        let (spec, at) = (&self.spec, &at.field("spec"));
        workload::check_selects(spec.selector.as_deref(), &spec.template, at);
        workload::check_not_empty(spec.selector.as_deref(), at);
        workload::check_lasting_template(&spec.template, &at.field("template"));
        at.field("minReadySeconds").check(spec.min_ready_seconds, non_negative);
        at.field("revisionHistoryLimit").check(spec.revision_history_limit, non_negative);
        at.field("updateStrategy").one_of(&spec.update_strategy.r#type, &["RollingUpdate", "OnDelete"]);
        if spec.update_strategy.r#type == "RollingUpdate" {
            at.field("updateStrategy.rollingUpdate").nested(&spec.update_strategy.rolling_update, check_rolling_update);
        }
    }

    fn validate_update(&self, old: &Self, at: &Checker) {
        self.validate(at);
        at.field("spec.selector").immutable(&self.spec.selector, &old.spec.selector);
    }

    fn validate_status(&self, old: &Self, at: &Checker) {
        let (status, at) = (&self.status, &at.field("status"));
        at.field("observedGeneration").check(status.observed_generation, non_negative);
        at.field("currentNumberScheduled").check(status.current_number_scheduled, non_negative);
        at.field("desiredNumberScheduled").check(status.desired_number_scheduled, non_negative);
        at.field("updatedNumberScheduled").check(status.updated_number_scheduled, non_negative);
        at.field("numberMisscheduled").check(status.number_misscheduled, non_negative);
        at.field("numberReady").check(status.number_ready, non_negative);
        at.field("numberAvailable").check(status.number_available, non_negative);
        at.field("numberUnavailable").check(status.number_unavailable, non_negative);
        workload::check_collision_count(status.collision_count, old.status.collision_count, at);
    }

    fn warn(&self, old: Option<&Self>, at: &Checker) {
        if old.is_none_or(|old| old.spec.template != self.spec.template) {
            workload::warn_of_template(&self.spec.template, at);
        }
    }

    fn row(&self, now: Time) -> Row {
        let Self { metadata, spec, status } = self;
        let own = row![
            status.desired_number_scheduled,
            status.current_number_scheduled,
            status.number_ready,
            status.updated_number_scheduled,
            status.number_available,
            labels_cell(&spec.template.spec.node_selector),
        ];
        workload::cells(metadata, own, &spec.template, selector_cell(spec.selector.as_deref()), now)
    }
}

fn template_generation(set: &DaemonSet) -> i64 {
    set.metadata.annotations.get(TEMPLATE_GENERATION).and_then(|text| text.parse().ok()).unwrap_or(0)
}

fn set_template_generation(set: &mut DaemonSet, generation: i64) {
    set.metadata.annotations.insert(TEMPLATE_GENERATION.into(), generation.to_string());
}

fn check_rolling_update(rolling: &RollingUpdateDaemonSet, at: &Checker) {
    let [removes, surges] =
        [&rolling.max_unavailable, &rolling.max_surge].map(|it| it.as_ref().map_or(0, magnitude) != 0);
    at.field("maxUnavailable").check(&rolling.max_unavailable, count_or_share);
    at.field("maxSurge").check(&rolling.max_surge, |surge| {
        count_or_share(surge)?;
        must(!(removes && surges), "may not be set when maxUnavailable is non-zero")
    });
    if !removes && !surges {
        at.field("maxUnavailable").missing("cannot be 0 when maxSurge is 0");
    }
}
