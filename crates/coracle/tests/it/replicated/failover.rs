//! A node of a cluster with several servers.

use std::{fs, process::Command};

use coracle_api::coordination::Lease;
use coracle_client::Client;
use coracle_membership::{pin_of, token};
use coracle_testkit::Daemon;

use super::{in_suite, machines};
use crate::cluster::{PROGRAM, eventually};

async fn until_lease_is_renewed(client: &Client) {
    let renewal = async || client.api::<Lease>("kube-node-lease").get("node-1").await.ok()?.spec.renew_time;
    let before = eventually("the node has a lease", renewal).await;
    eventually("it renews its lease", async || renewal().await.filter(|time| *time != before)).await;
}

#[test]
fn a_node_leaves_a_server_that_is_cut_off_and_starts_without_it() {
    in_suite(async |scratch| {
        let mut servers = machines::start(scratch);
        let (first, client) = (servers[0].client().await, servers[1].client().await);
        let pin = pin_of(&servers[0].kubeconfig().authority_pem).unwrap();
        let token = token::create(&first, pin, None, "").await.unwrap();
        let mut join = Command::new(PROGRAM);
        join.args(["join", &format!("https://{}:6443", servers[0].address), "--node-ip=10.201.0.100"]);
        join.env("CORACLE_TOKEN", token.to_string());
        let mut node = Daemon::start(join, &scratch.join("node.log"));
        let known = || fs::read_to_string("/var/lib/coracle/membership/servers").unwrap_or_default().lines().count();
        eventually("it knows every server", async || (known() == machines::COUNT).then_some(())).await;

        machines::partition(&servers, 0, true);
        until_lease_is_renewed(&client).await;
        servers[0].kill();
        node.restart();
        until_lease_is_renewed(&client).await;
    });
}
