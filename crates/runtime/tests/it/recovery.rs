//! Crashes of the main process, the zygote and supervisors.

use std::fs;
use std::time::Duration;

use coracle_runtime::*;

use crate::harness::*;

const SUPERVISOR: &str = "pod-supervisor";

#[test]
fn containers_and_the_exits_in_between_survive_a_restart() {
    on_node(async |node| {
        let volume = node.volume("/shared");
        let sandbox = node.sandbox().await;
        let labels = [("key".into(), "value".into())].into();
        let steady = node.start_in(&sandbox, ContainerConfig { labels, attempt: 2, ..node.container(IDLE) }).await;
        let script = "until [ -e /shared/go ]; do sleep 0.01; done; echo bye; exit 9";
        let brief = ContainerConfig { mounts: vec![volume.clone()], ..node.container(script) };
        let brief = node.start_in(&sandbox, brief).await;
        let before = ContainerStatus { user: None, ..node.status(&steady) };
        let exit_file = runtime_folder(&node.scratch).join(format!("{sandbox}/containers/{brief}/exit.json"));

        let node = node
            .restart(async || {
                fs::write(volume.source.join("go"), "").unwrap();
                until(|| exit_file.exists()).await;
            })
            .await;
        assert_eq!(node.status(&steady), before);
        assert_eq!((node.status(&brief).exit.unwrap().code, node.log(&brief)), (9, "bye".into()));
        assert_eq!(node.exec(&steady, "echo alive").await, "alive");
        assert_eq!(node.output_in(&sandbox, node.container("echo more")).await, "more");
    });
}

#[test]
fn a_lost_supervisor_takes_its_containers_with_it() {
    on_node(async |node| {
        let watched = node.start(node.container(IDLE)).await;
        kill(SUPERVISOR, processes_named(SUPERVISOR)[1]).await;
        assert_eq!(node.exit(&watched).await, (255, ExitReason::Unknown));
        let before = node.sandbox_of(&watched);
        assert_eq!(before.state, SandboxState::Stopped);

        let unwatched = node.start(node.container(IDLE)).await;
        let supervisor = processes_named(SUPERVISOR)[1];
        let node = node.restart(async || kill(SUPERVISOR, supervisor).await).await;
        assert_eq!(node.status(&unwatched).exit.unwrap().reason, ExitReason::Unknown);
        assert_eq!(node.sandbox_of(&watched), before);
        assert_eq!(processes_named("sleep"), []);
    });
}

#[test]
fn a_lost_zygote_is_replaced() {
    on_node(async |node| {
        let earlier = node.start(node.container(IDLE)).await;
        kill(SUPERVISOR, processes_named(SUPERVISOR)[0]).await;
        assert_eq!(node.output(node.container("echo later")).await, "later");
        assert_eq!(node.exec(&earlier, "echo earlier").await, "earlier");
    });
}

#[test]
fn what_a_crash_left_half_made_is_cleared_away() {
    on_node(async |node| {
        let folder = runtime_folder(&node.scratch);
        let (torn, unstarted) = (folder.join("torn"), folder.join(node.sandbox().await.0).join("containers/unstarted"));
        for (path, file) in [(&torn, "sandbox.json"), (&unstarted, "planned.json")] {
            fs::create_dir_all(path).unwrap();
            fs::write(path.join(file), "{\"ver").unwrap();
        }
        let node = node.restart(async || {}).await;
        assert!(!torn.exists() && !unstarted.exists());
        assert_eq!(node.runtime.sandboxes().len(), 1);
    });
}

#[test]
fn a_supervisor_of_the_last_release_is_spoken_to_in_its_version_and_not_asked_for_what_it_lacks() {
    on_node(async |node| {
        let sandbox = node.sandbox().await;
        let record = runtime_folder(&node.scratch).join(format!("{sandbox}/sandbox.json"));
        let current = fs::read_to_string(&record).unwrap();
        let mut old: serde_json::Value = serde_json::from_str(&current).unwrap();
        old["version"] = 2.into();
        for added in ["huge_pages", "user_namespace", "oci_runtime"] {
            old["body"]["config"].as_object_mut().unwrap().remove(added).unwrap();
        }
        let node = node.restart(async || fs::write(&record, old.to_string()).unwrap()).await;
        // This supervisor is of the current version, and so says which one it was addressed in.
        let refusal = async |config| node.runtime.run_container(&sandbox, config).await.unwrap_err().to_string();
        assert!(refusal(node.container(IDLE)).await.ends_with("not 2"));
        let debugger = ContainerConfig { beside: Some(ContainerId("any".into())), ..node.container(IDLE) };
        assert!(refusal(debugger).await.contains("earlier release"));
        fs::write(&record, current).unwrap();
    });
}

#[test]
fn pods_of_another_process_or_version_are_left_alone() {
    on_node(async |node| {
        let folder = runtime_folder(&node.scratch);
        let refusal = async || Embedded::open(&folder).await.err().unwrap().to_string();
        assert!(refusal().await.contains("another process"));
        drop(node);
        fs::create_dir(folder.join("newer")).unwrap();
        fs::write(folder.join("newer/sandbox.json"), r#"{"version": 999, "body": []}"#).unwrap();
        assert!(refusal().await.contains("another release"));
        fs::remove_dir_all(folder.join("newer")).unwrap();
    });
}

#[test]
fn removing_all_pods_lets_them_end_by_themselves() {
    on_node(async |node| {
        let id = node.start(node.container("trap 'echo farewell; exit' TERM; echo ready; sleep 1000 & wait")).await;
        node.await_log(&id, "ready").await;
        node.sandbox().await;
        let log = node.status(&id).log_path;
        drop(node.runtime);
        assert_eq!(remove_all(&runtime_folder(&node.scratch), Duration::from_secs(1000)).await, Ok(2));
        assert!(fs::read_to_string(log).unwrap().contains("farewell"));
    });
}
