//! What the scheduler keeps of a pod, worked out once for each version of it.

use std::sync::Arc;

use coracle_api::Time;
use coracle_api::core::{Pod, PodSpec, Toleration};
use coracle_rules::{HostPort, NodeRequirement, Resources, has_ended};

use crate::config::{Config, Profile};
use crate::devices::ClaimName;
use crate::kin::{Kin, Kindred};
use crate::scores::allocation::Load;
use crate::scores::image_locality;
use crate::scores::node_affinity::Preference;
use crate::spread::Constraint;
use crate::volumes::VolumeUse;

/// The reason of the `DisruptionTarget` condition of a victim.
pub const PREEMPTED: &str = "PreemptionByScheduler";

pub enum PodSummary {
    Bound { node: String, tenancy: Tenancy },
    Unbound { demands: Arc<Demands>, nominated: Option<Arc<str>> },
}

/// A pod's stay on a node.
#[derive(Clone)]
pub struct Tenancy {
    pub footprint: Arc<Footprint>,
    pub started: Option<Time>,
    /// Whether it is on its way out to make room for another.
    pub is_preempted: bool,
}

/// How a pod bears on where others go.
#[derive(Debug, PartialEq)]
pub struct Footprint {
    pub usage: Usage,
    pub priority: i32,
    pub kin: Arc<Kin>,
}

/// What a pod takes from its node, or several pods together.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Usage {
    pub requests: Resources,
    pub load: Load,
    pub ports: Vec<HostPort>,
    pub volumes: Vec<VolumeUse>,
}

/// Everything about a pod that bears on where it goes.
#[derive(Debug, PartialEq)]
pub struct Demands {
    pub profile: Arc<Profile>,
    pub footprint: Arc<Footprint>,
    pub may_preempt: bool,
    pub tolerations: Vec<Toleration>,
    pub nodes: NodeRequirement,
    /// The one node that its affinity names, as that of a DaemonSet's pod does.
    pub only_node: Option<String>,
    pub preferences: Vec<Preference>,
    pub spread: Vec<Constraint>,
    pub images: Vec<String>,
    pub claims: Vec<ClaimName>,
}

impl PodSummary {
    /// There is none for a pod that holds no room and is not this scheduler's to place.
    pub fn of(pod: &Pod, config: &Config, kindred: &Kindred) -> Option<Self> {
        let (spec, status, is_terminating) = (&pod.spec, &pod.status, pod.metadata.deletion_timestamp.is_some());
        if has_ended(pod) {
            return None;
        }
        if !spec.node_name.is_empty() {
            let is_victim = status.conditions.iter().any(|it| it.reason == PREEMPTED && it.status == "True");
            let (footprint, is_preempted) = (Footprint::of(pod, kindred), is_terminating && is_victim);
            let tenancy = Tenancy { footprint, started: status.start_time, is_preempted };
            return Some(Self::Bound { node: spec.node_name.clone(), tenancy });
        }
        // The server itself marks a gated pod as SchedulingGated.
        let is_due = spec.scheduling_gates.is_empty() && !is_terminating;
        let profile = config.profile(&spec.scheduler_name).filter(|_| is_due)?;
        let nominated = Some(status.nominated_node_name.as_str()).filter(|node| !node.is_empty()).map(Into::into);
        Some(Self::Unbound { demands: Arc::new(Demands::of(pod, profile, kindred)), nominated })
    }
}

impl Demands {
    fn of(pod: &Pod, profile: &Arc<Profile>, kindred: &Kindred) -> Self {
        let spec = &pod.spec;
        let spread = spec.topology_spread_constraints.iter().map(|it| Constraint::new(it, &pod.metadata.labels));
        Self {
            profile: profile.clone(),
            footprint: Footprint::of(pod, kindred),
            may_preempt: spec.preemption_policy.as_deref() != Some("Never"),
            tolerations: spec.tolerations.clone(),
            nodes: NodeRequirement::of(spec),
            only_node: only_node(spec),
            preferences: Preference::of(spec),
            spread: spread.collect(),
            images: image_locality::names(spec),
            claims: ClaimName::of(pod),
        }
    }

    pub fn priority(&self) -> i32 {
        self.footprint.priority
    }

    pub fn kin(&self) -> &Kin {
        &self.footprint.kin
    }
}

fn only_node(spec: &PodSpec) -> Option<String> {
    let affinity = spec.affinity.as_ref()?.node_affinity.as_ref()?;
    let required = affinity.required_during_scheduling_ignored_during_execution.as_ref()?;
    let [term] = &required.node_selector_terms[..] else { return None };
    let named = term.match_fields.iter().find(|field| field.operator == "In" && field.values.len() == 1)?;
    named.values.first().cloned()
}

impl Footprint {
    fn of(pod: &Pod, kindred: &Kindred) -> Arc<Self> {
        let usage = Usage {
            requests: Resources::requested_by(pod),
            load: Load::of(pod),
            ports: HostPort::of(&pod.spec),
            volumes: VolumeUse::of(pod),
        };
        Arc::new(Self { usage, priority: pod.spec.priority.unwrap_or(0), kin: kindred.of(pod) })
    }
}

impl Usage {
    pub fn add(&mut self, other: &Self) {
        self.requests += &other.requests;
        self.load += other.load;
        self.ports.extend_from_slice(&other.ports);
        self.volumes.extend_from_slice(&other.volumes);
    }

    /// A sum that has reached the largest amount cannot be undone by subtracting, so pods are never taken out of one.
    pub fn of<'a>(pods: impl IntoIterator<Item = &'a Arc<Footprint>>) -> Self {
        let mut sum = Self::default();
        pods.into_iter().for_each(|pod| sum.add(&pod.usage));
        sum
    }
}
