//! Which pods a running Job should lose, and which it should get.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use coracle_api::Time;
use coracle_api::batch::Job;
use coracle_api::core::Pod;

use super::ledger::{Ledger, awaits_termination};
use super::pod::{self, JobPod};
use crate::templates::{BURST, count};
use crate::waits::end_of_wait;

const FIRST_DELAY_SECONDS: i64 = 10;
const LONGEST_DELAY_SECONDS: i64 = 600;

fn wanted(ledger: &Ledger) -> usize {
    let (spec, succeeded) = (ledger.spec, ledger.succeeded());
    let parallelism = spec.parallelism.unwrap_or(1);
    let wanted = match spec.completions {
        _ if spec.suspend == Some(true) => 0,
        Some(completions) => parallelism.min(completions - succeeded),
        // The pods share a queue of work, which is empty once one of them has succeeded.
        None if succeeded > 0 => count(ledger.active()),
        None => parallelism,
    };
    wanted.try_into().unwrap_or(0)
}

/// The active pods that are too many, or whose index is invalid or taken.
pub fn surplus<'a>(ledger: &Ledger<'a>) -> Vec<&'a JobPod> {
    let mut active: Vec<_> = ledger.active().collect();
    active.sort_by_cached_key(|pod| {
        (Reverse((pod.summary.tracked, pod.summary.state.ready)), pod.object.meta().creation_timestamp())
    });
    let (mut room, mut taken) = (0..wanted(ledger), BTreeSet::new());
    active.retain(|pod| {
        let has_work = !ledger.is_indexed() || ledger.index(pod).is_some_and(|index| taken.insert(index));
        !has_work || room.next().is_none()
    });
    active.truncate(BURST);
    active
}

/// The pods to create, and when the first of those that are held back by failures is due.
pub fn recruits(job: &Job, ledger: &Ledger, now: Time) -> (Vec<Pod>, Option<Time>) {
    let lingering = ledger.terminating().filter(|_| awaits_termination(&job.spec));
    let present: Vec<_> = ledger.active().chain(lingering).collect();
    let room = wanted(ledger).saturating_sub(present.len()).min(BURST);
    if room == 0 {
        return (Vec::new(), None);
    }
    if let Some(due) = job_retry_at(ledger, now).filter(|&due| due > now) {
        return (Vec::new(), Some(due));
    }
    if !ledger.is_indexed() {
        return (vec![pod::new(job); room], None);
    }
    let taken: BTreeSet<_> = present.iter().filter_map(|pod| pod.summary.index).collect();
    let incomplete = ledger.completed_indexes.missing_below(job.spec.completions.unwrap_or(0));
    let (mut pods, mut first_due) = (Vec::new(), None);
    for index in incomplete.filter(|index| !taken.contains(index) && !ledger.failed_indexes.contains(*index)).take(room)
    {
        let predecessor = ledger.predecessors.get(&index);
        match predecessor.and_then(|(pod, failures)| retry_at(pod.summary.ended_at?, failures.total(), now)) {
            Some(due) if due > now => first_due = Some(first_due.map_or(due, |first| due.min(first))),
            _ => pods.push(pod::for_index(job, index, predecessor.map(|(_, it)| *it).unwrap_or_default())),
        }
    }
    (pods, first_due)
}

/// The back-off of a Job that has none for each index. It is read from the pods, so a restart does not reset it.
fn job_retry_at(ledger: &Ledger, now: Time) -> Option<Time> {
    if ledger.spec.backoff_limit_per_index.is_some() {
        return None;
    }
    let ends = |succeeded| {
        let ended = ledger.pods.iter().map(|pod| &pod.summary).filter(|it| it.state.finished && !it.state.terminating);
        ended.filter(move |it| it.succeeded == succeeded).map(|it| it.ended_at)
    };
    let last_success = ends(true).max().flatten();
    let failures = || ends(false).filter(|&end| end > last_success);
    retry_at(failures().max()??, count(failures()), now)
}

fn retry_at(last_failure: Time, failures: i32, now: Time) -> Option<Time> {
    let doublings = u32::try_from(failures - 1).ok()?.min(16);
    Some(end_of_wait(last_failure, (FIRST_DELAY_SECONDS << doublings).min(LONGEST_DELAY_SECONDS), now))
}
