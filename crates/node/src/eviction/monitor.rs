//! Measures when the kernel rings, when pods change, and when a supply could next have run out.

use std::collections::{BTreeMap, HashMap};
use std::future::pending;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use coracle_api::Quantity;
use coracle_api::core::{ObjectReference, Pod};
use coracle_client::{caught, reference_to};
use coracle_rules::has_ended;
use coracle_runtime::{Branch, Detail, MemoryAlarm};
use coracle_volumes::Amounts;
use tokio::time::{sleep, sleep_until, timeout};

use super::branches::Limits;
use super::pressure::{Assessment, Pressure, Shortage, Supplies, Tracker};
use super::storage_limits::{self, Verdict};
use super::victims;
use crate::Config;
use crate::api::Pods;
use crate::context::{Context, blocking};
use crate::critical::is_critical;
use crate::lifecycle::Eviction;
use crate::resource_policy::Signal;
use crate::usage::machine::{self, Disks};
use crate::usage::{ALL_PODS, PodSample};

/// However often pods change or the kernel rings, rounds are this far apart.
const BETWEEN_ROUNDS: Duration = Duration::from_secs(1);
/// With nothing to evict, only the conditions depend on a measurement.
const WITHOUT_PODS: Duration = Duration::from_secs(300);
/// How long a pod that will not go may hold up the next eviction, beyond its grace period.
const PATIENCE: Duration = Duration::from_secs(30);
/// Walking a pod's files may take one part in this many of the time.
const WALK_SHARE: u32 = 50;

pub struct Monitor {
    node: Arc<Context>,
    pods: Arc<dyn Pods>,
    capacity: BTreeMap<String, Quantity>,
    tracker: Tracker,
    has_pods: bool,
    /// When each pod with a limit on its storage is next measured, by uid.
    limited: HashMap<String, Limited>,
    alarm: Option<MemoryAlarm>,
}

struct Limited {
    namespace: String,
    name: String,
    due: Instant,
}

/// What is left of each supply. It blocks.
pub fn supplies(config: &Config) -> (Supplies, Disks) {
    let (mut memory, mut pids, disks) = (machine::memory(), machine::pids(), Disks::read(&config.data_dir));
    let policy = &config.settings.resources;
    // Pods reach the limit of their cgroup while the machine still has what is reserved.
    if let Some(pods) = all_pods().and_then(|branch| branch.usage()) {
        let narrow = |supply: &mut Amounts, reserved: u64, used: u64| {
            if reserved > 0 {
                supply.available = supply.available.min(supply.total.saturating_sub(reserved).saturating_sub(used));
            }
        };
        let reserved_pids = policy.reserved_pids(pids.total);
        narrow(&mut memory, policy.reserved("memory").value().unsigned_abs(), pods.memory.working_set_bytes);
        narrow(&mut pids, reserved_pids, pods.tasks);
    }
    let supplies = [
        (Signal::Memory, memory),
        (Signal::NodeBytes, disks.node.bytes),
        (Signal::NodeInodes, disks.node.inodes),
        (Signal::ImageBytes, disks.images.bytes),
        (Signal::ImageInodes, disks.images.inodes),
        (Signal::Pids, pids),
    ];
    (supplies.into(), disks)
}

fn all_pods() -> Option<Branch> {
    Branch::at(Path::new(ALL_PODS)).ok()
}

impl Monitor {
    /// Measures at once, so that the node's first report and its first admission know of any pressure.
    pub fn new(node: Arc<Context>, pods: Arc<dyn Pods>) -> Self {
        let (capacity, mut tracker) = (node.machine.capacity(), Tracker::default());
        let found = tracker.assess(&node.config.settings.resources, &supplies(&node.config).0, Instant::now());
        let monitor = Self { node, pods, capacity, tracker, has_pods: false, limited: HashMap::new(), alarm: None };
        monitor.publish(found.pressure);
        monitor
    }

    /// Never returns.
    pub async fn run(mut self) {
        let mut wait =
            if *self.node.evictions.pressure.borrow() == Pressure::default() { WITHOUT_PODS } else { Duration::ZERO };
        loop {
            let earliest = Instant::now() + BETWEEN_ROUNDS;
            let due = self.limited.values().map(|pod| pod.due).fold(Instant::now() + wait, Instant::min);
            let have_pods_changed = tokio::select! {
                biased;
                () = self.node.evictions.pod_changed.notified() => true,
                () = sleep_until(due.into()) => false,
                () = rung(self.alarm.take()) => false,
            };
            sleep_until(earliest.into()).await;
            wait = caught(self.round(have_pods_changed)).await.unwrap_or_else(|_| {
                // Taking stock makes good whatever the round has lost.
                self.node.evictions.pod_changed.notify_one();
                Duration::ZERO
            });
        }
    }

    /// Says when to look again.
    async fn round(&mut self, have_pods_changed: bool) -> Duration {
        if have_pods_changed {
            // A pod that is starting goes on changing for a moment.
            sleep(BETWEEN_ROUNDS / 10).await;
            self.take_stock().await;
        }
        let wait = self.relieve().await;
        self.enforce_storage_limits().await;
        wait
    }

    async fn take_stock(&mut self) {
        let pods = self.active_pods();
        self.has_pods = !pods.is_empty();
        let (mut known, now) = (std::mem::take(&mut self.limited), Instant::now());
        for Pod { metadata, .. } in pods.iter().filter(|pod| storage_limits::has_any(pod) && !is_critical(pod)) {
            let new = || Limited { namespace: metadata.namespace.clone(), name: metadata.name.clone(), due: now };
            self.limited.insert(metadata.uid.clone(), known.remove(&metadata.uid).unwrap_or_else(new));
        }
        let (node, capacity) = (self.node.clone(), self.capacity.clone());
        let apply = move || {
            let limits = Limits::of(&node.config.settings.resources, &capacity, machine::most_pids(), &pods);
            all_pods().map_or(Ok(()), |branch| limits.apply(&branch))
        };
        if let Err(error) = blocking(apply).await {
            tracing::warn!(%error, "cannot hold pods to what is allocatable");
        }
    }

    fn active_pods(&self) -> Vec<Pod> {
        let mut pods = self.pods.list();
        pods.retain(|pod| !has_ended(pod) && !self.node.evictions.is_ordered(&pod.metadata.uid));
        pods
    }

    async fn assess(&mut self) -> (Assessment, Disks) {
        let node = self.node.clone();
        let (supplies, disks) = blocking(move || supplies(&node.config)).await;
        let found = self.tracker.assess(&self.node.config.settings.resources, &supplies, Instant::now());
        self.publish(found.pressure);
        (found, disks)
    }

    fn publish(&self, pressure: Pressure) {
        self.node.evictions.pressure.send_if_modified(|known| std::mem::replace(known, pressure) != pressure);
    }

    /// Frees something if the machine is short, at most one pod. Says when to look again.
    async fn relieve(&mut self) -> Duration {
        let (mut found, mut disks) = self.assess().await;
        if let Some(shortage) = found.shortages.first().filter(|it| it.threshold.signal.concerns_disk()) {
            self.free_disk(shortage, disks.are_one).await;
            (found, disks) = self.assess().await;
        }
        if let Some(shortage) = found.shortages.first() {
            let has_evicted = self.evict_for(shortage, disks.are_one).await;
            return if has_evicted { Duration::ZERO } else { PATIENCE / 3 };
        }
        if let Some(headroom) = found.memory_headroom.filter(|_| self.has_pods) {
            self.alarm = blocking(move || all_pods()?.memory_alarm(headroom.max(1 << 20))).await;
        }
        if self.has_pods || found.pressure != Pressure::default() { found.look_again_in } else { WITHOUT_PODS }
    }

    /// Removes what no running pod needs: unused images, and if that is not enough the containers of ended pods.
    async fn free_disk(&mut self, shortage: &Shortage, one_disk: bool) {
        let lacking = |it: &Shortage| match it.threshold.signal {
            Signal::NodeBytes | Signal::ImageBytes => {
                it.threshold.level(it.supply.total).saturating_mul(2) - it.supply.available
            }
            _ => u64::MAX,
        };
        let (images, bytes) = (self.node.images.clone(), lacking(shortage));
        let holds_images = one_disk || matches!(shortage.threshold.signal, Signal::ImageBytes | Signal::ImageInodes);
        if holds_images && let Err(error) = blocking(move || images.reclaim(bytes)).await {
            tracing::warn!(%error, "cannot remove unused images");
        }
        if !self.assess().await.0.shortages.iter().any(|shortage| shortage.threshold.signal.concerns_disk()) {
            return;
        }
        let (node, mut ended) = (&self.node, self.pods.list());
        ended.retain(|pod| has_ended(pod) && !node.evictions.is_ordered(&pod.metadata.uid));
        for pod in &ended {
            node.evictions.order(&pod.metadata.uid, Eviction::at_once(String::new()));
        }
        let all_gone = async {
            for pod in &ended {
                super::until(node, &pod.metadata.uid, |_| false).await;
            }
        };
        _ = timeout(PATIENCE, all_gone).await;
    }

    async fn evict_for(&mut self, shortage: &Shortage, one_disk: bool) -> bool {
        let (node, signal) = (&self.node, shortage.threshold.signal);
        let detail = if signal.concerns_disk() { Detail::Everything } else { Detail::Counters };
        let samples = PodSample::of_all(node, self.active_pods(), detail).await;
        let Some(victim) = victims::choose(signal, one_disk, &samples) else { return false };
        let grace = shortage.threshold.grace.map_or(Duration::ZERO, |_| node.config.settings.resources.max_pod_grace);
        let message = victims::explain(shortage, one_disk, victim);
        let subject = ObjectReference { kind: "Node".into(), name: node.config.name.clone(), ..Default::default() };
        node.recorder.warning(subject, "EvictionThresholdMet", format!("Attempting to reclaim {}", signal.resource()));
        let eviction = Eviction { grace: Some(grace), is_disruption: true, ..Eviction::at_once(message) };
        let is_sole_cause = victims::is_sole_cause(shortage, one_disk, victim, &samples);
        if is_sole_cause {
            let until = Instant::now() + node.config.settings.resources.transition_period;
            node.evictions.culprits.lock().note(&victim.pod, signal.resource(), until);
        }
        self.evict(&victim.pod, signal.name(), eviction);
        // Memory is free once the volumes in it have gone too, and by then the sandbox is about to follow.
        let uid = &victim.pod.metadata.uid;
        _ = timeout(grace + PATIENCE, super::until(node, uid, |sandbox| sandbox.containers.is_empty())).await;
        if is_sole_cause {
            self.tracker.excuse(signal, Instant::now());
        }
        true
    }

    async fn enforce_storage_limits(&mut self) {
        let due = self.limited.iter().filter(|(_, pod)| pod.due <= Instant::now()).map(|(uid, _)| uid.clone());
        for uid in Vec::from_iter(due) {
            let Some(limited) = self.limited.remove(&uid) else { continue };
            let pod = self.pods.get(&limited.namespace, &limited.name).filter(|pod| pod.metadata.uid == uid);
            let (Some(pod), began) = (pod, Instant::now()) else { continue };
            // One that has no sandbox yet is taken up again when it gets one.
            let Some(sample) = PodSample::of_all(&self.node, vec![pod], Detail::Everything).await.pop() else {
                continue;
            };
            match storage_limits::judge(&sample) {
                _ if has_ended(&sample.pod) => {}
                Verdict::Exceeded { signal, message } => self.evict(&sample.pod, signal, Eviction::at_once(message)),
                Verdict::LookAgainIn(wait) => {
                    let due = Instant::now() + wait.max(began.elapsed() * WALK_SHARE);
                    self.limited.insert(uid, Limited { due, ..limited });
                }
            }
        }
    }

    fn evict(&self, pod: &Pod, signal: &'static str, eviction: Eviction) {
        let name = format!("{}/{}", pod.metadata.namespace, pod.metadata.name);
        tracing::warn!(pod = name, cause = eviction.message, "evicting a pod");
        self.node.recorder.warning(reference_to(pod), eviction.reason, &eviction.message);
        *self.node.evictions.counts.lock().entry(signal).or_default() += 1;
        self.node.evictions.order(&pod.metadata.uid, eviction);
    }
}

async fn rung(alarm: Option<MemoryAlarm>) {
    match alarm {
        Some(alarm) => alarm.rung().await,
        None => pending().await,
    }
}
