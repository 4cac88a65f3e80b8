//! What happens to machines in the field: reboots, crashes, shutdowns and read-only roots.
//!
//! Containers tell what they have done in files of [`NOTES`], which outlive them and need no server.

mod kills;
mod read_only;
mod reboots;
mod shutdown;

use std::{collections::BTreeMap, fmt::Display, fs, path::Path, time::Duration};

use coracle_api::{
    apps::{Deployment, StatefulSet},
    core::Pod,
};
use coracle_client::Selection;
use coracle_testkit::{RootFs, soak, started_processes};
use rand::{SeedableRng, rngs::StdRng};
use rustix::process::Pid;
use tokio::time::{Instant, sleep};

use crate::{
    cluster::Cluster,
    command_line::assert_says,
    density::inventory,
    node::{Bench, IMAGE},
};

/// Containers have it at `/notes`.
const NOTES: &str = "/var/log/notes";
const SMALL_CLAIM: &str = "accessModes: [ReadWriteOnce], resources: {requests: {storage: 16Mi}}";

fn start(flags: &[&str]) -> Bench {
    let cluster = Cluster::start(flags);
    assert_says(cluster.command(&["image", "import", &image_archive()]), true, IMAGE);
    Bench::on(cluster)
}

/// Of [`IMAGE`].
fn image_archive() -> String {
    let archive = std::env::temp_dir().join("image.tar");
    RootFs::with_programs(&["sh", "sleep", "cat", "flock", "getent"]).write_archive(&archive, IMAGE, &["sh"]);
    archive.display().to_string()
}

/// `CORACLE_SEED` chooses another run.
fn seeded() -> StdRng {
    let seed = std::env::var("CORACLE_SEED").map_or(1, |seed| seed.parse().expect("a number"));
    println!("the seed is {seed}");
    StdRng::seed_from_u64(seed)
}

/// `mounts` go beside that of the notes, and `more` are further fields.
fn container(name: &str, script: &str, mounts: &str, more: &str) -> String {
    let mounts = format!("[{{name: notes, mountPath: /notes}}, {mounts}]");
    format!("{{name: {name}, image: {IMAGE}, command: [sh, -c, {script:?}], volumeMounts: {mounts}, {more}}}")
}

fn pod_spec(containers: &str, volumes: &str, more: &str) -> String {
    let notes = format!("{{name: notes, hostPath: {{path: {NOTES}, type: DirectoryOrCreate}}}}");
    format!("{{containers: [{containers}], volumes: [{notes}, {volumes}], {more}}}")
}

/// The fields of a workload whose pods have the label `app: NAME`.
fn workload(name: &str, pod_spec: &str, more: &str) -> String {
    let template = format!("{{metadata: {{labels: {{app: {name}}}}}, spec: {pod_spec}}}");
    format!(
        "metadata: {{name: {name}}}, spec: {{selector: {{matchLabels: {{app: {name}}}}}, template: {template}, {more}}}"
    )
}

async fn create_pod(bench: &Bench, name: &str, spec: &str) {
    bench.create::<Pod>(&format!("metadata: {{name: {name}}}, spec: {spec}")).await;
}

async fn create_deployment(bench: &Bench, name: &str, spec: &str, replicas: u32) {
    bench.create::<Deployment>(&workload(name, spec, &format!("replicas: {replicas}"))).await;
}

/// The StatefulSet `db`, whose one pod has a claim of the built-in class at `/data`.
async fn create_database(bench: &Bench, script: &str, more: &str) {
    let spec = pod_spec(&container("main", script, "{name: data, mountPath: /data}", ""), "", more);
    let claims = format!("volumeClaimTemplates: [{{metadata: {{name: data}}, spec: {{{SMALL_CLAIM}}}}}]");
    bench.create::<StatefulSet>(&workload("db", &spec, &claims)).await;
}

async fn pods(bench: &Bench) -> Vec<Pod> {
    bench.api().list(&Selection::all()).await.expect("the server answers")
}

fn processes_of(programs: &[&str]) -> Vec<Pid> {
    let command = |pid: &Pid| fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    let runs = |pid: &Pid| command(pid).split('\0').next().is_some_and(|program| programs.contains(&program));
    started_processes().into_iter().filter(runs).collect()
}

fn notes(file: &str) -> Vec<String> {
    fs::read_to_string(Path::new(NOTES).join(file)).unwrap_or_default().lines().map(String::from).collect()
}

/// Tries until `check` has no complaint, and fails with its last one. A Job may be backing off for minutes.
async fn settled<T, E: Display>(mut check: impl AsyncFnMut() -> Result<T, E>) -> T {
    let deadline = Instant::now() + Duration::from_secs(soak(100, 420));
    loop {
        match check().await {
            Ok(found) => return found,
            Err(complaint) => assert!(Instant::now() < deadline, "it does not settle: {complaint}"),
        }
        sleep(Duration::from_millis(soak(100, 500))).await;
    }
}

/// The mounts, cgroups, links, routes, files and processes that there are, by what they are apart from their ids.
struct Census(BTreeMap<String, Vec<String>>);

impl Census {
    fn take(bench: &Bench) -> Self {
        let mut sorts = BTreeMap::<_, Vec<_>>::new();
        for item in inventory(&bench.cluster.data_dir()).into_iter().filter(|item| !item.starts_with(NOTES)) {
            // The name of a token's volume ends in random letters.
            let known = item.split_once("kube-api-access").map_or(&*item, |(before, _)| before);
            sorts.entry(known.replace(|letter: char| letter.is_ascii_hexdigit(), "")).or_default().push(item);
        }
        Self(sorts)
    }

    async fn until_nothing_is_added(&self, bench: &Bench) {
        settled(async || {
            let mut grown = Self::take(bench).0;
            grown.retain(|sort, items| items.len() > self.0.get(sort).map_or(0, Vec::len));
            grown.is_empty().then_some(()).ok_or_else(|| format!("there are more of these now: {:#?}", grown.values()))
        })
        .await;
    }
}
