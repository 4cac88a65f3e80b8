//! What the scheduler keeps of a pod, worked out once for each version of it.

use std::sync::Arc;

use coracle_api::core::{Pod, Toleration};
use coracle_rules::{HostPort, NodeRequirement, Resources, has_ended};

use crate::scores::least_allocated::Load;
use crate::scores::node_affinity::Preference;
use crate::unsupported;

pub const SCHEDULER_NAME: &str = "default-scheduler";

pub enum PodSummary {
    Bound { node: String, footprint: Arc<Footprint> },
    Unbound(Arc<Demands>),
}

/// What a pod takes from its node. The footprints of a node's pods add up to another.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Footprint {
    pub requests: Resources,
    pub load: Load,
    pub ports: Vec<HostPort>,
}

/// Everything about a pod that bears on where it goes.
#[derive(Debug, PartialEq)]
pub struct Demands {
    pub priority: i32,
    pub footprint: Arc<Footprint>,
    pub tolerations: Vec<Toleration>,
    pub nodes: NodeRequirement,
    pub preferences: Vec<Preference>,
    pub unsupported: Option<&'static str>,
}

impl PodSummary {
    /// There is none for a pod that holds no room and is not this scheduler's to place.
    pub fn of(pod: &Pod) -> Option<Self> {
        let spec = &pod.spec;
        if has_ended(pod) {
            return None;
        }
        if !spec.node_name.is_empty() {
            return Some(Self::Bound { node: spec.node_name.clone(), footprint: Footprint::of(pod) });
        }
        // The server itself marks a gated pod as SchedulingGated.
        let is_due = spec.scheduling_gates.is_empty() && pod.metadata.deletion_timestamp.is_none();
        (spec.scheduler_name == SCHEDULER_NAME && is_due).then(|| Self::Unbound(Arc::new(Demands::of(pod))))
    }
}

impl Demands {
    fn of(pod: &Pod) -> Self {
        Self {
            priority: pod.spec.priority.unwrap_or(0),
            footprint: Footprint::of(pod),
            tolerations: pod.spec.tolerations.clone(),
            nodes: NodeRequirement::of(&pod.spec),
            preferences: Preference::of(&pod.spec),
            unsupported: unsupported::constraint(&pod.spec),
        }
    }
}

impl Footprint {
    fn of(pod: &Pod) -> Arc<Self> {
        Arc::new(Self { requests: Resources::requested_by(pod), load: Load::of(pod), ports: HostPort::of(&pod.spec) })
    }

    pub fn add(&mut self, other: &Self) {
        self.requests += &other.requests;
        self.load += other.load;
        self.ports.extend_from_slice(&other.ports);
    }
}
