//! The conditions of a pod that its node owns.

use coracle_api::core::{ContainerStatus, PodCondition, PodStatus};

use super::view::{Role, Slot};
use super::{Step, View, sizes};
use crate::time::to_api;

#[derive(Clone, Default)]
struct Finding {
    holds: bool,
    reason: &'static str,
    message: String,
}

impl Finding {
    fn plain(holds: bool) -> Self {
        Self { holds, ..Self::default() }
    }

    /// Holds if `names` is empty.
    fn unless(names: Vec<&str>, reason: &'static str, problem: &str) -> Self {
        if names.is_empty() {
            return Self::plain(true);
        }
        Self { holds: false, reason, message: format!("containers with {problem} status: [{}]", names.join(" ")) }
    }
}

/// The conditions that others have set, then the node's own. `status` has its phase and containers filled in.
pub(super) fn conditions(view: &View, status: &PodStatus) -> Vec<PodCondition> {
    let before = &view.pod.status.conditions;
    let containers_ready = containers_ready(view, status);
    let has_network = view.ready_sandbox().zip(view.memory.network.as_ref()).is_some_and(|(a, (b, _))| a.id == *b);
    let own = [
        (sizes::PENDING, resize_pending(view)),
        ("PodResizeInProgress", resize_in_progress(view)),
        ("PodReadyToStartContainers", Some(Finding::plain(has_network))),
        ("Initialized", Some(initialized(view, status))),
        ("Ready", Some(if containers_ready.holds { readiness_gates(view) } else { containers_ready.clone() })),
        ("ContainersReady", Some(containers_ready)),
        ("PodScheduled", Some(Finding::plain(true))),
    ];
    let mut all: Vec<_> =
        before.iter().filter(|old| own.iter().all(|(name, _)| old.r#type != *name)).cloned().collect();
    for (name, finding) in own {
        let Some(finding) = finding else { continue };
        let value = if finding.holds { "True" } else { "False" };
        let unchanged = before.iter().find(|old| old.r#type == name && old.status == value);
        all.push(PodCondition {
            r#type: name.into(),
            observed_generation: view.pod.metadata.generation,
            status: value.into(),
            last_probe_time: None,
            last_transition_time: unchanged.and_then(|old| old.last_transition_time).or(Some(to_api(view.now))),
            reason: finding.reason.into(),
            message: finding.message,
        });
    }
    all
}

fn status_of<'a>(status: &'a PodStatus, slot: &Slot) -> Option<&'a ContainerStatus> {
    status.init_container_statuses.iter().chain(&status.container_statuses).find(|found| found.name == slot.spec.name)
}

fn initialized(view: &View, status: &PodStatus) -> Finding {
    if status.phase == "Succeeded" {
        return Finding { reason: "PodCompleted", ..Finding::plain(true) };
    }
    if view.blocking_init().is_none() || view.with_role(Role::Main).any(|slot| !slot.runs.is_empty()) {
        return Finding::plain(true);
    }
    let incomplete = view.containers.iter().filter(|slot| slot.is_init() && !view.has_passed(slot));
    Finding::unless(incomplete.map(|slot| &*slot.spec.name).collect(), "ContainersNotInitialized", "incomplete")
}

fn containers_ready(view: &View, status: &PodStatus) -> Finding {
    match status.phase.as_str() {
        "Succeeded" => Finding { reason: "PodCompleted", ..Finding::plain(false) },
        "Failed" => Finding { reason: "PodFailed", ..Finding::plain(false) },
        _ => {
            let lasting = view.with_role(Role::Sidecar).chain(view.with_role(Role::Main));
            let unready = lasting.filter(|slot| !status_of(status, slot).is_some_and(|found| found.ready));
            Finding::unless(unready.map(|slot| &*slot.spec.name).collect(), "ContainersNotReady", "unready")
        }
    }
}

fn readiness_gates(view: &View) -> Finding {
    let is_open = |gate: &str| view.pod.status.conditions.iter().any(|set| set.r#type == gate && set.status == "True");
    let gates = view.pod.spec.readiness_gates.iter().map(|gate| &*gate.condition_type);
    let closed: Vec<_> = gates.filter(|gate| !is_open(gate)).collect();
    if closed.is_empty() {
        return Finding::plain(true);
    }
    let message = format!("readiness gates whose condition is not True: {}", closed.join(", "));
    Finding { holds: false, reason: "ReadinessGatesNotReady", message }
}

/// New sizes that the node has not granted.
fn resize_pending(view: &View) -> Option<Finding> {
    let refusal = view.memory.resize_refusal.as_ref().filter(|_| !view.is_ending())?;
    Some(Finding { holds: true, reason: refusal.reason(), message: refusal.message.clone() })
}

/// Sizes that are granted and not yet in force.
fn resize_in_progress(view: &View) -> Option<Finding> {
    let sandbox = view.ready_sandbox().filter(|_| !view.is_ending())?;
    let Some(resize) = view.resize() else { return view.awaits_restart_to_resize().then(|| Finding::plain(true)) };
    Some(match view.memory.setback(&Step::Resize(sandbox.id.clone(), resize)) {
        Some(setback) => Finding { holds: true, reason: "Error", message: setback.failure.message.clone() },
        None => Finding::plain(true),
    })
}
