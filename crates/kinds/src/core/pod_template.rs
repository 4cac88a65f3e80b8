//! PodTemplate.

use coracle_api::Time;
use coracle_api::core::PodTemplate;

use super::pod_spec::{check_template, default_template, drop_disabled, warn_of_pod};
use crate::check::Checker;
use crate::strategy::{Profile, Strategy};
use crate::table::{Column, NAME, Row, labels_cell, row};
use crate::workload::{container_names, images};

impl Strategy for PodTemplate {
    const PROFILE: Profile = Profile {
        counts_generations: true,
        delete_returns_object: true,
        columns: &[NAME, Column::text("Containers"), Column::text("Images"), Column::text("Pod Labels")],
        ..Profile::USUAL
    };

    fn set_defaults(&mut self) {
        default_template(&mut self.template);
    }

    fn same_spec(&self, old: &Self) -> bool {
        self.template == old.template
    }

    fn drop_disabled(&mut self) {
        drop_disabled(&mut self.template.spec);
    }

    fn validate(&self, at: &Checker) {
        check_template(&self.template, &at.field("template"));
    }

    fn warn(&self, _: Option<&Self>, at: &Checker) {
        warn_of_pod(&self.template.metadata, &self.template.spec, &at.field("template"));
    }

    fn row(&self, _: Time) -> Row {
        let template = &self.template;
        row![self.metadata.name, container_names(template), images(template), labels_cell(&template.metadata.labels)]
    }
}
