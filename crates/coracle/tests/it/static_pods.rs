//! Pods from files, and the room that they and other critical pods take.

use std::{fs, path::Path};

use coracle_api::core::{Node, Pod};
use coracle_testkit::Machine;
use rustix::process::Signal;

use crate::{
    cluster::{Cluster, eventually, privileged},
    node::{Bench, IDLE, IMAGE, until_no_trace_is_left},
};

const FLAGS: &[&str] = &["--pod-manifest-path", "/var/lib/manifests"];
const FILE: &str = "/var/lib/manifests/web.yaml";
const MIRROR: &str = "web-node-1";

fn start() -> Bench {
    let mut bench = Bench::start();
    bench.cluster.stop(Signal::TERM);
    bench.restart(FLAGS);
    fs::create_dir_all(FLAGS[1]).expect("a folder");
    bench
}

fn write_manifest(word: &str, more: &str) {
    let container = format!("{{name: main, image: {IMAGE}, command: [sh, -c, \"echo {word}; {IDLE}\"], {more}}}");
    fs::write(
        FILE,
        format!("{{apiVersion: v1, kind: Pod, metadata: {{name: web}}, spec: {{containers: [{container}]}}}}"),
    )
    .expect("a file");
}

async fn running_container(bench: &Bench) -> String {
    bench.until_phase(MIRROR, "Running").await.status.container_statuses[0].container_id.clone()
}

#[test]
fn a_static_pod_follows_its_file_and_not_its_mirror() {
    privileged(async {
        let mut bench = start();
        write_manifest("first", "");
        let container = running_container(&bench).await;
        let link = format!("/var/log/containers/{MIRROR}_default_main-{}.log", container.rsplit('/').next().unwrap());
        bench.until_logged(MIRROR, "first").await;
        assert!(fs::read_to_string(&link).unwrap().ends_with(" stdout F first\n"));

        let mirror = bench.api::<Pod>().get(MIRROR).await.unwrap();
        bench.api::<Pod>().delete(MIRROR, Default::default()).await.unwrap();
        bench.until(MIRROR, "a new mirror", |pod| pod.metadata.uid != mirror.metadata.uid).await;
        assert_eq!(running_container(&bench).await, container);
        bench.cluster.stop(Signal::KILL);
        bench.restart(FLAGS);
        assert_eq!(bench.until_logged(MIRROR, "first").await, "first\n");
        assert_eq!(running_container(&bench).await, container);

        write_manifest("second", "");
        bench.until_logged(MIRROR, "second").await;
        assert!(!Path::new(&link).is_symlink());
        fs::remove_file(FILE).unwrap();
        eventually("the mirror is gone", async || bench.api::<Pod>().get(MIRROR).await.err()).await;
        write_manifest("second", "");
        bench.until_logged(MIRROR, "second").await;
        fs::remove_file(FILE).unwrap();
        until_no_trace_is_left().await;
    });
}

#[test]
fn a_static_pod_takes_the_room_of_an_ordinary_one() {
    privileged(async {
        let bench = start();
        bench.run("small", IDLE, "", "").await;
        bench.until_phase("small", "Running").await;
        let node = bench.cluster.client().api::<Node>("").get(Machine::HOST_NAME).await.unwrap();
        let everything = format!("resources: {{requests: {{cpu: '{}'}}}}", node.status.allocatable["cpu"]);
        bench.run("large", IDLE, &everything, "").await;
        bench.until_phase("large", "Running").await;

        write_manifest("critical", &everything);
        bench.until_logged(MIRROR, "critical").await;
        let status = bench.until_phase("large", "Failed").await.status;
        assert!(status.reason == "Preempting" && status.conditions.iter().any(|it| it.r#type == "DisruptionTarget"));
        assert_eq!(bench.api::<Pod>().get("small").await.unwrap().status.phase, "Running");
    });
}

#[test]
fn a_static_pod_is_admitted_before_the_nodes_first_report() {
    privileged(async {
        fs::create_dir_all(FLAGS[1]).unwrap();
        write_manifest("early", "imagePullPolicy: Never");
        let bench = Bench::on(Cluster::start(FLAGS));
        let is_judged = |pod: &Pod| pod.status.phase == "Failed" || !pod.status.container_statuses.is_empty();
        let status = bench.until(MIRROR, "it is judged", is_judged).await.status;
        assert_eq!((&*status.phase, &*status.message), ("Pending", ""));
    });
}
