//! CronJob.

use coracle_api::Time;
use coracle_api::batch::CronJob;

use super::job::spec as job_spec;
use super::schedule::{schedule, time_zone};
use crate::check::{Checker, Omitted};
use crate::core::pod_spec::{drop_disabled, fill, warn_of_host_name};
use crate::rules::names::at_most;
use crate::rules::numbers::non_negative;
use crate::strategy::{Profile, Strategy, spec_and_status};
use crate::table::{Column, NONE, Row, row, selector_cell, since};
use crate::workload::{self, columns};

/// A job's name adds 11 characters to this one, and must fit in a label.
const MAX_NAME: usize = 52;

impl Strategy for CronJob {
    const PROFILE: Profile = Profile {
        counts_generations: true,
        columns: columns![
            Column::text("Schedule"),
            Column::text("Timezone"),
            Column::new("Suspend", "boolean"),
            Column::integer("Active"),
            Column::text("Last Schedule"),
        ],
        ..Profile::USUAL
    };

    spec_and_status!();

    fn set_defaults(&mut self) {
        let spec = &mut self.spec;
        fill(&mut spec.concurrency_policy, "Allow");
        spec.suspend.get_or_insert(false);
        spec.successful_jobs_history_limit.get_or_insert(3);
        spec.failed_jobs_history_limit.get_or_insert(1);
        job_spec::default_nested(&mut spec.job_template.spec);
    }

    fn drop_disabled(&mut self) {
        drop_disabled(&mut self.spec.job_template.spec.template.spec);
    }

    fn validate(&self, at: &Checker) {
        at.field("metadata.name").check(&self.metadata.name, |name| at_most(name, MAX_NAME));
        at.field("spec.timeZone").check(&self.spec.time_zone, time_zone);
        check_spec(self, &at.field("spec"));
    }

    fn validate_update(&self, old: &Self, at: &Checker) {
        // A newer database may have lost a zone.
        if self.spec.time_zone != old.spec.time_zone {
            at.field("spec.timeZone").check(&self.spec.time_zone, time_zone);
        }
        check_spec(self, &at.field("spec"));
    }

    fn warn(&self, old: Option<&Self>, at: &Checker) {
        if old.is_none() {
            warn_of_host_name(&self.metadata, at);
        }
        job_spec::warn(&self.spec.job_template.spec, &at.field("spec.jobTemplate.spec"));
    }

    fn row(&self, now: Time) -> Row {
        let (Self { metadata, spec, status }, job) = (self, &self.spec.job_template.spec);
        let own = row![
            spec.schedule,
            spec.time_zone.as_deref().unwrap_or(NONE),
            if spec.suspend == Some(true) { "True" } else { "False" },
            status.active.len(),
            status.last_schedule_time.map_or_else(|| NONE.into(), |last| since(Some(last), now)),
        ];
        workload::cells(metadata, own, &job.template, selector_cell(job.selector.as_deref()), now)
    }
}

fn check_spec(CronJob { spec, .. }: &CronJob, at: &Checker) {
    at.field("schedule").required(&spec.schedule, schedule);
    at.field("startingDeadlineSeconds").check(spec.starting_deadline_seconds, non_negative);
    at.field("concurrencyPolicy").one_of(&spec.concurrency_policy, &["Allow", "Forbid", "Replace"]);
    at.field("successfulJobsHistoryLimit").check(spec.successful_jobs_history_limit, non_negative);
    at.field("failedJobsHistoryLimit").check(spec.failed_jobs_history_limit, non_negative);
    let (job, at) = (&spec.job_template.spec, &at.field("jobTemplate.spec"));
    job_spec::check(job, at);
    if job.selector.is_some() {
        at.field("selector").invalid(Omitted, "is generated for each job");
    }
    if job.manual_selector == Some(true) {
        at.field("manualSelector").unsupported(true, &["false"]);
    }
}
