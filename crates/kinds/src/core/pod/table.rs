//! A pod's line in `kubectl get`, which sums up its containers in one word.

use std::collections::BTreeSet;

use coracle_api::Time;
use coracle_api::core::{ContainerState, ContainerStatus, Pod};

use super::has_ended;
use crate::core::pod_spec::is_sidecar;
use crate::table::{AGE, Column, NAME, NONE, Row, age, or_none, row, since};

pub(super) const COLUMNS: &[Column] = &[
    NAME,
    Column::text("Ready"),
    Column::text("Status"),
    Column::text("Restarts"),
    AGE,
    Column::text("IP").wide(),
    Column::text("Node").wide(),
    Column::text("Nominated Node").wide(),
    Column::text("Readiness Gates").wide(),
];

pub(super) fn row(pod: &Pod, now: Time) -> Row {
    let Pod { metadata, spec, status } = pod;
    let sidecars: BTreeSet<_> =
        spec.init_containers.iter().filter(|init| is_sidecar(init)).map(|init| &init.name).collect();
    let is_started_sidecar = |init: &ContainerStatus| sidecars.contains(&init.name) && init.started == Some(true);
    let inits = &status.init_container_statuses;
    let blocking = inits.iter().position(|init| !has_succeeded(init) && !is_started_sidecar(init));
    let reached = &inits[..blocking.map_or(inits.len(), |index| index + 1)];

    // Once initialization is over, the containers that ran only for it are left out.
    let initialized = blocking.is_none() || holds(pod, "Initialized");
    let regular = if initialized { status.container_statuses.as_slice() } else { &[] };
    let counted = reached.iter().filter(|init| !initialized || sidecars.contains(&init.name)).chain(regular);

    let running =
        regular.iter().filter(|it| it.ready && it.state.running.is_some() && halt(&it.state).is_none()).count();
    let ready =
        running + reached.iter().filter(|init| init.ready && is_started_sidecar(init) && !has_succeeded(init)).count();
    let progress = blocking.map(|index| init_progress(&inits[index].state, index, spec.init_containers.len()));
    let trouble = regular.iter().find_map(|container| halt(&container.state)).or(progress);
    row![
        metadata.name,
        format!("{ready}/{}", spec.containers.len() + sidecars.len()),
        summary(pod, trouble.as_deref(), running > 0),
        restarts(counted, now),
        age(metadata, now),
        or_none(&status.pod_ip),
        or_none(&spec.node_name),
        or_none(&status.nominated_node_name),
        readiness_gates(pod),
    ]
}

fn readiness_gates(Pod { spec, status, .. }: &Pod) -> String {
    let met: BTreeSet<_> = status.conditions.iter().filter(|it| it.status == "True").map(|it| &it.r#type).collect();
    match spec.readiness_gates.as_slice() {
        [] => NONE.into(),
        gates => format!("{}/{}", gates.iter().filter(|gate| met.contains(&gate.condition_type)).count(), gates.len()),
    }
}

fn holds(pod: &Pod, condition: &str) -> bool {
    pod.status.conditions.iter().find(|it| it.r#type == condition).is_some_and(|it| it.status == "True")
}

fn has_succeeded(container: &ContainerStatus) -> bool {
    container.state.terminated.as_ref().is_some_and(|end| end.exit_code == 0)
}

/// Why a container is not running.
fn halt(state: &ContainerState) -> Option<String> {
    let waiting = state.waiting.as_ref().map(|waiting| &waiting.reason).filter(|reason| !reason.is_empty());
    waiting.cloned().or_else(|| {
        state.terminated.as_ref().map(|end| match (end.reason.as_str(), end.signal) {
            ("", 0) => format!("ExitCode:{}", end.exit_code),
            ("", signal) => format!("Signal:{signal}"),
            (reason, _) => reason.into(),
        })
    })
}

fn init_progress(state: &ContainerState, done: usize, total: usize) -> String {
    let reason = halt(state).filter(|reason| reason != "PodInitializing");
    format!("Init:{}", reason.unwrap_or_else(|| format!("{done}/{total}")))
}

fn summary<'a>(pod: &'a Pod, trouble: Option<&'a str>, some_running: bool) -> &'a str {
    let (status, deleted) = (&pod.status, pod.metadata.deletion_timestamp.is_some());
    let gated = || status.conditions.iter().any(|it| it.r#type == "PodScheduled" && it.reason == "SchedulingGated");
    match trouble {
        _ if deleted && status.reason == "NodeLost" => "Unknown",
        _ if deleted && !has_ended(pod) => "Terminating",
        Some("Completed") if some_running && holds(pod, "Ready") => "Running",
        Some("Completed") if some_running => "NotReady",
        Some(trouble) => trouble,
        None if gated() => "SchedulingGated",
        None if status.reason.is_empty() => &status.phase,
        None => &status.reason,
    }
}

fn restarts<'a>(containers: impl Iterator<Item = &'a ContainerStatus> + Clone, now: Time) -> String {
    let count: i64 = containers.clone().map(|container| i64::from(container.restart_count)).sum();
    let last = containers.filter_map(|container| container.last_state.terminated.as_ref()?.finished_at).max();
    if count != 0 && last.is_some() { format!("{count} ({} ago)", since(last, now)) } else { count.to_string() }
}
