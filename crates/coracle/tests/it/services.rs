//! Services as a user meets them, in front of the example's web server.

use std::{
    collections::BTreeSet,
    io::{self, Read, Write},
    net::{SocketAddr, TcpStream},
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::Duration,
};

use coracle_api::{
    apps::Deployment,
    core::{Pod, Service},
    json,
    networking::ServiceCIDR,
};
use coracle_client::Selection;
use coracle_testkit::Machine;
use http::Request;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{
    cluster::{Cluster, SERVER_ONLY, eventually, ip, privileged, unprivileged},
    command_line::assert_says,
    node::Bench,
};

const DUAL_STACK: &str = "--service-cidr=10.96.0.0/16,fd00:96::/112";

fn example(flags: &[&str]) -> Bench {
    let mut cluster = Cluster::start(&[&["--example"], flags].concat());
    cluster.line_with("answers at");
    Bench::on(cluster)
}

/// The name of the pod that answers.
fn greeter(address: SocketAddr) -> io::Result<String> {
    let (mut stream, mut answer) = (TcpStream::connect_timeout(&address, Duration::from_secs(20))?, String::new());
    stream.write_all(b"GET / HTTP/1.0\r\n\r\n")?;
    stream.read_to_string(&mut answer)?;
    let name = answer.split("Hello from ").nth(1).and_then(|rest| rest.split(' ').next());
    name.map(String::from).ok_or(io::ErrorKind::UnexpectedEof.into())
}

fn at(address: &str, port: u16) -> SocketAddr {
    SocketAddr::new(address.parse().expect("an address"), port)
}

/// Replaces the example's pods, and returns once only the new ones are left. They are ready when they listen.
async fn roll_out(bench: &Bench, version: &str) -> Vec<Pod> {
    let probe = json!({"tcpSocket": {"port": 8080}, "periodSeconds": 1});
    let change = |deployment: &mut Deployment| {
        let template = &mut deployment.spec.template;
        template.metadata.labels.insert("version".into(), version.into());
        template.spec.containers[0].readiness_probe = Some(Box::new(json::from_value(&probe).expect("a probe")));
    };
    bench.api().modify("example", change).await.expect("the example exists");
    eventually("the rollout ends", async || {
        let pods = bench.api::<Pod>().list(&Selection::all()).await.ok()?;
        let is_new = |pod: &Pod| pod.metadata.labels.get("version").is_some_and(|it| it == version);
        (pods.len() == 2 && pods.iter().all(is_new)).then_some(pods)
    })
    .await
}

#[test]
fn a_rolling_update_under_steady_traffic_loses_no_request() {
    privileged(async {
        let bench = example(&[]);
        roll_out(&bench, "1").await;
        let address = at(&bench.api::<Service>().get("example").await.unwrap().spec.cluster_ip, 80);
        let (running, ended) = mpsc::channel::<()>();
        let client = thread::spawn(move || {
            let goes_on = |_: &u32| ended.recv_timeout(Duration::from_millis(1)) == Err(RecvTimeoutError::Timeout);
            (0..20_000).take_while(goes_on).map(|_| greeter(address)).collect::<io::Result<BTreeSet<_>>>()
        });
        for version in ["2", "3"] {
            roll_out(&bench, version).await;
        }
        drop(running);
        let reached = client.join().unwrap().expect("every request is answered");
        assert!(reached.len() > 2, "{reached:?}");
    });
}

#[test]
fn a_cluster_that_is_restarted_as_dual_stack_keeps_its_services_and_serves_new_ones_in_both_families() {
    privileged(async {
        ip("address add fd00:200::1/64 dev uplink nodad");
        let mut bench = example(&[]);
        let before = bench.api::<Service>().get("example").await.unwrap();
        bench.cluster.stop(Signal::TERM);
        bench.restart(&[DUAL_STACK]);
        let ranges = bench.cluster.client().api::<ServiceCIDR>("").get("kubernetes").await.unwrap().spec.cidrs;
        assert_eq!(ranges, ["10.96.0.0/16", "fd00:96::/112"]);
        assert_eq!(bench.api::<Service>().get("example").await.unwrap(), before);
        eventually("the old Service answers", async || greeter(at(&before.spec.cluster_ip, 80)).ok()).await;

        let pod = roll_out(&bench, "dual").await.remove(0);
        assert_eq!([pod.status.pod_ips.len(), pod.status.host_ips.len()], [2, 2]);
        let spec = "type: LoadBalancer, ipFamilyPolicy: RequireDualStack, ipFamilies: [IPv6], selector: {app: example}";
        bench
            .create::<Service>(&format!(
                "metadata: {{name: both}}, spec: {{{spec}, ports: [{{port: 81, targetPort: 8080}}]}}"
            ))
            .await;
        let service = eventually("it is published", async || {
            bench.api::<Service>().get("both").await.ok().filter(|it| !it.status.load_balancer.ingress.is_empty())
        })
        .await;
        let published = Vec::from_iter(service.status.load_balancer.ingress.iter().map(|it| it.ip.clone()));
        assert_eq!(published, ["fd00:200::1".into(), Machine::ADDRESS.to_string()]);
        for address in service.spec.cluster_ips.iter().chain(&published) {
            eventually(address, async || greeter(at(address, 81)).ok()).await;
        }

        // What a cloud provider publishes is left as it is, and served.
        let request = Request::patch("/api/v1/namespaces/default/services/both/status?fieldManager=cloud");
        let status = json!({"status": {"loadBalancer": {"ingress": [{"ip": "10.200.1.1"}]}}});
        let request = request.header("content-type", "application/merge-patch+json").body(status.to_string().into());
        bench.cluster.kube().await.request_text(request.unwrap()).await.unwrap();
        eventually("the port is let go", async || std::net::TcpListener::bind((Machine::ADDRESS, 81)).ok()).await;
        eventually("the other address answers", async || greeter(at("10.200.1.1", 81)).ok()).await;
    });
}

#[test]
fn a_cluster_can_have_only_ipv6() {
    privileged(async {
        let bench = example(&["--service-cidr=fd00:96::/112"]);
        let request = Request::get("/api/v1/namespaces/default/services/example:http/proxy/").body(Vec::new()).unwrap();
        assert!(bench.cluster.kube().await.request_text(request).await.unwrap().starts_with("Hello from example-"));
        eventually("the API answers at its Service", async || TcpStream::connect(at("fd00:96::1", 443)).ok()).await;
    });
}

#[test]
fn services_get_and_give_up_addresses_as_their_family_policy_says() {
    unprivileged(async {
        let mut bench = Bench::on(Cluster::start(SERVER_ONLY));
        // The first digit of each address, or the refusal.
        let apply = async |bench: &Bench, name: &str, mut spec: Value| {
            let api = bench.api::<Service>();
            spec["ports"] = json!([{"port": 80}]);
            let service: Service = json::from_value(&json!({"metadata": {"name": name}, "spec": spec})).unwrap();
            let exists = api.get_opt(name).await.unwrap().is_some();
            match if exists { api.update(&service).await } else { api.create(&service).await } {
                Ok(stored) => stored.decode::<Service>().unwrap().spec.cluster_ips.iter().map(|it| &it[..1]).collect(),
                Err(error) => error.to_string(),
            }
        };
        let policy = |name: &str| json!({"ipFamilyPolicy": format!("{name}Stack")});
        assert_eq!(apply(&bench, "old", policy("PreferDual")).await, "1");
        assert!(apply(&bench, "new", policy("RequireDual")).await.contains("not configured for dual-stack"));

        bench.cluster.stop(Signal::TERM);
        bench.restart(&[SERVER_ONLY, &[DUAL_STACK]].concat());
        for (name, spec, expected) in [
            ("old", json!({"ipFamilyPolicy": "PreferDualStack", "ipFamilies": ["IPv4"]}), "1"),
            ("old", policy("RequireDual"), "1f"),
            ("old", policy("Single"), "1"),
            ("plain", json!({}), "1"),
            ("new", policy("PreferDual"), "1f"),
            ("six", json!({"ipFamilies": ["IPv6"]}), "f"),
            ("chosen", json!({"clusterIP": "fd00:96::7", "ipFamilyPolicy": "RequireDualStack"}), "f1"),
            ("chosen", policy("Single"), "f"),
            (
                "headless",
                json!({"clusterIP": "None", "selector": {"a": "b"}, "ipFamilyPolicy": "PreferDualStack"}),
                "N",
            ),
        ] {
            assert_eq!(apply(&bench, name, spec.clone()).await, expected, "{name} {spec}");
        }
        assert!(apply(&bench, "twin", json!({"clusterIP": "fd00:96::7"})).await.contains("already allocated"));

        bench.cluster.stop(Signal::TERM);
        let moved = bench.cluster.command(&[&["up", "--port=0", "--service-cidr=10.97.0.0/16"], SERVER_ONLY].concat());
        assert_says(moved, false, DUAL_STACK.replace('=', " ").as_str());
    });
}
