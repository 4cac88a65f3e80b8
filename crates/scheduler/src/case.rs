//! One attempt to place one pod.

use std::sync::Arc;

use coracle_api::Object;
use coracle_client::Key;

use crate::cluster::{Cluster, Host};
use crate::devices::{Devices, Reservation};
use crate::filters::{Blame, Fit, Reasons, binds_volumes};
use crate::pod::Demands;
use crate::preemption::{self, Budgets, Outcome};
use crate::scores;
use crate::spread::Selectors;
use crate::volumes::{Needs, Provision, Volumes};

/// The pod, and everything that the rules may read.
#[derive(Clone, Copy)]
pub struct Case<'a> {
    pub key: &'a Key,
    pub object: &'a Object,
    pub pod: &'a Demands,
    pub cluster: &'a Cluster,
    pub devices: &'a Devices,
    pub volumes: &'a Volumes,
    pub selectors: &'a Selectors,
    pub budgets: &'a Budgets,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Bind {
        node: Arc<str>,
        claims: Vec<Reservation>,
    },
    /// The pod keeps its room on the node, and is tried again when its claims change.
    Prepare {
        node: Arc<str>,
        writes: Vec<Provision>,
    },
    Unschedulable {
        message: String,
        remedy: Remedy,
    },
}

/// What is done for a pod that fits nowhere.
#[derive(Clone, Debug, PartialEq)]
pub enum Remedy {
    None,
    /// The node is kept for the pod. There are no victims if they have been told already.
    Nominate {
        node: Arc<str>,
        victims: Vec<Object>,
    },
    /// This claim ties the pod to nodes that it does not fit, and no other pod uses it.
    Deallocate(Object),
}

impl Verdict {
    /// What is left to say once the victims have been told.
    pub fn without_victims(&self) -> Self {
        let mut verdict = self.clone();
        if let Self::Unschedulable { remedy: Remedy::Nominate { victims, .. }, .. } = &mut verdict {
            victims.clear();
        }
        verdict
    }
}

impl<'a> Case<'a> {
    /// The search for nodes starts at the position `start`. What stands in the pod's way is added to `blame`.
    pub fn judge(&self, start: usize, blame: &mut Blame) -> Verdict {
        let refuse = |message| Verdict::Unschedulable { message, remedy: Remedy::None };
        let hosts = self.cluster.hosts();
        let unmet = match self.volume_needs().transpose() {
            Ok(needs) => needs.filter(|needs| !needs.are_met()),
            Err(obstacle) => {
                blame.volumes();
                return refuse(format!("0/{} nodes are available: {obstacle}.", hosts.len()));
            }
        };
        if let Err(obstacle) = self.devices.wants(self) {
            blame.devices();
            return refuse(format!("0/{} nodes are available: {obstacle}.", hosts.len()));
        }
        let fit = Fit::new(self);
        match self.choose(&fit, start) {
            Some(host) => match unmet {
                None => Verdict::Bind { node: host.offer.name.clone(), claims: self.devices.reserve(self, host) },
                Some(needs) => {
                    blame.volumes();
                    Verdict::Prepare { node: host.offer.name.clone(), writes: needs.writes(&host.offer) }
                }
            },
            None if hosts.is_empty() => refuse("no nodes available to schedule pods".into()),
            None => self.refusal(&fit, blame),
        }
    }

    /// There are none for a pod without volumes, or if the profile leaves the rule out.
    pub fn volume_needs(&self) -> Option<Result<Needs<'a>, String>> {
        (!self.pod.footprint.usage.volumes.is_empty() && binds_volumes(&self.pod.profile))
            .then(|| self.volumes.needs(self))
    }

    fn choose(&self, fit: &Fit, start: usize) -> Option<&Host> {
        let named = self.pod.only_node.as_deref().or(self.cluster.nomination(self.key).map(|node| &**node));
        let named = named.and_then(|node| self.cluster.host(node)).filter(|host| fit.admits(host));
        if named.is_some() || self.pod.only_node.is_some() {
            return named;
        }
        let hosts = self.cluster.hosts();
        let (before, after) = hosts.split_at(start.min(hosts.len()));
        let (candidates, wanted) = (after.iter().chain(before), self.pod.profile.nodes_to_score(hosts.len()));
        candidates.clone().take(wanted).for_each(Host::preload);
        scores::best(self, &candidates.filter(|host| fit.admits(host)).take(wanted).collect::<Vec<_>>())
    }

    fn refusal(&self, fit: &Fit<'a>, blame: &mut Blame) -> Verdict {
        let mut reasons = Reasons::default();
        let mut crowded = Vec::new();
        for host in self.cluster.hosts() {
            let Some(objection) = fit.objection(host) else { continue };
            blame.add(&objection);
            if objection.yields_to_preemption() {
                crowded.push(host);
            }
            reasons.add(objection.reasons);
        }
        let mut message = reasons.explain(self.cluster.hosts().len());
        let remedy = match self.devices.idle_claim(self) {
            Some(claim) => Remedy::Deallocate(claim),
            None if !self.pod.profile.preempts => Remedy::None,
            None => match preemption::plan(self, fit, &crowded) {
                Outcome::Nominate { node, victims } => Remedy::Nominate { node, victims },
                Outcome::Futile(why) => {
                    message = format!("{message} preemption: {why}");
                    Remedy::None
                }
            },
        };
        Verdict::Unschedulable { message, remedy }
    }
}
