//! Cgroups, of whichever version the host has.

use coracle_runtime::*;

use crate::harness::*;

pub const HOARD: &str = "hoard=x; while :; do hoard=$hoard$hoard; done";
pub const LIMITS: &str = "cd /sys/fs/cgroup; if [ -e cpu.max ]; then echo $(cat cpu.max memory.max pids.max)
    else echo $(cat cpu/cpu.cfs_quota_us cpu/cpu.cfs_period_us memory/memory.limit_in_bytes pids/pids.max); fi";

#[test]
fn a_container_sees_its_own_limits_at_the_root_of_its_cgroups() {
    on_node(async |node| {
        let script = &format!("grep -E ':(memory|pids):' /proc/self/cgroup | grep -v ':/$'; {LIMITS}");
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

#[test]
fn a_resize_changes_the_limits_in_both_directions_and_is_remembered() {
    on_node(async |node| {
        let sized = |cpu, mebibytes: u64| Resources {
            cpu_request_millis: cpu,
            cpu_limit_millis: Some(cpu),
            memory_limit_bytes: Some(mebibytes << 20),
            pids_limit: None,
        };
        let first = Resources { pids_limit: Some(40), ..sized(500, 32) };
        let sandbox = node.runtime.run_sandbox(SandboxConfig { resources: first, ..pod() }).await.unwrap();
        let id = node.start_in(&sandbox, ContainerConfig { resources: first, ..node.container(IDLE) }).await;
        let to = |resources: Resources| {
            let labels = [("size".into(), format!("{:?}", resources.cpu_limit_millis))].into();
            Resize { pod: resources, containers: vec![ContainerResize { id: id.clone(), resources, labels }] }
        };
        for (cpu, mebibytes, expected) in [(900, 64, "90000 100000 67108864 40"), (400, 24, "40000 100000 25165824 40")]
        {
            node.runtime.resize(&sandbox, to(sized(cpu, mebibytes))).await.unwrap();
            assert_eq!(node.exec(&id, LIMITS).await, expected);
        }

        node.exec(&id, "head -c 8388608 /dev/zero >/dev/shm/held").await;
        let refusal = node.runtime.resize(&sandbox, to(sized(300, 4))).await.unwrap_err();
        assert!(refusal.to_string().contains("below current usage"), "{refusal}");
        assert_eq!(node.exec(&id, LIMITS).await, "40000 100000 25165824 40");

        let node = node.restart(async || {}).await;
        assert_eq!(node.status(&id).labels["size"], "Some(400)");
        assert_eq!(node.sandbox_of(&id).config.resources, Resources { pids_limit: Some(40), ..sized(400, 24) });
    });
}

#[test]
fn huge_pages_end_at_the_limit_which_is_zero_unless_given() {
    if !coracle_testkit::in_suite("guest") {
        return;
    }
    on_node(async |node| {
        let volume = node.volume("/huge");
        rustix::mount::mount("huge", &volume.source, "hugetlbfs", rustix::mount::MountFlags::empty(), None).unwrap();
        let script =
            "for size in 2M 4M 6M; do fallocate -l $size /huge/$size 2>/dev/null && echo $size; rm /huge/*; done";
        let huge_pages = HugePages::from([(2 << 20, 4 << 20)]);
        let sandbox =
            node.runtime.run_sandbox(SandboxConfig { huge_pages: huge_pages.clone(), ..pod() }).await.unwrap();
        let config =
            || ContainerConfig { mounts: vec![volume.clone()], ..node.container(&format!("({script}) 2>/dev/null")) };
        assert_eq!(node.output_in(&sandbox, ContainerConfig { huge_pages, ..config() }).await, "2M\n4M");
        assert_eq!(node.output_in(&sandbox, config()).await, "");
    });
}
