//! Joining, staying and leaving.

use std::{fs, os::unix::net::UnixDatagram, path::Path};

use coracle_api::core::{Node, Pod};
use coracle_client::Client;
use coracle_pki::{Keys, Kubeconfig, NodeKey, SigningRequest, Terms, Usage};
use coracle_testkit::{Daemon, OtherMachine};

use super::site::{Site, coracle, in_suite, plug_in, run};
use crate::{cluster::eventually, command_line::assert_says};

#[test]
fn a_machine_is_refused_without_the_right_token_or_with_anothers_name() {
    in_suite(async {
        let site = Site::start(&[]);
        let (invitation, [member, newcomer]) = (site.invitation(), [2, 3].map(plug_in));
        let _node = site.join(&member, &invitation).await;
        let (unpinned, _) = invitation.rsplit_once(':').unwrap();
        for (arguments, refusal) in [
            ("join".into(), "has not joined yet"),
            (unpinned.into(), "pins the cluster"),
            (format!("{unpinned}:{}", "0".repeat(64)), "is not the cluster's"),
            (format!("{invitation} --node-name=node-1"), "Another machine is the node"),
            (format!("{invitation} --node-name=node-2"), "Another machine is the node"),
        ] {
            assert_says(run(&newcomer, &arguments), false, refusal);
        }
        let token = invitation.rsplit(' ').next().unwrap();
        assert_says(site.bench.cluster.command(&["token", "list"]), true, &token[..6]);
        assert_says(site.bench.cluster.command(&["token", "delete", token]), true, "Deleted");
        assert_says(run(&newcomer, &invitation), false, "expired or was deleted");
    });
}

/// Gives the machine a certificate that expired long ago, and returns a client that shows it.
fn lapse(site: &Site, machine: &OtherMachine) -> Client {
    let folder = machine.folder.join("lib/coracle/membership");
    let key = NodeKey::open(&folder.join("node.key")).expect("its key");
    let request = key.request(&format!("system:node:{}", machine.name), "system:nodes", &[]).expect("a request");
    let terms = Terms { usages: vec![Usage::DigitalSignature, Usage::ClientAuth], validity: 0..=1000 };
    let authority = Keys::open(&site.bench.cluster.data_dir().join("keys")).expect("the keys").authority;
    let expired = SigningRequest::parse(request.as_bytes()).and_then(|it| authority.sign(&it, &terms));
    let expired = expired.expect("a certificate");
    fs::write(folder.join("node.crt"), &expired).expect("its folder");
    let kubeconfig = Kubeconfig { credential: Some(key.credential(expired)), ..site.bench.cluster.kubeconfig() };
    Client::https(&kubeconfig).expect("a client")
}

#[test]
fn after_a_long_stop_a_node_renews_its_certificate_unless_it_was_deleted() {
    in_suite(async {
        let (site, machine) = (Site::start(&[]), plug_in(2));
        let node = site.join(&machine, &site.invitation()).await;
        let (before, _) = site.pod("kept", "node-2").await;
        drop(node);
        assert_eq!(lapse(&site, &machine).api::<Node>("").get("node-2").await.unwrap_err().code(), 401);

        let (mut join, notices) = (coracle(&machine, "join"), machine.folder.join("notify"));
        let systemd = UnixDatagram::bind(&notices).unwrap();
        systemd.set_nonblocking(true).unwrap();
        join.env("NOTIFY_SOCKET", notices);
        let (node, mut notice) = (Daemon::start(join, &machine.folder.join("again.log")), [0; 7]);
        eventually("it tells systemd", async || systemd.recv(&mut notice).ok()).await;
        assert_eq!(&notice, b"READY=1");
        site.bench.until_logged("kept", "on node-2").await;
        let after = site.bench.api::<Pod>().get("kept").await.unwrap();
        assert_eq!(after.status.container_statuses, before.status.container_statuses);

        drop(node);
        site.bench.api::<Node>().delete("node-2", Default::default()).await.unwrap();
        lapse(&site, &machine);
        assert_says(run(&machine, "join"), false, "no longer knows this machine");
    });
}

fn files_under(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.flat_map(|it| files_under(&it.path()).into_iter().chain([it.file_name().display().to_string()])).collect()
}

#[test]
fn reset_removes_all_and_only_what_coracle_made() {
    in_suite(async {
        let (site, machine) = (Site::start(&[]), plug_in(2));
        let state = || {
            let script = "nft list ruleset; ip link; ip route; cat /proc/mounts; find /sys/fs/cgroup -type d | sort";
            String::from_utf8(machine.command("sh").args(["-ec", script]).output().unwrap().stdout).unwrap()
        };
        assert_says(run(&machine, "doctor"), true, "ok      ports");
        eventually("its link is up", async || state().contains("state UP").then_some(())).await;
        let before = state();
        let _node = site.join(&machine, &site.invitation()).await;
        site.pod("doomed", "node-2").await;
        fs::write(machine.folder.join("lib/coracle/notes"), "mine").unwrap();
        assert_says(run(&machine, "doctor --data-dir=/tmp/other"), false, "port 10250");
        assert_says(run(&machine, "up"), false, "has joined a cluster");

        assert_says(run(&machine, "reset"), false, "pass --yes");
        assert_says(run(&machine, "reset --yes"), true, "is removed");
        assert_says(run(&machine, "reset --yes"), true, "no cluster");
        assert_eq!(state(), before);
        assert_eq!(["lib", "log"].map(|it| files_under(&machine.folder.join(it)).join(" ")), ["notes coracle", ""]);

        site.bench.api::<Node>().delete("node-2", Default::default()).await.unwrap();
        site.join(&machine, &site.invitation()).await;
    });
}
