//! A CronJob's next step. A Job is named after the minute that it is for, so no run can be started twice.

use std::cmp::Reverse;
use std::sync::Arc;

use coracle_api::batch::{CronJob, CronJobStatus, Job};
use coracle_api::meta::ObjectMeta;
use coracle_api::{Kind, Time};
use coracle_client::{Entry, reference, reference_to};
use coracle_kinds::batch::Timetable;

use crate::job::{COMPLETE, ending};
use crate::plan::{Action, Event, Note, Plan, Propagation};
use crate::templates::metadata_from;

const SCHEDULED_FOR: &str = "batch.kubernetes.io/cronjob-scheduled-timestamp";
/// Missing more runs than this is warned of.
const MANY_RUNS: usize = 100;
/// A clock that goes back by less must catch up before the next run, so that none is repeated. More is a correction.
const CORRECTION_SECONDS: i64 = 3 * 3600;

/// What a CronJob needs to know of a Job.
pub struct Run {
    /// The type of the condition with which it has finished.
    ending: Option<String>,
    started_at: Option<Time>,
    succeeded_at: Option<Time>,
}

impl Run {
    pub fn of(Job { status, .. }: &Job) -> Self {
        let ending = ending(status).map(|condition| condition.r#type.clone());
        Self { ending, started_at: status.start_time, succeeded_at: status.completion_time }
    }
}

pub struct Observed<'a> {
    pub cron_job: CronJob,
    /// Those that it controls.
    pub jobs: Vec<Arc<Entry<Run>>>,
    pub has_job: &'a dyn Fn(&str) -> bool,
}

pub fn plan(observed: &Observed, now: Time) -> Plan {
    let cron_job = &observed.cron_job;
    let (mut status, events) = take_stock(observed);
    let mut plan = Plan::about(reference_to(cron_job));
    if cron_job.metadata.deletion_timestamp.is_none() && cron_job.spec.suspend != Some(true) {
        plan = match Timetable::of(&cron_job.spec) {
            Ok(timetable) => follow(plan, observed, &timetable, &mut status, now),
            Err(problem) => Plan { warning: Some(Note::new("UnparseableSchedule", problem)), ..plan },
        };
    }
    let write = (status != cron_job.status).then(|| Action::update_status(CronJob { status, ..cron_job.clone() }));
    // A Job is deleted only after the status has taken its success.
    plan.then(write.map(|write| write.announce(events))).then(expired(observed).into_iter().map(delete))
}

/// The Jobs that run on schedule. Those that were started by hand do not hold up the next run.
fn active<'a>(observed: &'a Observed) -> impl Iterator<Item = &'a Arc<Entry<Run>>> {
    observed
        .jobs
        .iter()
        .filter(|job| job.summary.ending.is_none() && job.object.meta().annotation(SCHEDULED_FOR).is_some())
}

fn take_stock(observed: &Observed) -> (CronJobStatus, Vec<Event>) {
    let (mut status, mut events) = (observed.cron_job.status.clone(), Vec::new());
    status.active.retain(|listed| {
        let (name, job) = (&listed.name, observed.jobs.iter().find(|job| job.object.meta().uid() == listed.uid));
        events.push(match job.map(|job| &job.summary.ending) {
            Some(None) => return true,
            Some(Some(end)) => Event::normal("SawCompletedJob", format!("Saw completed job: {name}, condition: {end}")),
            None => Event::normal("MissingJob", format!("Active job went missing: {name}")),
        });
        false
    });
    for job in active(observed) {
        if status.active.iter().all(|listed| listed.uid != job.object.meta().uid()) {
            status.active.push(reference(Job::RESOURCE, &job.object));
        }
    }
    let successes = observed.jobs.iter().map(|job| job.summary.succeeded_at);
    status.last_successful_time = successes.fold(status.last_successful_time, Option::max);
    (status, events)
}

/// Starts the latest run that is due. Earlier ones that were missed are not made up for.
fn follow(plan: Plan, observed: &Observed, timetable: &Timetable, status: &mut CronJobStatus, now: Time) -> Plan {
    let CronJob { metadata, spec, .. } = &observed.cron_job;
    let last = status.last_schedule_time.or(metadata.creation_timestamp).unwrap_or(now);
    if last > now.plus_seconds(CORRECTION_SECONDS) && now.seconds() >= coracle_pki::EARLIEST_TIME {
        status.last_schedule_time = Some(now);
        let message = format!("The clock has gone back from {last}; the schedule goes on from now");
        return Plan { warning: Some(Note::new("ClockSetBack", message)), ..plan }.wake_at(timetable.after(now).next());
    }
    let due = timetable.latest(last, now);
    let mut plan = plan.wake_at(timetable.after(due.unwrap_or(last)).next());
    let Some(due) = due else { return plan };

    let job = new_job(&observed.cron_job, timetable, due);
    let too_old = spec.starting_deadline_seconds.map(|seconds| now.plus_seconds(-1 - seconds));
    if (observed.has_job)(&job.metadata.name) {
        status.last_schedule_time = Some(due);
        return plan;
    }
    if Some(due) <= too_old {
        let message = format!("Missed scheduled time to start a job: {due}");
        return Plan { warning: Some(Note::new("MissSchedule", message)), ..plan };
    }
    if spec.concurrency_policy == "Forbid" && !status.active.is_empty() {
        let message = "The last job is still running, and the concurrency policy is Forbid";
        return Plan { notice: Some(Note::new("JobAlreadyActive", message)), ..plan };
    }
    if timetable.after(last.max(too_old.unwrap_or(last))).nth(MANY_RUNS).is_some_and(|time| time <= now) {
        let message = "too many missed start times; check the clock, or set startingDeadlineSeconds";
        plan.warning = Some(Note::new("TooManyMissedTimes", message));
    }
    status.last_schedule_time = Some(due);
    let replaced = active(observed).filter(|job| spec.concurrency_policy == "Replace" && !is_deleted(job));
    let created = format!("Created job {}", job.metadata.name);
    let create =
        Action::create(job).on_success("SuccessfulCreate", created).on_failure("FailedCreate", "Error creating job: ");
    plan.then(replaced.map(delete)).then([create])
}

fn new_job(cron_job: &CronJob, timetable: &Timetable, due: Time) -> Job {
    let template = &cron_job.spec.job_template;
    let name = format!("{}-{}", cron_job.metadata.name, due.seconds() / 60);
    let mut metadata = ObjectMeta { name, ..metadata_from(&template.metadata, cron_job) };
    metadata.annotations.insert(SCHEDULED_FOR.into(), timetable.local(due));
    Job { metadata, spec: template.spec.clone(), ..Default::default() }
}

/// The finished Jobs beyond the history limits.
fn expired<'a>(Observed { cron_job, jobs, .. }: &'a Observed) -> Vec<&'a Arc<Entry<Run>>> {
    let mut finished: Vec<_> = jobs.iter().filter(|job| job.summary.ending.is_some() && !is_deleted(job)).collect();
    finished.sort_by_key(|job| Reverse((job.summary.started_at, &job.key)));
    let (succeeded, failed): (Vec<_>, Vec<_>) =
        finished.into_iter().partition(|job| job.summary.ending.as_deref() == Some(COMPLETE));
    let kept = |limit: Option<i32>| limit.and_then(|limit| limit.try_into().ok()).unwrap_or(usize::MAX);
    let succeeded = succeeded.into_iter().skip(kept(cron_job.spec.successful_jobs_history_limit));
    succeeded.chain(failed.into_iter().skip(kept(cron_job.spec.failed_jobs_history_limit))).collect()
}

fn is_deleted(job: &Entry<Run>) -> bool {
    job.object.meta().deletion_timestamp().is_some()
}

fn delete(job: &Arc<Entry<Run>>) -> Action {
    Action::delete_unchanged(Job::RESOURCE, &job.object, Propagation::Background)
        .on_success("SuccessfulDelete", format!("Deleted job {}", job.key.name()))
        .on_failure("FailedDelete", "Error deleting job: ")
}
