//! What the commands print, and how they fail.

use std::{
    fs,
    net::TcpListener,
    os::unix::fs::PermissionsExt,
    process::{Command, Output},
};

use coracle_api::core::ConfigMap;
use rustix::process::Signal;

use crate::cluster::{Cluster, PROGRAM, SERVER_ONLY, unprivileged};

#[track_caller]
pub fn assert_says(output: Output, succeeds: bool, text: &str) {
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() == succeeds && said.contains(text), "{}: {said}", output.status);
}

#[test]
fn status_and_down_find_the_running_cluster() {
    unprivileged(async {
        let cluster = Cluster::start(SERVER_ONLY);
        assert_says(cluster.command(&["status"]), true, "Pods:    none");
        assert_says(cluster.command(&[&["up"], SERVER_ONLY].concat()), false, "in use by another Coracle");
        assert_says(cluster.command(&["down"]), true, "stopped");
        assert_says(cluster.command(&["status"]), false, "No cluster is running");
    });
}

#[test]
fn a_taken_port_is_named_with_the_remedy() {
    unprivileged(async {
        let (folder, taken) = (tempfile::tempdir().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
        let port = taken.local_addr().unwrap().port().to_string();
        let mut up = Command::new(PROGRAM);
        up.args(["up", "--port", &port]).args(SERVER_ONLY).env("CORACLE_DATA_DIR", folder.path());
        assert_says(up.output().unwrap(), false, &format!("port {port} is taken by another program; stop that one"));
    });
}

#[test]
fn only_their_owner_can_read_keys_and_state() {
    unprivileged(async {
        let cluster = Cluster::start(SERVER_ONLY);
        let within = |folder| fs::read_dir(cluster.data_dir().join(folder)).unwrap().map(|entry| entry.unwrap().path());
        let files: Vec<_> =
            within("keys").chain(within("store")).chain([cluster.data_dir().join("kubeconfig")]).collect();
        assert!(files.len() > 3);
        for file in files {
            assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600, "{}", file.display());
        }
    });
}

#[test]
fn manifests_are_applied_at_every_start_and_sigterm_ends_cleanly() {
    unprivileged(async {
        let file = tempfile::NamedTempFile::new().unwrap();
        let write = |value: &str| {
            let map = format!(
                "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: a, namespace: shop}}, data: {{k: {value}}}}}"
            );
            fs::write(&file, format!("{map}\n---\n{{apiVersion: v1, kind: Namespace, metadata: {{name: shop}}}}"))
                .unwrap();
        };
        write("first");
        let flags = [SERVER_ONLY, &["--apply", file.path().to_str().unwrap()]].concat();
        let mut cluster = Cluster::start(&flags);
        assert!(cluster.stop(Signal::TERM).success());

        write("second");
        cluster.restart();
        assert_eq!(cluster.client().api::<ConfigMap>("shop").get("a").await.unwrap().data["k"], "second");

        cluster.stop(Signal::TERM);
        write("v,\n'bad!key': v");
        let expected = format!("{}: line 2: ConfigMap \"a\" is invalid: data[bad!key]", file.path().display());
        assert_says(cluster.command(&[&["up", "--port", "0"], &*flags].concat()), false, &expected);
    });
}
