//! Clients that keep too much open, and a process that has run out of descriptors.

use std::{
    fs,
    net::{Ipv4Addr, TcpListener},
};

use coracle_api::{Kind, core::ConfigMap};
use coracle_client::Selection;
use coracle_testkit::soak;
use futures_util::future::{join_all, select_all};
use http::Request;
use k8s_openapi::api::core::v1::Pod;
use kube::api::AttachParams;
use rustix::process::{Resource, Rlimit, prlimit};
use serde_json::Value;
use tokio::{
    io::AsyncReadExt,
    net::{TcpSocket, TcpStream, UnixStream},
};

use crate::{
    cluster::{Cluster, SERVER_ONLY, allow_descriptors, eventually, privileged},
    node::{Bench, IDLE},
    outside::Api,
};

const NODE_PORT: u16 = 10250;

fn api_port(cluster: &Cluster) -> u16 {
    cluster.kubeconfig().server.rsplit(':').next().and_then(|port| port.parse().ok()).expect("a port")
}

async fn connect_as_stranger(port: u16) -> TcpStream {
    let socket = TcpSocket::new_v4().expect("a socket");
    socket.bind((Ipv4Addr::new(127, 0, 0, 2), 0).into()).expect("another address of the loopback");
    socket.connect((Ipv4Addr::LOCALHOST, port).into()).await.expect("a connection")
}

#[test]
fn one_address_gets_half_of_the_connections_and_one_user_half_of_the_streams() {
    privileged(async {
        allow_descriptors(512);
        let bench = Bench::start();
        bench.run("web", &format!("echo up; {IDLE}"), "", "").await;
        bench.until_logged("web", "up").await;

        let mut crowd = Vec::new();
        for (port, allowed) in [(api_port(&bench.cluster), 512 / 8), (NODE_PORT, 512 / 32)] {
            for _ in 0..allowed + 20 {
                crowd.push(connect_as_stranger(port).await);
            }
            assert_eq!(crowd.last_mut().unwrap().read(&mut [0]).await.unwrap(), 0);
            // The test's own connections have taken a few places.
            let kept = crowd.iter().rev().take(allowed + 20).filter(|it| it.try_read(&mut [0]).is_err()).count();
            assert!((allowed - 3..=allowed).contains(&kept), "{kept} at {port}");
        }

        let (client, api) = (bench.cluster.kube().await, Api::of(&bench.cluster).await);
        let pods = kube::Api::<Pod>::default_namespaced(client.clone());
        let follow = || Request::get("/api/v1/namespaces/default/pods/web/log?follow=true").body(Vec::new().into());
        let logs = join_all([0; 2].map(|_| client.send(follow().unwrap()))).await;
        assert!(logs.iter().all(|log| log.as_ref().unwrap().status() == 200));
        let with_input = AttachParams::default().stdin(true);
        let mut commands = Vec::new();
        for _ in 0..2 {
            commands.push(pods.exec("web", ["cat"], &with_input).await.unwrap());
        }
        api.refused("GET ~/pods/web/log", Value::Null, 429, "has 4 open streams and proxied requests").await;
        let other = [("impersonate-user", "other"), ("impersonate-group", "system:masters")];
        assert_eq!(api.ask_with("GET ~/pods/web/log", &other, Value::Null).await.body, "up\n");
        commands.pop().unwrap().abort();
        bench.until_logged("web", "up").await;
    });
}

#[test]
fn one_pod_gets_half_of_the_forwarded_connections() {
    const ALLOWED: usize = 512 / 32;
    privileged(async {
        allow_descriptors(512);
        let bench = Bench::start();
        bench.run("web", IDLE, "", "hostNetwork: true").await;
        bench.until_phase("web", "Running").await;
        let listeners = [(); ALLOWED + 1].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let ports = listeners.each_ref().map(|listener| listener.local_addr().unwrap().port());

        let pods = kube::Api::<Pod>::default_namespaced(bench.cluster.kube().await);
        let mut forwarder = pods.portforward("web", &ports).await.unwrap();
        let (refusal, ..) = select_all(ports.map(|port| Box::pin(forwarder.take_error(port).unwrap()))).await;
        assert!(refusal.as_ref().is_some_and(|it| it.contains("has 16 open commands and forwarded")), "{refusal:?}");
    });
}

#[test]
fn a_user_can_have_many_watches_but_not_more_than_half_of_all() {
    const HALF: usize = 1 << 15;
    privileged(async {
        let (cluster, wanted) = (Cluster::start(SERVER_ONLY), soak(100, HALF + 1));
        let (mut open, mut refusals) = (Vec::new(), Vec::new());
        while open.len() + refusals.len() < wanted {
            let maps = cluster.client().collection(ConfigMap::RESOURCE, "default");
            let (all, left) = (Selection::all(), wanted - open.len() - refusals.len());
            let revision = maps.list(&all).await.unwrap().1;
            for watch in join_all((0..left.min(900)).map(|_| maps.watch(&all, revision))).await {
                watch.map_or_else(|error| refusals.push(error.code()), |events| open.push((events, maps.clone())));
            }
        }
        assert_eq!((open.len(), refusals), (wanted.min(HALF), vec![429; wanted.saturating_sub(HALF)]));
    });
}

#[test]
fn a_cluster_that_has_run_out_of_descriptors_goes_on_when_there_are_some_again() {
    privileged(async {
        allow_descriptors(512);
        let bench = Bench::start();
        bench.run("early", IDLE, "", "").await;
        let before = bench.until_phase("early", "Running").await.status.container_statuses;
        let limit = |current| {
            let limit = Rlimit { current: Some(current), maximum: Some(512) };
            prlimit(Some(bench.cluster.pid()), Resource::Nofile, limit).unwrap().current
        };
        assert_eq!(limit(3), Some(512), "it raises its own limit");

        let _waiting = (
            join_all([api_port(&bench.cluster), NODE_PORT].map(connect_as_stranger)).await,
            UnixStream::connect("/var/lib/kubelet/device-plugins/kubelet.sock").await.unwrap(),
        );
        fs::create_dir("/var/lib/kubelet/plugins_registry/news").unwrap();
        bench.run("late", &format!("echo up; {IDLE}"), "", "").await;
        assert!(bench.event("late", "FailedMount").await.contains("Too many open files"));

        limit(512);
        bench.until_logged("late", "up").await;
        assert_eq!(bench.until_phase("early", "Running").await.status.container_statuses, before);
        let socket = async || UnixStream::connect("/var/lib/kubelet/device-plugins/kubelet.sock").await.ok();
        eventually("plugins can register", socket).await;
    });
}
