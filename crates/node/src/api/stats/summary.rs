//! `/stats/summary`, in the form of the kubelet's `stats/v1alpha1`.

use std::time::SystemTime;

use coracle_runtime::{DiskUsage, InterfaceUsage};
use coracle_volumes::{Amounts, Stats};
use serde_json::{Value, json};

use crate::time::to_api;
use crate::usage::machine::Disks;
use crate::usage::{ContainerSample, PodSample, Reading, Sample};

/// What a summary of more than CPU and memory needs besides its sample.
#[derive(Default)]
pub struct Surroundings {
    pub disks: Disks,
    pub image_bytes: u64,
    pub interfaces: Vec<InterfaceUsage>,
    pub pids: Amounts,
}

pub fn document(name: &str, booted_at: SystemTime, sample: &Sample, rest: Option<&Surroundings>) -> Value {
    let (at, start_time) = (time(sample.machine.at), time(booted_at));
    let all_pods = sample.all_pods.map(|all| with_usage(json!({"name": "pods", "startTime": start_time}), &all));
    let node = json!({"nodeName": name, "startTime": start_time, "systemContainers": Vec::from_iter(all_pods)});
    let mut node = with_usage(node, &sample.machine);
    if let Some(Surroundings { disks, image_bytes, interfaces, pids }) = rest {
        let mut images = file_system(&disks.images, &at);
        images["usedBytes"] = (*image_bytes).into();
        node["fs"] = file_system(&disks.node, &at);
        node["runtime"] = json!({"imageFs": images, "containerFs": images});
        node["rlimit"] = json!({"time": at, "maxpid": pids.total, "curproc": pids.used});
        node["network"] = network(interfaces, &at);
    }
    let pods = sample.pods.iter().filter_map(|it| Some(pod(it, &it.total?, rest.map(|rest| &rest.disks))));
    json!({"node": node, "pods": Vec::from_iter(pods)})
}

fn pod(sample: &PodSample, total: &Reading, disks: Option<&Disks>) -> Value {
    let metadata = &sample.pod.metadata;
    let containers = sample.containers.iter().filter_map(|it| Some(container(it, &it.running?, disks)));
    let pod = json!({
        "podRef": {"name": metadata.name, "namespace": metadata.namespace, "uid": metadata.uid},
        "startTime": time(sample.started_at),
        "containers": Vec::from_iter(containers),
    });
    let (mut pod, at) = (with_usage(pod, total), time(total.at));
    let Some(disks) = disks else { return pod };
    pod["ephemeral-storage"] = share_of(&disks.node, sample.ephemeral_storage(), &at);
    pod["process_stats"] = json!({"process_count": total.usage.tasks});
    if !sample.interfaces.is_empty() {
        pod["network"] = network(&sample.interfaces, &at);
    }
    let volumes = sample.volumes.iter().map(|volume| {
        let mut entry = file_system(&volume.stats, &at);
        entry["name"] = volume.name.clone().into();
        if let Some(claim) = &volume.claim {
            entry["pvcRef"] = json!({"name": claim, "namespace": metadata.namespace});
        }
        entry
    });
    pod["volume"] = volumes.collect();
    pod
}

fn container(sample: &ContainerSample, reading: &Reading, disks: Option<&Disks>) -> Value {
    let container = json!({"name": sample.status.name, "startTime": time(sample.status.started_at)});
    let (mut container, at) = (with_usage(container, reading), time(reading.at));
    if let Some(disks) = disks {
        container["rootfs"] = share_of(&disks.images, sample.layer, &at);
        container["logs"] = share_of(&disks.node, sample.logs, &at);
    }
    container
}

fn with_usage(mut entry: Value, reading: &Reading) -> Value {
    let (at, memory) = (time(reading.at), &reading.usage.memory);
    entry["cpu"] = json!({"time": at, "usageCoreNanoSeconds": reading.usage.cpu.total_nanos});
    if let Some(rate) = reading.rate {
        entry["cpu"]["usageNanoCores"] = rate.nano_cores.into();
        // Coracle's own. The kubelet's window is fixed, and this one depends on when it was last asked.
        entry["cpu"]["windowMilliseconds"] = json!(rate.window.as_millis() as u64);
    }
    entry["memory"] = json!({
        "time": at,
        "usageBytes": memory.total_bytes,
        "workingSetBytes": memory.working_set_bytes,
        "rssBytes": memory.anonymous_bytes,
        "pageFaults": memory.page_faults,
        "majorPageFaults": memory.major_page_faults,
    });
    if let Some(limit) = memory.limit_bytes {
        entry["memory"]["availableBytes"] = limit.saturating_sub(memory.working_set_bytes).into();
    }
    entry["swap"] = json!({"time": at, "swapUsageBytes": memory.swap_bytes});
    entry
}

fn file_system(Stats { bytes, inodes }: &Stats, at: &str) -> Value {
    json!({
        "time": at,
        "availableBytes": bytes.available, "capacityBytes": bytes.total, "usedBytes": bytes.used,
        "inodesFree": inodes.available, "inodes": inodes.total, "inodesUsed": inodes.used,
    })
}

fn share_of(disk: &Stats, own: DiskUsage, at: &str) -> Value {
    let mut stats = *disk;
    (stats.bytes.used, stats.inodes.used) = (own.bytes, own.inodes);
    file_system(&stats, at)
}

/// The main interface is also shown at the top.
fn network(interfaces: &[InterfaceUsage], at: &str) -> Value {
    let entry = |InterfaceUsage { name, received, sent }: &InterfaceUsage| {
        json!({
            "name": name,
            "rxBytes": received.bytes, "rxErrors": received.errors, "txBytes": sent.bytes, "txErrors": sent.errors,
        })
    };
    let main = interfaces.iter().max_by_key(|it| (it.name == "eth0", it.received.bytes));
    let mut network = main.map_or(json!({"name": ""}), entry);
    (network["time"], network["interfaces"]) = (at.into(), interfaces.iter().map(entry).collect());
    network
}

fn time(at: SystemTime) -> String {
    to_api(at).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures;

    #[test]
    fn a_pod_that_has_stopped_is_left_out_and_a_brief_summary_has_no_disks() {
        let example = || PodSample::example(fixtures::pod("containers: [{name: c}]"), 7, 100);
        let pods = vec![example(), PodSample { total: None, ..example() }];
        let sample = Sample { machine: Reading::now()(Default::default()), all_pods: None, pods };
        let [brief, full] =
            [None, Some(&Surroundings::default())].map(|rest| document("n", SystemTime::now(), &sample, rest));
        assert_eq!(brief["pods"].as_array().unwrap().len(), 1);
        assert_eq!(brief["pods"][0]["containers"][0]["memory"]["workingSetBytes"], 7);
        assert!(brief["pods"][0]["containers"][0]["rootfs"].is_null() && brief["node"]["fs"].is_null());
        assert_eq!(full["pods"][0]["containers"][0]["rootfs"]["usedBytes"], 100);
        assert_eq!(full["pods"][0]["ephemeral-storage"]["usedBytes"], 200);
    }
}
