//! One task for each pod. It observes, asks [`lifecycle`](crate::lifecycle) what to do, and starts that work.
//!
//! All slow work runs in tasks of its own, so the worker is always free to notice a deletion or an exit. It keeps the
//! pod as shared bytes, and decodes it only to plan.

mod credentials;
mod launch;
mod persistent;
mod pod_context;
mod projector;
mod pull;
mod reporter;
mod steps;
mod stop;
mod termination_message;

use std::sync::Arc;
use std::time::SystemTime;

use coracle_api::Object;
use coracle_api::core::{Pod, PodStatus};
use coracle_runtime::{SandboxState, SandboxStatus};
use tokio::sync::{mpsc, watch};
use tokio::task::{JoinError, JoinSet};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

pub use self::pod_context::{Events, PodContext};
use self::projector::Projector;
use self::reporter::{Progress, Reporter};
use crate::context::Context;
use crate::eviction::Orders;
use crate::lifecycle::{
    self, Action, Allocation, DEADLINE_MESSAGE, Memory, Notice, Outcome, Rejection, Step, View, VolumeState,
};
use crate::probes::Prober;
use crate::shutdown::Halts;
use crate::time::sleep_until;
use crate::{cleanup, logs, probes};

/// Looks after a pod until `updates` closes, and then removes all that is left of it.
pub async fn run(
    node: Arc<Context>,
    updates: watch::Receiver<Object>,
    allocation: watch::Receiver<Allocation>,
    rejection: Option<Rejection>,
) {
    let object = updates.borrow().clone();
    let uid = object.meta().uid().to_owned();
    let span = tracing::error_span!("pod", object = format!("{}/{}", object.namespace(), object.name()));
    let pod = PodContext::new(node.clone(), &object);
    // Or this version would be held for as long as the pod lives.
    drop(object);
    match pod {
        Ok(pod) => Worker::new(Arc::new(pod), updates, allocation, rejection).run().instrument(span.clone()).await,
        Err(error) => return tracing::error!(parent: &span, %error, pod = uid, "cannot run a pod"),
    }
    Box::pin(cleanup::remove_pod(node, uid).instrument(span)).await;
}

struct Worker {
    context: Arc<PodContext>,
    updates: watch::Receiver<Object>,
    allocation: watch::Receiver<Allocation>,
    /// The newest of the last update and the reply to the last write.
    object: Object,
    /// While work is under way, plans follow closely.
    decoded: Option<Box<Decoded>>,
    /// Whether the last plan was only about the start of a container.
    is_starting: bool,
    sandboxes: Vec<watch::Receiver<SandboxStatus>>,
    evictions: watch::Receiver<Orders>,
    halts: watch::Receiver<Halts>,
    memory: Memory,
    log_links: logs::Links,
    reporter: Reporter,
    projector: Option<Projector>,
    /// At most one. It is always awaited, since the runtime and the network must not be left half-way.
    step: JoinSet<Outcome>,
    /// Cuts short the pull or the hook of a step.
    ending: CancellationToken,
    /// Probes and stops, which can be dropped at any moment.
    helpers: JoinSet<()>,
    /// Boxed, since a channel always has room for 32.
    findings: (mpsc::Sender<Box<Outcome>>, mpsc::Receiver<Box<Outcome>>),
}

/// What one plan leaves for the next.
struct Decoded {
    /// With the status that the plan worked with.
    pod: Arc<Pod>,
    stored_status: PodStatus,
}

impl Decoded {
    /// The pod as it is stored, and the plan's status, unless some work still has the pod.
    fn into_parts(self) -> Option<(Pod, PodStatus)> {
        let mut pod = Arc::into_inner(self.pod)?;
        let status = std::mem::replace(&mut pod.status, self.stored_status);
        Some((pod, status))
    }
}

impl Worker {
    fn new(
        context: Arc<PodContext>,
        mut updates: watch::Receiver<Object>,
        allocation: watch::Receiver<Allocation>,
        rejection: Option<Rejection>,
    ) -> Self {
        let object = updates.borrow_and_update().clone();
        let mut worker = Self {
            evictions: context.node.evictions.subscribe(),
            halts: context.node.halts.subscribe(),
            context,
            updates,
            allocation,
            object,
            decoded: None,
            is_starting: false,
            sandboxes: Vec::new(),
            memory: Memory::new(SystemTime::now(), rejection),
            log_links: logs::Links::default(),
            reporter: Reporter::default(),
            projector: None,
            step: JoinSet::new(),
            ending: CancellationToken::new(),
            helpers: JoinSet::new(),
            findings: mpsc::channel(4),
        };
        worker.memory.longest_backoff = worker.context.node.config.settings.max_restart_period;
        worker.find_sandboxes();
        worker.adopt_network();
        worker
    }

    fn find_sandboxes(&mut self) {
        let node = &self.context.node;
        let found = node.sandboxes_of(self.context.uid());
        self.sandboxes = found.iter().filter_map(|sandbox| node.runtime.watch(&sandbox.id).ok()).collect();
    }

    /// Connecting again would break the pod's connections. Only a sandbox with containers is known to be connected.
    fn adopt_network(&mut self) {
        let Some(sandbox) = self.sandboxes.last().map(watch::Receiver::borrow) else { return };
        if sandbox.state == SandboxState::Ready && !sandbox.containers.is_empty() {
            let attached = self.context.node.network.attached().into_iter().find(|(uid, _)| uid == self.context.uid());
            self.memory.network = attached.map(|(_, addresses)| (sandbox.id.clone(), addresses));
            if !self.context.node.storage.keeps_files() {
                self.memory.volumes = VolumeState::Mounted;
            }
        }
    }

    async fn run(&mut self) {
        loop {
            let sandboxes = self.observe().await;
            let wake_at = self.act(sandboxes);
            if !self.wait(wake_at).await {
                break;
            }
        }
        self.ending.cancel();
        self.step.join_next().await;
        if let Some(projector) = self.projector.take() {
            projector.stop().await;
        }
    }

    async fn observe(&mut self) -> Vec<SandboxStatus> {
        let sandboxes: Vec<_> = self.sandboxes.iter_mut().map(|sandbox| sandbox.borrow_and_update().clone()).collect();
        self.memory.forget_all_but(&sandboxes);
        self.memory.eviction = self.evictions.borrow_and_update().get(self.context.uid()).cloned();
        self.context.node.evictions.pod_changed.notify_one();
        self.log_links.update(&sandboxes);
        for container in sandboxes.iter().flat_map(|sandbox| &sandbox.containers) {
            if container.exit.is_some() && !self.memory.termination_messages.contains_key(&container.id) {
                let message = Box::pin(termination_message::read(&self.context, &self.object, container)).await;
                self.memory.termination_messages.insert(container.id.clone(), message);
            }
        }
        sandboxes
    }

    /// Starts what is due, and says when to look again if nothing happens.
    fn act(&mut self, sandboxes: Vec<SandboxStatus>) -> Option<SystemTime> {
        let (node, now) = (&self.context.node, SystemTime::now());
        let (kept, last_status) = self.decoded.take().and_then(|last| last.into_parts()).unzip();
        let decoded = kept.map_or_else(|| self.object.decode::<Pod>(), Ok);
        let mut pod = decoded.inspect_err(|error| tracing::error!(%error, "cannot decode a pod")).ok()?;
        self.memory.halt_by = self.halts.borrow_and_update().deadline_of(&pod);
        let is_as_stored;
        self.memory.resize_refusal = {
            let allocation = self.allocation.borrow_and_update();
            is_as_stored = allocation.covers(&pod);
            allocation.apply(&mut pod);
            allocation.refusal.clone()
        };
        let view = View::new(&pod, &sandboxes, &self.memory, now);
        if view.is_ending() {
            self.ending.cancel();
        }
        let plan = lifecycle::plan(&view);
        let was_starting = std::mem::replace(&mut self.is_starting, plan.only_starts(&view));
        // A status that would only be held back is not worked out, except for the first container, which reads it.
        let is_passing = (was_starting && self.is_starting) || plan.only_prepares_sandbox(&view);
        let (is_reported, status) = match last_status {
            Some(outdated) if is_passing && self.reporter.is_holding_back(now) => (false, outdated),
            _ => {
                let status = lifecycle::status(&view, &node.config.addresses(), node.runtime.name());
                (status == pod.status, status)
            }
        };
        // The work below reads the pod's addresses from its status, which the API may not have been told yet.
        let stored_status = std::mem::replace(&mut pod.status, status);
        let pod = Arc::new(pod);
        for action in plan.actions {
            self.memory.begin(&action);
            self.start(action, &pod, &sandboxes);
        }
        let is_busy =
            self.memory.busy.is_some() || (self.memory.volumes == VolumeState::Mounting && !self.memory.released);
        self.decoded = (is_busy && is_as_stored).then(|| Box::new(Decoded { pod: pod.clone(), stored_status }));
        let progress = Progress { is_reported, is_busy, is_released: self.memory.released };
        let report_at = self.reporter.consider(&self.context, pod, progress, now);
        plan.wake_at.into_iter().chain(report_at).min()
    }

    fn start(&mut self, action: Action, pod: &Arc<Pod>, sandboxes: &[SandboxStatus]) {
        let (context, findings) = (self.context.clone(), self.findings.0.clone());
        match action {
            Action::MountVolumes => {
                self.projector = Some(Projector::start(context, pod, self.updates.clone(), findings))
            }
            Action::Step(step) => {
                let projector = self.projector.take_if(|_| step == Step::Release);
                let work = steps::run(context, pod.clone(), step, self.ending.clone()).in_current_span();
                self.step.spawn(async move {
                    if let Some(projector) = projector {
                        projector.stop().await;
                    }
                    work.await
                });
            }
            Action::Stop(stop) => drop(self.helpers.spawn(stop::run(context, pod, stop).in_current_span())),
            Action::Probe { id, name, health, started_at } => {
                let holder = self.sandboxes.iter().zip(sandboxes).find(|(_, status)| status.container(&id).is_some());
                if let Some(((sandbox, _), spec)) = holder.zip(lifecycle::container_spec(pod, &name)) {
                    let prober = Prober::new(probes::Target::new(context, pod, &spec, id), &spec, health, started_at);
                    self.helpers.spawn(prober.run(sandbox.clone(), findings).in_current_span());
                }
            }
            Action::Announce(notice) => self.announce(notice, pod),
        }
    }

    fn announce(&self, notice: Notice, pod: &Pod) {
        let events = self.context.events();
        match (notice, &self.memory.rejection) {
            (Notice::Rejected, Some(rejection)) => events.warning(&rejection.reason, &rejection.message),
            (Notice::Rejected, None) => {}
            (Notice::DeadlineExceeded, _) => events.normal("DeadlineExceeded", DEADLINE_MESSAGE),
            (Notice::CrashBackOff { name, .. }, _) => {
                let message = format!("Back-off restarting failed container {name} in pod {}", self.object.name());
                self.context.container_events(pod, &name).warning("BackOff", message);
            }
        }
    }

    /// Returns when there is something new to plan with, or `false` once the pod is gone.
    async fn wait(&mut self, wake_at: Option<SystemTime>) -> bool {
        loop {
            tokio::select! {
                changed = self.updates.changed() => {
                    let update = self.updates.borrow_and_update().clone();
                    if changed.is_err() || self.accept(update) {
                        return changed.is_ok();
                    }
                }
                written = self.reporter.written() => {
                    if let Some(object) = written {
                        self.accept(object);
                    }
                    return true;
                }
                Some(ended) = self.step.join_next() => {
                    if matches!(self.memory.busy, Some(Step::StartSandbox { .. } | Step::RemoveSandbox(_))) {
                        self.find_sandboxes();
                    }
                    self.memory.record(unwind(ended), SystemTime::now());
                    return true;
                }
                Some(finding) = self.findings.1.recv() => {
                    self.memory.record(*finding, SystemTime::now());
                    return true;
                }
                Some(Ok(())) = changed(self.sandboxes.last_mut()) => return true,
                Some(ended) = self.helpers.join_next() => unwind(ended),
                Ok(()) = self.evictions.changed() => return true,
                Ok(()) = self.halts.changed() => return true,
                Ok(()) = self.allocation.changed() => return true,
                () = sleep_until(wake_at) => return true,
            }
        }
    }

    /// Whether `object` is news.
    fn accept(&mut self, object: Object) -> bool {
        let is_newer = object.revision() > self.object.revision();
        if is_newer {
            (self.object, self.decoded) = (object, None);
            self.reporter.pod_changed();
        }
        is_newer
    }
}

async fn changed(sandbox: Option<&mut watch::Receiver<SandboxStatus>>) -> Option<Result<(), watch::error::RecvError>> {
    Some(sandbox?.changed().await)
}

/// A panic in any of the worker's tasks ends the worker, so that a new one starts from what is really there.
fn unwind<T>(ended: Result<T, JoinError>) -> T {
    ended.unwrap_or_else(|error| {
        std::panic::resume_unwind(error.try_into_panic().unwrap_or_else(|error| Box::new(error)))
    })
}
