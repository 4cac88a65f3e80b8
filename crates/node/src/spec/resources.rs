//! The cgroups of a pod and its containers.

use std::collections::BTreeMap;
use std::path::PathBuf;

use coracle_api::Quantity;
use coracle_api::core::{Container, Pod};
use coracle_rules::Resources as Amounts;
use coracle_runtime::Resources;

pub fn cgroup(pod: &Pod) -> PathBuf {
    let class = match pod.status.qos_class.as_str() {
        "Guaranteed" => "",
        "BestEffort" => "besteffort/",
        _ => "burstable/",
    };
    format!("kubepods/{class}pod{}", pod.metadata.uid).into()
}

fn limit(amount: i64) -> Option<u64> {
    u64::try_from(amount).ok().filter(|amount| *amount > 0)
}

pub fn container_resources(spec: &Container) -> Resources {
    let limits = Amounts::from(&spec.resources.limits);
    Resources {
        cpu_request_millis: limit(Amounts::from(&spec.resources.requests).milli_cpu).unwrap_or(0),
        cpu_limit_millis: limit(limits.milli_cpu),
        memory_limit_bytes: limit(limits.memory),
        pids_limit: None,
    }
}

/// A pod has a limit if it states one itself, or if every container does.
pub fn pod_resources(pod: &Pod) -> Resources {
    let is_limited = |name: &str| {
        let states = |limits: &BTreeMap<String, Quantity>| limits.get(name).is_some_and(|limit| !limit.is_zero());
        let mut containers = pod.spec.init_containers.iter().chain(&pod.spec.containers);
        pod.spec.resources.as_ref().is_some_and(|own| states(&own.limits))
            || containers.all(|container| states(&container.resources.limits))
    };
    let limits = Amounts::limits_of(pod);
    Resources {
        cpu_request_millis: limit(Amounts::requested_by(pod).milli_cpu).unwrap_or(0),
        cpu_limit_millis: limit(limits.milli_cpu).filter(|_| is_limited("cpu")),
        memory_limit_bytes: limit(limits.memory).filter(|_| is_limited("memory")),
        pids_limit: None,
    }
}

/// When the machine runs out of memory, the kernel kills first the containers that asked for the least of it.
pub fn oom_score_adj(pod: &Pod, spec: &Container, node_memory: i64) -> i32 {
    if pod.status.qos_class == "Guaranteed" || pod.spec.priority_class_name == "system-node-critical" {
        return -997;
    }
    if pod.status.qos_class == "BestEffort" {
        return 1000;
    }
    let thousandths = Amounts::from(&spec.resources.requests).memory.saturating_mul(1000) / node_memory.max(1);
    1000 - i32::try_from(thousandths).unwrap_or(i32::MAX).clamp(1, 997)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::pod;

    #[test]
    fn one_container_without_a_limit_lifts_that_of_the_pod() {
        let both = "{resources: {requests: {cpu: 100m}, limits: {cpu: 200m, memory: 1Ki}}}";
        let resources = pod_resources(&pod(&format!("containers: [{both}, {{resources: {{limits: {{cpu: 50m}}}}}}]")));
        assert_eq!(resources, Resources { cpu_request_millis: 100, cpu_limit_millis: Some(250), ..Default::default() });
    }

    #[test]
    fn the_oom_score_follows_the_class_and_the_request() {
        for (class, memory, expected) in [
            ("Guaranteed", 1, -997),
            ("BestEffort", 0, 1000),
            ("Burstable", 0, 999),
            ("Burstable", 250, 750),
            ("Burstable", 5000, 3),
        ] {
            let mut pod = pod(&format!("containers: [{{resources: {{requests: {{memory: '{memory}'}}}}}}]"));
            pod.status.qos_class = class.into();
            assert_eq!(oom_score_adj(&pod, &pod.spec.containers[0], 1000), expected);
        }
    }
}
