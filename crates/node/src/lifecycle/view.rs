//! The facts about a pod that both its plan and its status rest on.

use std::borrow::Cow;
use std::time::SystemTime;

use coracle_api::core::{self, Container, EphemeralContainer, Pod};
use coracle_rules::{has_ended, is_sidecar};
use coracle_runtime::{SandboxState, SandboxStatus};

use super::runs::{Run, bare_id, runs_of};
use super::{Health, Memory, Step};
use crate::time::{from_api, seconds};

/// One pod at one moment.
pub struct View<'a> {
    pub(super) pod: &'a Pod,
    /// The oldest first.
    pub(super) sandboxes: &'a [SandboxStatus],
    pub(super) memory: &'a Memory,
    pub(super) now: SystemTime,
    /// In the order in which they start.
    pub(super) containers: Vec<Slot<'a>>,
    pub(super) ending: Option<Ending>,
}

/// A container of the spec, with what has become of it.
pub(super) struct Slot<'a> {
    pub spec: Cow<'a, Container>,
    pub role: Role,
    /// The oldest first.
    pub runs: Vec<Run<'a>>,
    pub reported: Option<&'a core::ContainerStatus>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Init,
    Sidecar,
    Main,
    Ephemeral,
}

/// Why no container of the pod will start again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Ending {
    /// Its status says so already.
    Reported,
    Finished,
    DeadlineExceeded,
    Deleted,
    Rejected,
    Evicted,
    /// Only until the host is back, so the pod itself does not end.
    Halted,
}

impl<'a> Slot<'a> {
    pub fn latest(&self) -> Option<&Run<'a>> {
        self.runs.last()
    }

    pub fn running(&self) -> Option<&Run<'a>> {
        self.latest().filter(|run| run.exit().is_none())
    }

    pub fn is_init(&self) -> bool {
        matches!(self.role, Role::Init | Role::Sidecar)
    }

    /// Whether the spec has changed in a way that only a new run can follow.
    pub fn is_outdated(&self, run: &Run) -> bool {
        run.has_other_image(&self.spec.image) || self.has_outgrown(run)
    }

    /// The container's last status, if it is about `run`.
    pub fn report_of(&self, run: &Run) -> Option<&'a core::ContainerStatus> {
        self.reported.filter(|reported| bare_id(&reported.container_id) == Some(&run.id().0))
    }
}

impl<'a> View<'a> {
    pub fn new(pod: &'a Pod, sandboxes: &'a [SandboxStatus], memory: &'a Memory, now: SystemTime) -> Self {
        let status = &pod.status;
        let slot = |(spec, role): (Cow<'a, Container>, Role)| {
            let lists =
                [&status.init_container_statuses, &status.container_statuses, &status.ephemeral_container_statuses];
            let reported = lists.into_iter().flatten().find(|reported| reported.name == spec.name);
            Slot { runs: runs_of(&spec.name, sandboxes, reported, memory.since), spec, role, reported }
        };
        let mut view = Self { pod, sandboxes, memory, now, containers: specs(pod).map(slot).collect(), ending: None };
        view.ending = view.find_ending();
        view
    }

    /// Whether starts that are under way have become pointless.
    pub fn is_ending(&self) -> bool {
        self.ending.is_some()
    }

    pub(super) fn with_role(&self, role: Role) -> impl DoubleEndedIterator<Item = &Slot<'a>> + Clone {
        self.containers.iter().filter(move |slot| slot.role == role)
    }

    pub(super) fn ready_sandbox(&self) -> Option<&'a SandboxStatus> {
        self.sandboxes.last().filter(|sandbox| sandbox.state == SandboxState::Ready)
    }

    /// Whether `run` counts towards initialization, which starts over in each new sandbox.
    pub(super) fn is_current(&self, run: &Run) -> bool {
        self.is_ending() || self.ready_sandbox().is_some_and(|sandbox| run.sandbox == Some(&sandbox.id))
    }

    pub(super) fn start_time(&self) -> SystemTime {
        self.pod.status.start_time.map_or(self.memory.since, from_api)
    }

    pub(super) fn active_deadline(&self) -> Option<SystemTime> {
        self.pod.spec.active_deadline_seconds.map(|limit| self.start_time() + seconds(limit))
    }

    /// Whether the pod has ended: nothing runs, and nothing is about to.
    pub(super) fn is_over(&self) -> bool {
        let is_starting = matches!(self.memory.busy, Some(Step::Start(_)));
        self.ending.is_some_and(|ending| ending != Ending::Halted)
            && !is_starting
            && self.containers.iter().all(|slot| slot.running().is_none())
    }

    fn find_ending(&self) -> Option<Ending> {
        let exits = self.containers.iter().filter(|slot| matches!(slot.role, Role::Init | Role::Main));
        let last_exit = exits.filter_map(|slot| slot.latest()?.exit()).map(|exit| exit.finished_at).max();
        let finished_at = self.has_finished().then(|| last_exit.unwrap_or(self.now));
        if has_ended(self.pod) {
            Some(Ending::Reported)
        } else if self.memory.rejection.is_some() {
            Some(Ending::Rejected)
        } else if self.is_evicted() {
            Some(Ending::Evicted)
        } else if self.active_deadline().is_some_and(|deadline| deadline <= finished_at.unwrap_or(self.now)) {
            Some(Ending::DeadlineExceeded)
        } else if finished_at.is_some() {
            Some(Ending::Finished)
        } else if self.pod.metadata.deletion_timestamp.is_some() {
            Some(Ending::Deleted)
        } else {
            self.memory.halt_by.map(|_| Ending::Halted)
        }
    }

    fn has_finished(&self) -> bool {
        let is_done = |slot: &Slot| slot.latest().is_some_and(|run| run.exit().is_some() && !self.restarts(slot, run));
        let gave_up = |slot: &Slot| is_done(slot) && !slot.latest().is_some_and(Run::succeeded);
        // A new sandbox would run the init containers a second time.
        let lost_its_sandbox = self.pod.spec.restart_policy == "Never"
            && self.ready_sandbox().is_none()
            && self.containers.iter().any(|slot| !slot.runs.is_empty());
        lost_its_sandbox || self.with_role(Role::Init).any(gave_up) || self.with_role(Role::Main).all(is_done)
    }

    /// Whether the restart policy asks for another run after this one.
    pub(super) fn restarts(&self, slot: &Slot, run: &Run) -> bool {
        let was_stopped = self.memory.stopping.contains_key(run.id()) && self.memory.grace_ends.is_none();
        match (slot.role, self.pod.spec.restart_policy.as_str()) {
            (Role::Ephemeral, _) => false,
            (Role::Sidecar, _) | (Role::Main, "Always") => true,
            (_, "Never") => was_stopped && run.has_other_image(&slot.spec.image),
            _ => was_stopped || !run.succeeded(),
        }
    }

    /// When the container is next due to start, whatever the containers before it are doing.
    pub(super) fn due_at(&self, slot: &Slot) -> Option<SystemTime> {
        let Some(run) = slot.latest() else { return (!self.is_ending()).then_some(self.now) };
        let exit = run.exit().filter(|_| !self.is_ending())?;
        let is_fresh_start = !self.is_current(run) || slot.is_outdated(run);
        if slot.role == Role::Init && !self.is_current(run) {
            Some(self.now)
        } else if !self.restarts(slot, run) {
            None
        } else if is_fresh_start || run.restart_delay(self.memory.longest_backoff).is_zero() {
            Some(self.now)
        } else if exit.finished_at > self.now {
            // The clock has been set back, so there is no telling how long ago that was.
            Some(self.now)
        } else {
            Some(exit.finished_at + run.restart_delay(self.memory.longest_backoff))
        }
    }

    /// Whether an init container lets the next one start.
    pub(super) fn has_passed(&self, slot: &Slot) -> bool {
        slot.latest().filter(|run| self.is_current(run)).is_some_and(|run| match slot.role {
            Role::Sidecar => self.health(slot, run).started,
            _ => run.succeeded() && !self.restarts(slot, run),
        })
    }

    /// The place of the init container that holds up all after it. A sidecar that ends later on holds up nothing.
    pub(super) fn blocking_init(&self) -> Option<usize> {
        let has_run = |slot: &Slot| slot.role != Role::Ephemeral && slot.runs.iter().any(|run| self.is_current(run));
        let reached = self.containers.iter().rposition(has_run).unwrap_or(0);
        (reached..self.containers.len())
            .find(|&at| self.containers[at].is_init() && !self.has_passed(&self.containers[at]))
    }

    pub(super) fn health(&self, slot: &Slot, run: &Run) -> Health {
        if run.exit().is_some() || self.memory.is_starting(&slot.spec.name, run.status.attempt) {
            return Health::default();
        }
        self.memory.health.get(run.id()).copied().unwrap_or_else(|| {
            // A container that the node adopts stays as it was until its probes say otherwise.
            let reported = slot.report_of(run);
            let started = slot.spec.startup_probe.is_none() || reported.is_some_and(|it| it.started == Some(true));
            let ready = slot.spec.readiness_probe.is_none() || reported.is_some_and(|it| it.ready);
            Health { started, ready: started && ready, failed: None }
        })
    }
}

/// The container of this name, of whichever kind.
pub fn container_spec<'a>(pod: &'a Pod, name: &str) -> Option<Cow<'a, Container>> {
    specs(pod).map(|(spec, _)| spec).find(|spec| spec.name == name)
}

fn specs(pod: &Pod) -> impl Iterator<Item = (Cow<'_, Container>, Role)> {
    let init = pod
        .spec
        .init_containers
        .iter()
        .map(|spec| (Cow::Borrowed(spec), if is_sidecar(spec) { Role::Sidecar } else { Role::Init }));
    let main = pod.spec.containers.iter().map(|spec| (Cow::Borrowed(spec), Role::Main));
    let ephemeral = pod.spec.ephemeral_containers.iter().map(|spec| (Cow::Owned(as_container(spec)), Role::Ephemeral));
    init.chain(main).chain(ephemeral)
}

/// The two messages have the same fields under the same numbers.
fn as_container(ephemeral: &EphemeralContainer) -> Container {
    let mut bytes = Vec::new();
    coracle_api::Message::write(&ephemeral.ephemeral_container_common, &mut bytes);
    coracle_api::protobuf::decode_canonical(&bytes).expect("an ephemeral container encodes as a container")
}
