//! A node that is full, and one whose pods come and go. The suite `density` runs these.

use std::{
    collections::BTreeSet,
    fs,
    net::TcpListener,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use coracle_api::core::Pod;
use coracle_client::Selection;
use coracle_testkit::{Machine, in_suite, isolated_within};
use futures_util::future::join_all;

use crate::{
    cluster::{block_on, eventually},
    node::{Bench, IDLE, until_no_trace_is_left},
};

/// Shorter than that of `eventually`, so that a failure lists what is left.
const PATIENCE: Duration = Duration::from_secs(45);

fn with_bench(test: impl AsyncFnOnce(Bench)) {
    if in_suite("density") {
        isolated_within(Duration::from_mins(15), |_| block_on(async { test(Bench::start()).await }));
    }
}

fn is_ready(pod: &Pod) -> bool {
    pod.status.container_statuses.iter().any(|it| it.ready)
}

/// Every mount, cgroup, link, route, file and process of the machine, but for the store and the images' layers.
pub fn inventory(data_dir: &Path) -> BTreeSet<String> {
    let mut all = BTreeSet::new();
    let mut folders = Vec::from(["/sys/fs/cgroup", "/var/lib", "/var/log", "/run"].map(PathBuf::from));
    folders.extend(["runtime", "images"].map(|name| data_dir.join(name)));
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            folders.extend(entry.file_type().is_ok_and(|kind| kind.is_dir()).then(|| entry.path()));
            all.insert(entry.path().display().to_string());
        }
    }
    for (table, columns) in [("mounts", 2), ("net/dev", 1), ("net/route", 2), ("net/if_inet6", 1)] {
        let text = fs::read_to_string(Path::new("/proc").join(table)).unwrap_or_default();
        all.extend(text.lines().map(|line| line.split_whitespace().take(columns).collect::<Vec<_>>().join(" ")));
    }
    let processes = fs::read_dir("/proc").into_iter().flatten().flatten().map(|entry| entry.path());
    all.extend(processes.filter_map(|path| Some(format!("{path:?} {}", fs::read_to_string(path.join("comm")).ok()?))));
    all
}

#[test]
fn a_node_runs_110_pods_with_probes_and_no_more() {
    with_bench(async |bench| {
        let server = TcpListener::bind((Machine::ADDRESS, 8080)).unwrap();
        std::thread::spawn(move || server.incoming().count());
        let probes = format!(
            "livenessProbe: {{exec: {{command: [cat, /etc/hosts]}}, periodSeconds: 2, timeoutSeconds: 60}},
            readinessProbe: {{tcpSocket: {{host: {}, port: 8080}}, periodSeconds: 1, timeoutSeconds: 60}},
            startupProbe: {{exec: {{command: [sh, -c, 'true']}}, periodSeconds: 1, timeoutSeconds: 60}}",
            Machine::ADDRESS
        );
        let (names, began) = (Vec::from_iter((0..110).map(|number| format!("pod-{number}"))), Instant::now());
        for name in &names {
            bench.run(name, IDLE, &probes, "").await;
        }
        let mut addresses = BTreeSet::new();
        for name in &names {
            addresses.insert(bench.until(name, "it is ready", is_ready).await.status.pod_ip);
        }
        println!("110 pods were ready after {:.1?}", began.elapsed());
        assert_eq!(addresses.len(), 110);
        bench.run("one-more", IDLE, "", &format!("nodeName: {}", Machine::HOST_NAME)).await;
        assert_eq!(bench.until_phase("one-more", "Failed").await.status.reason, "OutOfpods");
        let pods = bench.api::<Pod>().list(&Selection::all()).await.unwrap();
        let is_healthy = |pod: &&Pod| is_ready(pod) && pod.status.container_statuses[0].restart_count == 0;
        assert_eq!(pods.iter().filter(is_healthy).count(), 110);
        for batch in names.chunks(10) {
            join_all(batch.iter().map(|name| bench.delete(name, Some(1)))).await;
        }
        bench.delete("one-more", None).await;
        until_no_trace_is_left().await;
    });
}

#[test]
fn five_hundred_starts_and_deletions_leave_nothing_behind() {
    with_bench(async |bench| {
        let container = "volumeMounts: [{name: m, mountPath: /m}, {name: d, mountPath: /d, subPath: sub}],
            resources: {limits: {memory: 64Mi}}";
        let volumes = "volumes: [{name: m, emptyDir: {medium: Memory}}, {name: d, emptyDir: {}}]";
        let cycle = async |number: usize| {
            let name = format!("pod-{number}");
            let variant = ["", "shareProcessNamespace: true", "hostUsers: false", "hostNetwork: true"][number % 4];
            bench.run(&name, IDLE, container, &format!("{volumes}, {variant}")).await;
            // Every fifth is deleted while it starts, and every third without waiting for the node.
            if !number.is_multiple_of(5) {
                bench.until(&name, "it runs", is_ready).await;
            }
            bench.delete(&name, Some((!number.is_multiple_of(3)).into())).await;
        };
        // The first pod starts what the node then keeps.
        cycle(1).await;
        until_no_trace_is_left().await;
        let (before, began) = (inventory(&bench.cluster.data_dir()), Instant::now());
        let lanes = (0..10).map(async |lane| {
            for number in (lane..500).step_by(10) {
                cycle(number).await;
            }
        });
        join_all(lanes).await;
        println!("500 cycles took {:.1?}", began.elapsed());
        // The node is still clearing away the pods whose deletion did not wait for it.
        let (left, deadline) = (|| &inventory(&bench.cluster.data_dir()) - &before, Instant::now() + PATIENCE);
        eventually("the end of the clean-up", async || (left().is_empty() || Instant::now() > deadline).then_some(()))
            .await;
        assert_eq!(left(), BTreeSet::new());
    });
}
