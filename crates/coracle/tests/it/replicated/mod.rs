//! Servers that share a real etcd, which `cargo xtask interop etcd-servers` runs.

mod failover;
mod faults;
mod history;
mod machines;

use std::{collections::BTreeSet, path::Path, time::Duration};

use coracle_api::{
    Kind,
    core::{ConfigMap, ResourceQuota, Secret, Service},
    json,
};
use coracle_client::{Client, Selection};
use coracle_testkit::Daemon;
use futures_util::future::join_all;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::cluster::{Cluster, SERVER_ONLY, block_on, eventually};

const ETCD: &str = "--etcd=http://127.0.0.1:2379";
const ON_ETCD: &[&str] = &["--without=node,scheduler,controllers", ETCD];

fn in_suite(test: impl AsyncFnOnce(&Path)) {
    if coracle_testkit::in_suite("etcd-servers") {
        coracle_testkit::isolated_within(Duration::from_secs(240), |machine| block_on(test(machine.scratch())));
    }
}

async fn lone_etcd(scratch: &Path) -> Daemon {
    let etcd = Daemon::etcd(&scratch.join("etcd"), "--unsafe-no-fsync --heartbeat-interval=20 --election-timeout=100");
    eventually("etcd serves", async || etcd.output().contains("ready to serve").then_some(())).await;
    etcd
}

fn object<K: Kind>(value: Value) -> K {
    json::from_value(&value).expect("the JSON fits the kind")
}

/// Sends the same object through all servers, many times at once, and returns those that were stored.
async fn race<K: Kind>(clients: &[Client], mut value: Value) -> Vec<K> {
    value["metadata"] = json!({"generateName": "a-"});
    let new = object::<K>(value);
    let create = async |client: &Client| client.api("default").create(&new).await.ok()?.decode().ok();
    join_all(clients.iter().cycle().take(16).map(create)).await.into_iter().flatten().collect()
}

#[test]
fn servers_share_quotas_addresses_and_ports() {
    in_suite(async |scratch| {
        let _etcd = lone_etcd(scratch).await;
        let servers = [Cluster::start(ON_ETCD), Cluster::start(ON_ETCD)];
        let clients = servers.each_ref().map(Cluster::client);
        let quotas = clients[0].api::<ResourceQuota>("default");
        quotas.create(&object(json!({"metadata": {"name": "q"}}))).await.expect("a quota");
        for round in 1..=4 {
            let limit = ("configmaps".to_owned(), (3 * round).to_string().parse().expect("a quantity"));
            quotas.modify_status("q", |quota| quota.status.hard = [limit.clone()].into()).await.expect("a status");
            assert_eq!(race::<ConfigMap>(&clients, json!({})).await.len(), 3);
        }
        let service = |address: &str, port: i32| json!({"spec": {"type": "NodePort", "clusterIP": address, "ports": [{"port": 80, "nodePort": port}]}});
        assert_eq!(race::<Service>(&clients, service("", 30001)).await.len(), 1);
        assert_eq!(race::<Service>(&clients, service("10.96.0.7", 0)).await.len(), 1);
        assert_eq!(race::<Service>(&clients, service("", 0)).await.len(), 16);

        let services = clients[1].api::<Service>("default");
        let all = services.list(&Selection::all()).await.expect("a list");
        assert_eq!(BTreeSet::from_iter(all.iter().map(|it| it.spec.ports[0].node_port)).len(), 19);
        // What one server has given out, the other takes back.
        let first = all.iter().find(|it| it.spec.ports[0].node_port == 30001).expect("the first Service");
        services.delete(&first.metadata.name, Default::default()).await.expect("it exists");
        assert_eq!(race::<Service>(&clients[..1], service("", 30001)).await.len(), 1);
    });
}

#[test]
fn an_embedded_cluster_moves_into_etcd_and_back() {
    in_suite(async |scratch| {
        let (_etcd, file) = (lone_etcd(scratch).await, scratch.join("backup").display().to_string());
        let mut first = Cluster::start(SERVER_ONLY);
        let secret: Secret = object(json!({"metadata": {"name": "s"}, "stringData": {"password": "hunter2"}}));
        let uid = first.client().api("default").create(&secret).await.expect("a Secret").meta().uid().to_owned();
        let (owner, succeeds) =
            (first.kubeconfig(), |output: std::process::Output| assert!(output.status.success(), "{output:?}"));
        let is_served_by = async |server: &Cluster| {
            let client =
                Client::https(&coracle_pki::Kubeconfig { server: server.kubeconfig().server, ..owner.clone() });
            let found = client.expect("a client").api::<Secret>("default").get("s").await.expect("the Secret");
            assert_eq!((&found.metadata.uid, &found.data["password"][..]), (&uid, &b"hunter2"[..]));
        };
        succeeds(first.command(&["backup", &file]));
        first.stop(Signal::TERM);
        succeeds(first.command(&["restore", &file, ETCD]));
        first.restart_with(ON_ETCD);
        let mut second = Cluster::start(ON_ETCD);
        is_served_by(&second).await;

        succeeds(second.command(&["backup", &file]));
        first.stop(Signal::TERM);
        assert!(!first.command(&["restore", &file, ETCD]).status.success());
        succeeds(first.command(&["restore", &file, ETCD, "--force"]));
        assert_eq!(second.wait().code(), Some(1), "a server of the replaced cluster stops");
        succeeds(first.command(&["restore", &file, "--force"]));
        first.restart_with(SERVER_ONLY);
        is_served_by(&first).await;
    });
}
