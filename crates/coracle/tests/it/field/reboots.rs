//! A machine that loses all but its disks, again and again.

use std::{
    collections::BTreeSet,
    fs,
    io::ErrorKind,
    net::{IpAddr, TcpStream},
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use coracle_api::{
    core::{ConfigMap, Event, Pod},
    meta::DeleteOptions,
    networking::NetworkPolicy,
};
use coracle_client::Selection;
use coracle_rules::is_pod_ready;
use coracle_testkit::{Boot, Daemon, isolated_within, soak};
use rand::RngExt;
use tokio::time::sleep;

use super::*;
use crate::{
    cluster::{PROGRAM, block_on, eventually, privileged},
    node::IDLE,
};

/// It has room for five pods, and five run.
const TINY_RANGE: &str = "--pod-cidr=10.244.0.0/29";
const CNI_NETWORK: &str = r#"{"cniVersion": "1.0.0", "name": "pods", "plugins": [
    {"type": "ptp", "capabilities": {"ipRanges": true}, "ipam": {"type": "host-local"}}]}"#;

/// Each run adds the file `FROM` to the file `/data/runs`, and notes all that is in there and its own address.
fn script(from: &str) -> String {
    format!("cat {from} >>/data/runs; cat /data/runs >/notes/$HOSTNAME; cat /etc/hosts >/notes/$HOSTNAME.hosts; {IDLE}")
}

fn plain_spec() -> String {
    let main = container("main", &script("/etc/hostname"), "{name: data, mountPath: /data}", "");
    pod_spec(&main, "{name: data, emptyDir: {}}", "")
}

async fn create_workloads(bench: &Bench) {
    let job = pod_spec(&container("main", "echo ran >>/notes/job", "", ""), "", "restartPolicy: Never");
    create_pod(bench, "job", &job).await;
    bench.until_phase("job", "Succeeded").await;
    bench.create::<ConfigMap>("metadata: {name: word}, data: {word: \"keeper\\n\"}").await;
    let mounts =
        "{name: data, mountPath: /data, subPath: sub}, {name: word, mountPath: /word}, {name: m, mountPath: /m}";
    let volumes =
        "{name: data, emptyDir: {}}, {name: word, configMap: {name: word}}, {name: m, emptyDir: {medium: Memory}}";
    let init = format!("initContainers: [{}]", container("init", "cat /word/word >/m/word", mounts, ""));
    create_pod(bench, "keeper", &pod_spec(&container("main", &script("/m/word"), mounts, ""), volumes, &init)).await;
    create_deployment(bench, "web", &plain_spec(), 2).await;
    create_database(bench, &script("/etc/hostname"), "").await;
    create_pod(bench, "passing", &plain_spec()).await;
}

/// Gives the number of runs that each pod finds in its volume, which must be above that in `before`.
async fn all_run(bench: &Bench, before: &BTreeMap<String, usize>) -> Result<BTreeMap<String, usize>> {
    let (mut runs, mut addresses) = (BTreeMap::new(), BTreeSet::new());
    for pod in pods(bench).await.into_iter().filter(|pod| pod.metadata.name != "job") {
        let (name, address) = (&pod.metadata.name, &pod.status.pod_ip);
        let (found, least) = (notes(name), before.get(&pod.metadata.uid).unwrap_or(&0));
        ensure!(is_pod_ready(&pod), "{name} is not ready: {:#?}", pod.status);
        ensure!(found.len() > *least && found.iter().all(|line| line == name), "{name} finds {found:?}");
        let own_line = format!("{address}\t{name}");
        ensure!(notes(&format!("{name}.hosts")).iter().any(|it| it.starts_with(&own_line)), "{name} is not {address}");
        let knock = TcpStream::connect_timeout(&(address.parse::<IpAddr>()?, 80).into(), Duration::from_secs(5));
        ensure!(knock.is_err_and(|it| it.kind() == ErrorKind::ConnectionRefused), "{name} is out of reach");
        addresses.insert(address.clone());
        runs.insert(pod.metadata.uid, found.len());
    }
    ensure!(addresses.len() == 5, "the pods have the addresses {addresses:?}");
    ensure!(processes_of(&["sleep"]).len() == 5, "not every script has come to rest");
    Ok(runs)
}

async fn reboot_repeatedly(flags: &[&str], rounds: u32) {
    let (boot, mut random) = (Boot::record(), seeded());
    let mut bench = start(flags);
    let reboot = |bench: &mut Bench| {
        boot.reboot();
        bench.cluster.wait();
        _ = fs::remove_dir_all(NOTES);
        bench.restart(flags);
    };
    create_workloads(&bench).await;
    let mut runs = settled(async || all_run(&bench, &BTreeMap::new()).await).await;
    let mut first_census = None;
    for round in 1..=rounds {
        // The node has no time to clear this one away.
        let at_once = DeleteOptions { grace_period_seconds: Some(0), ..Default::default() };
        bench.api::<Pod>().delete("passing", at_once).await.expect("the pod exists");
        if round % 2 == 0 {
            reboot(&mut bench);
            // The next comes while the pods start.
            sleep(Duration::from_millis(random.random_range(0..400))).await;
        }
        let began = Instant::now();
        reboot(&mut bench);
        create_pod(&bench, "passing", &plain_spec()).await;
        runs = settled(async || all_run(&bench, &runs).await).await;
        println!("round {round} of {rounds}: the pods were back after {:.1?}", began.elapsed());
        assert_eq!(notes("job"), [""; 0], "a pod that had ended ran again");
        // A start that was cut short keeps a sandbox more, for the log of an init container's previous run.
        if round % 2 == 1 {
            first_census.get_or_insert_with(|| Census::take(&bench)).until_nothing_is_added(&bench).await;
        }
    }
    let events = bench.api::<Event>().list(&Selection::all().field("type", "Warning")).await.expect("events");
    // The new one may have to wait for the address of the one that was deleted.
    let is_delay = |it: &&Event| it.source.component == "kubelet" && it.involved_object.name != "passing";
    assert_eq!(Vec::from_iter(events.iter().filter(is_delay).map(|it| &it.message)), [""; 0]);
}

fn on_machine(test: impl Future<Output = ()>) {
    isolated_within(Duration::from_mins(soak(4, 30)), |_| block_on(test));
}

#[test]
fn pods_return_with_their_volumes_and_nothing_leaks_even_in_a_full_range() {
    on_machine(reboot_repeatedly(&[TINY_RANGE], soak(3, 25)));
}

#[test]
fn the_same_holds_for_the_addresses_of_cni_plugins() {
    on_machine(async {
        fs::create_dir("/var/lib/net.d").unwrap();
        fs::write("/var/lib/net.d/pods.conflist", CNI_NETWORK).unwrap();
        reboot_repeatedly(&[TINY_RANGE, "--cni", "--cni-conf-dir=/var/lib/net.d"], soak(1, 25)).await;
    });
}

#[test]
fn a_machine_that_has_joined_runs_its_static_pods_while_no_server_answers() {
    privileged(async {
        const SERVER: &[&str] = &["--without=node", "--port=6443"];
        let (boot, mut bench) = (Boot::record(), Bench::on(Cluster::start(SERVER)));
        let spec = |name: &str, more| {
            pod_spec(&container("main", &format!("echo ran >>/notes/{name}; {IDLE}"), "", ""), "", more)
        };
        fs::create_dir("/var/lib/manifests").unwrap();
        for (name, more) in [("host", "hostNetwork: true"), ("own", "")] {
            let pod = format!("{{apiVersion: v1, kind: Pod, metadata: {{name: {name}}}, spec: {}}}", spec(name, more));
            fs::write(format!("/var/lib/manifests/{name}.yaml"), pod).unwrap();
        }
        assert_says(Command::new(PROGRAM).args(["image", "import", &image_archive()]).output().unwrap(), true, IMAGE);
        let invitation = String::from_utf8(bench.cluster.command(&["token", "create"]).stdout).unwrap();
        let mut join = Command::new(PROGRAM);
        join.args(invitation.split_whitespace().skip(1)).arg("--pod-manifest-path=/var/lib/manifests");
        let mut node = Daemon::start(join, Path::new("/var/log/join.log"));
        create_pod(&bench, "bound", &spec("bound", "")).await;
        let runs = || ["host", "own", "bound"].map(|name| notes(name).len());
        let until_runs =
            async |wanted| settled(async || (runs() == wanted).then_some(()).ok_or(format!("{:?}", runs()))).await;
        until_runs([1, 1, 1]).await;

        boot.reboot();
        bench.cluster.wait();
        node.restart();
        until_runs([2, 2, 1]).await;
        bench.restart(SERVER);
        for name in ["host-node-1", "own-node-1", "bound"] {
            let is_back = |pod: &Pod| pod.status.container_statuses.iter().any(|it| it.ready && it.restart_count == 1);
            bench.until(name, "the API shows its second run", is_back).await;
        }
        until_runs([2, 2, 2]).await;

        bench.create::<NetworkPolicy>("metadata: {name: closed}, spec: {podSelector: {}}").await;
        let known = || fs::read_to_string("/var/lib/coracle/runtime/last-known.json").unwrap();
        eventually("the node knows", async || known().contains(r#""has_no_policies":false"#).then_some(())).await;
        boot.reboot();
        bench.cluster.wait();
        // As if the settings changed while it is away.
        fs::write("/var/lib/coracle/membership/settings.json", "{cluster-domain: old.test}").unwrap();
        node.restart();
        eventually("the pod that no policy concerns runs", async || (runs()[0] == 3).then_some(())).await;
        sleep(Duration::from_millis(500)).await;
        assert_eq!(runs(), [3, 2, 2], "a pod runs outside its policy");
        bench.restart(SERVER);
        eventually("it follows", async || node.output().contains("settings have changed").then_some(())).await;
        until_runs([3, 3, 3]).await;
    });
}
