//! Pods that use too much of a real node. Each shortage is confined to a cgroup or a file system of the test's own.

use std::fs;

use coracle_api::core::{Node, Pod};
use coracle_testkit::Machine;
use rustix::{
    mount::{MountFlags, mount},
    process::Signal,
};

use crate::{
    cluster::{PROGRAM, eventually, privileged},
    command_line::assert_says,
    node::{Bench, IDLE, until_no_trace_is_left},
};

const MOUNT: &str = "volumeMounts: [{name: v, mountPath: /v}]";
/// Prints a mebibyte.
const PRINT: &str = "x=x; while [ ${#x} -lt 1000000 ]; do x=$x$x; done; echo $x";

async fn node(bench: &Bench) -> Option<Node> {
    bench.cluster.client().api::<Node>("").get(Machine::HOST_NAME).await.ok()
}

async fn until_condition(bench: &Bench, name: &str, status: &str) {
    let holds = |node: &Node| node.status.conditions.iter().any(|it| it.r#type == name && it.status == status);
    eventually(name, async || node(bench).await.filter(holds)).await;
}

/// The pod's message, and whether it is marked as disrupted.
async fn evicted(bench: &Bench, name: &str) -> (String, bool) {
    let Pod { status, .. } = bench.until_phase(name, "Failed").await;
    assert_eq!(status.reason, "Evicted", "{status:?}");
    assert_eq!(bench.event(name, "Evicted").await, status.message);
    (status.message, status.conditions.iter().any(|it| it.reason == "TerminationByKubelet"))
}

async fn assert_untouched(bench: &Bench, name: &str) {
    let Pod { status, .. } = bench.api().get(name).await.expect("the pod");
    assert_eq!((&*status.phase, &*status.reason), ("Running", ""));
}

fn number_in(file: &str, label: &str) -> u64 {
    let text = fs::read_to_string(file).expect("a file of the kernel");
    let rest = text.lines().find_map(|line| line.strip_prefix(label)).expect("the label");
    rest.split_whitespace().next().and_then(|number| number.parse().ok()).expect("a number")
}

#[test]
fn a_nearly_full_disk_evicts_the_pod_that_filled_the_rest_and_keeps_new_pods_out() {
    privileged(async {
        fs::create_dir_all("/var/lib/kubelet").unwrap();
        mount("small", "/var/lib/kubelet", "tmpfs", MountFlags::empty(), c"size=16m").unwrap();
        // So little is left that the node stays under pressure even without the pod.
        fs::write("/var/lib/kubelet/other", vec![1; 14_848 << 10]).unwrap();
        let bench = Bench::start();
        let volume = "volumes: [{name: v, emptyDir: {}}]";
        bench.run("modest", &format!("echo >/v/file; {IDLE}"), MOUNT, volume).await;
        bench.until_phase("modest", "Running").await;
        bench.run("done", "echo out", "", "restartPolicy: Never").await;
        let done = bench.until_phase("done", "Succeeded").await;
        let log = format!("/var/log/pods/default_done_{}/main/0.log", done.metadata.uid);
        assert!(fs::exists(&log).unwrap());
        bench.run("greedy", &format!("cat /dev/zero >/v/file; {IDLE}"), MOUNT, volume).await;

        let (message, is_disrupted) = evicted(&bench, "greedy").await;
        assert!(message.starts_with("The node was low on resource: ephemeral-storage.") && is_disrupted, "{message}");
        assert!(!fs::exists(&log).unwrap());
        assert_eq!(
            bench.until_phase("done", "Succeeded").await.status.container_statuses[0].state,
            done.status.container_statuses[0].state
        );
        until_condition(&bench, "DiskPressure", "True").await;
        bench.run("late", IDLE, "", "nodeName: node-1").await;
        let refused = bench.until_phase("late", "Failed").await.status.message;
        assert_eq!(refused, "Pod was rejected: The node had condition: [DiskPressure]. ");
        let is_free = || rustix::fs::statvfs("/var/lib/kubelet").is_ok_and(|disk| disk.f_bavail > disk.f_blocks / 20);
        eventually("the space is back", async || is_free().then_some(())).await;
        assert_untouched(&bench, "modest").await;

        for name in ["modest", "done", "greedy", "late"] {
            bench.delete(name, None).await;
        }
        until_no_trace_is_left().await;
    });
}

#[test]
fn pods_are_held_to_what_is_not_reserved_and_evicted_before_the_kernel_steps_in() {
    privileged(async {
        let memory = number_in("/proc/meminfo", "MemTotal:") - (120 << 10);
        let pids = ["pid_max", "threads-max"].map(|it| number_in(&format!("/proc/sys/kernel/{it}"), ""));
        let reserved = format!("--system-reserved=memory={memory}Ki,pid={}", pids[0].min(pids[1]) - 100);
        let mut bench = Bench::start();
        bench.cluster.stop(Signal::TERM);
        bench.restart(&[
            &reserved,
            "--eviction-hard=memory.available<60Mi,pid.available<60",
            "--eviction-pressure-transition-period=0s",
            "--pod-max-pids=50",
        ]);
        let has_60_mib = |node: &Node| node.status.allocatable["memory"].to_string() == "60Mi";
        eventually("allocatable memory", async || node(&bench).await.filter(has_60_mib)).await;
        bench.run("modest", IDLE, "", "").await;
        let uid = bench.until_phase("modest", "Running").await.metadata.uid;
        let control = |controller: &str, files: [&str; 2]| {
            let paths = [
                format!("/sys/fs/cgroup/{controller}/kubepods/{}", files[0]),
                format!("/sys/fs/cgroup/kubepods/{}", files[1]),
            ];
            paths.iter().find_map(|path| fs::read_to_string(path).ok()?.trim().parse::<u64>().ok())
        };
        assert_eq!(control("pids", [&*format!("besteffort/pod{uid}/pids.max"); 2]), Some(50));
        let all = async || control("memory", ["memory.limit_in_bytes", "memory.max"]).filter(|it| *it == 120 << 20);
        eventually("the limit of all pods", all).await;
        let weight = control("cpu", ["besteffort/cpu.shares", "besteffort/cpu.weight"]);
        assert!(matches!(weight, Some(1 | 2)), "{weight:?}");

        // Shared memory holds 64 MiB.
        bench.run("hoarder", &format!("cat /dev/zero >/dev/shm/file; {IDLE}"), "", "").await;
        let (message, is_disrupted) = evicted(&bench, "hoarder").await;
        assert!(message.starts_with("The node was low on resource: memory.") && is_disrupted, "{message}");
        until_condition(&bench, "MemoryPressure", "False").await;

        let forks = "n=0; while [ $n -lt 45 ]; do sleep 999 & n=$((n+1)); done";
        bench.run("forker", &format!("{forks}; {IDLE}"), "", "").await;
        assert!(evicted(&bench, "forker").await.0.starts_with("The node was low on resource: pids."));
        until_condition(&bench, "PIDPressure", "False").await;
        assert_untouched(&bench, "modest").await;
    });
}

#[test]
fn a_pod_is_held_to_its_own_limits_on_storage() {
    privileged(async {
        let bench = Bench::start();
        let volume = |limit| format!("volumes: [{{name: v, emptyDir: {{sizeLimit: {limit}}}}}]");
        let limit = "resources: {limits: {ephemeral-storage: 512Ki}}";
        bench.run("within", &format!("{PRINT} >/v/file; {IDLE}"), MOUNT, &volume("2Mi")).await;
        bench.run("volume", &format!("{PRINT} >/v/file; {IDLE}"), MOUNT, &volume("512Ki")).await;
        bench.run("layer", &format!("{PRINT} >/file; {IDLE}"), limit, "").await;
        bench.run("logs", &format!("{PRINT}; {IDLE}"), limit, "").await;
        for (name, expected) in [
            ("volume", "Usage of EmptyDir volume \"v\" exceeds the limit \"512Ki\". "),
            ("layer", "Container main exceeded its local ephemeral storage limit \"512Ki\". "),
            ("logs", "Container main exceeded its local ephemeral storage limit \"512Ki\". "),
        ] {
            assert_eq!(evicted(&bench, name).await, (expected.into(), false));
        }
        bench.until_phase("within", "Running").await;
        assert_untouched(&bench, "within").await;
    });
}

#[test]
fn settings_that_cannot_work_are_refused_at_the_start() {
    privileged(async {
        for (flag, cause) in [
            ("--system-reserved=memory=1Pi", "leave no memory for pods"),
            ("--system-reserved=gpu=1", "none of cpu, memory"),
            ("--eviction-hard=memory.available<1Gi:1m", "use --eviction-soft"),
            ("--eviction-soft=memory.available<1Gi", "needs a period"),
        ] {
            assert_says(std::process::Command::new(PROGRAM).args(["up", flag]).output().unwrap(), false, cause);
        }
    });
}
