//! In-place resize: the CPU and memory that the node has granted to each container, and what its run really has.

use coracle_api::Quantity;
use coracle_api::core::{Container, Pod, ResourceRequirements};
use coracle_runtime::{ContainerResize, ContainerStatus, Resize, Resources, SandboxStatus};

use super::View;
use super::runs::Run;
use super::view::Slot;
use crate::spec::{container_resources, pod_resources};

pub(super) const PENDING: &str = "PodResizePending";
const LABEL: &str = "size";
const RESIZABLE: [&str; 2] = ["cpu", "memory"];

/// The request and the limit of each of [`RESIZABLE`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Size([[Option<Quantity>; 2]; 2]);

impl Size {
    pub fn of(resources: &ResourceRequirements) -> Self {
        Self(RESIZABLE.map(|name| [&resources.requests, &resources.limits].map(|list| list.get(name).copied())))
    }

    /// What the runtime keeps with a run, so that a restart of the node does not forget its size.
    pub fn label(self) -> (String, String) {
        let amounts = self.0.as_flattened().iter().map(|amount| amount.map(|it| it.to_string()).unwrap_or_default());
        (LABEL.into(), amounts.collect::<Vec<_>>().join(","))
    }

    fn of_run(run: &ContainerStatus) -> Option<Self> {
        let mut amounts = run.labels.get(LABEL)?.split(',');
        Some(Self([(); 2].map(|()| [(); 2].map(|()| amounts.next()?.parse().ok()))))
    }

    pub(super) fn set_in(self, resources: &mut ResourceRequirements) {
        for (name, amounts) in RESIZABLE.into_iter().zip(self.0) {
            for (list, amount) in [&mut resources.requests, &mut resources.limits].into_iter().zip(amounts) {
                match amount {
                    Some(amount) => list.insert(name.into(), amount),
                    None => list.remove(name),
                };
            }
        }
    }
}

/// The sizes that the node has granted to a pod's containers. The default leaves them as the spec has them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Allocation {
    /// By name. A map would take room for a dozen.
    sizes: Vec<(String, Size)>,
    /// The generation of the pod that was last judged.
    pub judged: Option<i64>,
    /// Why the sizes of that generation are not granted.
    pub refusal: Option<ResizeRefusal>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ResizeRefusal {
    /// It may fit once other pods have gone or shrunk.
    pub is_deferred: bool,
    pub message: String,
}

impl ResizeRefusal {
    pub fn reason(&self) -> &'static str {
        if self.is_deferred { "Deferred" } else { "Infeasible" }
    }
}

fn resizable(pod: &Pod) -> impl Iterator<Item = &Container> {
    pod.spec.init_containers.iter().chain(&pod.spec.containers)
}

impl Allocation {
    /// Grants all that the pod asks for.
    pub fn of(pod: &Pod) -> Self {
        let sizes = resizable(pod).map(|spec| (spec.name.clone(), Size::of(&spec.resources))).collect();
        Self { sizes, judged: Some(pod.metadata.generation), refusal: None }
    }

    /// What an earlier node had granted, as far as its containers or their last status tell.
    pub fn recalled(pod: &Pod, sandboxes: &[SandboxStatus]) -> Self {
        let runs = || sandboxes.iter().flat_map(|sandbox| &sandbox.containers).filter(|run| run.exit.is_none());
        let reports = || pod.status.init_container_statuses.iter().chain(&pod.status.container_statuses);
        let mut allocation = Self::of(pod);
        for (name, size) in &mut allocation.sizes {
            let reported = || reports().find(|it| it.name == *name)?.resources.as_deref().map(Size::of);
            *size = runs().find(|run| run.name == *name).and_then(Size::of_run).or_else(reported).unwrap_or(*size);
        }
        if !allocation.covers(pod) {
            let pending = pod.status.conditions.iter().find(|condition| condition.r#type == PENDING);
            allocation.refusal =
                pending.map(|it| ResizeRefusal { is_deferred: it.reason == "Deferred", message: it.message.clone() });
            allocation.judged = None;
        }
        allocation
    }

    /// Whether the pod asks for just what it has been granted.
    pub fn covers(&self, pod: &Pod) -> bool {
        resizable(pod).all(|spec| self.granted_to(spec).is_none_or(|size| size == Size::of(&spec.resources)))
    }

    fn granted_to(&self, container: &Container) -> Option<Size> {
        self.sizes.iter().find(|(name, _)| *name == container.name).map(|(_, size)| *size)
    }

    /// Makes `pod` the one that the node runs.
    pub fn apply(&self, pod: &mut Pod) {
        if self.covers(pod) {
            return;
        }
        // A status that showed the new generation and no condition would say that the resize is done.
        if self.judged < Some(pod.metadata.generation) {
            pod.metadata.generation = pod.status.observed_generation;
        }
        for spec in pod.spec.init_containers.iter_mut().chain(&mut pod.spec.containers) {
            self.granted_to(spec).into_iter().for_each(|size| size.set_in(&mut spec.resources));
        }
    }
}

impl Slot<'_> {
    /// A run of an earlier release has no label, and so the size that was reported for it.
    pub fn size_of(&self, run: &Run) -> Size {
        let reported = || self.report_of(run)?.resources.as_deref().map(Size::of);
        Size::of_run(&run.status).or_else(reported).unwrap_or_else(|| Size::of(&self.spec.resources))
    }

    /// Whether it can get its granted size only by starting again.
    pub fn has_outgrown(&self, run: &Run) -> bool {
        let restarts = |name: &str| {
            self.spec.resize_policy.iter().any(|it| it.resource_name == name && it.restart_policy == "RestartContainer")
        };
        let differs = |at: usize| self.size_of(run).0[at] != Size::of(&self.spec.resources).0[at];
        RESIZABLE.into_iter().enumerate().any(|(at, name)| restarts(name) && differs(at))
    }
}

impl View<'_> {
    pub(super) fn awaits_restart_to_resize(&self) -> bool {
        self.containers.iter().any(|slot| slot.running().is_some_and(|run| slot.has_outgrown(run)))
    }

    /// The change of limits that is due. It waits for the containers that restart, which may not fit the pod's.
    pub(super) fn resize(&self) -> Option<Resize> {
        let sandbox = self.ready_sandbox().filter(|_| !self.awaits_restart_to_resize())?;
        let change = |slot: &Slot| {
            let (run, granted) = (slot.running()?, Size::of(&slot.spec.resources));
            (slot.size_of(run) != granted).then(|| ContainerResize {
                id: run.id().clone(),
                resources: container_resources(self.pod, &slot.spec),
                labels: [granted.label()].into(),
            })
        };
        let containers: Vec<_> = self.containers.iter().filter_map(change).collect();
        let pod = Resources { pids_limit: sandbox.config.resources.pids_limit, ..pod_resources(self.pod) };
        (!containers.is_empty() || pod != sandbox.config.resources).then_some(Resize { pod, containers })
    }
}
