//! `/metrics/cadvisor`: the part of cAdvisor's metrics that the usual dashboards and alerts are built on.

use std::path::Path;

use coracle_api::core::Pod;
use coracle_runtime::{InterfaceUsage, Usage};

use super::exposition::{Exposition, Labels, epoch_seconds, seconds};
use crate::lifecycle::container_spec;
use crate::usage::{ALL_PODS, ContainerSample, PodSample, Reading, Sample, machine};

type Metric<T> = (&'static str, &'static str, fn(&T) -> f64);

const PERIOD_MICROS: f64 = 100_000.0;

const OF_CGROUPS: [Metric<Usage>; 14] = [
    ("container_cpu_usage_seconds_total", "CPU time", |it| seconds(it.cpu.total_nanos)),
    ("container_cpu_user_seconds_total", "CPU time in programs", |it| seconds(it.cpu.user_nanos)),
    ("container_cpu_system_seconds_total", "CPU time in the kernel", |it| seconds(it.cpu.system_nanos)),
    ("container_cpu_cfs_periods_total", "Periods under a CPU limit", |it| it.cpu.periods as f64),
    ("container_cpu_cfs_throttled_periods_total", "Periods that reached it", |it| it.cpu.throttled_periods as f64),
    ("container_cpu_cfs_throttled_seconds_total", "Time held back by it", |it| seconds(it.cpu.throttled_nanos)),
    ("container_memory_usage_bytes", "Memory with all caches", |it| it.memory.total_bytes as f64),
    ("container_memory_working_set_bytes", "Memory in use", |it| it.memory.working_set_bytes as f64),
    ("container_memory_rss", "Anonymous memory", |it| it.memory.anonymous_bytes as f64),
    ("container_memory_cache", "Cached files", |it| it.memory.cache_bytes as f64),
    ("container_memory_swap", "Swap in use", |it| it.memory.swap_bytes as f64),
    ("container_oom_events_total", "Processes killed for want of memory", |it| it.memory.oom_kills as f64),
    ("container_spec_memory_limit_bytes", "The limit, or 0", |it| it.memory.limit_bytes.unwrap_or(0) as f64),
    ("container_threads", "Processes and threads", |it| it.tasks as f64),
];

const OF_LINKS: [Metric<InterfaceUsage>; 8] = [
    ("container_network_receive_bytes_total", "Bytes received", |it| it.received.bytes as f64),
    ("container_network_receive_packets_total", "Packets received", |it| it.received.packets as f64),
    ("container_network_receive_errors_total", "Faulty packets received", |it| it.received.errors as f64),
    ("container_network_receive_packets_dropped_total", "Packets dropped on arrival", |it| it.received.dropped as f64),
    ("container_network_transmit_bytes_total", "Bytes sent", |it| it.sent.bytes as f64),
    ("container_network_transmit_packets_total", "Packets sent", |it| it.sent.packets as f64),
    ("container_network_transmit_errors_total", "Failures to send", |it| it.sent.errors as f64),
    ("container_network_transmit_packets_dropped_total", "Packets dropped unsent", |it| it.sent.dropped as f64),
];

const OF_CONTAINERS: [Metric<ContainerSample>; 2] = [
    ("container_fs_usage_bytes", "The writable layer", |it| it.layer.bytes as f64),
    ("container_start_time_seconds", "When it started", |it| epoch_seconds(it.status.started_at).floor()),
];

/// Queries tell containers from pods by an empty `container` or `image`.
fn labels(cgroup: &Path, pod: Option<&Pod>, container: Option<&ContainerSample>) -> Labels {
    let (namespace, pod) = pod.map_or(("", ""), |pod| (&pod.metadata.namespace, &pod.metadata.name));
    let status = container.map(|container| &container.status);
    let (container, image, id) = status.map_or(("", "", ""), |it| (&it.name, &it.image, &it.id.0));
    let path = Path::new("/").join(cgroup);
    let path = if id.is_empty() { path } else { path.join(id) };
    let own = Labels::of(&[("container", container), ("id", &path.to_string_lossy()), ("image", image), ("name", id)]);
    own.with("namespace", namespace).with("pod", pod)
}

pub fn write(sample: &Sample, page: &mut Exposition) {
    let mut cgroups = vec![(labels(Path::new(""), None, None), sample.machine)];
    cgroups.extend(sample.all_pods.map(|all| (labels(Path::new(ALL_PODS), None, None), all)));
    let mut links = Vec::from_iter(machine::interfaces().into_iter().map(|link| (cgroups[0].0.clone(), link)));
    let mut containers = Vec::new();
    for PodSample { pod, cgroup, total, interfaces, containers: own, .. } in &sample.pods {
        let whole = labels(cgroup, Some(pod), None);
        links.extend(interfaces.iter().map(|link| (whole.clone(), link.clone())));
        cgroups.extend(total.map(|total| (whole, total)));
        for (container, reading) in own.iter().filter_map(|it| Some((it, it.running?))) {
            let labels = labels(cgroup, Some(pod), Some(container));
            cgroups.push((labels.clone(), reading));
            containers.push((labels, pod, container));
        }
    }
    for (name, help, read) in OF_CGROUPS {
        let mut family = page.metric(name, help);
        for (labels, Reading { usage, at, .. }) in &cgroups {
            let labels = if name == OF_CGROUPS[0].0 { &labels.with("cpu", "total") } else { labels };
            family.add_at(labels, read(usage), *at);
        }
    }
    let mut family = page.metric("container_last_seen", "When it was measured");
    cgroups.iter().for_each(|(labels, reading)| family.add(labels, epoch_seconds(reading.at).floor()));
    for (name, help, read) in OF_LINKS {
        let mut family = page.metric(name, help);
        links.iter().for_each(|(labels, link)| family.add(&labels.with("interface", &link.name), read(link)));
    }
    for (name, help, read) in OF_CONTAINERS {
        let mut family = page.metric(name, help);
        containers.iter().for_each(|(labels, _, container)| family.add(labels, read(container)));
    }
    let mut family = page.metric("container_spec_cpu_period", "The period of the CPU limit in microseconds");
    containers.iter().for_each(|(labels, ..)| family.add(labels, PERIOD_MICROS));
    let mut family = page.metric("container_spec_cpu_quota", "The CPU limit in microseconds of each period");
    for (labels, pod, container) in &containers {
        let limit = container_spec(pod, &container.status.name).and_then(|it| it.resources.limits.get("cpu").copied());
        limit.iter().for_each(|limit| family.add(labels, limit.milli_value() as f64 * PERIOD_MICROS / 1000.0));
    }
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    page.metric("machine_cpu_cores", "Logical cores").add(&Labels::default(), cores as f64);
    let memory = sample.machine.usage.memory.limit_bytes.unwrap_or(0);
    page.metric("machine_memory_bytes", "Installed memory").add(&Labels::default(), memory as f64);
}
