//! Pods with no limits under the default settings, on a small machine whose cap keeps the host safe.

use std::{env, ffi::CStr, fs, path::Path, time::Instant};

use coracle_api::{
    apps::ReplicaSet,
    core::{Event, Node, Pod},
};
use coracle_client::Selection;
use coracle_testkit::{Cap, Machine, isolated_under};
use rustix::mount::{MountFlags, mount, mount_bind};

use crate::{
    cluster::{block_on, eventually},
    node::{Bench, IDLE, IMAGE},
};

const CAP: Cap = Cap { pids: 800, memory_bytes: 768 << 20 };
const MOUNT: &str = "volumeMounts: [{name: v, mountPath: /v}]";

fn make_small_disk(at: &Path, size: &CStr) {
    mount("small", at, "tmpfs", MountFlags::empty(), size).expect("a small file system");
}

/// Has `misbehave` happen beside a pod that must not notice. Afterwards the cluster must start another.
fn beside_a_bystander(misbehave: impl AsyncFnOnce(&Bench)) {
    isolated_under(CAP, |_| {
        // As on most machines, the volumes are on the store's disk.
        let volumes = env::temp_dir().join("volumes");
        make_small_disk(&env::temp_dir(), c"size=96m");
        make_small_disk("/var/log".as_ref(), c"size=96m");
        fs::create_dir(&volumes).and_then(|()| fs::create_dir_all("/var/lib/kubelet")).expect("two folders");
        mount_bind(volumes, "/var/lib/kubelet").expect("a bind mount");
        block_on(async {
            let bench = Bench::start();
            bench.run("bystander", IDLE, "", "").await;
            let before = bench.until_phase("bystander", "Running").await.status.container_statuses;
            misbehave(&bench).await;
            bench.run("newcomer", &format!("sleep 0 && echo forked; {IDLE}"), "", "").await;
            bench.until_logged("newcomer", "forked").await;
            assert_eq!(bench.until_phase("bystander", "Running").await.status.container_statuses, before);
        });
    });
}

/// From a file of a cgroup, as the first or the second version of the hierarchy names it.
fn control(paths: [String; 2]) -> u64 {
    let text = paths.iter().find_map(|path| fs::read_to_string(Path::new("/sys/fs/cgroup").join(path)).ok());
    text.and_then(|text| text.trim().parse().ok()).expect("a number")
}

#[test]
fn a_pod_that_forks_without_end_is_stopped_at_a_quarter_of_the_machine() {
    beside_a_bystander(async |bench| {
        let script = "sh -c 'while :; do sleep 99 & done'; echo refused; exec sleep 99";
        bench.run("forker", script, "", "").await;
        bench.until_logged("forker", "refused").await;
        let uid = bench.until_phase("forker", "Running").await.metadata.uid;
        let read = |file: &str| control([format!("pids/kubepods/{file}"), format!("kubepods/{file}")]);
        // The shell that was refused has ended.
        assert_eq!(read(&format!("besteffort/pod{uid}/pids.current")), CAP.pids / 4 - 1);
        let all = ["pids/kubepods/pids.max", "kubepods/pids.max"].map(|it| Path::new("/sys/fs/cgroup").join(it));
        let is_limited = || all.iter().any(|file| fs::read_to_string(file).is_ok_and(|limit| limit == "700\n"));
        eventually("all pods together leave an eighth", async || is_limited().then_some(())).await;
    });
}

#[test]
fn a_pod_that_floods_its_log_is_slowed_down_and_keeps_only_the_last_files() {
    beside_a_bystander(async |bench| {
        let began = Instant::now();
        // 80 lines of a mebibyte, of which the first 64 pass at once and the rest at 8 a second.
        let line = "x=x; while [ ${#x} -lt 1000000 ]; do x=$x$x; done";
        let script = format!("{line}; n=0; while [ $n -lt 80 ]; do echo $x; n=$((n+1)); done; echo last");
        bench.run("flooder", &script, "", "restartPolicy: Never").await;
        let uid = bench.until_phase("flooder", "Succeeded").await.metadata.uid;
        assert!(began.elapsed().as_secs_f64() > 1.9, "{:?}", began.elapsed());
        let folder = format!("/var/log/pods/default_flooder_{uid}/main");
        let sizes = Vec::from_iter(fs::read_dir(&folder).unwrap().map(|file| file.unwrap().metadata().unwrap().len()));
        assert!(sizes.len() == 5 && sizes.iter().all(|size| *size <= 10 << 20), "{sizes:?}");
        assert!(fs::read_to_string(format!("{folder}/0.log")).unwrap().ends_with(" F last\n"));
    });
}

#[test]
fn a_pod_that_fills_a_volume_in_memory_is_refused_before_the_kernel_must_kill() {
    beside_a_bystander(async |bench| {
        let script = format!("cat /dev/zero >/v/file; stat -c 'kept %s' /v/file; {IDLE}");
        bench.run("hoarder", &script, MOUNT, "volumes: [{name: v, emptyDir: {medium: Memory}}]").await;
        let log = bench.until_logged("hoarder", "kept").await;
        let kept: u64 = log.lines().find_map(|line| line.strip_prefix("kept ")?.parse().ok()).unwrap();
        assert!((CAP.memory_bytes / 8..CAP.memory_bytes / 2).contains(&kept), "{log}");
        let node = bench.api::<Node>().get(Machine::HOST_NAME).await.unwrap();
        assert_eq!(node.status.capacity["memory"].to_string(), "768Mi");
    });
}

#[test]
fn a_workload_that_fills_the_stores_disk_is_evicted_and_only_its_own_pods_have_to_wait() {
    beside_a_bystander(async |bench| {
        let container =
            format!("{{name: a, image: {IMAGE}, command: [sh, -c, \"cat /dev/zero >/v/file; {IDLE}\"], {MOUNT}}}");
        let spec = format!("{{containers: [{container}], volumes: [{{name: v, emptyDir: {{}}}}]}}");
        let template = format!("{{metadata: {{labels: {{app: a}}}}, spec: {spec}}}");
        let spec = format!("{{selector: {{matchLabels: {{app: a}}}}, template: {template}}}");
        bench.create::<ReplicaSet>(&format!("metadata: {{name: greedy}}, spec: {spec}")).await;

        let waits = Selection::all().field("reason", "EvictionBackOff");
        let wait =
            eventually("its successor waits", async || bench.api::<Event>().list(&waits).await.ok()?.pop()).await;
        let mut pods = bench.api::<Pod>().list(&Selection::all()).await.unwrap();
        pods.retain(|pod| pod.metadata.name.starts_with("greedy"));
        pods.sort_by_key(|pod| pod.status.phase.clone());
        let [evicted, successor] = &pods[..] else { panic!("{pods:?}") };
        assert_eq!([&evicted.status.reason, &successor.status.phase], ["Evicted", "Pending"]);
        let cause = format!("{} of the same owner used up the node's ephemeral-storage", evicted.metadata.name);
        assert!(wait.message.contains(&cause), "{}", wait.message);
    });
}
