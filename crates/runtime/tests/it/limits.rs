//! Cgroups, of whichever version the host has.

use coracle_runtime::*;

use crate::harness::*;

const HOARD: &str = "hoard=x; while :; do hoard=$hoard$hoard; done";

#[test]
fn a_container_sees_its_own_limits_at_the_root_of_its_cgroups() {
    on_node(async |node| {
        let script = "cd /sys/fs/cgroup; grep -E ':(memory|pids):' /proc/self/cgroup | grep -v ':/$'
            if [ -e cpu.max ]; then echo $(cat cpu.max memory.max pids.max)
            else echo $(cat cpu/cpu.cfs_quota_us cpu/cpu.cfs_period_us memory/memory.limit_in_bytes pids/pids.max); fi";
        let resources = Resources {
            cpu_request_millis: 250,
            cpu_limit_millis: Some(500),
            memory_limit_bytes: Some(64 << 20),
            pids_limit: Some(40),
        };
        assert_eq!(node.seen_by_both(script, |config| config.resources = resources).await, "50000 100000 67108864 40");
    });
}

#[test]
fn passing_the_container_s_or_the_pod_s_memory_limit_is_an_oom_kill() {
    on_node(async |node| {
        let resources = Resources { memory_limit_bytes: Some(16 << 20), ..Resources::default() };
        let own = node.start(ContainerConfig { resources, ..node.container(HOARD) }).await;
        let sandbox = node.runtime.run_sandbox(SandboxConfig { resources, ..pod() }).await.unwrap();
        let inherited = node.start_in(&sandbox, node.container(HOARD)).await;
        for id in [own, inherited] {
            assert_eq!(node.exit(&id).await, (137, ExitReason::OomKilled));
        }
    });
}

#[test]
fn forks_beyond_the_limit_fail() {
    on_node(async |node| {
        let resources = Resources { pids_limit: Some(3), ..Resources::default() };
        let script = "exec 2>/dev/null; for count in 1 2 3; do sleep 1000 & echo $count; done";
        assert_eq!(node.output(ContainerConfig { resources, ..node.container(script) }).await, "1\n2");
    });
}

#[test]
fn limits_hold_where_the_root_cgroup_has_processes() {
    on_node(async |node| {
        // On version 1 the machine's processes are in the root already. On version 2 this puts them there.
        let root = std::path::Path::new("/sys/fs/cgroup");
        if let Ok(enabled) = std::fs::read_to_string(root.join("cgroup.subtree_control")) {
            for controller in enabled.split_whitespace() {
                std::fs::write(root.join("cgroup.subtree_control"), format!("-{controller}")).unwrap();
            }
            for pid in ["1", "0"] {
                std::fs::write(root.join("cgroup.procs"), pid).unwrap();
            }
        }
        let resources = Resources { memory_limit_bytes: Some(16 << 20), ..Resources::default() };
        let id = node.start(ContainerConfig { resources, ..node.container(HOARD) }).await;
        assert_eq!(node.exit(&id).await, (137, ExitReason::OomKilled));
    });
}
