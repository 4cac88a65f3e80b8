//! The pods that fit nowhere, and what would make it worth trying them again.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use coracle_client::Key;
use tokio::time::Instant;

use super::agenda::Agenda;
use crate::cluster::{Change, Cluster};
use crate::filters::Blame;
use crate::pod::Demands;

/// A node that drops out of a pod's leads is looked at when its rest is over.
const MOST_LEADS: usize = 16;

pub struct Waiting {
    key: Key,
    demands: Arc<Demands>,
    pub blame: Blame,
    /// The nodes that have changed in its favour.
    pub leads: VecDeque<Arc<str>>,
    /// The whole cluster is not searched for it again before this.
    pub rests_until: Instant,
    /// One of its own claims has changed, which cuts its rest short.
    pub has_news: bool,
}

impl Waiting {
    pub fn new(key: &Key, demands: &Arc<Demands>, blame: Blame, rests_until: Instant) -> Self {
        Self { key: key.clone(), demands: demands.clone(), blame, leads: VecDeque::new(), rests_until, has_news: false }
    }
}

/// In order of arrival, so that room goes to the pod that has waited longest.
#[derive(Default)]
pub struct WaitingRoom(BTreeMap<u64, Waiting>);

impl WaitingRoom {
    pub fn insert(&mut self, arrival: u64, pod: Waiting) {
        self.0.insert(arrival, pod);
    }

    pub fn remove(&mut self, arrival: u64) {
        self.0.remove(&arrival);
    }

    pub fn get_mut(&mut self, arrival: u64) -> Option<&mut Waiting> {
        self.0.get_mut(&arrival)
    }

    /// Puts the pods on the agenda that the change could help.
    pub fn wake(&mut self, change: &Change, cluster: &Cluster, agenda: &mut Agenda) {
        let is_helped = |pod: &&mut Waiting| pod.blame.could_be_lifted_by(change, &pod.demands, cluster.namespaces());
        for pod in self.0.values_mut().filter(is_helped) {
            match change {
                Change::Node { name: node, .. } | Change::Pod { node, .. } => {
                    if pod.leads.len() == MOST_LEADS {
                        pod.leads.pop_front();
                    }
                    pod.leads.push_back(node.clone());
                    agenda.add(&pod.key, pod.demands.priority());
                }
                Change::Claim(_) => {
                    pod.has_news = true;
                    agenda.add(&pod.key, pod.demands.priority());
                }
                Change::NamespaceLabels | Change::Devices | Change::Volumes | Change::Attachments => {
                    agenda.add_at(&pod.key, pod.rests_until)
                }
            }
        }
    }
}
