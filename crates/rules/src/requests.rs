//! What a whole pod requests, and is limited to.

use std::collections::BTreeMap;

use coracle_api::core::{Container, ContainerStatus, Pod, PodSpec, ResourceRequirements};

use crate::Resources;

/// An init container that keeps running beside the others.
pub fn is_sidecar(init_container: &Container) -> bool {
    init_container.restart_policy.as_deref() == Some("Always")
}

/// A pod that has ended holds no resources and no ports.
pub fn has_ended(pod: &Pod) -> bool {
    matches!(pod.status.phase.as_str(), "Succeeded" | "Failed")
}

impl Resources {
    /// The room that a pod takes on a node, one of its `pods` included.
    pub fn requested_by(pod: &Pod) -> Self {
        Self::requested_or(pod, &Self::default())
    }

    /// Like [`Resources::requested_by`], with `unstated` for each resource of which a container says nothing.
    pub fn requested_or(pod: &Pod, unstated: &Self) -> Self {
        Self::total_requests(&pod.spec, &ActualSizes::of(pod), unstated)
    }

    /// What a spec asks for, whatever sizes its pod's status shows.
    pub fn asked_by(spec: &PodSpec) -> Self {
        Self::total_requests(spec, &ActualSizes::default(), &Self::default())
    }

    fn total_requests(spec: &PodSpec, sizes: &ActualSizes, unstated: &Self) -> Self {
        let mut total = at_peak(spec, |container| container_requests(sizes, container, unstated));
        if let Some(pod_level) = &spec.resources {
            total.assign(&pod_level.requests);
        }
        total += &Self::from(&spec.overhead);
        Self { pods: 1, ..total }
    }

    /// The sum of the limits that a pod states. Whether a container without one lifts it is for the caller to say.
    pub fn limits_of(pod: &Pod) -> Self {
        Self::total_limits(pod, |container| Self::from(&container.resources.limits))
    }

    /// The same, but a container that is being resized counts for the larger of its sizes.
    pub(crate) fn limits_held_by(pod: &Pod) -> Self {
        let sizes = ActualSizes::of(pod);
        Self::total_limits(pod, |container| {
            let actual = sizes.get(container).map(|(_, actual)| &actual.limits);
            let mut limits =
                Self::from(actual.filter(|_| sizes.is_resize_refused).unwrap_or(&container.resources.limits));
            limits.raise_to(&actual.map(Self::from).unwrap_or_default());
            limits
        })
    }

    fn total_limits(pod: &Pod, of_container: impl Fn(&Container) -> Self) -> Self {
        let mut total = at_peak(&pod.spec, of_container);
        if let Some(pod_level) = &pod.spec.resources {
            total.assign(&pod_level.limits);
        }
        // Overhead raises a limit, and does not make one.
        let mut overhead = pod.spec.overhead.clone();
        overhead.retain(|name, _| total.of(name) > 0);
        total += &Self::from(&overhead);
        total
    }
}

/// The most that is needed at any one time. Init containers run one by one, beside the sidecars started before them.
fn at_peak(spec: &PodSpec, amount: impl Fn(&Container) -> Resources) -> Resources {
    let (mut running, mut peak) = (Resources::default(), Resources::default());
    for container in &spec.init_containers {
        let mut own = amount(container);
        if is_sidecar(container) {
            running += &own;
        } else {
            // What it does not ask for itself is at its peak later.
            let other = own.other.keys().map(|name| (name.clone(), running.of(name))).collect();
            own += &Resources { other, ..running };
            peak.raise_to(&own);
        }
    }
    for container in &spec.containers {
        running += &amount(container);
    }
    peak.raise_to(&running);
    peak
}

/// While it is being resized a container counts for the larger of its sizes, unless the node has refused the new one.
fn container_requests(sizes: &ActualSizes, container: &Container, unstated: &Resources) -> Resources {
    let mut requests = unstated.clone();
    let Some((status, actual)) = sizes.get(container) else {
        requests.assign(&container.resources.requests);
        return requests;
    };
    requests.assign(if sizes.is_resize_refused { &actual.requests } else { &container.resources.requests });
    requests.raise_to(&Resources::from(&actual.requests));
    requests.raise_to(&Resources::from(&status.allocated_resources));
    requests
}

/// What the node reports of a pod's containers.
#[derive(Default)]
struct ActualSizes<'a> {
    by_name: BTreeMap<&'a str, &'a ContainerStatus>,
    is_resize_refused: bool,
}

impl<'a> ActualSizes<'a> {
    fn of(Pod { status, .. }: &'a Pod) -> Self {
        let statuses = status.container_statuses.iter().chain(&status.init_container_statuses);
        Self {
            by_name: statuses.rev().map(|status| (status.name.as_str(), status)).collect(),
            is_resize_refused: status
                .conditions
                .iter()
                .any(|it| it.r#type == "PodResizePending" && it.reason == "Infeasible"),
        }
    }

    fn get(&self, container: &Container) -> Option<(&'a ContainerStatus, &'a ResourceRequirements)> {
        let status = *self.by_name.get(container.name.as_str())?;
        Some((status, status.resources.as_ref()?))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::resources::tests::resources;

    fn pod(pod: Value) -> Pod {
        coracle_api::json::from_value(&pod).unwrap()
    }

    fn plain(cpu: &str) -> Value {
        json!({"name": "c", "resources": {"requests": {"cpu": cpu}, "limits": {"cpu": cpu}}})
    }

    fn sidecar(cpu: &str) -> Value {
        json!({"restartPolicy": "Always", "resources": plain(cpu)["resources"]})
    }

    #[test]
    fn a_pod_needs_the_most_that_runs_at_one_time() {
        for (spec, expected) in [
            (json!({"containers": [plain("1"), plain("500m")]}), "cpu=1500m"),
            (json!({"initContainers": [plain("3"), plain("2")], "containers": [plain("1")]}), "cpu=3"),
            (json!({"initContainers": [sidecar("1"), plain("3")], "containers": [plain("1")]}), "cpu=4"),
            (json!({"initContainers": [plain("3"), sidecar("1")], "containers": [plain("1")]}), "cpu=3"),
            (json!({"initContainers": [plain("1"), sidecar("2")], "containers": [plain("2")]}), "cpu=4"),
            (json!({"overhead": {"cpu": "1"}, "initContainers": [plain("3")], "containers": [{}]}), "cpu=4"),
            (
                json!({"overhead": {"cpu": "1"}, "resources": plain("5")["resources"], "containers": [plain("1")]}),
                "cpu=6",
            ),
        ] {
            let pod = pod(json!({"spec": spec}));
            assert_eq!(Resources::requested_by(&pod), resources(&format!("{expected} pods=1")), "{spec}");
            assert_eq!(Resources::limits_of(&pod), resources(expected), "{spec}");
        }
    }

    #[test]
    fn overhead_makes_no_limit_where_there_is_none() {
        let pod = pod(json!({"spec": {"overhead": {"cpu": "1", "memory": "1Mi"}, "containers": [plain("1m")]}}));
        assert_eq!(Resources::limits_of(&pod), resources("cpu=1001m"));
        assert_eq!(Resources::requested_by(&pod), resources("cpu=1001m memory=1Mi pods=1"));
    }

    #[test]
    fn a_stated_zero_is_not_unstated() {
        let pod = pod(json!({"spec": {"containers": [plain("0"), {}]}}));
        assert_eq!(
            Resources::requested_or(&pod, &resources("cpu=100m memory=1")),
            resources("cpu=100m memory=2 pods=1")
        );
    }

    #[test]
    fn a_container_that_is_being_resized_counts_for_its_larger_size() {
        for (wanted, reason, expected) in [("1", "Deferred", 2000), ("9", "Deferred", 9000), ("9", "Infeasible", 2000)]
        {
            let status = json!({"containerStatuses": [plain("2")], "conditions": [{"type": "PodResizePending", "reason": reason}]});
            let pod = pod(json!({"spec": {"containers": [plain(wanted)]}, "status": status}));
            assert_eq!(Resources::requested_by(&pod).milli_cpu, expected, "{wanted} {reason}");
        }
    }
}
