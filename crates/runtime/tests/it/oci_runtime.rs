//! Containers that runc makes. The suite `oci-runtime` runs these.

use std::fs;
use std::time::Duration;

use coracle_runtime::*;
use tokio::io::AsyncWriteExt;

use crate::devices::{driverless, hook, try_opening};
use crate::harness::*;
use crate::limits::{HOARD, LIMITS};

fn with_runc(body: impl AsyncFnOnce(Node, &dyn Fn() -> SandboxConfig)) {
    if !["oci-runtime", "guest"].into_iter().any(coracle_testkit::in_suite) {
        return;
    }
    on_node(async |node| {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let runc = std::env::split_paths(&path).map(|folder| folder.join("runc")).find(|path| path.exists());
        let runc = runc.expect("runc is on the PATH").display().to_string();
        body(node, &|| SandboxConfig { oci_runtime: vec![runc.clone()], ..pod() }).await;
    });
}

#[test]
fn a_container_is_confined_just_as_without_runc() {
    with_runc(async |node, pod_of_runc| {
        let script = format!(
            "id; pwd; echo $HOME $HOSTNAME $NOTE; umask; cat /proc/self/oom_score_adj /v/file
            grep -E '^(Cap|NoNewPrivs|Seccomp:|THP|Sig(Blk|Ign))' /proc/self/status
            for path in /tmp /v /sys/kernel /proc/sys/kernel/hostname /dev/shm; do [ -w $path ] && echo $path; done
            [ -c /proc/timer_list ] && echo masked && ({LIMITS}); {}",
            try_opening("/dev/gpu")
        );
        let volume = Mount { read_only: true, sub_path: Some("inner".into()), ..node.volume("/v") };
        fs::create_dir(volume.source.join("inner")).unwrap();
        fs::write(volume.source.join("inner/file"), "content\n").unwrap();
        let strict = Security {
            capabilities: Capabilities { add: vec!["NET_ADMIN".into()], drop: vec!["ALL".into()] },
            no_new_privileges: true,
            read_only_root: true,
            seccomp: Seccomp::RuntimeDefault,
            ..Security::default()
        };
        let privileged = Security { privileged: true, ..Security::default() };
        for (uid, security) in [(0, Security::default()), (65534, strict), (0, privileged)] {
            let config = || ContainerConfig {
                user: User { uid: Some(uid), supplemental_groups: vec![44], ..User::default() },
                security: security.clone(),
                env: vec![("NOTE".into(), "a b".into())],
                working_dir: "/srv".into(),
                mounts: vec![volume.clone()],
                devices: vec![driverless("/dev/gpu", DeviceKind::Character, 1, "r")],
                resources: Resources { memory_limit_bytes: Some(64 << 20), ..Resources::default() },
                oom_score_adj: 500,
                ..node.container(&script)
            };
            let own = node.seen_by_both_in(pod(), config()).await;
            assert!(own.contains("content"), "{own}");
            assert_eq!(node.seen_by_both_in(pod_of_runc(), config()).await, own);
        }
    });
}

#[test]
fn exits_signals_oom_kills_and_failed_starts_are_reported() {
    with_runc(async |node, pod_of_runc| {
        let sandbox = node.runtime.run_sandbox(pod_of_runc()).await.unwrap();
        let script = "trap 'exit 7' USR1; echo ready; sleep 1000 & wait";
        let id =
            node.start_in(&sandbox, ContainerConfig { stop_signal: "USR1".into(), ..node.container(script) }).await;
        node.await_log(&id, "ready").await;
        assert_eq!(node.session(&id, "exit 4", OUTPUT, false).await.exit.await, Ok(4));
        let abandoned = node.session(&id, IDLE, OUTPUT, false).await;
        until(|| processes_named("sleep").len() == 2).await;
        drop(abandoned);
        until(|| processes_named("sleep").len() == 1).await;

        let node = node.restart(async || {}).await;
        node.runtime.stop_container(&id, Duration::from_secs(100)).await.unwrap();
        assert_eq!(node.exit(&id).await, (7, ExitReason::Error));
        node.runtime.remove_container(&id).await.unwrap();

        let resources = Resources { memory_limit_bytes: Some(32 << 20), ..Resources::default() };
        let id = node.start_in(&sandbox, ContainerConfig { resources, ..node.container(HOARD) }).await;
        assert_eq!(node.exit(&id).await, (137, ExitReason::OomKilled));

        let missing = ContainerConfig { command: vec!["absent".into()], ..node.container("") };
        let refusal = node.runtime.run_container(&sandbox, missing).await.unwrap_err();
        assert!(matches!(&refusal, Error::Start(cause) if cause.contains("executable file not found")), "{refusal}");
    });
}

#[test]
fn terminals_hooks_and_shared_processes_work() {
    with_runc(async |node, pod_of_runc| {
        let sandbox = node.runtime.run_sandbox(pod_of_runc()).await.unwrap();
        let hooks = vec![hook(HookStage::StartContainer, "echo hooked >/tmp/hook")];
        let script = format!("[ -t 0 ] && cat /tmp/hook; {IDLE}");
        let id = node.start_in(&sandbox, ContainerConfig { tty: true, hooks, ..node.container(&script) }).await;
        node.await_log(&id, "hooked").await;
        let mut session = node.session(&id, "read line; [ -t 0 ] && echo got $line", ALL_STREAMS, true).await;
        session.stdin.as_mut().unwrap().write_all(b"this\n").await.unwrap();
        assert!(read_all(session.stdout).await.contains("got this"));

        until(|| processes_named("sleep").len() == 1).await;
        let debugger = ContainerConfig { beside: Some(id), ..node.container("cat /proc/1/comm") };
        assert_eq!(node.output_in(&sandbox, debugger).await, "sleep");
    });
}
