//! Deployment.

use coracle_api::Time;
use coracle_api::apps::{Deployment, DeploymentStrategy, RollingUpdateDeployment};

use crate::check::{Checker, must};
use crate::core::pod_spec::{default_template, drop_disabled, fill};
use crate::rules::numbers::{count_or_percentage, count_or_share, magnitude, non_negative};
use crate::strategy::{Context, Part, Profile, Strategy, spec_and_status};
use crate::table::{Column, Row, row, selector_text};
use crate::workload::{self, Counts, columns, scales_by_replicas};

impl Strategy for Deployment {
    const PROFILE: Profile = Profile {
        counts_generations: true,
        status_ignores: &["spec", "metadata.labels"],
        columns: columns![Column::text("Ready"), Column::text("Up-to-date"), Column::text("Available")],
        ..Profile::USUAL
    };

    spec_and_status!();
    scales_by_replicas!();

    fn set_defaults(&mut self) {
        let spec = &mut self.spec;
        spec.replicas.get_or_insert(1);
        spec.revision_history_limit.get_or_insert(10);
        spec.progress_deadline_seconds.get_or_insert(600);
        fill(&mut spec.strategy.r#type, "RollingUpdate");
        if spec.strategy.r#type == "RollingUpdate" {
            let rolling = spec.strategy.rolling_update.get_or_insert_default();
            rolling.max_unavailable.get_or_insert_with(|| "25%".into());
            rolling.max_surge.get_or_insert_with(|| "25%".into());
        }
        default_template(&mut spec.template);
    }

    fn drop_disabled(&mut self) {
        drop_disabled(&mut self.spec.template.spec);
        self.status.terminating_replicas = None;
    }

    fn prepare_update(&mut self, old: &Self, part: Part, _: Context) {
        if part == Part::Status {
            self.metadata.labels.clone_from(&old.metadata.labels);
        } else if self.metadata.annotations != old.metadata.annotations {
            // The controller copies annotations to the ReplicaSet, so it has to notice them.
            self.metadata.generation = old.metadata.generation + 1;
        }
    }

    fn validate(&self, at: &Checker) {
        let (spec, at) = (&self.spec, &at.field("spec"));
        at.field("replicas").check(spec.replicas, non_negative);
        workload::check_selector_and_template(spec.selector.as_deref(), &spec.template, at);
        check_strategy(&spec.strategy, &at.field("strategy"));
        at.field("minReadySeconds").check(spec.min_ready_seconds, non_negative);
        at.field("revisionHistoryLimit").check(spec.revision_history_limit, non_negative);
        at.field("progressDeadlineSeconds").check(spec.progress_deadline_seconds, |deadline| {
            non_negative(deadline)?;
            must(deadline > spec.min_ready_seconds.into(), "must be greater than minReadySeconds")
        });
    }

    fn validate_update(&self, old: &Self, at: &Checker) {
        self.validate(at);
        at.field("spec.selector").immutable(&self.spec.selector, &old.spec.selector);
    }

    fn validate_status(&self, old: &Self, at: &Checker) {
        let (status, at) = (&self.status, &at.field("status"));
        at.field("observedGeneration").check(status.observed_generation, non_negative);
        at.field("unavailableReplicas").check(status.unavailable_replicas, non_negative);
        Counts { all: status.replicas, ready: status.ready_replicas, available: status.available_replicas }
            .check(&[("updatedReplicas", status.updated_replicas)], at);
        workload::check_collision_count(status.collision_count, old.status.collision_count, at);
    }

    fn warn(&self, old: Option<&Self>, at: &Checker) {
        workload::warn(&self.metadata, &self.spec.template, old.is_none(), at);
    }

    fn row(&self, now: Time) -> Row {
        let Self { metadata, spec, status } = self;
        let ready = format!("{}/{}", status.ready_replicas, spec.replicas.unwrap_or_default());
        let own = row![ready, status.updated_replicas, status.available_replicas];
        workload::cells(metadata, own, &spec.template, selector_text(spec.selector.as_deref()), now)
    }
}

fn check_strategy(strategy: &DeploymentStrategy, at: &Checker) {
    let rolling = at.field("rollingUpdate");
    match strategy.r#type.as_str() {
        "Recreate" => {
            rolling.absent(&strategy.rolling_update, "may not be specified when strategy `type` is 'Recreate'")
        }
        "RollingUpdate" => rolling.nested(&strategy.rolling_update, check_rolling_update),
        other => at.unsupported(other, &["Recreate", "RollingUpdate"]),
    }
}

fn check_rolling_update(rolling: &RollingUpdateDeployment, at: &Checker) {
    at.field("maxSurge").check(&rolling.max_surge, count_or_percentage);
    at.field("maxUnavailable").check(&rolling.max_unavailable, |unavailable| {
        count_or_share(unavailable)?;
        let can_move = magnitude(unavailable) != 0 || rolling.max_surge.as_ref().is_some_and(|it| magnitude(it) != 0);
        must(can_move, "may not be 0 when `maxSurge` is 0")
    });
}
