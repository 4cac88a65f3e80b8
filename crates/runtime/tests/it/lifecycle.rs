//! Starting, ending and removing.

use std::fs;
use std::time::Duration;

use coracle_runtime::*;

use crate::harness::*;

const LONG: Duration = Duration::from_secs(1000);

#[test]
fn output_is_logged_before_the_exit_is_shown() {
    on_node(async |node| {
        let id = node.start(node.container("echo out; printf err >&2; exit 3")).await;
        assert_eq!(node.exit(&id).await, (3, ExitReason::Error));
        let log = fs::read_to_string(node.status(&id).log_path).unwrap();
        assert!(log.contains("Z stdout F out\n") && log.contains("Z stderr P err\n"), "{log}");
        assert_eq!(node.exit(&node.start(node.container("true")).await).await, (0, ExitReason::Completed));
    });
}

#[test]
fn the_environment_and_working_directory_are_as_asked() {
    on_node(async |node| {
        let large = "x".repeat(100_000);
        let variables = [("A", "first"), ("A", "last"), ("B", &large), ("C", &large), ("D", &large)];
        let seen = node.seen_by_both("echo $A ${#D} $HOSTNAME $HOME $PWD $MIMALLOC_ALLOW_THP; umask", |config| {
            config.env = variables.map(|(name, value)| (name.into(), value.into())).into();
            config.working_dir = "/not/there".into();
        });
        assert_eq!(seen.await, "last 100000 web-0 / /not/there\n0022");
    });
}

#[test]
fn a_failed_start_is_recorded_with_its_cause() {
    on_node(async |node| {
        for (program, cause) in [
            ("missing", "executable file not found in $PATH"),
            ("/missing", "No such file"),
            ("/etc/passwd", "Permission denied"),
            ("a\0b", "NUL"),
            (&"long".repeat(100_000), "longlong"),
        ] {
            let refusal = node.refusal(ContainerConfig { command: vec![program.into()], ..node.container("") }).await;
            assert!(refusal.contains(cause), "{refusal}");
        }
        for sandbox in node.runtime.sandboxes() {
            assert_eq!(node.exit(&sandbox.containers[0].id).await, (128, ExitReason::StartError));
        }
    });
}

#[test]
fn what_is_refused_leaves_nothing_behind() {
    on_node(async |node| {
        let sysctls = [("net.no_such".into(), "1".into())].into();
        let refusal = node.runtime.run_sandbox(SandboxConfig { sysctls, ..pod() }).await.unwrap_err();
        assert!(refusal.to_string().contains("net.no_such"), "{refusal}");
        node.runtime.run_sandbox(SandboxConfig { cgroup: "../out".into(), ..pod() }).await.unwrap_err();
        assert_nothing_left(&runtime_folder(&node.scratch));

        let config = ContainerConfig { stop_signal: "SIGNONE".into(), ..node.container(IDLE) };
        node.runtime.run_container(&node.sandbox().await, config).await.unwrap_err();
        assert_eq!(node.runtime.sandboxes()[0].containers, []);
    });
}

#[test]
fn stopping_sends_the_stop_signal_and_kills_after_the_grace() {
    on_node(async |node| {
        let script = "trap 'exit 5' QUIT; echo ready; sleep 1000 & wait";
        let polite = node.start(ContainerConfig { stop_signal: "SIGQUIT".into(), ..node.container(script) }).await;
        let deaf = node.start(node.container(script)).await;
        for (id, grace, code) in [(polite, LONG, 5), (deaf, Duration::from_millis(20), 137)] {
            node.await_log(&id, "ready").await;
            node.runtime.stop_container(&id, grace).await.unwrap();
            assert_eq!(node.status(&id).exit.unwrap().code, code);
        }
    });
}

#[test]
fn a_stopped_sandbox_keeps_its_status_until_it_is_removed() {
    on_node(async |node| {
        let sandbox = node.sandbox().await;
        let (kept, removed) =
            (node.start_in(&sandbox, node.container(IDLE)).await, node.start_in(&sandbox, node.container(IDLE)).await);
        let mut status = node.runtime.watch(&sandbox).unwrap();
        for _ in 0..2 {
            node.runtime.remove_container(&removed).await.unwrap();
            node.runtime.stop_sandbox(&sandbox).await.unwrap();
        }
        let stopped = status.borrow_and_update().clone();
        assert_eq!((stopped.state, stopped.containers.len()), (SandboxState::Stopped, 1));
        assert_eq!(node.exit(&kept).await, (137, ExitReason::Error));
        let late = node.runtime.run_container(&sandbox, node.container(IDLE)).await;
        assert!(matches!(late, Err(Error::NotRunning(_))), "{late:?}");

        for _ in 0..2 {
            node.runtime.remove_sandbox(&sandbox).await.unwrap();
        }
        status.changed().await.unwrap_err();
        assert_nothing_left(&runtime_folder(&node.scratch));
    });
}

#[test]
fn removing_an_old_sandbox_spares_the_cgroup_of_its_successor() {
    on_node(async |node| {
        let config = SandboxConfig { resources: Resources { pids_limit: Some(1), ..Default::default() }, ..pod() };
        let old = node.runtime.run_sandbox(config.clone()).await.unwrap();
        node.runtime.stop_sandbox(&old).await.unwrap();
        let new = node.runtime.run_sandbox(config).await.unwrap();
        node.runtime.remove_sandbox(&old).await.unwrap();
        let id = node.start_in(&new, node.container("sleep 0 & exit 0")).await;
        assert_eq!(node.exit(&id).await.1, ExitReason::Error);
    });
}

#[test]
fn pods_that_start_and_go_at_once_leak_no_descriptor() {
    on_node(async |node| {
        let cycle = async || {
            let sandbox = node.sandbox().await;
            let starts = (0..3).map(|_| node.runtime.run_container(&sandbox, node.container(IDLE)));
            let (starts, removal) =
                tokio::join!(futures_util::future::join_all(starts), node.runtime.remove_sandbox(&sandbox));
            removal.unwrap();
            assert!(starts.iter().all(|start| matches!(start, Ok(_) | Err(Error::NotRunning(_)))), "{starts:?}");
        };
        let descriptors = || fs::read_dir("/proc/self/fd").unwrap().count();
        cycle().await;
        let before = descriptors();
        futures_util::future::join_all((0..12).map(|_| cycle())).await;
        assert_eq!(descriptors(), before);
        assert_nothing_left(&runtime_folder(&node.scratch));
    });
}
