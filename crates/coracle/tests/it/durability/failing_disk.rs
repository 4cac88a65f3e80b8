//! A disk that is damaged or full, and a history that could fill it.

use std::{
    fs::{self, File},
    io::Write,
    path::Path,
    time::Duration,
};

use coracle_api::{
    Kind, Revision,
    core::{ConfigMap, ReplicationController},
};
use coracle_client::Selection;
use coracle_testkit::{isolated_within, soak};
use futures_util::StreamExt;
use rustix::{mount::mount_bind, process::Signal};

use super::{assert_undisturbed, disk::Disk, map, process_of, tree};
use crate::{
    cluster::{Cluster, SERVER_ONLY, block_on, eventually, unprivileged},
    command_line::assert_says,
    node::{Bench, IDLE, IMAGE},
};

#[test]
fn a_damaged_database_stops_the_start_changes_nothing_and_names_the_backup() {
    unprivileged(async {
        let mut cluster = Cluster::start(SERVER_ONLY);
        let (data, backup) = (cluster.data_dir(), &cluster.data_dir().with_file_name("nightly").display().to_string());
        cluster.client().api("default").create(&map("kept", 100_000)).await.unwrap();
        assert_says(cluster.command(&["backup", backup]), true, backup);
        cluster.stop(Signal::TERM);
        let database = data.join("store/store.db");
        let mut bytes = fs::read(&database).unwrap();
        let middle = bytes.len() / 2;
        bytes[middle..middle + 20_000].fill(0x55);

        for is_lost in [false, true] {
            if is_lost { fs::remove_file(&database) } else { fs::write(&database, &bytes) }.unwrap();
            let (before, advice) = (tree(&data), format!("coracle restore --force {backup}"));
            assert_says(cluster.command(&[&["up", "--port=0"], SERVER_ONLY].concat()), false, &advice);
            assert!(tree(&data) == before, "the files have changed");
        }
        assert_says(cluster.command(&["restore", "--force", backup]), true, "Restored");
        cluster.restart();
        let kept: ConfigMap = cluster.client().api("default").get("kept").await.unwrap();
        assert!(kept.data == map("", 100_000).data);
    });
}

/// Small writes take what large ones leave, and a sync releases what was set aside for them.
fn fill(path: &Path) {
    let mut filler = File::options().append(true).create(true).open(path).expect("a file");
    for size in [1 << 20, 4096, 4096] {
        while filler.write_all(&vec![1; size]).is_ok() {}
        _ = filler.sync_all();
    }
}

/// Waits until the pod, which adds a byte twenty times a second, has done so this often.
async fn until_beaten(times: u64) {
    let count = || fs::metadata("/run/beats").map_or(0, |file| file.len());
    for _ in 0..times {
        let before = count();
        eventually("the pod goes on", async || (count() > before).then_some(())).await;
    }
}

#[test]
fn on_a_full_disk_writes_fail_clearly_and_all_else_goes_on() {
    isolated_within(Duration::from_mins(soak(2, 10)), |machine| {
        let disk = machine.scratch();
        Disk::mount(disk);
        for name in ["lib", "log"] {
            fs::create_dir(disk.join(name)).unwrap();
            mount_bind(disk.join(name), Path::new("/var").join(name)).unwrap();
        }
        block_on(async {
            let mut bench = Bench::start();
            let script = "while echo it logs all the while && echo >>/v/beats; do sleep 0.05; done";
            let volume = "volumes: [{name: v, hostPath: {path: /run}}]";
            bench.run("steady", script, "volumeMounts: [{name: v, mountPath: /v}]", volume).await;
            let steady = bench.until_phase("steady", "Running").await;
            fill(&disk.join("filler"));

            // The write-ahead log may have room for a few more.
            let mut stored = 0;
            let error = loop {
                match bench.api().create(&map(&format!("m{stored}"), 500_000)).await {
                    Ok(_) => stored += 1,
                    Err(error) => break error,
                }
            };
            assert!(error.code() == 507 && error.to_string().contains("disk of the data folder is full"), "{error}");
            assert_says(bench.cluster.command(&["backup", "/run/backup"]), true, "objects");
            bench.cluster.stop(Signal::KILL);
            fill(&disk.join("filler"));
            // The kubeconfig cannot be written, so the port must stay.
            let port = format!("--port={}", bench.cluster.kubeconfig().server.rsplit(':').next().unwrap());
            bench.restart(&[&port, "--eviction-pressure-transition-period=0s"]);
            let maps = bench.cluster.client().collection(ConfigMap::RESOURCE, "default");
            let own = Selection::all().fields("metadata.name!=kube-root-ca.crt");
            let (found, revision) = maps.list(&own).await.unwrap();
            assert_eq!(found.len(), stored);
            let mut watch = maps.watch(&own, revision).await.unwrap();
            // The node has looked for pods to evict by then. In the long form its lease runs out too.
            until_beaten(soak(40, 2400)).await;

            fs::remove_file(disk.join("filler")).unwrap();
            rustix::fs::syncfs(File::open(disk).unwrap()).unwrap();
            bench.api().create(&map("again", 500_000)).await.unwrap();
            while !format!("{:?}", watch.next().await.unwrap().unwrap()).contains("again") {}
            assert_undisturbed(&bench, &steady).await;
            if soak(false, true) {
                // A pod that comes before the node has measured again is refused, so it takes a workload.
                let pod = format!("{{containers: [{{name: a, image: {IMAGE}, command: [sh, -c, {IDLE:?}]}}]}}");
                let spec = format!("{{selector: {{a: b}}, template: {{metadata: {{labels: {{a: b}}}}, spec: {pod}}}}}");
                bench.create::<ReplicationController>(&format!("metadata: {{name: late}}, spec: {spec}")).await;
                let late = bench.api::<ReplicationController>();
                eventually("a new pod runs", async || {
                    late.get("late").await.ok().filter(|it| it.status.ready_replicas == 1)
                })
                .await;
            }
            until_beaten(1).await;
        });
    });
}

#[test]
fn a_server_with_a_stalled_watcher_keeps_no_history() {
    isolated_within(Duration::from_mins(soak(2, 60)), |_| {
        block_on(async {
            let cluster = Cluster::start(SERVER_ONLY);
            let (process, maps) = (process_of(&cluster).to_string(), cluster.client().api("default"));
            let stalled = cluster.client().collection(ConfigMap::RESOURCE, "default");
            let _stalled = stalled.watch(&Selection::all(), Revision(0)).await.unwrap();
            maps.create(&map("busy", 1)).await.unwrap();

            let (before, updates) = (peak_mebibytes(&process), soak(150, 5000));
            for number in 0..updates {
                maps.update(&map("busy", 700_000 + number)).await.unwrap();
            }
            let files = tree(&cluster.data_dir()).values().map(Vec::len).sum::<usize>() >> 20;
            let growth = peak_mebibytes(&process) - before;
            println!("{updates} updates of 700 kB: files of {files} MiB, {growth} MiB more memory");
            assert!(files < 16 && growth < 90);
        });
    });
}

fn peak_mebibytes(process: &str) -> u64 {
    let status = fs::read_to_string(format!("/proc/{process}/status")).expect("a process");
    status.split("VmHWM:").nth(1).and_then(|it| it.split_whitespace().next()?.parse::<u64>().ok()).expect("a size")
        >> 10
}
