//! The pods of a Job: what is kept in mind about one, and how one is made.

use std::sync::Arc;

use coracle_api::batch::Job;
use coracle_api::core::{EnvVar, EnvVarSource, ObjectFieldSelector, Pod};
use coracle_api::{Kind, Time};
use coracle_client::Entry;

use super::FINALIZER;
use crate::pods::PodState;
use crate::templates::{pod_from, suffixed};

/// Both a label and an annotation.
const INDEX: &str = "batch.kubernetes.io/job-completion-index";
const INDEX_VARIABLE: &str = "JOB_COMPLETION_INDEX";
const COUNTED_FAILURES: &str = "batch.kubernetes.io/job-index-failure-count";
const IGNORED_FAILURES: &str = "batch.kubernetes.io/job-index-ignored-failure-count";
/// The server cuts a longer prefix of a generated name.
const LONGEST_PREFIX: usize = 58;

pub type JobPod = Arc<Entry<Attempt>>;

#[derive(Debug, PartialEq)]
pub struct Attempt {
    pub state: PodState,
    pub succeeded: bool,
    /// It has the finalizer.
    pub tracked: bool,
    pub index: Option<i64>,
    pub restarts: i32,
    pub ended_at: Option<Time>,
    pub before: Failures,
}

/// How often the pods of one index have failed.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Failures {
    pub counted: i32,
    pub ignored: i32,
}

impl Failures {
    pub fn total(self) -> i32 {
        self.counted.saturating_add(self.ignored)
    }
}

impl Attempt {
    /// Leaves out the pods of other controllers.
    pub fn of(pod: &Pod) -> Option<Self> {
        let Pod { metadata, status, .. } = pod;
        if metadata.owner_references.iter().any(|it| it.controller == Some(true) && it.kind != Job::RESOURCE.kind) {
            return None;
        }
        let number = |key| metadata.annotations.get(key)?.parse().ok().filter(|number: &i32| *number >= 0);
        let containers = status.init_container_statuses.iter().chain(&status.container_statuses);
        let state = PodState::of(pod);
        Some(Self {
            state,
            succeeded: status.phase == "Succeeded",
            tracked: metadata.finalizers.iter().any(|it| it == FINALIZER),
            index: number(INDEX).map(i64::from),
            restarts: containers.map(|it| it.restart_count).fold(0, i32::saturating_add),
            ended_at: if state.is_active() { None } else { ended_at(pod) },
            before: Failures {
                counted: number(COUNTED_FAILURES).unwrap_or(0),
                ignored: number(IGNORED_FAILURES).unwrap_or(0),
            },
        })
    }
}

/// The best that is known of when the pod stopped.
fn ended_at(Pod { metadata, status, .. }: &Pod) -> Option<Time> {
    let containers = status.init_container_statuses.iter().chain(&status.container_statuses);
    let last_exit = containers.filter_map(|it| it.state.terminated.as_ref()?.finished_at).max();
    let unready = status.conditions.iter().find(|it| it.r#type == "Ready" && it.status == "False");
    let grace = metadata.deletion_grace_period_seconds.unwrap_or(0);
    let deleted = metadata.deletion_timestamp.map(|time| time.plus_seconds(grace.saturating_neg()));
    last_exit.or(unready.and_then(|it| it.last_transition_time)).or(deleted).or(metadata.creation_timestamp)
}

pub fn new(job: &Job) -> Pod {
    let mut pod = pod_from(&job.spec.template, job);
    if !pod.metadata.finalizers.iter().any(|it| it == FINALIZER) {
        pod.metadata.finalizers.push(FINALIZER.into());
    }
    pod
}

pub fn for_index(job: &Job, index: i64, before: Failures) -> Pod {
    let mut pod = new(job);
    let Pod { metadata, spec, .. } = &mut pod;
    metadata.generate_name = suffixed(&job.metadata.name, &format!("{index}-"), LONGEST_PREFIX);
    metadata.labels.insert(INDEX.into(), index.to_string());
    metadata.annotations.insert(INDEX.into(), index.to_string());
    if job.spec.backoff_limit_per_index.is_some() {
        metadata.annotations.insert(COUNTED_FAILURES.into(), before.counted.to_string());
    }
    if before.ignored > 0 {
        metadata.annotations.insert(IGNORED_FAILURES.into(), before.ignored.to_string());
    }
    spec.hostname = format!("{}-{index}", job.metadata.name);
    for container in spec.init_containers.iter_mut().chain(&mut spec.containers) {
        if container.env.iter().all(|variable| variable.name != INDEX_VARIABLE) {
            container.env.push(index_variable());
        }
    }
    pod
}

fn index_variable() -> EnvVar {
    let label = ObjectFieldSelector { field_path: format!("metadata.labels['{INDEX}']"), ..Default::default() };
    let source = EnvVarSource { field_ref: Some(label.into()), ..Default::default() };
    EnvVar { name: INDEX_VARIABLE.into(), value_from: Some(source.into()), ..Default::default() }
}
