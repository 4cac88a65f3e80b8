//! The cgroups of a pod and its containers.

use std::collections::BTreeMap;
use std::path::PathBuf;

use coracle_api::Quantity;
use coracle_api::core::{Container, Pod, Volume};
use coracle_rules::{Resources as Amounts, is_sidecar};
use coracle_runtime::{HugePages, Resources};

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

/// A container without a limit of its own shows that of its pod, from which programs size their heaps and pools.
pub fn limits(pod: &Pod, spec: &Container) -> Amounts {
    let mut limits = pod.spec.resources.as_ref().map(|own| own.limits.clone()).unwrap_or_default();
    limits.extend(spec.resources.limits.clone().into_iter().filter(|(_, limit)| !limit.is_zero()));
    Amounts::from(&limits)
}

pub fn huge_pages(limits: &Amounts) -> HugePages {
    let of_size = |(name, bytes): (&String, &i64)| {
        limit(name.strip_prefix("hugepages-")?.parse::<Quantity>().ok()?.value()).zip(limit(*bytes))
    };
    limits.other.iter().filter_map(of_size).collect()
}

/// What the spec asks for, whatever sizes the status shows.
pub fn requests(pod: &Pod) -> Amounts {
    Amounts::asked_by(&pod.spec)
}

pub fn container_resources(pod: &Pod, spec: &Container) -> Resources {
    let limits = limits(pod, spec);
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
        cpu_request_millis: limit(requests(pod).milli_cpu).unwrap_or(0),
        cpu_limit_millis: limit(limits.milli_cpu).filter(|_| is_limited("cpu")),
        memory_limit_bytes: limit(limits.memory).filter(|_| is_limited("memory")),
        pids_limit: None,
    }
}

/// The most that `volume` may hold if it is in memory.
///
/// The kernel cannot free such files, and kills other pods instead, sooner than an eviction could step in. So the
/// volumes for which nobody has set a limit share half of what is `available`, or what their pod has asked for.
pub fn memory_for_volume(pod: &Pod, volume: &Volume, available: impl FnOnce() -> u64) -> i64 {
    let is_unlimited = |volume: &Volume| {
        let empty = volume.volume_source.empty_dir.as_ref();
        empty.is_some_and(|it| it.medium == "Memory" && it.size_limit.is_none_or(|limit| limit.is_zero()))
    };
    match pod_resources(pod).memory_limit_bytes {
        Some(limit) => limit.cast_signed(),
        None if is_unlimited(volume) => {
            let sharers = pod.spec.volumes.iter().filter(|it| is_unlimited(it)).count().max(1);
            // To the kernel, a size of zero is no limit.
            ((available() / 2).cast_signed().max(requests(pod).memory) / sharers as i64).max(1)
        }
        None => i64::MAX,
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
    let asked = |spec: &Container| Amounts::from(&spec.resources.requests).memory;
    let all = || pod.spec.init_containers.iter().chain(&pod.spec.containers);
    // A sidecar must not be killed before all the containers that it serves.
    let least = pod.spec.containers.iter().map(asked).min().filter(|_| is_sidecar(spec)).unwrap_or(0);
    let of_pod = pod.spec.resources.as_ref().map_or(0, |own| Amounts::from(&own.requests).memory);
    let unclaimed = all().map(asked).fold(of_pod, i64::saturating_sub).max(0) / (all().count() as i64).max(1);
    let thousandths = asked(spec).max(least).saturating_add(unclaimed).saturating_mul(1000) / node_memory.max(1);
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
    fn the_pods_own_resources_fill_in_for_its_containers() {
        let pod = pod("resources: {requests: {memory: '500'}, limits: {cpu: '2', memory: 1Ki, hugepages-2Mi: 4Mi}},
            containers: [{resources: {requests: {memory: '100'}, limits: {cpu: '1'}}}, {}]");
        let spec = &pod.spec.containers[0];
        let expected = Resources { cpu_limit_millis: Some(1000), memory_limit_bytes: Some(1024), ..Default::default() };
        assert_eq!(container_resources(&pod, spec), expected);
        assert_eq!(huge_pages(&limits(&pod, spec)), [(2 << 20, 4 << 20)].into());
        assert_eq!(oom_score_adj(&pod, spec, 1000), 700);
    }

    #[test]
    fn volumes_in_memory_without_any_limit_leave_half_of_what_is_available() {
        let open = "{name: v, emptyDir: {medium: Memory}}";
        for (resources, volumes, expected) in [
            ("", open.into(), 500),
            ("", format!("{open}, {open}"), 250),
            ("requests: {memory: '800'}", open.into(), 800),
            ("limits: {memory: '900'}", open.into(), 900),
            ("", "{name: v, emptyDir: {medium: Memory, sizeLimit: 1Gi}}".into(), i64::MAX),
        ] {
            let pod = pod(&format!("containers: [{{resources: {{{resources}}}}}], volumes: [{volumes}]"));
            assert_eq!(memory_for_volume(&pod, &pod.spec.volumes[0], || 1000), expected, "{resources} {volumes}");
        }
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
