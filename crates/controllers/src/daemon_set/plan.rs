//! A DaemonSet's next step. Each node is put right by itself, and the update then spends what is left of its budget.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use coracle_api::apps::{ControllerRevision, DaemonSet, DaemonSetStatus};
use coracle_api::core::Pod;
use coracle_api::{DecodeError, IntOrString, Kind, Time};
use coracle_client::{Entry, reference_to};

use super::placement::{Daemon, Host, Model, Suitability};
use crate::ownership::Claims;
use crate::plan::{Action, Event, Plan};
use crate::revisions::{History, POD_LABEL, Recorded};
use crate::templates::{BURST, count, delete_pod, share_of, then_create};

type DaemonPod = Entry<Daemon>;

pub struct Observed<'a> {
    pub set: DaemonSet,
    pub pods: Claims<Daemon>,
    pub nodes: Vec<Arc<Entry<Host>>>,
    pub revisions: Claims<()>,
    pub has_revision: &'a dyn Fn(&str) -> bool,
    /// When a pod that has ended on some node may be replaced.
    pub retry_at: &'a dyn Fn(&str) -> Option<Time>,
}

/// A node, and the set's pods that are there or on their way: bound ones first, and then the oldest.
struct Site<'a> {
    node: &'a str,
    suitability: Suitability,
    pods: Vec<&'a DaemonPod>,
}

pub fn plan(observed: &Observed, now: Time) -> Result<Plan, DecodeError> {
    let Observed { set, pods, nodes, .. } = observed;
    if let Some(claims) = pods.settle(set, Pod::RESOURCE) {
        return Ok(claims);
    }
    let history = match History::of(set, &observed.revisions, observed.has_revision)? {
        Recorded::Yes(history) => history,
        Recorded::NotYet(plan) => return Ok(*plan),
    };
    let model = Model::new(set, hash_of(&history.latest));
    let mut by_node = BTreeMap::<&str, Vec<&DaemonPod>>::new();
    for pod in pods.controlled.iter().filter(|pod| !(pod.summary.state.finished && pod.summary.state.terminating)) {
        by_node.entry(&pod.summary.node).or_default().push(pod);
    }
    let sites = Vec::from_iter(nodes.iter().map(|node| {
        let mut pods = by_node.remove(node.key.name()).unwrap_or_default();
        pods.sort_by_key(|pod| (!pod.summary.is_bound, pod.object.meta().creation_timestamp()));
        Site { node: node.key.name(), suitability: model.suitability(node), pods }
    }));

    let mut step = Step { observed, model, now, wanting: Vec::new(), deletions: Vec::new(), retry_at: None };
    let status = step.status(&sites);
    let desired = status.desired_number_scheduled;
    let write = (status != set.status).then(|| Action::update_status(DaemonSet { status, ..set.clone() }));
    let next_available = pods.controlled.iter().filter_map(|pod| step.available_at(pod)).filter(|&it| it > now).min();
    let plan = Plan::about(reference_to(set)).then(write).wake_at(next_available);
    if set.metadata.deletion_timestamp.is_some() {
        return Ok(plan);
    }
    // Pods that are bound to a node that is gone are collected with all others there.
    by_node.into_values().flatten().filter(|pod| !pod.summary.is_bound).for_each(|pod| step.delete(pod));
    step.tend(&sites, desired);

    let Step { model, wanting, deletions, retry_at, .. } = step;
    let in_use: BTreeSet<_> = pods.controlled.iter().filter_map(|pod| pod.object.meta().label(POD_LABEL)).collect();
    let plan = plan.then(deletions.into_iter().take(BURST)).then(history.prune(set, |it| in_use.contains(hash_of(it))));
    Ok(then_create(plan, wanting.into_iter().map(|node| model.for_node(node))).wake_at(retry_at))
}

fn hash_of(revision: &ControllerRevision) -> &str {
    revision.metadata.labels.get(POD_LABEL).unwrap_or(&revision.metadata.name)
}

struct Step<'a> {
    observed: &'a Observed<'a>,
    model: Model,
    now: Time,
    /// The nodes that get a new pod.
    wanting: Vec<&'a str>,
    deletions: Vec<Action>,
    retry_at: Option<Time>,
}

impl<'a> Step<'a> {
    fn tend(&mut self, sites: &[Site<'a>], desired: i32) {
        let strategy = &self.observed.set.spec.update_strategy;
        let rolling = strategy.rolling_update.as_deref().filter(|_| strategy.r#type != "OnDelete");
        let budget = |share: &Option<IntOrString>| share.as_ref().map_or(0, |share| share_of(desired, share));
        let surge = rolling.map_or(0, |it| budget(&it.max_surge));
        let mut kept = Vec::new();
        for site in sites {
            if site.suitability == Suitability::Unsuitable {
                site.pods.iter().for_each(|pod| self.delete(pod));
            } else {
                kept.push((site, self.tidy(site, surge > 0)));
            }
        }
        match rolling {
            Some(_) if surge > 0 => self.surge(&kept, surge),
            Some(rolling) => self.replace(&kept, budget(&rolling.max_unavailable).max(1)),
            None => {}
        }
    }

    /// Deletes pods that have ended or are doubles, and fills an empty node. Returns the pods that stay: one at most,
    /// or an old and a new one if the set surges.
    fn tidy(&mut self, site: &Site<'a>, surges: bool) -> Vec<&'a DaemonPod> {
        let mut kept: Vec<&DaemonPod> = Vec::new();
        for &pod in site.pods.iter().filter(|pod| !pod.summary.state.terminating) {
            if pod.summary.state.finished {
                self.clear_away(pod);
            } else if kept.iter().any(|other| !surges || self.model.is_current(other) == self.model.is_current(pod)) {
                self.delete(pod);
            } else {
                kept.push(pod);
            }
        }
        let is_empty = site.pods.iter().all(|pod| surges && pod.summary.state.terminating);
        if is_empty && site.suitability == Suitability::Suitable {
            self.wanting.push(site.node);
        }
        kept
    }

    fn clear_away(&mut self, pod: &DaemonPod) {
        let (key, node) = (&pod.key, &pod.summary.node);
        if let Some(due) = (self.observed.retry_at)(node).filter(|&due| due > self.now) {
            self.retry_at = self.retry_at.into_iter().chain([due]).min();
            return;
        }
        self.deletions.push(delete_pod(&pod.object).announce([if pod.summary.has_failed {
            Event::warning("FailedDaemonPod", format!("Daemon pod {key} failed on node {node} and is replaced"))
        } else {
            Event::normal("SucceededDaemonPod", format!("Daemon pod {key} exited on node {node} and is replaced"))
        }]));
    }

    /// Deletes old pods, so that new ones take their place. One that is down costs nothing to replace.
    fn replace(&mut self, sites: &[(&Site, Vec<&DaemonPod>)], most_unavailable: i32) {
        let is_down = |(site, pods): &&(&Site, Vec<&DaemonPod>)| {
            pods.first().map_or(site.suitability == Suitability::Suitable, |pod| !self.is_available(pod))
        };
        let mut spare = count(sites.iter().filter(is_down))..most_unavailable;
        for pod in sites.iter().flat_map(|(_, pods)| pods) {
            if !self.model.is_current(pod) && (!self.is_available(pod) || spare.next().is_some()) {
                self.delete(pod);
            }
        }
    }

    /// Starts new pods beside old ones, and deletes an old one once the new one is available.
    fn surge(&mut self, sites: &[(&Site<'a>, Vec<&DaemonPod>)], most_doubled: i32) {
        let (mut doubled, mut candidates) = (0, Vec::new());
        for (site, pods) in sites {
            let [old, new] = [false, true].map(|age| pods.iter().find(|pod| self.model.is_current(pod) == age));
            match (old, new) {
                (Some(old), Some(new)) if self.is_available(new) || !old.summary.state.ready => self.delete(old),
                (Some(_), Some(_)) => doubled += 1,
                // A new pod that has ended is cleared away first, after its delay.
                (Some(_), None) if site.pods.iter().any(|pod| pod.summary.state.finished) => doubled += 1,
                (Some(_), None) if site.suitability != Suitability::Suitable => {}
                (Some(old), None) if self.is_available(old) => candidates.push(site.node),
                (Some(_), None) => self.wanting.push(site.node),
                (None, _) => {}
            }
        }
        self.wanting.extend(candidates.into_iter().zip(doubled..most_doubled).map(|(node, _)| node));
    }

    fn delete(&mut self, pod: &DaemonPod) {
        if !pod.summary.state.terminating {
            self.deletions.push(delete_pod(&pod.object));
        }
    }

    fn available_at(&self, pod: &DaemonPod) -> Option<Time> {
        pod.summary.state.available_at(self.observed.set.spec.min_ready_seconds, self.now)
    }

    fn is_available(&self, pod: &DaemonPod) -> bool {
        self.available_at(pod).is_some_and(|time| time <= self.now)
    }

    fn status(&self, sites: &[Site]) -> DaemonSetStatus {
        let set = &self.observed.set;
        let (suitable, others): (Vec<_>, Vec<_>) = sites.iter().partition(|it| it.suitability == Suitability::Suitable);
        let pods = || suitable.iter().filter_map(|site| site.pods.first());
        let number_available = count(pods().filter(|pod| self.is_available(pod)));
        DaemonSetStatus {
            observed_generation: set.metadata.generation,
            desired_number_scheduled: count(&suitable),
            current_number_scheduled: count(pods()),
            updated_number_scheduled: count(pods().filter(|pod| self.model.is_current(pod))),
            number_misscheduled: count(others.iter().filter(|site| !site.pods.is_empty())),
            number_ready: count(pods().filter(|pod| pod.summary.state.ready)),
            number_available,
            number_unavailable: count(&suitable) - number_available,
            ..set.status.clone()
        }
    }
}
