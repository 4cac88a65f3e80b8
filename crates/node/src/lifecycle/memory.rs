//! What a pod's worker remembers between plans: the work in flight, and how earlier work ended.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::time::{Duration, SystemTime};

use coracle_client::Backoff;
use coracle_runtime::{ContainerId, Resize, SandboxId, SandboxStatus};

use super::{Action, Eviction, ResizeRefusal, StopCause};

/// For crashes and failed pulls, as upstream.
pub(super) const SLOW_BACKOFF: Backoff = Backoff { first: Duration::from_secs(10), longest: Duration::from_secs(300) };
const QUICK_BACKOFF: Backoff = Backoff { first: Duration::from_millis(500), longest: Duration::from_secs(15) };

#[derive(Debug)]
pub struct Memory {
    /// When this worker first saw the pod.
    pub since: SystemTime,
    /// The ceiling of the waits after crashes and failed pulls.
    pub longest_backoff: Duration,
    pub rejection: Option<Rejection>,
    pub eviction: Option<Eviction>,
    /// The host is shutting down, and the containers must have ended by then.
    pub halt_by: Option<SystemTime>,
    pub resize_refusal: Option<ResizeRefusal>,
    pub volumes: VolumeState,
    /// The sandbox that is on the network, and the pod's address.
    pub network: Option<(SandboxId, Vec<IpAddr>)>,
    pub busy: Option<Step>,
    pub(super) failures: Vec<(Step, Setback)>,
    /// The containers that the node has asked to stop, and when each is killed.
    pub(super) stopping: BTreeMap<ContainerId, SystemTime>,
    /// When the grace period of the whole pod ends.
    pub(super) grace_ends: Option<SystemTime>,
    pub(super) health: BTreeMap<ContainerId, Health>,
    pub termination_messages: BTreeMap<ContainerId, String>,
    pub(super) announced: BTreeSet<Notice>,
    /// The pod has ended and holds no sandbox, address or volume any more.
    pub released: bool,
}

/// Why the node will not run a pod.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rejection {
    pub reason: String,
    pub message: String,
    /// The pod stays pending until then.
    pub fail_at: SystemTime,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VolumeState {
    Unmounted,
    Mounting,
    Mounted,
}

/// Work of which a pod does one piece at a time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    StartSandbox { attempt: u32 },
    Connect(SandboxId),
    Start(Launch),
    Resize(SandboxId, Resize),
    RemoveContainer(ContainerId),
    RemoveSandbox(SandboxId),
    Release,
}

/// One run of a container, from the pull to the end of its `postStart` hook.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Launch {
    pub sandbox: SandboxId,
    pub name: String,
    /// Part of the step, so that a corrected image does not inherit the back-off of the wrong one.
    pub image: String,
    pub attempt: u32,
    /// The short runs in a row before this one.
    pub crashes: u32,
}

/// Why a step failed, in the words of a waiting container's status.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub reason: &'static str,
    pub message: String,
}

impl Failure {
    pub const PULL: &str = "ErrImagePull";

    pub fn new(reason: &'static str, message: impl ToString) -> Self {
        Self { reason, message: message.to_string() }
    }

    pub fn config(message: impl ToString) -> Self {
        Self::new("CreateContainerConfigError", message)
    }
}

/// The last failure of a step that has not succeeded yet.
#[derive(Debug)]
pub(super) struct Setback {
    pub failure: Failure,
    pub at: SystemTime,
    pub earlier: u32,
}

impl Setback {
    pub fn retry_at(&self, ceiling: Duration) -> SystemTime {
        let backoff = if self.failure.reason == Failure::PULL { SLOW_BACKOFF } else { QUICK_BACKOFF };
        // No ceiling lets a registry be asked more often than at first.
        self.at + backoff.delay(self.earlier).min(ceiling.max(backoff.first))
    }
}

/// What the probes of a running container have found.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Health {
    pub started: bool,
    pub ready: bool,
    pub failed: Option<ProbeFailure>,
}

/// The probe that asks for a restart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProbeFailure {
    Startup,
    Liveness,
}

/// A state that is worth one event, though no action causes it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Notice {
    Rejected,
    DeadlineExceeded,
    CrashBackOff { name: String, run: ContainerId },
}

/// What became of an action.
#[derive(Debug)]
pub enum Outcome {
    VolumesMounted,
    Connected(SandboxId, Vec<IpAddr>),
    StepDone,
    StepFailed(Failure),
    Probed(ContainerId, Health),
}

impl Memory {
    pub fn new(since: SystemTime, rejection: Option<Rejection>) -> Self {
        Self {
            since,
            longest_backoff: SLOW_BACKOFF.longest,
            rejection,
            eviction: None,
            halt_by: None,
            resize_refusal: None,
            volumes: VolumeState::Unmounted,
            network: None,
            busy: None,
            failures: Vec::new(),
            stopping: BTreeMap::new(),
            grace_ends: None,
            health: BTreeMap::new(),
            termination_messages: BTreeMap::new(),
            announced: BTreeSet::new(),
            released: false,
        }
    }

    /// Notes that `action` is under way, so that it is not planned again.
    pub fn begin(&mut self, action: &Action) {
        match action {
            Action::MountVolumes => self.volumes = VolumeState::Mounting,
            Action::Step(step) => self.busy = Some(step.clone()),
            Action::Stop(stop) => {
                self.stopping.insert(stop.id.clone(), stop.kill_at);
                if let StopCause::PodEnds { grace_ends } = stop.cause {
                    self.grace_ends = Some(grace_ends);
                }
            }
            Action::Probe { id, health, .. } => drop(self.health.insert(id.clone(), *health)),
            Action::Announce(notice) => drop(self.announced.insert(notice.clone())),
        }
    }

    pub fn record(&mut self, outcome: Outcome, now: SystemTime) {
        match outcome {
            Outcome::VolumesMounted => self.volumes = VolumeState::Mounted,
            Outcome::Connected(sandbox, addresses) => {
                self.network = Some((sandbox, addresses));
                self.end_step(None, now);
            }
            Outcome::StepDone => self.end_step(None, now),
            Outcome::StepFailed(failure) => self.end_step(Some(failure), now),
            Outcome::Probed(id, health) => drop(self.health.insert(id, health)),
        }
    }

    fn end_step(&mut self, failure: Option<Failure>, at: SystemTime) {
        let Some(step) = self.busy.take() else { return };
        let earlier = self.setback(&step).map_or(0, |setback| setback.earlier.saturating_add(1));
        self.failures.retain(|(failed, _)| match (failed, &step) {
            (Step::Start(failed), Step::Start(launch)) => failed.name != launch.name,
            (Step::Resize(..), Step::Resize(..)) => false,
            _ => *failed != step,
        });
        match failure {
            Some(failure) => self.failures.push((step, Setback { failure, at, earlier })),
            None => self.released |= step == Step::Release,
        }
    }

    /// Drops what concerns containers that have been removed.
    pub fn forget_all_but(&mut self, sandboxes: &[SandboxStatus]) {
        let exists = |id: &ContainerId| sandboxes.iter().any(|sandbox| sandbox.container(id).is_some());
        self.stopping.retain(|id, _| exists(id));
        self.health.retain(|id, _| exists(id));
        self.termination_messages.retain(|id, _| exists(id));
        self.announced.retain(|notice| !matches!(notice, Notice::CrashBackOff { run, .. } if !exists(run)));
    }

    pub(super) fn setback(&self, step: &Step) -> Option<&Setback> {
        self.failures.iter().find(|(failed, _)| failed == step).map(|(_, setback)| setback)
    }

    /// Why the container of this name could not be started last time.
    pub(super) fn start_setback(&self, name: &str) -> Option<&Setback> {
        let concerns = |step: &Step| matches!(step, Step::Start(launch) if launch.name == name);
        self.failures.iter().find(|(step, _)| concerns(step)).map(|(_, setback)| setback)
    }

    pub(super) fn is_starting(&self, name: &str, attempt: u32) -> bool {
        matches!(&self.busy, Some(Step::Start(launch)) if launch.name == name && launch.attempt == attempt)
    }
}
