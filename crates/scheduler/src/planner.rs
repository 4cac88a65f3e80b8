//! Decides where pods go, from what it is told and the time. It does no I/O.

mod agenda;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use agenda::Agenda;
use coracle_api::Object;
use coracle_client::{Backoff, Key};
use tokio::time::Instant;

use crate::cluster::{Cluster, Host, Offer, Shift};
use crate::pod::{Demands, PodSummary};
use crate::{filters, scores};

const BACKOFF: Backoff = Backoff { first: Duration::from_secs(1), longest: Duration::from_secs(10) };

#[derive(Debug)]
pub struct Decision {
    pub pod: Object,
    pub verdict: Verdict,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Bind { node: String },
    Unschedulable { message: String },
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
    /// The last one given, unless it is known to have failed. A pod is assumed to be on the node that it is bound to.
    verdict: Option<Verdict>,
    setbacks: u32,
}

#[derive(Default)]
pub struct Planner {
    cluster: Cluster,
    unbound: HashMap<Key, Unbound>,
    agenda: Agenda,
    /// Pods that fit no node, and that a change to one might help.
    waiting: BTreeSet<Key>,
}

impl Planner {
    pub fn observe_node(&mut self, name: &str, offer: Option<&Arc<Offer>>, now: Instant) {
        let shift = match offer {
            Some(offer) => self.cluster.set_node(offer),
            None => self.cluster.remove_node(name),
        };
        self.reconsider(shift, now);
    }

    /// A pod that is replaced by another of its name must be observed as gone in between.
    pub fn observe_pod(&mut self, key: &Key, pod: Option<(&Object, &PodSummary)>, now: Instant) {
        let shift = match pod {
            Some((object, PodSummary::Unbound(demands))) => self.track(key, object, demands),
            Some((_, PodSummary::Bound { node, footprint })) => {
                self.forget(key);
                self.cluster.place(key, node, footprint)
            }
            None => {
                self.forget(key);
                self.cluster.vacate(key)
            }
        };
        self.reconsider(shift, now);
    }

    /// Has the pod tried again later. While a binding may have happened, the pod keeps its room until then.
    pub fn observe_failure(&mut self, decision: &Decision, failure: Failure, now: Instant) {
        let key = Key::of(&decision.pod);
        let Some(pod) = self.unbound.get_mut(&key) else { return };
        if pod.object.meta().uid() != decision.pod.meta().uid() || pod.verdict.as_ref() != Some(&decision.verdict) {
            return;
        }
        self.agenda.add_at(&key, now + BACKOFF.delay(pod.setbacks));
        pod.setbacks = pod.setbacks.saturating_add(1);
        if failure == Failure::Refused || !pod.is_assumed() {
            self.withdraw(&key, now);
        }
    }

    /// The next thing to do. When there is none, nothing changes before an observation or [`Planner::next_due`].
    pub fn next(&mut self, now: Instant) -> Option<Decision> {
        while let Some(key) = self.agenda.take_due(now) {
            if self.unbound[&key].is_assumed() {
                self.withdraw(&key, now);
            }
            self.agenda.add(&key, self.unbound[&key].demands.priority);
        }
        loop {
            let key = self.agenda.take_ready()?;
            if let Some(decision) = self.attempt(&key) {
                return Some(decision);
            }
        }
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.agenda.next_due()
    }

    /// Whether any pod is to be tried, now or later.
    pub fn has_agenda(&self) -> bool {
        !self.agenda.is_empty()
    }

    /// Decides nothing if the pod has been told the same already.
    fn attempt(&mut self, key: &Key) -> Option<Decision> {
        let pod = self.unbound.get_mut(key)?;
        let verdict = judge(&pod.demands, self.cluster.hosts());
        if let Verdict::Bind { node } = &verdict {
            self.waiting.remove(key);
            self.cluster.place(key, node, &pod.demands.footprint);
        } else if pod.demands.unsupported.is_none() {
            self.waiting.insert(key.clone());
        }
        if pod.verdict.replace(verdict.clone()).as_ref() == Some(&verdict) {
            return None;
        }
        if !pod.is_assumed() {
            pod.setbacks = pod.setbacks.saturating_add(1);
        }
        Some(Decision { pod: pod.object.clone(), verdict })
    }

    fn track(&mut self, key: &Key, object: &Object, demands: &Arc<Demands>) -> Option<Shift> {
        let earlier = self.unbound.remove(key);
        let is_changed = earlier.as_ref().is_none_or(|earlier| earlier.demands != *demands);
        let (verdict, setbacks) = earlier.map_or((None, 0), |earlier| (earlier.verdict, earlier.setbacks));
        let shift = match &verdict {
            Some(Verdict::Bind { node }) => self.cluster.place(key, node, &demands.footprint),
            _ if is_changed => {
                self.agenda.add(key, demands.priority);
                None
            }
            _ => None,
        };
        self.unbound
            .insert(key.clone(), Unbound { object: object.clone(), demands: demands.clone(), verdict, setbacks });
        shift
    }

    fn forget(&mut self, key: &Key) {
        if self.unbound.remove(key).is_some() {
            self.agenda.remove(key);
            self.waiting.remove(key);
        }
    }

    /// Takes back a pod's verdict, and the room that came with it.
    fn withdraw(&mut self, key: &Key, now: Instant) {
        if let Some(pod) = self.unbound.get_mut(key) {
            pod.verdict = None;
        }
        let shift = self.cluster.vacate(key);
        self.reconsider(shift, now);
    }

    /// Tries each waiting pod against the one node that changed. If it fits there it is ready at once. If only the
    /// reasons differ it is tried after a delay, to keep its message true without a write for every change.
    fn reconsider(&mut self, shift: Option<Shift>, now: Instant) {
        let Some(Shift { before, after }) = shift else { return };
        for key in &self.waiting {
            let Unbound { demands, setbacks, .. } = &self.unbound[key];
            let [before, after] =
                [&before, &after].map(|host| host.as_ref().map(|host| filters::objections(demands, host)));
            if after.as_ref().is_some_and(Vec::is_empty) {
                self.agenda.add(key, demands.priority);
            } else if after != before {
                self.agenda.add_at(key, now + BACKOFF.delay(setbacks.saturating_sub(1)));
            }
        }
    }
}

impl Unbound {
    fn is_assumed(&self) -> bool {
        matches!(self.verdict, Some(Verdict::Bind { .. }))
    }
}

fn judge(pod: &Demands, hosts: &[Host]) -> Verdict {
    if let Some(constraint) = pod.unsupported {
        return Verdict::Unschedulable { message: format!("Coracle's scheduler does not support {constraint}.") };
    }
    let feasible = filters::feasible(pod, hosts);
    match scores::best(pod, &feasible) {
        Some(host) => Verdict::Bind { node: host.offer.name.clone() },
        None => Verdict::Unschedulable { message: filters::explain(pod, hosts) },
    }
}
