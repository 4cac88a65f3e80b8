//! Power cuts, failing disks, wrong clocks and upgrades.

mod clock;
mod disk;
mod failing_disk;
mod power_cuts;
mod upgrades;

use std::{collections::BTreeMap, fs, path::Path, path::PathBuf, process::Command};

use coracle_api::core::{ConfigMap, Pod};
use rustix::process::Pid;

use crate::{cluster::Cluster, node::Bench};

fn map(name: &str, bytes: usize) -> ConfigMap {
    let mut map = ConfigMap { data: [("k".into(), "x".repeat(bytes))].into(), ..ConfigMap::default() };
    map.metadata.name = name.into();
    map
}

/// What each file below `root` holds, by its path from there.
fn tree(root: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let (mut unvisited, mut files) = (vec![PathBuf::new()], BTreeMap::new());
    while let Some(folder) = unvisited.pop() {
        for entry in fs::read_dir(root.join(&folder)).into_iter().flatten().flatten() {
            let (path, kind) = (folder.join(entry.file_name()), entry.file_type().expect("a type"));
            if kind.is_dir() {
                unvisited.push(path);
            } else if kind.is_file() {
                files.insert(path, fs::read(entry.path()).expect("a file"));
            }
        }
    }
    files
}

fn run(command: &mut Command) {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
}

fn process_of(cluster: &Cluster) -> Pid {
    coracle_admin::process::holder(&cluster.data_dir()).expect("a lock").expect("the cluster runs")
}

/// Waits until the pod is ready, and checks that it still has the container that it had `before`.
async fn assert_undisturbed(bench: &Bench, before: &Pod) {
    let is_ready = |pod: &Pod| pod.status.conditions.iter().any(|it| it.r#type == "Ready" && it.status == "True");
    let after = bench.until(&before.metadata.name, "the pod is ready", is_ready).await;
    let [before, after] = [before, &after].map(|pod| &pod.status.container_statuses[0]);
    assert_eq!((&after.container_id, after.restart_count), (&before.container_id, 0));
}
