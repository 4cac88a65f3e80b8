//! The status of a Job. Other controllers may write it, so the way to a finished job is enforced here.

use std::collections::BTreeSet;

use coracle_api::batch::{JobSpec, JobStatus};

use super::indexes::Indexes;
use super::spec::is_indexed;
use crate::check::{Checker, Omitted, must};
use crate::rules::numbers::non_negative;

const COMPLETE: &str = "Complete";
const FAILED: &str = "Failed";
const SUCCEEDING: &str = "SuccessCriteriaMet";
const FAILING: &str = "FailureTarget";

pub(super) fn holds(status: &JobStatus, r#type: &str) -> bool {
    status.conditions.iter().any(|condition| condition.r#type == r#type && condition.status == "True")
}

fn is_finished(status: &JobStatus) -> bool {
    holds(status, COMPLETE) || holds(status, FAILED)
}

pub(super) fn check(spec: &JobSpec, status: &JobStatus, old: &JobStatus, at: &Checker) {
    check_conditions(status, old, &at.field("conditions"));
    check_counts(spec, status, old, at);
    check_uncounted(status, &at.field("uncountedTerminatedPods"));
    check_times(spec, status, old, at);
    // The spec of an elastic job can shrink under indexes that were right when they were written.
    if status.completed_indexes != old.completed_indexes || status.failed_indexes != old.failed_indexes {
        check_indexes(spec, status, old, at);
    }
}

fn check_conditions(status: &JobStatus, old: &JobStatus, at: &Checker) {
    for lasting in [COMPLETE, FAILED, SUCCEEDING, FAILING] {
        if holds(old, lasting) && !holds(status, lasting) {
            at.invalid(Omitted, format_args!("cannot disable the {lasting}=True condition"));
        }
    }
    for (end, herald) in [(COMPLETE, SUCCEEDING), (FAILED, FAILING)] {
        if holds(status, end) && !holds(status, herald) {
            at.invalid(Omitted, format_args!("cannot set {end}=True without {herald}=True"));
        }
    }
    if (holds(status, COMPLETE) || holds(status, SUCCEEDING)) && (holds(status, FAILED) || holds(status, FAILING)) {
        at.invalid(Omitted, "a job cannot both succeed and fail");
    }
}

fn check_counts(spec: &JobSpec, status: &JobStatus, old: &JobStatus, at: &Checker) {
    for (field, count) in [("active", Some(status.active)), ("terminating", status.terminating)] {
        at.field(field).check(count, non_negative);
        at.field(field).check(count, |count| must(count <= 0 || !is_finished(status), "must be 0 for a finished job"));
    }
    at.field("ready").check(status.ready, |ready| {
        non_negative(ready)?;
        must(ready <= status.active.into(), "cannot set more ready pods than active")
    });
    let is_elastic = is_indexed(spec) && spec.completions == spec.parallelism;
    let least_succeeded = if is_elastic { 0 } else { old.succeeded };
    for (field, count, least) in
        [("failed", status.failed, old.failed), ("succeeded", status.succeeded, least_succeeded)]
    {
        at.field(field).check(count, |_| must(count >= least, "cannot decrease or be negative"));
    }
}

fn check_uncounted(status: &JobStatus, at: &Checker) {
    let Some(pods) = &status.uncounted_terminated_pods else { return };
    let mut seen = BTreeSet::new();
    for (field, uids) in [("succeeded", &pods.succeeded), ("failed", &pods.failed)] {
        at.field(field).each(uids, |uid, at| {
            if at.check(uid, |uid| must(!uid.is_empty(), "must not be empty")) {
                at.unique(&mut seen, uid);
            }
        });
    }
    if is_finished(status) && !seen.is_empty() {
        at.invalid(Omitted, "must be empty for a finished job");
    }
}

fn check_times(spec: &JobSpec, status: &JobStatus, old: &JobStatus, at: &Checker) {
    let (start, end) = (at.field("startTime"), at.field("completionTime"));
    let suspended = spec.suspend == Some(true);
    let never_runs = suspended && spec.completions == Some(0);
    if is_finished(status) && status.start_time.is_none() && !never_runs {
        start.missing("a finished job needs it");
    }
    let resumes =
        holds(old, "Suspended") && status.conditions.iter().any(|it| it.r#type == "Suspended" && it.status == "False");
    if old.start_time.is_some() && status.start_time != old.start_time && !suspended && !resumes {
        start.missing("can change only while the job is suspended");
    }
    match (status.completion_time, holds(status, COMPLETE)) {
        (None, true) => end.missing("a complete job needs it"),
        (None, false) => {}
        (Some(time), false) => end.invalid(time, "needs the condition Complete=True"),
        (Some(time), true) if Some(time) < status.start_time => end.invalid(time, "must not be before `startTime`"),
        (Some(time), true) => end.immutable(&time, &old.completion_time.unwrap_or(time)),
    }
}

fn check_indexes(spec: &JobSpec, status: &JobStatus, old: &JobStatus, at: &Checker) {
    let parse = |text| Indexes::parse(text, spec.completions.unwrap_or(i32::MAX));
    let completed = parse(&status.completed_indexes);
    if status.completed_indexes != old.completed_indexes {
        at.field("completedIndexes").optional(&status.completed_indexes, |_| {
            must(is_indexed(spec), "requires indexed completion mode")?;
            completed.as_ref().map(drop).map_err(Clone::clone)
        });
    }
    at.field("failedIndexes").check(&status.failed_indexes, |text| {
        must(spec.backoff_limit_per_index.is_some(), "requires backoffLimitPerIndex")?;
        match parse(text) {
            Ok(failed) => must(!completed.is_ok_and(|it| it.overlaps(&failed)), "must not overlap completedIndexes"),
            Err(_) if status.failed_indexes == old.failed_indexes => Ok(()),
            Err(problem) => Err(problem),
        }
    });
}
