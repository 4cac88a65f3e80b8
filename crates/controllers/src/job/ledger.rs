//! The count of a Job's pods: what its status has recorded, and what its pods add to that.

use std::collections::{BTreeMap, BTreeSet};

use coracle_api::batch::{Job, JobSpec, JobStatus, UncountedTerminatedPods};
use coracle_kinds::batch::Indexes;

use super::pod::{Failures, JobPod};
use super::policy::{Consequence, consequence};
use crate::templates::{BURST, count};

pub struct Ledger<'a> {
    pub spec: &'a JobSpec,
    recorded: &'a JobStatus,
    pub pods: &'a [JobPod],
    /// The uids that the status lists as ended.
    listed: BTreeSet<&'a str>,
    /// The tracked pods that have failed, and what follows from each.
    failures: Vec<(&'a JobPod, Consequence)>,
    pub completed_indexes: Indexes,
    pub failed_indexes: Indexes,
    /// With a limit for each index: the last failed pod of each index that awaits another try, and the failures up to
    /// and including it. It stays tracked until then, since only it knows the count.
    pub predecessors: BTreeMap<i64, (&'a JobPod, Failures)>,
}

/// Where a Job is heading.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Course {
    Running,
    Succeeding,
    /// The pods that still run count as failed.
    Failing,
}

impl<'a> Ledger<'a> {
    pub fn new(Job { spec, status, .. }: &'a Job, pods: &'a [JobPod]) -> Self {
        let uncounted = status.uncounted_terminated_pods.iter().flat_map(|it| it.succeeded.iter().chain(&it.failed));
        let failed = pods.iter().filter(|pod| pod.summary.tracked && has_failed(spec, pod));
        let indexes = |text| Indexes::below(text, spec.completions.unwrap_or(0));
        let mut ledger = Self {
            spec,
            recorded: status,
            pods,
            listed: uncounted.map(String::as_str).collect(),
            failures: failed.map(|pod| (pod, consequence(spec, &pod.object))).collect(),
            completed_indexes: indexes(&status.completed_indexes),
            failed_indexes: indexes(status.failed_indexes.as_deref().unwrap_or("")),
            predecessors: BTreeMap::new(),
        };
        ledger.complete_indexes();
        if let Some(limit) = spec.backoff_limit_per_index {
            ledger.fail_indexes(limit);
            ledger.find_predecessors();
        }
        ledger
    }

    fn complete_indexes(&mut self) {
        for pod in self.pods.iter().filter(|pod| pod.summary.tracked && pod.summary.succeeded) {
            if let Some(index) = self.open_index(pod) {
                self.completed_indexes.insert(index);
            }
        }
    }

    fn fail_indexes(&mut self, limit: i32) {
        for (pod, consequence) in &self.failures {
            let is_last_try = *consequence != Consequence::Ignore && pod.summary.before.counted >= limit;
            if let Some(index) = self.open_index(pod).filter(|_| is_last_try || *consequence == Consequence::FailIndex)
            {
                self.failed_indexes.insert(index);
            }
        }
    }

    fn find_predecessors(&mut self) {
        let running: BTreeSet<_> = self.active().filter_map(|pod| pod.summary.index).collect();
        for (pod, consequence) in &self.failures {
            let Some(index) = self.open_index(pod).filter(|index| !running.contains(index)) else { continue };
            let mut failures = pod.summary.before;
            let tally = if *consequence == Consequence::Ignore { &mut failures.ignored } else { &mut failures.counted };
            *tally = tally.saturating_add(1);
            if self.predecessors.get(&index).is_none_or(|(_, known)| known.total() < failures.total()) {
                self.predecessors.insert(index, (pod, failures));
            }
        }
    }

    pub fn is_indexed(&self) -> bool {
        self.spec.completion_mode.as_deref() == Some("Indexed")
    }

    pub fn active(&self) -> impl Iterator<Item = &'a JobPod> + use<'a> {
        self.pods.iter().filter(|pod| pod.summary.state.is_active())
    }

    pub fn terminating(&self) -> impl Iterator<Item = &'a JobPod> + use<'a> {
        self.pods.iter().filter(|pod| pod.summary.state.terminating && !pod.summary.state.finished)
    }

    /// The pod's index, if the Job has such an index.
    pub fn index(&self, pod: &JobPod) -> Option<i64> {
        pod.summary.index.filter(|&index| self.is_indexed() && index < self.spec.completions.unwrap_or(0).into())
    }

    /// The same, if that index has neither succeeded nor failed.
    pub fn open_index(&self, pod: &JobPod) -> Option<i64> {
        self.index(pod).filter(|&index| !self.completed_indexes.contains(index) && !self.failed_indexes.contains(index))
    }

    /// Why a failure policy ends the Job, if it does.
    pub fn fatal_failure(&self) -> Option<&str> {
        self.failures.iter().find_map(|(_, consequence)| match consequence {
            Consequence::FailJob(message) => Some(message.as_str()),
            _ => None,
        })
    }

    /// All successes, recorded or not.
    pub fn succeeded(&self) -> i32 {
        if self.is_indexed() {
            return self.completed_indexes.count().try_into().unwrap_or(i32::MAX);
        }
        let listed = self.recorded.uncounted_terminated_pods.iter().flat_map(|it| &it.succeeded);
        let fresh = self.pods.iter().filter(|pod| pod.summary.tracked && pod.summary.succeeded && !self.is_listed(pod));
        self.recorded.succeeded.saturating_add(count(listed) + count(fresh))
    }

    /// All failures that count, recorded or not.
    pub fn failed(&self) -> i32 {
        let listed = self.recorded.uncounted_terminated_pods.iter().flat_map(|it| &it.failed);
        let fresh = self.failures.iter().filter(|(pod, consequence)| self.is_fresh_failure(pod, consequence));
        self.recorded.failed.saturating_add(count(listed) + count(fresh))
    }

    fn is_listed(&self, pod: &JobPod) -> bool {
        self.listed.contains(pod.object.meta().uid())
    }

    fn is_fresh_failure(&self, pod: &JobPod, consequence: &Consequence) -> bool {
        *consequence != Consequence::Ignore && !self.is_listed(pod) && (!self.is_indexed() || self.index(pod).is_some())
    }

    /// Writes the counts, and returns the pods whose finalizers may go once the status is stored.
    pub fn record(&self, status: &mut JobStatus, course: Course, is_deleted: bool) -> Vec<&'a JobPod> {
        let tracked = || self.pods.iter().filter(|pod| pod.summary.tracked);
        let held: BTreeSet<&str> = tracked().map(|pod| pod.object.meta().uid()).collect();
        let UncountedTerminatedPods { succeeded, failed } =
            &mut **status.uncounted_terminated_pods.get_or_insert_default();
        for (uids, total) in [(&mut *succeeded, &mut status.succeeded), (&mut *failed, &mut status.failed)] {
            *total = total.saturating_add(count(uids.extract_if(.., |uid| !held.contains(uid.as_str()))));
        }

        let is_over = is_deleted || course != Course::Running;
        let has_ended = |pod: &JobPod| pod.summary.succeeded || has_failed(self.spec, pod);
        let is_predecessor = |pod: &JobPod| {
            self.index(pod).and_then(|index| self.predecessors.get(&index)).is_some_and(|(it, _)| it.key == pod.key)
        };
        // Those that are listed come first, so that the lists stay within a burst.
        let (mut released, unlisted): (Vec<_>, Vec<_>) = tracked().partition(|pod| self.is_listed(pod));
        let room = BURST.saturating_sub(released.len());
        for pod in unlisted.into_iter().filter(|pod| is_over || (has_ended(pod) && !is_predecessor(pod))).take(room) {
            let uid = pod.object.meta().uid().into();
            if pod.summary.succeeded {
                succeeded.extend((!self.is_indexed()).then_some(uid));
            } else if has_ended(pod) || course == Course::Failing {
                failed.extend(self.is_fresh_failure(pod, &consequence(self.spec, &pod.object)).then_some(uid));
            }
            released.push(pod);
        }

        if self.is_indexed() {
            status.succeeded = self.succeeded();
            status.completed_indexes = self.completed_indexes.to_string();
            status.failed_indexes = self.spec.backoff_limit_per_index.map(|_| self.failed_indexes.to_string());
        }
        status.active = count(self.active());
        status.ready = Some(count(self.active().filter(|pod| pod.summary.state.ready)));
        status.terminating = Some(count(self.terminating()));
        released
    }
}

/// Whether a pod that is being deleted keeps its place until it has stopped.
pub fn awaits_termination(spec: &JobSpec) -> bool {
    spec.pod_replacement_policy.as_deref() == Some("Failed") || spec.pod_failure_policy.is_some()
}

fn has_failed(spec: &JobSpec, pod: &JobPod) -> bool {
    let state = pod.summary.state;
    !pod.summary.succeeded && (state.finished || (state.terminating && !awaits_termination(spec)))
}
