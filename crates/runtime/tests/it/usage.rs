//! What sandboxes use and the groups above them, on whichever version of cgroups the host has.

use std::path::Path;

use coracle_runtime::*;

use crate::harness::*;

/// Holds 8 MiB.
const HOLD: &str = "hoard=x; while [ ${#hoard} -lt 8000000 ]; do hoard=$hoard$hoard; done";

#[test]
fn usage_counts_cpu_memory_tasks_and_the_writable_layer() {
    on_node(async |node| {
        let resources = Resources { memory_limit_bytes: Some(128 << 20), ..Resources::default() };
        let script = format!("{HOLD}; head -c 2097152 /dev/urandom >/file; sleep 1000 & echo ready; wait");
        let id = node.start(ContainerConfig { resources, ..node.container(&script) }).await;
        node.await_log(&id, "ready").await;
        let sandbox = node.sandbox_of(&id).id;

        let usage = node.runtime.usage(&sandbox, Detail::Everything).await.unwrap();
        let (pod, Usage { cpu, memory, tasks }) = (usage.pod.unwrap(), usage.containers[&id]);
        assert!(cpu.total_nanos > 0 && pod.cpu.total_nanos > 0, "{usage:?}");
        assert!((8 << 20..128 << 20).contains(&memory.working_set_bytes), "{usage:?}");
        assert_eq!((memory.limit_bytes, pod.memory.limit_bytes, tasks), (Some(128 << 20), None, 2));
        assert_eq!(usage.writable_layers[&id].bytes >> 20, 2);

        node.runtime.stop_sandbox(&sandbox).await.unwrap();
        let usage = node.runtime.usage(&sandbox, Detail::Everything).await.unwrap();
        assert_eq!((usage.pod, usage.containers.len(), usage.writable_layers.len()), (None, 0, 1));
    });
}

#[test]
fn the_limit_of_a_branch_binds_the_pods_in_it() {
    on_node(async |node| {
        let (all, limit) = (Branch::at(Path::new("pods")).unwrap(), Some(16 << 20));
        let resources = Resources { memory_limit_bytes: limit, ..Resources::default() };
        all.limit(&resources).unwrap();
        assert_eq!(all.usage(), None);

        let sandbox = node.sandbox().await;
        all.limit(&resources).unwrap();
        assert_eq!(all.usage().unwrap().memory.limit_bytes, limit);
        let id = node.start_in(&sandbox, node.container("hoard=x; while :; do hoard=$hoard$hoard; done")).await;
        assert_eq!(node.exit(&id).await, (137, ExitReason::OomKilled));
    });
}

#[test]
fn the_kernel_reports_a_shortage_of_memory() {
    on_node(async |node| {
        let (sandbox, all) = (node.sandbox().await, Branch::at(Path::new("pods")).unwrap());
        let Some(alarm) = all.memory_alarm(4 << 20) else {
            return assert!(!Path::new("/sys/fs/cgroup/pods/memory.pressure").exists());
        };
        // Version 2 reports stalls, which this causes without a kill.
        let throttle = Path::new("/sys/fs/cgroup/pods/memory.high");
        if throttle.exists() {
            std::fs::write(throttle, "6M").unwrap();
        }
        let id = node.start_in(&sandbox, node.container(&format!("{HOLD}; {IDLE}"))).await;
        alarm.rung().await;
        assert_eq!(node.status(&id).exit, None);
    });
}
