//! What is particular to `--cri`. The suite `containerd` runs these, and the tests of pods and the node once more.

use std::{
    net::{TcpListener, TcpStream},
    path::Path,
    process::Command,
    time::Duration,
};

use coracle_api::{
    core::{Node, Pod, Service},
    node::RuntimeClass,
};
use coracle_testkit::{Containerd, Machine, in_suite};
use rustix::process::Signal;

use crate::{
    cluster::{PROGRAM, eventually, privileged},
    command_line::assert_says,
    node::{Bench, IDLE, IMAGE, until_no_trace_is_left},
};

pub const SUITE: &str = "containerd";

fn on_containerd(test: impl Future<Output = ()>) {
    if in_suite(SUITE) {
        privileged(test);
    }
}

#[test]
fn a_runtime_that_is_not_there_is_named_before_anything_starts() {
    privileged(async {
        let output = Command::new(PROGRAM).args(["up", "--cri", "unix:///run/none.sock"]).output().unwrap();
        assert_says(output, false, "cannot reach the container runtime at /run/none.sock");
    });
}

#[test]
fn handlers_are_the_runtimes_and_what_it_cannot_do_is_refused() {
    on_containerd(async {
        let bench = Bench::start();
        for handler in ["other", "missing"] {
            let mut class = RuntimeClass { handler: handler.into(), ..Default::default() };
            class.metadata.name = handler.into();
            bench.cluster.client().api("").create(&class).await.unwrap();
            bench.run(handler, IDLE, "", &format!("runtimeClassName: {handler}")).await;
        }
        bench.run("mapped", IDLE, "", "hostUsers: false").await;
        let container = format!("{{name: main, image: {IMAGE}, args: [sh, -c, 'echo $PATH $(cat /etc/hostname)']}}");
        let spec = format!("hostNetwork: true, restartPolicy: Never, containers: [{container}]");
        bench.create::<Pod>(&format!("metadata: {{name: host}}, spec: {{{spec}}}")).await;

        let status = bench.until_phase("other", "Running").await.status;
        let id = status.container_statuses[0].container_id.strip_prefix("containerd://").unwrap();
        assert!(Path::new("/run/other-runc/k8s.io").join(id).exists() && status.pod_ip.starts_with("10.244.0."));
        assert!(bench.event("missing", "FailedCreatePodSandBox").await.contains("\"missing\""));
        assert!(bench.event("mapped", "Unsupported").await.contains("user namespaces"));
        assert_eq!(bench.until_logged("host", "\n").await, "/bin node-1\n");
        assert_eq!(bench.until_phase("host", "Succeeded").await.status.pod_ip, Machine::ADDRESS.to_string());
        let node = bench.cluster.client().api::<Node>("").get(Machine::HOST_NAME).await.unwrap().status;
        assert!(node.node_info.container_runtime_version.starts_with("containerd://"));
        assert!(node.images.iter().flat_map(|image| &image.names).any(|name| name.contains("pause")));
        for name in ["other", "missing", "mapped", "host"] {
            bench.delete(name, None).await;
        }
        until_no_trace_is_left().await;
    });
}

#[test]
fn a_service_leads_to_the_address_that_the_runtime_gave_and_the_pod_reaches_the_api() {
    on_containerd(async {
        let bench = Bench::start();
        let container = format!("{{name: main, image: {IMAGE}, command: [sh, -c, {IDLE:?}]}}");
        bench
            .create::<Pod>(&format!("metadata: {{name: web, labels: {{a: b}}}}, spec: {{containers: [{container}]}}"))
            .await;
        let spec = "clusterIP: 10.96.0.80, selector: {a: b}, ports: [{port: 80}]";
        bench.create::<Service>(&format!("metadata: {{name: web}}, spec: {{{spec}}}")).await;
        bench.until_phase("web", "Running").await;
        let pod = bench.cluster.containerd.as_ref().unwrap().pod_network();
        let _listener = pod.enter(|| TcpListener::bind("0.0.0.0:80").unwrap());
        let connect = |to: &str| TcpStream::connect_timeout(&to.parse().unwrap(), Duration::from_secs(1)).ok();
        eventually("the Service answers", async || connect("10.96.0.80:80")).await;
        for service in ["10.96.0.1:443", "10.96.0.10:53"] {
            eventually(service, async || pod.enter(|| connect(service))).await;
        }
    });
}

#[test]
fn the_node_is_not_ready_while_its_runtime_is_away_and_then_catches_up() {
    on_containerd(async {
        let mut bench = Bench::start();
        let nodes = bench.cluster.client().api::<Node>("");
        let until_ready = async |status: &str| {
            let conditions = async || Some(nodes.get(Machine::HOST_NAME).await.ok()?.status.conditions);
            eventually(status, async || {
                conditions().await?.into_iter().find(|it| it.r#type == "Ready" && it.status == status)
            })
            .await
        };
        until_ready("True").await;
        bench.cluster.containerd.as_mut().unwrap().kill();
        assert!(until_ready("False").await.message.contains(Containerd::SOCKET));
        bench.run("late", IDLE, "", "nodeName: node-1").await;
        assert!(bench.event("late", "FailedCreatePodSandBox").await.contains("cannot reach the container runtime"));

        bench.cluster.containerd.as_mut().unwrap().restart();
        until_ready("True").await;
        bench.until_phase("late", "Running").await;
    });
}

#[test]
fn the_runtime_can_be_changed_only_after_down_and_reset_empties_it() {
    on_containerd(async {
        let mut bench = Bench::start();
        bench.run("web", IDLE, "", "").await;
        bench.until_phase("web", "Running").await;
        bench.cluster.stop(Signal::TERM);
        assert_says(bench.cluster.command(&["up"]), false, &format!("were started with --cri {}", Containerd::SOCKET));

        assert_says(bench.cluster.command(&["reset", "--yes"]), true, "removed");
        assert_eq!(bench.cluster.containerd.as_ref().unwrap().ctr(&["containers", "list", "--quiet"]), "");
        assert!(!bench.cluster.data_dir().exists());
    });
}
