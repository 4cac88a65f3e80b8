//! A Job's next step. The status is written first, since a finalizer may go only once its pod is recorded there.

use coracle_api::batch::{Job, JobCondition, JobStatus};
use coracle_api::core::Pod;
use coracle_api::{Kind, Time};
use coracle_client::reference_to;

use super::ledger::{Course, Ledger};
use super::pod::{Attempt, JobPod};
use super::{COMPLETE, FAILED, FINALIZER, condition, ending, policy, staffing};
use crate::ownership::Claims;
use crate::plan::{Action, Event, Plan};
use crate::templates::{BURST, delete_pod, then_create};

/// The conditions that settle how a Job will end, while its pods are being stopped and counted.
const SUCCEEDING: &str = "SuccessCriteriaMet";
const FAILING: &str = "FailureTarget";
const SUSPENDED: &str = "Suspended";

pub fn plan(job: &Job, pods: &Claims<Attempt>, now: Time) -> Plan {
    if ending(&job.status).is_some() {
        return Plan::default();
    }
    if let Some(claims) = pods.settle(job, Pod::RESOURCE) {
        return claims;
    }
    let (ledger, is_deleted) = (Ledger::new(job, &pods.controlled), job.metadata.deletion_timestamp.is_some());
    let mut report = Report { job, now, status: job.status.clone(), events: Vec::new() };
    let course = report.judge(&ledger);
    let released = ledger.record(&mut report.status, course, is_deleted);
    if released.is_empty() {
        report.finish_if_idle();
    }
    let deadline = report.deadline().filter(|_| course == Course::Running);
    let plan = Plan::about(reference_to(job)).then(report.write()).wake_at(deadline);

    if course != Course::Running {
        // An active pod that is still tracked is deleted once it has had its turn in the status.
        let untracked = ledger.active().filter(|pod| !pod.summary.tracked).take(BURST);
        let doomed = released.iter().copied().filter(|pod| pod.summary.state.is_active()).chain(untracked);
        return plan.then(released.iter().copied().map(release)).then(doomed.map(|pod| delete_pod(&pod.object)));
    }
    let plan = plan.then(released.into_iter().map(release));
    if is_deleted { plan } else { staff(plan, job, &ledger, now) }
}

fn staff(plan: Plan, job: &Job, ledger: &Ledger, now: Time) -> Plan {
    let surplus = staffing::surplus(ledger);
    if !surplus.is_empty() {
        // Without the finalizer, their deletion is not taken for a failure.
        let releases = surplus.iter().copied().filter(|pod| pod.summary.tracked).map(release);
        return plan.then(releases).then(surplus.iter().map(|pod| delete_pod(&pod.object)));
    }
    let adopted = ledger.active().filter(|pod| !pod.summary.tracked);
    let (recruits, retry_at) = staffing::recruits(job, ledger, now);
    let plan = plan.then(adopted.map(|pod| Action::add_finalizer(Pod::RESOURCE, &pod.object, FINALIZER)));
    then_create(plan, recruits).wake_at(retry_at)
}

fn release(pod: &JobPod) -> Action {
    Action::remove_finalizer(Pod::RESOURCE, &pod.object, FINALIZER)
}

/// The next status of a Job, in the making, and the events that go with it.
struct Report<'a> {
    job: &'a Job,
    now: Time,
    status: JobStatus,
    events: Vec<Event>,
}

impl Report<'_> {
    fn judge(&mut self, ledger: &Ledger) -> Course {
        if self.course() == Course::Running {
            self.follow_suspension();
            let failure = self.reason_to_fail(ledger).map(|(reason, message)| (FAILING, reason, message.to_owned()));
            let verdict =
                failure.or_else(|| reason_to_succeed(ledger).map(|(reason, text)| (SUCCEEDING, reason, text)));
            if let Some((r#type, reason, message)) = verdict {
                self.set(r#type, "True", reason, &message);
            }
        }
        self.course()
    }

    fn course(&self) -> Course {
        match (condition(&self.status, SUCCEEDING), condition(&self.status, FAILING)) {
            (Some(_), _) => Course::Succeeding,
            (None, Some(_)) => Course::Failing,
            (None, None) => Course::Running,
        }
    }

    /// The clock of the deadline starts again on resuming.
    fn follow_suspension(&mut self) {
        match (self.job.spec.suspend == Some(true), condition(&self.status, SUSPENDED).is_some()) {
            (true, true) => {}
            (true, false) => {
                self.set(SUSPENDED, "True", "JobSuspended", "Job suspended");
                self.events.push(Event::normal("Suspended", "Job suspended"));
            }
            (false, true) => {
                self.set(SUSPENDED, "False", "JobResumed", "Job resumed");
                self.events.push(Event::normal("Resumed", "Job resumed"));
                self.status.start_time = Some(self.now);
            }
            (false, false) => self.status.start_time = self.status.start_time.or(Some(self.now)),
        }
    }

    fn deadline(&self) -> Option<Time> {
        let seconds = self.job.spec.active_deadline_seconds.filter(|_| self.job.spec.suspend != Some(true))?;
        Some(self.status.start_time?.plus_seconds(seconds))
    }

    fn reason_to_fail<'a>(&self, ledger: &'a Ledger) -> Option<(&'static str, &'a str)> {
        let (spec, failed_indexes) = (ledger.spec, ledger.failed_indexes.count());
        let limit = spec.backoff_limit.unwrap_or(i32::MAX);
        let unfinished = ledger.pods.iter().filter(|pod| !pod.summary.state.finished);
        let restarts = unfinished.map(|pod| pod.summary.restarts).fold(0, i32::saturating_add);
        let restarts_too_often = spec.template.spec.restart_policy == "OnFailure" && restarts >= limit.max(1);
        let ended_indexes = failed_indexes + ledger.completed_indexes.count();
        Some(if let Some(message) = ledger.fatal_failure() {
            ("PodFailurePolicy", message)
        } else if ledger.failed() > limit || restarts_too_often {
            ("BackoffLimitExceeded", "Job has reached the specified backoff limit")
        } else if self.deadline().is_some_and(|deadline| deadline <= self.now) {
            ("DeadlineExceeded", "Job was active longer than specified deadline")
        } else if spec.max_failed_indexes.is_some_and(|most| failed_indexes > most.into()) {
            ("MaxFailedIndexesExceeded", "Job has exceeded the specified maximal number of failed indexes")
        } else if failed_indexes > 0 && ended_indexes >= spec.completions.unwrap_or(0).into() {
            ("FailedIndexes", "Job has failed indexes")
        } else {
            return None;
        })
    }

    /// A Job ends only when none of its pods is left running.
    fn finish_if_idle(&mut self) {
        let verdict = condition(&self.status, SUCCEEDING).or_else(|| condition(&self.status, FAILING));
        let is_idle = self.status.active == 0 && self.status.terminating == Some(0);
        let Some(JobCondition { r#type, reason, message, .. }) = verdict.filter(|_| is_idle).cloned() else { return };
        let start = *self.status.start_time.get_or_insert(self.now);
        if r#type == SUCCEEDING {
            self.set(COMPLETE, "True", &reason, &message);
            self.status.completion_time = Some(self.now.max(start));
            self.events.push(Event::normal("Completed", "Job completed"));
        } else {
            self.set(FAILED, "True", &reason, &message);
            self.events.push(Event::warning(reason, message));
        }
    }

    fn set(&mut self, r#type: &str, status: &str, reason: &str, message: &str) {
        self.status.conditions.retain(|it| it.r#type != r#type);
        self.status.conditions.push(JobCondition {
            r#type: r#type.into(),
            status: status.into(),
            reason: reason.into(),
            message: message.into(),
            last_probe_time: Some(self.now),
            last_transition_time: Some(self.now),
        });
    }

    fn write(self) -> Option<Action> {
        let Self { job, status, events, .. } = self;
        (status != job.status).then(|| Action::update_status(Job { status, ..job.clone() }).announce(events))
    }
}

fn reason_to_succeed(ledger: &Ledger) -> Option<(&'static str, String)> {
    if let Some(rule) = policy::satisfied_rule(ledger.spec, &ledger.completed_indexes) {
        return Some(("SuccessPolicy", format!("Matched rules at index {rule}")));
    }
    let is_complete = match ledger.spec.completions {
        Some(completions) => ledger.succeeded() >= completions,
        None => ledger.succeeded() > 0 && ledger.active().next().is_none(),
    };
    is_complete.then(|| ("CompletionsReached", "Reached expected number of succeeded pods".into()))
}
