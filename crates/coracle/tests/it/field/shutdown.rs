//! The host shuts down.

use std::{
    fs::{File, Permissions},
    os::unix::{fs::PermissionsExt, net::UnixDatagram},
    process::Command,
};

use coracle_api::core::Node;
use coracle_rules::{is_node_ready, is_pod_ready};
use coracle_testkit::{Boot, Daemon, Machine, started_processes};
use rustix::process::{Pid, Signal, kill_process};

use super::*;
use crate::{
    cluster::{PROGRAM, eventually, privileged},
    node::IDLE,
};

/// It notes its stop signal after a moment, in which whatever wrongly stops beside it would overtake it.
fn polite(name: &str, code: u8) -> String {
    format!("trap 'sleep 0.2; echo {name} >>/notes/order; exit {code}' TERM; echo >>/notes/started; sleep 999 & wait")
}

async fn until_started(count: usize) {
    eventually("the containers run", async || (notes("started").len() == count).then_some(())).await;
}

fn assert_nothing_is_left(bench: &Bench) {
    let mounts = fs::read_to_string("/proc/mounts").expect("the mount table");
    assert!(!mounts.contains("/dev/loop") && !mounts.contains("/runtime/"), "{mounts}");
    let disks = bench.cluster.data_dir().display().to_string();
    let backing = fs::read_dir("/sys/block").expect("devices").flatten().map(|it| it.path().join("loop/backing_file"));
    let is_attached = backing.filter_map(|file| fs::read_to_string(file).ok()).any(|file| file.contains(&disks));
    assert!(!is_attached, "a loop device is left");
}

async fn until_no_process_is_left() {
    eventually("no process is left", async || started_processes().is_empty().then_some(())).await;
}

/// Runs the cluster as a service of a systemd that says `state` of the host, stops it, and gives what systemd heard.
async fn stop_as_service(bench: &Bench, state: &str) -> String {
    let (folder, socket) = (Path::new("/run/systemd/system"), format!("/run/{state}"));
    fs::create_dir_all(folder).expect("systemd's mark");
    fs::write(folder.join("systemctl"), format!("#!/bin/sh\n[ $1 = is-system-running ] && echo {state}\nexit 1\n"))
        .and_then(|()| fs::set_permissions(folder.join("systemctl"), Permissions::from_mode(0o755)))
        .expect("a stand-in for systemctl");
    let (systemd, mut up) = (UnixDatagram::bind(&socket).expect("a socket"), Command::new(PROGRAM));
    up.args(["up", "--data-dir"]).arg(bench.cluster.data_dir()).env("PATH", folder).env("NOTIFY_SOCKET", socket);
    let mut service = Daemon::start(up, Path::new("/var/log/service.log"));
    let mut message = [0; 64];
    let mut hear = || systemd.recv(&mut message).map(|length| String::from_utf8_lossy(&message[..length]).into_owned());
    assert_eq!(hear().expect("a message"), "READY=1");
    eventually("the node answers", async || {
        let pods = kube::Api::<k8s_openapi::api::core::v1::Pod>::default_namespaced(bench.cluster.kube().await);
        pods.logs("critical", &Default::default()).await.ok()
    })
    .await;
    kill_process(Pid::from_child(service.process()), Signal::TERM).expect("it runs");
    assert!(service.process().wait().expect("it is our child").success());
    systemd.set_nonblocking(true).and_then(|()| hear()).unwrap_or_default()
}

#[test]
fn pods_outlive_the_service_but_stop_in_order_with_the_host_and_return_with_it() {
    privileged(async {
        let (boot, mut bench) = (Boot::record(), start(&[]));
        let hook = "lifecycle: {preStop: {exec: {command: [sh, -c, 'sleep 0.2; echo hook >>/notes/order']}}}";
        let main = container(
            "main",
            &format!("echo run >>/d/runs; cat /d/runs; {}", polite("main", 0)),
            "{name: d, mountPath: /d}",
            hook,
        );
        let sidecar =
            format!("initContainers: [{}]", container("side", &polite("sidecar", 0), "", "restartPolicy: Always"));
        create_pod(&bench, "web", &pod_spec(&main, "{name: d, emptyDir: {}}", &sidecar)).await;
        let critical = container("main", &polite("critical", 0).replace("sleep 0.2; ", ""), "", "");
        create_pod(&bench, "critical", &pod_spec(&critical, "", "priorityClassName: system-node-critical")).await;
        let job = container("main", "trap 'exit 3' TERM; echo >>/notes/started; sleep 999 & wait", "", "");
        create_pod(&bench, "job", &pod_spec(&job, "", "restartPolicy: Never")).await;
        let database =
            "trap 'echo closed >/data/state; exit' TERM; cat /data/state; echo >>/notes/started; sleep 999 & wait";
        create_database(&bench, database, "").await;
        until_started(5).await;
        bench.cluster.stop(Signal::TERM);

        assert_eq!(stop_as_service(&bench, "running").await, "");
        assert_eq!((notes("order").len(), notes("started").len()), (0, 5));
        assert_eq!(stop_as_service(&bench, "stopping").await, "EXTEND_TIMEOUT_USEC=30000000");
        assert_eq!(notes("order"), ["hook", "main", "sidecar", "critical"]);
        assert_nothing_is_left(&bench);
        until_no_process_is_left().await;

        bench.restart(&["--without=node"]);
        assert!(!is_node_ready(&bench.api::<Node>().get(Machine::HOST_NAME).await.unwrap()));
        let web = bench.api::<Pod>().get("web").await.unwrap();
        assert_eq!((&*web.status.phase, &*web.status.pod_ip, is_pod_ready(&web)), ("Running", "", false));
        let job = bench.api::<Pod>().get("job").await.unwrap().status;
        assert_eq!((&*job.phase, &*job.reason), ("Failed", "Terminated"));
        assert!(job.conditions.iter().any(|it| it.r#type == "DisruptionTarget"));

        boot.reboot();
        bench.cluster.wait();
        bench.restart(&[]);
        bench.until_logged("web", "run\nrun\n").await;
        bench.until_logged("db-0", "closed").await;
        bench.until("critical", "it is back", is_pod_ready).await;
    });
}

#[test]
fn neither_a_stubborn_pod_nor_a_busy_volume_holds_the_host_up() {
    privileged(async {
        let mut bench = start(&["--shutdown-grace-period=3s"]);
        let hook = "lifecycle: {preStop: {exec: {command: [sleep, '999']}}}";
        let deaf = container("main", "echo >>/notes/started; sleep 999", "", hook);
        create_pod(&bench, "stubborn", &pod_spec(&deaf, "", "terminationGracePeriodSeconds: 900")).await;
        create_database(&bench, &format!("echo >>/notes/started; {IDLE}"), "").await;
        until_started(2).await;
        let mounts = fs::read_to_string("/proc/mounts").unwrap();
        let volumes = mounts.lines().filter(|line| line.starts_with("/dev/loop"));
        let held = Vec::from_iter(volumes.map(|line| File::open(line.split(' ').nth(1).unwrap()).unwrap()));
        assert_eq!(held.len(), 2);

        assert!(bench.cluster.stop(Signal::POWER).success());
        until_no_process_is_left().await;
        drop(held);
        assert_nothing_is_left(&bench);
    });
}
