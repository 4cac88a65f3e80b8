//! `/metrics` and `/metrics/probes`: what the node itself counts.

use coracle_volumes::Stats;

use super::exposition::{Exposition, Labels};
use crate::context::Context;
use crate::probes::{DURATION_BOUNDS, Subject, Tally};
use crate::usage::{PodSample, Sample};

type Read = fn(&Stats) -> u64;

const OF_CLAIMS: [(&str, &str, Read); 6] = [
    ("kubelet_volume_stats_capacity_bytes", "The size of the volume", |it| it.bytes.total),
    ("kubelet_volume_stats_available_bytes", "Bytes that are left", |it| it.bytes.available),
    ("kubelet_volume_stats_used_bytes", "Bytes in use", |it| it.bytes.used),
    ("kubelet_volume_stats_inodes", "The inodes of the volume", |it| it.inodes.total),
    ("kubelet_volume_stats_inodes_free", "Inodes that are left", |it| it.inodes.available),
    ("kubelet_volume_stats_inodes_used", "Inodes in use", |it| it.inodes.used),
];

pub fn write(node: &Context, sample: &Sample, page: &mut Exposition) {
    let version = crate::host::program_info(node.runtime.name()).kubelet_version;
    page.metric("kubernetes_build_info", "The version").add(&Labels::of(&[("git_version", &version)]), 1.0);
    page.metric("kubelet_node_name", "The node's name").add(&Labels::of(&[("node", &node.config.name)]), 1.0);
    let running = sample.pods.iter().filter(|pod| pod.total.is_some()).count();
    page.metric("kubelet_running_pods", "Pods with a sandbox that runs").add(&Labels::default(), running as f64);
    let containers = || sample.pods.iter().flat_map(|pod| &pod.containers);
    let mut family = page.metric("kubelet_running_containers", "Containers by their state");
    for (state, has_ended) in [("exited", true), ("running", false)] {
        let count = containers().filter(|container| container.status.exit.is_some() == has_ended).count();
        family.add(&Labels::of(&[("container_state", state)]), count as f64);
    }
    let mut family = page.typed("counter", "kubelet_evictions", "Pods evicted");
    for (signal, count) in node.evictions.counts.lock().iter() {
        family.add(&Labels::of(&[("eviction_signal", signal)]), *count as f64);
    }
    // Several pods may share a claim, and a series must appear once.
    let claims = sample.pods.iter().flat_map(|PodSample { pod, volumes, .. }| {
        volumes.iter().filter_map(|volume| Some(((&pod.metadata.namespace, volume.claim.as_ref()?), &volume.stats)))
    });
    let claims = std::collections::BTreeMap::from_iter(claims);
    for (name, help, read) in OF_CLAIMS {
        let mut family = page.metric(name, help);
        for ((namespace, claim), stats) in &claims {
            family.add(&Labels::of(&[("namespace", namespace), ("persistentvolumeclaim", claim)]), read(stats) as f64);
        }
    }
}

pub fn write_probes(tallies: &[(Subject, Tally)], page: &mut Exposition) {
    let named =
        |it: &Subject| Labels::of(&[("container", &it.container), ("namespace", &it.namespace), ("pod", &it.pod)]);
    let mut family = page.metric("prober_probe_total", "Probes by their result");
    for (subject, tally) in tallies {
        let labels = named(subject).with("pod_uid", &subject.pod_uid).with("probe_type", subject.kind);
        let results = [("failed", tally.failed), ("successful", tally.successful), ("unknown", tally.unknown)];
        for (result, count) in results.into_iter().filter(|(_, count)| *count > 0) {
            family.add(&labels.with("result", result), count as f64);
        }
    }
    // These have no uid, so of two pods with one name only one can be shown.
    let by_name = tallies.iter().map(|all @ (it, _)| ((&it.namespace, &it.pod, &it.container, it.kind), all));
    let mut family = page.typed("histogram", "prober_probe_duration_seconds", "How long successful probes took");
    for (subject, tally) in std::collections::BTreeMap::from_iter(by_name).into_values() {
        let labels = named(subject).with("probe_type", subject.kind);
        for (bound, count) in DURATION_BOUNDS.iter().zip(tally.within) {
            family.add_part("_bucket", &labels.with("le", &bound.to_string()), count as f64);
        }
        family.add_part("_bucket", &labels.with("le", "+Inf"), tally.successful as f64);
        family.add_part("_sum", &labels, tally.seconds);
        family.add_part("_count", &labels, tally.successful as f64);
    }
}
