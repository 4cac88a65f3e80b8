//! ReplicationController.

use coracle_api::Time;
use coracle_api::autoscaling_v1::{ScaleSpec, ScaleStatus};
use coracle_api::core::ReplicationController;
use coracle_api::selector::Selector;

use super::pod_spec::{default_template, drop_disabled};
use crate::check::Checker;
use crate::rules::numbers::non_negative;
use crate::strategy::{Profile, Selectable, Strategy, spec_and_status};
use crate::table::{Row, labels_cell, row};
use crate::workload::{self, Counts, REPLICA_COLUMNS};

impl Strategy for ReplicationController {
    const PROFILE: Profile = Profile {
        counts_generations: true,
        orphans_by_default: true,
        selectable: &[Selectable::at("status.replicas")],
        columns: REPLICA_COLUMNS,
        ..Profile::USUAL
    };

    spec_and_status!();

    fn set_defaults(&mut self) {
        self.spec.replicas.get_or_insert(1);
        let Some(template) = &mut self.spec.template else { return };
        default_template(template);
        for labels in [&mut self.spec.selector, &mut self.metadata.labels].into_iter().filter(|it| it.is_empty()) {
            labels.clone_from(&template.metadata.labels);
        }
    }

    fn drop_disabled(&mut self) {
        self.spec.template.iter_mut().for_each(|template| drop_disabled(&mut template.spec));
    }

    fn validate(&self, at: &Checker) {
        let (spec, at) = (&self.spec, at.field("spec"));
        at.field("replicas").check(spec.replicas, non_negative);
        at.field("minReadySeconds").check(spec.min_ready_seconds, non_negative);
        at.field("selector").present(&spec.selector);
        at.field("template").present(&spec.template);
        at.field("template").nested(&spec.template, |template, at| {
            workload::check_selected(template, Some(&Selector::from_labels(&spec.selector)), at);
            workload::check_lasting_template(template, at);
        });
    }

    fn validate_status(&self, _: &Self, at: &Checker) {
        let (status, at) = (&self.status, &at.field("status"));
        at.field("observedGeneration").check(status.observed_generation, non_negative);
        Counts { all: status.replicas, ready: status.ready_replicas, available: status.available_replicas }
            .check(&[("fullyLabeledReplicas", status.fully_labeled_replicas)], at);
    }

    fn warn(&self, old: Option<&Self>, at: &Checker) {
        self.spec.template.iter().for_each(|template| workload::warn(&self.metadata, template, old.is_none(), at));
    }

    fn row(&self, now: Time) -> Row {
        let Self { metadata, spec, status } = self;
        let own = row![spec.replicas, status.replicas, status.ready_replicas];
        workload::cells(metadata, own, &spec.template.clone().unwrap_or_default(), labels_cell(&spec.selector), now)
    }

    fn scale(&self) -> Option<(ScaleSpec, ScaleStatus)> {
        workload::scale(
            self.spec.replicas,
            self.status.replicas,
            Selector::from_labels(&self.spec.selector).to_string(),
        )
    }

    fn set_replicas(&mut self, replicas: i32) {
        self.spec.replicas = Some(replicas);
    }
}
