//! What happens to a cluster over time: backups, a new address.

use std::{fs, net::Ipv4Addr, os::unix::fs::MetadataExt, process::Command};

use coracle_api::core::{ConfigMap, Endpoints};
use coracle_client::{Client, Selection};
use coracle_pki::Kubeconfig;
use coracle_testkit::Machine;
use futures_util::StreamExt;
use rustix::process::Signal;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::cluster::{Cluster, PROGRAM, SERVER_ONLY, eventually, ip, privileged, unprivileged};

fn map(name: &str, bytes: usize) -> ConfigMap {
    let mut map = ConfigMap { data: [("k".into(), "x".repeat(bytes))].into(), ..ConfigMap::default() };
    map.metadata.name = name.into();
    map
}

fn refusal(cluster: &Cluster, arguments: &[&str]) -> String {
    let output = cluster.command(arguments);
    assert!(!output.status.success(), "{output:?}");
    String::from_utf8_lossy(&output.stderr).into()
}

#[test]
fn a_backup_of_a_running_cluster_is_restored_only_when_asked() {
    unprivileged(async {
        let mut cluster = Cluster::start(SERVER_ONLY);
        let file = &cluster.data_dir().with_file_name("nightly backup").display().to_string();
        let (owner, maps) = (cluster.kubeconfig(), cluster.client().api::<ConfigMap>("default"));
        maps.create(&map("before", 1)).await.unwrap();
        assert!(cluster.command(&["backup", file]).status.success());
        let seen = maps.create(&map("after", 1)).await.unwrap().revision();

        assert!(refusal(&cluster, &["restore", "--force", file]).contains("is running"));
        cluster.stop(Signal::KILL);
        assert!(cluster.command(&["backup", &format!("{file} 2")]).status.success());
        assert!(refusal(&cluster, &["restore", file]).contains("--force"));
        assert!(refusal(&cluster, &["restore", "--force", "/etc/hostname"]).contains("/etc/hostname"));
        fs::remove_dir_all(cluster.data_dir()).unwrap();
        assert!(refusal(&cluster, &["backup", file]).contains("no cluster"));
        assert!(cluster.command(&["restore", file]).status.success());

        cluster.restart();
        let client = Client::https(&Kubeconfig { server: cluster.kubeconfig().server, ..owner }).unwrap();
        let maps = client.collection(<ConfigMap as coracle_api::Kind>::RESOURCE, "default");
        let (found, _) = maps.list(&Selection::all()).await.unwrap();
        assert_eq!(Vec::from_iter(found.iter().map(|it| it.name())), ["before"]);
        let resumed = async { maps.watch(&Selection::all(), seen).await?.next().await.unwrap() };
        assert!(resumed.await.unwrap_err().is_expired());
    });
}

#[test]
fn the_owners_uid_alone_gets_no_backup() {
    unprivileged(async {
        let cluster = Cluster::start(SERVER_ONLY);
        let folder = fs::metadata(cluster.data_dir()).unwrap();
        for shown in [&[][..], &[b'A'; 200]] {
            let socket = format!("\0coracle/backup/{}/{}", folder.dev(), folder.ino());
            let (mut stream, mut received) = (tokio::net::UnixStream::connect(socket).await.unwrap(), Vec::new());
            stream.write_all(shown).await.unwrap();
            _ = stream.shutdown().await;
            _ = stream.read_to_end(&mut received).await;
            assert_eq!(received.len(), 0);
        }
    });
}

/// Waits until a client that checks the certificate for `host` finds `address` as the API's endpoint.
async fn until_served_at(cluster: &Cluster, host: Ipv4Addr, address: Ipv4Addr) {
    eventually("the endpoint", async || {
        let own = cluster.kubeconfig();
        let client = Client::https(&Kubeconfig { server: own.server.replace("127.0.0.1", &host.to_string()), ..own });
        let subsets = client.ok()?.api::<Endpoints>("default").get("kubernetes").await.ok()?.subsets;
        (subsets.first()?.addresses.first()?.ip == address.to_string()).then_some(())
    })
    .await;
}

#[test]
fn it_starts_without_a_network_and_follows_the_address() {
    privileged(async {
        ip("address flush dev uplink");
        let cluster = Cluster::start(&["--without=node,scheduler,controllers", "--tls-san=api.example.com,127.0.0.7"]);
        let (first, second) = (Machine::ADDRESS, Ipv4Addr::new(10, 202, 0, 9));
        ip(&format!("address add {first}/24 dev uplink"));
        until_served_at(&cluster, first, first).await;
        ip(&format!("address add {second}/24 dev uplink"));
        ip(&format!("address delete {first}/24 dev uplink"));
        until_served_at(&cluster, second, second).await;
        until_served_at(&cluster, Ipv4Addr::new(127, 0, 0, 7), second).await;
    });
}

#[test]
fn wrong_etcd_flags_are_explained() {
    unprivileged(async {
        let cases = [
            ("--etcd=127.0.0.1:2379", "is not a URL like"),
            ("--etcd-cafile=ca.pem", "need --etcd"),
            ("--etcd=https://127.0.0.1:1 --etcd-certfile=a", "given together"),
            ("--etcd=https://127.0.0.1:1 --etcd-cafile=/missing.pem", "cannot read /missing.pem"),
            ("--etcd=http://127.0.0.1:1 --etcd-cafile=ca.pem", "must begin with https://"),
        ];
        for (flags, expected) in cases {
            let (folder, mut command) = (tempfile::tempdir().unwrap(), Command::new(PROGRAM));
            command.args(["up", "--port=0", "--without=node", "--data-dir"]).arg(folder.path()).args(flags.split(' '));
            let complaint = String::from_utf8(command.output().unwrap().stderr).unwrap();
            assert!(complaint.contains(expected), "{flags}: {complaint}");
        }
    });
}
