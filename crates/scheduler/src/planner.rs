//! Decides where pods go, from what it is told and the time. It does no I/O.

mod agenda;
#[cfg(test)]
mod tests;
mod waiting;

use std::collections::HashMap;
use std::sync::Arc;

use coracle_api::Object;
use coracle_client::{Backoff, Key};
use tokio::time::Instant;

use self::agenda::Agenda;
use self::waiting::{Waiting, WaitingRoom};
use crate::case::{Case, Remedy, Verdict};
use crate::cluster::{Change, Cluster, Tenant};
use crate::config::Profile;
use crate::devices::Devices;
use crate::filters::{Blame, Fit};
use crate::pod::{Demands, PodSummary, Tenancy};
use crate::preemption::Budgets;
use crate::spread::Selectors;
use crate::volumes::Volumes;

#[derive(Debug)]
pub struct Decision {
    pub pod: Object,
    pub profile: Arc<Profile>,
    pub verdict: Verdict,
    /// Whether the pod's status may name another node as nominated than the one that it is bound to.
    pub leaves_nomination: bool,
}

/// How a decision failed to be carried out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    Refused,
    /// The request may have taken effect all the same.
    Unknown,
}

/// A pod that is this scheduler's to place, and that has not been seen on a node.
struct Unbound {
    object: Object,
    demands: Arc<Demands>,
    arrival: u64,
    /// The last one given, unless it is known to have failed. A pod is assumed to be on the node that it is bound to.
    verdict: Option<Verdict>,
    setbacks: u32,
    was_nominated: bool,
    /// How often and when its claims were last handed on.
    preparations: Option<(u32, Instant)>,
    writing: Writing,
}

/// A pod's decisions are carried out one at a time, so that an earlier one never overwrites a later.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Writing {
    No,
    Yes,
    ThenRetry,
}

/// All that is known of the cluster.
#[derive(Default)]
pub struct Knowledge {
    pub cluster: Cluster,
    pub selectors: Selectors,
    pub budgets: Budgets,
    devices: Devices,
    volumes: Volumes,
}

pub struct Planner {
    known: Knowledge,
    backoff: Backoff,
    unbound: HashMap<Key, Unbound>,
    arrivals: u64,
    agenda: Agenda,
    waiting: WaitingRoom,
    /// The search for a node starts after the last winner, so equal pods go round equal nodes.
    cursor: usize,
}

impl Planner {
    pub fn new(backoff: Backoff) -> Self {
        let (known, unbound, agenda, waiting) = Default::default();
        Self { known, backoff, unbound, arrivals: 0, agenda, waiting, cursor: 0 }
    }

    /// For anything but pods, devices and volumes.
    pub fn observe(&mut self, learn: impl FnOnce(&mut Knowledge)) {
        learn(&mut self.known);
        self.reconsider();
    }

    pub fn observe_devices(&mut self, learn: impl FnOnce(&mut Devices)) {
        learn(&mut self.known.devices);
        self.waiting.wake(&Change::Devices, &self.known.cluster, &mut self.agenda);
    }

    pub fn observe_volumes(&mut self, learn: impl FnOnce(&mut Volumes) -> Change) {
        let change = learn(&mut self.known.volumes);
        self.waiting.wake(&change, &self.known.cluster, &mut self.agenda);
    }

    /// A pod that is replaced by another of its name must be observed as gone in between.
    pub fn observe_pod(&mut self, key: &Key, pod: Option<(&Object, &PodSummary)>) {
        match pod {
            Some((object, PodSummary::Unbound { demands, nominated })) => self.track(key, object, demands, nominated),
            Some((object, PodSummary::Bound { node, tenancy })) => {
                self.forget(key);
                self.known.cluster.place(key, node, Tenant { object: object.clone(), tenancy: tenancy.clone() });
            }
            None => {
                self.forget(key);
                self.known.budgets.victims.remove(key);
                self.known.cluster.vacate(key);
            }
        }
        self.reconsider();
    }

    /// Must follow every decision. After a failure the pod is tried again later, and while a binding may have happened
    /// it keeps its room until then.
    pub fn observe_outcome(&mut self, decision: &Decision, outcome: Result<(), Failure>, now: Instant) {
        match &decision.verdict {
            Verdict::Bind { claims, .. } if !claims.is_empty() => {
                self.observe_devices(|devices| devices.settle(claims))
            }
            Verdict::Prepare { writes, .. } if outcome.is_err() => self.observe_volumes(|it| it.retract(writes)),
            Verdict::Unschedulable { remedy: Remedy::Nominate { victims, .. }, .. } if outcome.is_err() => {
                victims.iter().for_each(|victim| _ = self.known.budgets.victims.remove(&Key::of(victim)));
            }
            _ => {}
        }
        let key = Key::of(&decision.pod);
        let is_same = |pod: &&mut Unbound| pod.object.meta().uid() == decision.pod.meta().uid();
        let Some(pod) = self.unbound.get_mut(&key).filter(is_same) else { return };
        if std::mem::replace(&mut pod.writing, Writing::No) == Writing::ThenRetry {
            self.agenda.add(&key, pod.demands.priority());
        }
        if let Err(failure) = outcome {
            self.agenda.add_at(&key, now + self.backoff.delay(pod.setbacks));
            pod.setbacks = pod.setbacks.saturating_add(1);
            if failure == Failure::Refused || !pod.is_assumed() {
                self.withdraw(&key);
            }
        }
    }

    /// Tries one pod, if one is due. That decides nothing if the pod has been told the same already.
    pub fn step(&mut self, now: Instant) -> Option<Decision> {
        while let Some(key) = self.agenda.take_due(now) {
            self.agenda.add(&key, self.unbound[&key].demands.priority());
        }
        let key = self.agenda.take_ready()?;
        let pod = self.unbound.get_mut(&key)?;
        if pod.writing != Writing::No {
            pod.writing = Writing::ThenRetry;
            return None;
        }
        if pod.is_assumed() {
            self.withdraw(&key);
        }
        let decision = self.is_worth_trying(&key, now).then(|| self.attempt(&key, now)).flatten();
        self.reconsider();
        decision
    }

    /// When [`Planner::step`] next has work, unless something is observed before.
    pub fn next_due(&self, now: Instant) -> Option<Instant> {
        self.agenda.next_due(now)
    }

    /// A pod that is resting looks only at the nodes that have changed. So when many wait for the same room, those
    /// that come too late cost next to nothing.
    fn is_worth_trying(&mut self, key: &Key, now: Instant) -> bool {
        let pod = &self.unbound[key];
        let Some(waiting) = self.waiting.get_mut(pod.arrival).filter(|it| now < it.rests_until && !it.has_news) else {
            return true;
        };
        let fit = Fit::new(&self.known.case(key, pod));
        for host in waiting.leads.drain(..).filter_map(|node| self.known.cluster.host(&node)) {
            match fit.objection(host) {
                Some(objection) => waiting.blame.add(&objection),
                None => return true,
            }
        }
        self.agenda.add_at(key, waiting.rests_until);
        false
    }

    fn attempt(&mut self, key: &Key, now: Instant) -> Option<Decision> {
        let (pod, mut blame) = (self.unbound.get_mut(key)?, Blame::default());
        let verdict = self.known.case(key, pod).judge(self.cursor, &mut blame);
        let nomination = self.known.cluster.nomination(key).cloned();
        let mut leaves_nomination = false;
        self.waiting.remove(pod.arrival);
        match &verdict {
            Verdict::Bind { node, claims } => {
                leaves_nomination = pod.was_nominated && nomination.as_ref() != Some(node);
                self.cursor = self.known.cluster.host(node).map_or(0, |host| host.position + 1);
                self.known.devices.promise(claims);
                self.known.cluster.place(key, node, pod.as_tenant());
            }
            Verdict::Prepare { node, writes } => {
                if !writes.is_empty() {
                    // A provisioner that turns down every node must not keep the two of them busy.
                    let (earlier, last) = pod.preparations.unwrap_or((0, now));
                    let due = earlier.checked_sub(2).map_or(now, |failures| last + self.backoff.delay(failures));
                    if now < due {
                        self.agenda.add_at(key, due);
                        return None;
                    }
                    pod.preparations = Some((earlier.saturating_add(1), now));
                    self.cursor = self.known.cluster.host(node).map_or(0, |host| host.position + 1);
                }
                self.known.volumes.promise(writes);
                self.known.cluster.place(key, node, pod.as_tenant());
                self.waiting.insert(pod.arrival, Waiting::new(key, &pod.demands, blame, now));
                if writes.is_empty() {
                    pod.verdict = Some(verdict);
                    return None;
                }
            }
            Verdict::Unschedulable { remedy, .. } => {
                // The first retry comes at once, since pods that depend on one another tend to arrive together.
                let rest = pod.setbacks.checked_sub(1).map(|earlier| self.backoff.delay(earlier)).unwrap_or_default();
                pod.setbacks = pod.setbacks.saturating_add(1);
                pod.was_nominated |= matches!(remedy, Remedy::Nominate { .. });
                self.known.apply(key, &pod.demands, remedy);
                self.waiting.insert(pod.arrival, Waiting::new(key, &pod.demands, blame, now + rest));
            }
        }
        if pod.verdict.replace(verdict.without_victims()).as_ref() == Some(&verdict) {
            return None;
        }
        pod.writing = Writing::Yes;
        let decision =
            Decision { pod: pod.object.clone(), profile: pod.demands.profile.clone(), verdict, leaves_nomination };
        self.outrank(&decision);
        Some(decision)
    }

    /// Has the lesser nominees of the node that a decision takes look whether their room is still there.
    fn outrank(&mut self, decision: &Decision) {
        let (Verdict::Bind { node, .. }
        | Verdict::Prepare { node, .. }
        | Verdict::Unschedulable { remedy: Remedy::Nominate { node, .. }, .. }) = &decision.verdict
        else {
            return;
        };
        let key = Key::of(&decision.pod);
        let priority = self.unbound[&key].demands.priority();
        let lesser = self.known.cluster.nominees(node).filter(|(_, nominee)| nominee.priority < priority);
        for key in lesser.map(|(key, _)| key.clone()).collect::<Vec<_>>() {
            self.retry(&key);
        }
    }

    /// Has a pod tried in full and at once.
    fn retry(&mut self, key: &Key) {
        if let Some(pod) = self.unbound.get(key) {
            self.waiting.remove(pod.arrival);
            self.agenda.add(key, pod.demands.priority());
        }
    }

    fn track(&mut self, key: &Key, object: &Object, demands: &Arc<Demands>, nominated: &Option<Arc<str>>) {
        let Some(pod) = self.unbound.get_mut(key) else {
            self.arrivals += 1;
            let (object, arrival, was_nominated) = (object.clone(), self.arrivals, nominated.is_some());
            let pod = Unbound {
                object,
                demands: demands.clone(),
                arrival,
                verdict: None,
                setbacks: 0,
                was_nominated,
                preparations: None,
                writing: Writing::No,
            };
            self.unbound.insert(key.clone(), pod);
            // Only a nomination from before a restart is taken from the status, which lags behind later ones.
            self.known.cluster.nominate(key, nominated.as_deref().map(|node| (node, &demands.footprint)));
            return self.retry(key);
        };
        let is_changed = pod.demands != *demands;
        (pod.object, pod.demands) = (object.clone(), demands.clone());
        match &pod.verdict {
            Some(Verdict::Bind { node, .. } | Verdict::Prepare { node, .. }) => {
                self.known.cluster.place(key, node, pod.as_tenant())
            }
            _ if is_changed => self.retry(key),
            _ => {}
        }
    }

    fn forget(&mut self, key: &Key) {
        if let Some(pod) = self.unbound.remove(key) {
            self.agenda.remove(key);
            self.waiting.remove(pod.arrival);
        }
    }

    /// Takes back a pod's verdict, and the room that came with a binding.
    fn withdraw(&mut self, key: &Key) {
        if let Some(Verdict::Bind { .. } | Verdict::Prepare { .. }) =
            self.unbound.get_mut(key).and_then(|pod| pod.verdict.take())
        {
            self.known.cluster.vacate(key);
            self.reconsider();
        }
    }

    fn reconsider(&mut self) {
        for change in self.known.cluster.take_changes() {
            self.waiting.wake(&change, &self.known.cluster, &mut self.agenda);
            // Whatever befalls its node may fulfil a nomination or void it.
            if let Change::Node { name: node, .. } | Change::Pod { node, .. } = &change {
                for key in self.known.cluster.nominees(node).map(|(key, _)| key.clone()).collect::<Vec<_>>() {
                    self.retry(&key);
                }
            }
        }
    }
}

impl Knowledge {
    fn case<'a>(&'a self, key: &'a Key, pod: &'a Unbound) -> Case<'a> {
        let Self { cluster, selectors, budgets, devices, volumes } = self;
        Case { key, object: &pod.object, pod: &pod.demands, cluster, devices, volumes, selectors, budgets }
    }

    /// Any remedy but a nomination ends the one that the pod had.
    fn apply(&mut self, key: &Key, pod: &Demands, remedy: &Remedy) {
        let Remedy::Nominate { node, victims } = remedy else { return self.cluster.nominate(key, None) };
        self.cluster.nominate(key, Some((node, &pod.footprint)));
        self.budgets.victims.extend(victims.iter().map(Key::of));
    }
}

impl Unbound {
    fn is_assumed(&self) -> bool {
        matches!(self.verdict, Some(Verdict::Bind { .. } | Verdict::Prepare { .. }))
    }

    fn as_tenant(&self) -> Tenant {
        let tenancy = Tenancy { footprint: self.demands.footprint.clone(), started: None, is_preempted: false };
        Tenant { object: self.object.clone(), tenancy }
    }
}
