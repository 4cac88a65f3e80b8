//! Pods with a user namespace.

use std::fs;
use std::os::unix::fs::MetadataExt;

use coracle_runtime::*;

use crate::harness::*;

fn mapped() -> SandboxConfig {
    SandboxConfig { user_namespace: true, ..pod() }
}

#[test]
fn root_owns_the_image_and_its_volumes_and_is_nobody_on_the_host() {
    on_node(async |node| {
        let volume = node.volume("/v");
        let source = volume.source.clone();
        let script = "echo $(id -u) $(cat /proc/self/uid_map /proc/self/gid_map) $(grep CapEff /proc/self/status)
            echo x >/v/made; echo x >>/etc/passwd; echo x >/dev/shm/x
            echo $(stat -c %u:%g / /bin/sh /etc/passwd /v/made /dev /dev/null /dev/shm /work /proc/kmsg) >/dev/stdout";
        let mut config = node.container(script);
        (config.mounts, config.working_dir) = (vec![volume], "/work".into());
        assert_eq!(
            node.seen_by_both_in(mapped(), config).await,
            "0 0 1879048192 65536 0 1879048192 65536 CapEff: 00000000a80425fb\n0:0 0:0 0:0 0:0 0:0 0:0 0:0 0:0 65534:65534"
        );
        assert_eq!(fs::metadata(source.join("made")).unwrap().uid(), 0);
        until(|| processes_named("sleep").len() == 1).await;
        let process = format!("/proc/{}", processes_named("sleep")[0].as_raw_nonzero());
        assert_eq!(fs::metadata(process).unwrap().uid(), 0x7000_0000);
    });
}

#[test]
fn each_pod_has_ids_of_its_own_also_after_a_restart() {
    on_node(async |node| {
        let first_id = async |node: &Node| {
            let sandbox = node.runtime.run_sandbox(mapped()).await.unwrap();
            node.output_in(&sandbox, node.container("cat /proc/self/uid_map")).await
        };
        let (one, other) = tokio::join!(first_id(&node), first_id(&node));
        let third = first_id(&node.restart(async || {}).await).await;
        assert!(one != other && one != third && other != third, "{one} {other} {third}");
    });
}

#[test]
fn a_user_within_the_range_gets_its_terminal_and_sysctls_and_one_outside_is_refused() {
    on_node(async |node| {
        let sysctls = [("net.ipv4.ip_default_ttl".into(), "17".into())].into();
        let config = SandboxConfig { sysctls, pid_namespace: PidNamespace::Pod, ..mapped() };
        let sandbox = node.runtime.run_sandbox(config).await.unwrap();
        let script = "cd /proc/sys; echo $(id -u) $(id -G) $(stat -L -c %u:%g /dev/stdin) \
            $(cat kernel/hostname net/ipv4/ip_default_ttl net/ipv4/ping_group_range)";
        let user = User { uid: Some(1000), gid: Some(7), supplemental_groups: vec![8], ..User::default() };
        let id = node.start_in(&sandbox, ContainerConfig { user, tty: true, ..node.container(script) }).await;
        node.exit(&id).await;
        assert_eq!(node.log(&id).trim(), "1000 7 8 1000:5 web-0 17 0 65535");
        assert_eq!(node.status(&id).user, Some(RunAs { uid: 1000, gid: 7, groups: vec![7, 8] }));

        let user = User { uid: Some(70_000), ..User::default() };
        let refusal = node.runtime.run_container(&sandbox, ContainerConfig { user, ..node.container(IDLE) }).await;
        assert!(refusal.unwrap_err().to_string().contains("outside the pod's user namespace"));
        let refusal = node.runtime.run_sandbox(SandboxConfig { host_network: true, ..mapped() }).await;
        assert!(refusal.unwrap_err().to_string().contains("cannot share the host's"));
    });
}

#[test]
fn sys_admin_can_mount_but_not_lift_a_mask_or_a_read_only_flag() {
    on_node(async |node| {
        let script = "exec 2>/dev/null; mount -t tmpfs t /tmp && echo mounted
            umount /proc/timer_list || echo masked; mount -o remount,bind,rw /v || echo read-only";
        let mut config = node.container(script);
        config.security.capabilities.add = vec!["SYS_ADMIN".into()];
        config.mounts.push(Mount { read_only: true, ..node.volume("/v") });
        assert_eq!(node.seen_by_both_in(mapped(), config).await, "mounted\nmasked\nread-only");
    });
}
