//! Who may use a private image.

use std::{fs, process::Command};

use coracle_api::core::{Pod, Secret};
use coracle_testkit::start_registry;

use crate::{
    cluster::{PROGRAM, privileged},
    command_line::assert_says,
    node::Bench,
};

#[test]
fn an_image_that_one_pods_secret_has_pulled_is_not_there_for_another_pod() {
    privileged(async {
        let bench = Bench::start();
        start_registry();
        let login = r#"{"auths": {"127.0.0.1:5000": {"username": "ann", "password": "right"}}}"#;
        bench.create::<Secret>(&format!("metadata: {{name: ann}}, stringData: {{.dockerconfigjson: '{login}'}}")).await;
        for (name, policy, secrets, reason, message) in [
            ("owner", "IfNotPresent", "{name: ann}", "Pulled", "/private:1"),
            ("friend", "Never", "{name: ann}", "Pulled", "already present"),
            ("stranger", "IfNotPresent", "", "BackOff", "Back-off pulling"),
            ("lurker", "Never", "", "Failed", "is not present with pull policy of Never"),
        ] {
            let container = format!("{{name: a, image: '127.0.0.1:5000/private:1', imagePullPolicy: {policy}}}");
            let spec = format!("containers: [{container}], imagePullSecrets: [{secrets}]");
            bench.create::<Pod>(&format!("metadata: {{name: {name}}}, spec: {{{spec}}}")).await;
            let event = bench.event(name, reason).await;
            assert!(event.contains(message), "{name}: {event}");
        }

        assert_says(bench.cluster.command(&["image", "pull", "127.0.0.1:5000/private:2"]), false, "Not authorized");
        assert_says(bench.cluster.command(&["image", "pull", "127.0.0.1:5000/public:1"]), true, "Pulled");
        assert_says(bench.cluster.command(&["image", "prune"]), true, "Removed 127.0.0.1:5000/public:1");
        assert_says(bench.cluster.command(&["image", "list"]), true, crate::node::IMAGE);
    });
}

#[test]
fn a_mistake_about_registries_is_named_before_anything_starts() {
    privileged(async {
        let data = tempfile::tempdir().unwrap();
        fs::write(data.path().join("registries.yaml"), "docker.io: {mirror: []}").unwrap();
        let output = Command::new(PROGRAM).args(["up", "--data-dir"]).arg(data.path()).output().unwrap();
        assert_eq!(output.stdout, b"");
        assert_says(output, false, "registries.yaml: line 1 column 13: unknown field `mirror`");
    });
}
