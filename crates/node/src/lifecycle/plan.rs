//! The actions that bring a pod closer to its spec.

use std::time::{Duration, SystemTime};

use coracle_runtime::{ContainerId, SandboxState, SandboxStatus};

use super::runs::Run;
use super::status::PULL_ERROR_SHOWN;
use super::view::{Ending, Role, Slot};
use super::{Health, Launch, Notice, ProbeFailure, Step, View, VolumeState};
use crate::time::seconds;

/// What every container gets between the stop signal and the kill, however little of the grace period is left.
pub const LEAST_GRACE: Duration = Duration::from_secs(2);
/// The latest run and the one before it, for `kubectl logs --previous`.
const RUNS_KEPT: usize = 2;
/// A server on a full disk cannot store a status until the pod that has filled it is cleared away.
const REPORT_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Debug, Default)]
pub struct Plan {
    pub actions: Vec<Action>,
    /// When time alone changes the plan or the status.
    pub wake_at: Option<SystemTime>,
}

impl Plan {
    /// Whether it does nothing but start a container, or wait for one that is being started.
    pub fn only_starts(&self, view: &View) -> bool {
        matches!(self.sole_step(view), Some(Step::Start(_)))
    }

    /// The same for making the sandbox and connecting it.
    pub fn only_prepares_sandbox(&self, view: &View) -> bool {
        matches!(self.sole_step(view), Some(Step::StartSandbox { .. } | Step::Connect(_)))
    }

    fn sole_step<'a>(&'a self, view: &'a View) -> Option<&'a Step> {
        match &self.actions[..] {
            [] => view.memory.busy.as_ref(),
            [Action::Step(step)] => Some(step),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    /// Mounts the volumes and keeps them up to date.
    MountVolumes,
    Step(Step),
    Stop(Stop),
    /// Runs a container's probes for as long as it runs.
    Probe {
        id: ContainerId,
        name: String,
        health: Health,
        started_at: SystemTime,
    },
    Announce(Notice),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stop {
    pub id: ContainerId,
    pub name: String,
    pub kill_at: SystemTime,
    pub cause: StopCause,
    /// Only brings forward the kill of a container that is already stopping.
    pub repeated: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StopCause {
    PodEnds { grace_ends: SystemTime },
    Probe(ProbeFailure),
    ImageChanged,
    Resized,
}

pub fn plan(view: &View) -> Plan {
    let mut planner = Planner { view, plan: Plan::default(), has_step: view.memory.busy.is_some() };
    match view.ending {
        Some(ending) => planner.wind_down(ending),
        None => planner.keep_running(),
    }
    planner.plan
}

struct Planner<'a> {
    view: &'a View<'a>,
    plan: Plan,
    has_step: bool,
}

impl Planner<'_> {
    fn keep_running(&mut self) {
        let view = self.view;
        self.wake(view.active_deadline());
        if view.memory.volumes == VolumeState::Unmounted {
            self.plan.actions.push(Action::MountVolumes);
        }
        match view.ready_sandbox() {
            None if view.memory.volumes == VolumeState::Mounted => {
                let attempt = view.sandboxes.last().map_or(0, |last| last.config.attempt + 1);
                self.step(Step::StartSandbox { attempt });
            }
            None => {}
            Some(sandbox) if view.memory.network.as_ref().is_none_or(|(connected, _)| *connected != sandbox.id) => {
                self.step(Step::Connect(sandbox.id.clone()));
            }
            Some(sandbox) => {
                view.containers.iter().for_each(|slot| self.supervise(slot));
                view.resize().into_iter().for_each(|resize| self.step(Step::Resize(sandbox.id.clone(), resize)));
                if view.memory.volumes == VolumeState::Mounted {
                    self.start_containers(sandbox);
                }
                self.remove_old_runs();
            }
        }
    }

    fn start_containers(&mut self, sandbox: &SandboxStatus) {
        let view = self.view;
        let blocking = view.blocking_init();
        for (at, slot) in view.containers.iter().enumerate() {
            let has_its_turn = slot.role == Role::Ephemeral || blocking.is_none_or(|blocking| at <= blocking);
            let Some(due) = view.due_at(slot).filter(|_| has_its_turn) else { continue };
            let name = slot.spec.name.clone();
            self.wake(view.memory.start_setback(&name).map(|setback| setback.at + PULL_ERROR_SHOWN));
            if let Some(run) = slot.latest().filter(|_| due > view.now) {
                self.wake(Some(due));
                self.announce(Notice::CrashBackOff { name, run: run.id().clone() });
                continue;
            }
            let image = slot.spec.image.clone();
            let attempt = slot.latest().map_or(0, |run| run.status.attempt + 1);
            let crashed = slot.latest().filter(|run| view.is_current(run) && !slot.is_outdated(run));
            let crashes = crashed.map_or(0, |run| run.earlier_crashes().saturating_add(1));
            self.step(Step::Start(Launch { sandbox: sandbox.id.clone(), name, image, attempt, crashes }));
        }
    }

    /// Probes a running container, and stops it if it has to be replaced.
    fn supervise(&mut self, slot: &Slot) {
        let (view, spec) = (self.view, &slot.spec);
        let Some(run) = slot.running().filter(|run| !view.memory.is_starting(&spec.name, run.status.attempt)) else {
            return;
        };
        let health = view.health(slot, run);
        let probes = [&spec.startup_probe, &spec.liveness_probe, &spec.readiness_probe];
        if probes.iter().any(|probe| probe.is_some()) && !view.memory.health.contains_key(run.id()) {
            let (id, name, started_at) = (run.id().clone(), spec.name.clone(), run.status.started_at);
            self.plan.actions.push(Action::Probe { id, name, health, started_at });
        }
        let (cause, probe) = match health.failed {
            Some(failure @ ProbeFailure::Startup) => (StopCause::Probe(failure), spec.startup_probe.as_ref()),
            Some(failure @ ProbeFailure::Liveness) => (StopCause::Probe(failure), spec.liveness_probe.as_ref()),
            None if run.has_other_image(&spec.image) => (StopCause::ImageChanged, None),
            None if slot.has_outgrown(run) => (StopCause::Resized, None),
            None => return,
        };
        let grace = probe.and_then(|probe| probe.termination_grace_period_seconds);
        self.stop(slot, run, view.now + self.grace(grace), cause);
    }

    fn remove_old_runs(&mut self) {
        let view = self.view;
        for slot in &view.containers {
            for run in slot.runs.iter().rev().skip(RUNS_KEPT).filter(|run| run.sandbox.is_some()) {
                self.step(Step::RemoveContainer(run.id().clone()));
            }
        }
        let is_spent = |old: &&SandboxStatus| old.state == SandboxState::Stopped && old.containers.is_empty();
        for sandbox in view.sandboxes.iter().filter(is_spent) {
            self.step(Step::RemoveSandbox(sandbox.id.clone()));
        }
    }

    fn wind_down(&mut self, ending: Ending) {
        let view = self.view;
        match ending {
            Ending::Rejected => self.announce(Notice::Rejected),
            Ending::DeadlineExceeded => self.announce(Notice::DeadlineExceeded),
            _ => {}
        }
        self.wake(view.memory.rejection.as_ref().map(|rejection| rejection.fail_at));
        if view.is_over() && !view.memory.released {
            self.step(Step::Release);
        }
        if view.memory.released && view.is_evicted() {
            self.free_disk(ending);
        }
        let grace = self.grace(view.pod.metadata.deletion_grace_period_seconds);
        let allowed = view.memory.eviction.as_ref().and_then(|eviction| eviction.grace);
        let grace_ends = view.now + allowed.map_or(grace, |allowed| allowed.min(grace));
        let grace_ends = [view.memory.grace_ends, view.memory.halt_by].into_iter().flatten().fold(grace_ends, Ord::min);
        let running = || view.containers.iter().filter_map(|slot| Some((slot, slot.running()?)));
        let mut stopping: Vec<_> = running().filter(|(slot, _)| slot.role != Role::Sidecar).collect();
        if stopping.is_empty() {
            // Sidecars outlive the containers that they serve, and then stop one by one from the last.
            stopping.extend(running().next_back());
        }
        for (slot, run) in stopping {
            self.stop(slot, run, grace_ends, StopCause::PodEnds { grace_ends });
        }
    }

    /// Removes an evicted pod's containers, if possible after the API has been told how they ended.
    fn free_disk(&mut self, ending: Ending) {
        let view = self.view;
        let containers = || view.sandboxes.iter().flat_map(|sandbox| &sandbox.containers);
        let last_exit = containers().filter_map(|container| Some(container.exit.as_ref()?.finished_at)).max();
        let due = last_exit.filter(|_| ending != Ending::Reported).map(|exit| exit + REPORT_PATIENCE);
        if due.is_some_and(|due| due > view.now) {
            return self.wake(due);
        }
        containers().for_each(|container| self.step(Step::RemoveContainer(container.id.clone())));
        for sandbox in view.sandboxes.iter().filter(|sandbox| sandbox.containers.is_empty()) {
            self.step(Step::RemoveSandbox(sandbox.id.clone()));
        }
    }

    fn grace(&self, chosen: Option<i64>) -> Duration {
        seconds(chosen.or(self.view.pod.spec.termination_grace_period_seconds).unwrap_or(0))
    }

    fn stop(&mut self, slot: &Slot, run: &Run, kill_at: SystemTime, cause: StopCause) {
        let kill_at = kill_at.max(self.view.now + LEAST_GRACE);
        let planned = self.view.memory.stopping.get(run.id());
        if planned.is_none_or(|planned| kill_at < *planned) {
            let (id, name) = (run.id().clone(), slot.spec.name.clone());
            self.plan.actions.push(Action::Stop(Stop { id, name, kill_at, cause, repeated: planned.is_some() }));
        }
    }

    /// Takes `step` unless it is backing off or another one goes first.
    fn step(&mut self, step: Step) {
        // One that lies ahead is from before the clock was set back.
        let setback = self.view.memory.setback(&step).filter(|setback| setback.at <= self.view.now);
        match setback.map(|setback| setback.retry_at(self.view.memory.longest_backoff)) {
            Some(retry_at) if retry_at > self.view.now => self.wake(Some(retry_at)),
            _ if self.has_step => {}
            _ => {
                self.has_step = true;
                self.plan.actions.push(Action::Step(step));
            }
        }
    }

    fn announce(&mut self, notice: Notice) {
        if !self.view.memory.announced.contains(&notice) {
            self.plan.actions.push(Action::Announce(notice));
        }
    }

    fn wake(&mut self, at: Option<SystemTime>) {
        self.plan.wake_at = self.plan.wake_at.into_iter().chain(at.filter(|at| *at > self.view.now)).min();
    }
}
