//! AppArmor and SELinux. The suite `guest` boots a kernel with each of them.

use std::fs;
use std::io::Write;
use std::process::{Command, Stdio};

use coracle_runtime::*;
use coracle_testkit::in_suite;

use crate::harness::*;

const LABEL: &str = "grep -ao '^[[:print:]]*' /proc/self/attr/current";

async fn refusal(node: &Node, security: Security) -> String {
    let config = ContainerConfig { security, ..node.container(IDLE) };
    node.runtime.run_container(&node.sandbox().await, config).await.expect_err("it must not start").to_string()
}

#[test]
fn a_label_that_the_host_cannot_give_is_refused() {
    on_node(async |node| {
        let app_armor = AppArmor::Localhost("absent".into());
        let cause = if Features::of_host().app_armor { "\"absent\" is not loaded" } else { "AppArmor is not enabled" };
        assert!(refusal(&node, Security { app_armor, ..Security::default() }).await.contains(cause));
        let se_linux = Some(SeLinux { kind: "absent_t".into(), level: "s0".into(), ..SeLinux::default() });
        let cause = if Features::of_host().se_linux { "refuses the label" } else { "SELinux is not enabled" };
        assert!(refusal(&node, Security { se_linux, ..Security::default() }).await.contains(cause));
    });
}

#[test]
fn app_armor_confines_by_the_default_or_a_loaded_profile() {
    if !in_suite("guest") {
        return;
    }
    on_node(async |node| {
        let mut parser = Command::new("apparmor_parser").args(["-rK"]).stdin(Stdio::piped()).spawn().unwrap();
        let profile = "profile no-notes flags=(attach_disconnected) { file, signal, deny /tmp/note w, }";
        parser.stdin.take().unwrap().write_all(profile.as_bytes()).unwrap();
        assert!(parser.wait().unwrap().success());
        let script = format!(
            "exec 2>/dev/null; {LABEL}; true >/tmp/note && echo wrote; mount -t tmpfs t /dev/shm && echo mounted"
        );
        for (profile, privileged, expected) in [
            (AppArmor::Unconfined, false, "unconfined\nwrote\nmounted"),
            (AppArmor::WhereAvailable, false, "coracle-default (enforce)\nwrote"),
            (AppArmor::RuntimeDefault, true, "unconfined\nwrote\nmounted"),
            (AppArmor::Localhost("no-notes".into()), false, "no-notes (enforce)"),
        ] {
            let seen = node.seen_by_both(&script, |config| {
                config.security = Security { app_armor: profile, privileged, ..Security::default() };
                config.security.capabilities.add = vec!["SYS_ADMIN".into()];
            });
            assert_eq!(seen.await, expected);
        }
        let mut config = node.container(LABEL);
        config.security = Security { app_armor: AppArmor::RuntimeDefault, no_new_privileges: true, ..config.security };
        let mapped = SandboxConfig { user_namespace: true, ..pod() };
        assert_eq!(node.seen_by_both_in(mapped, config).await, "coracle-default (enforce)");
    });
}

#[test]
fn se_linux_labels_the_processes_the_root_and_the_pod_s_own_volumes() {
    if !in_suite("guest") {
        return;
    }
    on_node(async |node| {
        let (own, of_host) = (Mount { relabel: true, ..node.volume("/own") }, node.volume("/host"));
        fs::write(own.source.join("file"), "").unwrap();
        std::os::unix::fs::symlink(&of_host.source, own.source.join("way-out")).unwrap();
        let script = format!("{LABEL}; stat -c %C /bin/sh /dev /dev/shm /own/file /host");
        let seen = node.seen_by_both(&script, |config| {
            config.security.se_linux = Some(SeLinux { level: "s0:c1,c2".into(), ..SeLinux::default() });
            config.mounts = vec![own, of_host];
        });
        let files = "system_u:object_r:container_file_t:s0:c1,c2\n".repeat(4);
        assert_eq!(seen.await, format!("system_u:system_r:container_t:s0:c1,c2\n{files}system_u:object_r:host_t:s0"));
    });
}
