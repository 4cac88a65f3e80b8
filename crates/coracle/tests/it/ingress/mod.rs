//! The built-in ingress controller, with servers of the test's own as the endpoints of Services.

mod peers;

use std::{net::TcpListener, pin::pin, time::Duration};

use coracle_api::{
    Kind,
    core::{Secret, Service},
    discovery::EndpointSlice,
    meta::{DeleteOptions, ObjectMeta},
    networking::{Ingress, IngressClass},
};
use coracle_pki::Authority;
use coracle_testkit::Machine;
use http::Request;
use http_body_util::Full;
use hyper_util::rt::TokioIo;
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    time::timeout,
};

use self::peers::{backend, get, outcome, over_http1, over_http2, plain, secure};
use crate::{
    cluster::{allow_descriptors, eventually, privileged},
    node::Bench,
};

const IS_DEFAULT: &str = "ingressclass.kubernetes.io/is-default-class";

async fn service(bench: &Bench, name: &'static str, app_protocol: &'static str) {
    let port = format!("{{name: web, port: 8080, appProtocol: {app_protocol}}}");
    bench.create::<Service>(&format!("metadata: {{name: {name}}}, spec: {{ports: [{port}]}}")).await;
    endpoint(bench, name, backend(name, app_protocol).await).await;
}

async fn endpoint(bench: &Bench, service: &str, port: u16) {
    let metadata = format!("{{name: {service}-{port}, labels: {{kubernetes.io/service-name: {service}}}}}");
    let content = format!("ports: [{{name: web, port: {port}}}], endpoints: [{{addresses: [{}]}}]", Machine::ADDRESS);
    bench.create::<EndpointSlice>(&format!("metadata: {metadata}, addressType: IPv4, {content}")).await;
}

/// An Ingress that sends all of `host` to the Service of its own name.
async fn ingress(bench: &Bench, name: &str, host: &str, more: &str) {
    let path = format!("{{path: /, pathType: Prefix, backend: {{service: {{name: {name}, port: {{number: 8080}}}}}}}}");
    let rule = format!("{{host: '{host}', http: {{paths: [{path}]}}}}");
    bench.create::<Ingress>(&format!("metadata: {{name: {name}}}, spec: {{rules: [{rule}], {more}}}")).await;
}

async fn until_status(host: &str, status: u16) {
    eventually(host, async || (get(host, "/").await["status"] == status).then_some(())).await;
}

async fn delete<K: Kind>(bench: &Bench, namespace: &str, name: &str) {
    bench.cluster.client().api::<K>(namespace).delete(name, DeleteOptions::default()).await.expect("it exists");
}

#[track_caller]
fn assert_has(seen: &Value, expected: &Value) {
    let mut fields = expected.as_object().into_iter().flatten();
    assert!(fields.all(|(name, value)| seen[name] == *value), "{seen} lacks some of {expected}");
}

#[test]
fn requests_reach_their_backends_in_every_protocol() {
    privileged(async {
        let bench = Bench::start();
        for (name, app_protocol) in [("web", "http"), ("grpc", "kubernetes.io/h2c"), ("tls", "https")] {
            service(&bench, name, app_protocol).await;
            ingress(&bench, name, &format!("{name}.test"), "").await;
            until_status(&format!("{name}.test"), 200).await;
        }
        let expected =
            json!({"backend": "web", "uri": "/a%20b?c=d", "host": "WEB.test:80", "x-forwarded-for": "10.200.0.1"});
        assert_has(&get("WEB.test:80", "/a%20b?c=d").await, &expected);
        assert_has(&get("other.test", "/").await, &json!({"status": 404}));
        assert_has(&get("web.test", "/a/../b").await, &json!({"status": 400}));
        for (bytes, status) in [(63 << 10, 200), (200 << 10, 431)] {
            let request = Request::get("/").header("host", "web.test").header("padding", "a".repeat(bytes));
            // The refusal may close the connection before all is sent.
            let seen = outcome(over_http1(request.body(Full::default()).unwrap()).await).await;
            assert!(seen["status"] == status || (status == 431 && seen.is_null()), "{bytes}: {}", seen["status"]);
        }

        let post = |url| Request::post(url).header("te", "trailers").body(Full::from(vec![0; 300_000])).unwrap();
        let seen = outcome(over_http2(plain().await.unwrap(), post("http://grpc.test/call")).await).await;
        let expected = json!({"uri": "http://grpc.test/call", "bytes": 300_000, "te": "trailers", "trailer": true});
        assert_has(&seen, &expected);

        let upgrade = Request::get("/").header("host", "web.test").header("connection", "Upgrade");
        let switched = over_http1(upgrade.header("upgrade", "websocket").body(Full::default()).unwrap()).await.unwrap();
        let mut tunnel = TokioIo::new(hyper::upgrade::on(switched).await.unwrap());
        tunnel.write_u32(7).await.unwrap();
        assert_eq!(tunnel.read_u32().await.unwrap(), 7);

        // Nothing listens at the new endpoint, so each request that meets it has to move on, with its body.
        endpoint(&bench, "web", 1).await;
        endpoint(&bench, "web", backend("second", "http").await).await;
        eventually("both are used", async || (get("web.test", "/").await["backend"] == "second").then_some(())).await;
        for _ in 0..6 {
            let seen = outcome(over_http1(post("http://web.test/")).await).await;
            assert_has(&seen, &json!({"status": 200, "bytes": 300_000}));
        }

        ingress(&bench, "absent", "absent.test", "").await;
        assert_eq!(bench.event("absent", "BadBackend").await, "The Service absent does not exist");
        until_status("absent.test", 503).await;
    });
}

#[test]
fn a_host_gets_the_certificate_of_its_secret_as_that_changes() {
    privileged(async {
        let bench = Bench::start();
        service(&bench, "web", "http").await;
        ingress(&bench, "web", "*.shop.test", "tls: [{hosts: ['*.shop.test'], secretName: site}]").await;
        assert!(bench.event("web", "BadCertificate").await.contains("site gives no certificate: it does not exist"));

        let mut secret =
            Secret { metadata: ObjectMeta { name: "site".into(), ..Default::default() }, ..Default::default() };
        bench.api().create(&secret).await.unwrap();
        for authority in [(); 2].map(|()| Authority::generate().unwrap()) {
            let issued = authority.issue_server("shop", &["*.shop.test", "other.test"], &[]).unwrap();
            secret.string_data =
                [("tls.crt".into(), issued.certificate_pem), ("tls.key".into(), issued.key_pem)].into();
            bench.api().update(&secret).await.unwrap();
            let stream = eventually("it is shown", async || secure("www.shop.test", &authority).await.ok()).await;
            let request = Request::get("https://www.shop.test/").body(Full::default()).unwrap();
            let expected = json!({"host": "www.shop.test", "x-forwarded-proto": "https", "version": "HTTP/1.1"});
            assert_has(&outcome(over_http2(stream, request).await).await, &expected);
            assert!(secure("other.test", &authority).await.is_err());
        }
    });
}

#[test]
fn the_ports_are_held_only_while_the_class_has_an_ingress() {
    privileged(async {
        let mut bench = Bench::start();
        let classes = bench.cluster.client().api::<IngressClass>("");
        let until_default = async |value: &str| {
            let marked =
                async || classes.get("coracle").await.ok().filter(|it| it.metadata.annotations[IS_DEFAULT] == value);
            eventually("the class is marked", marked).await
        };
        let until_shown = async |expected: &[&str]| {
            let shown = async || bench.api::<Ingress>().get("web").await.unwrap().status.load_balancer.ingress;
            eventually("the status", async || shown().await.iter().map(|it| &it.ip).eq(expected).then_some(())).await;
        };
        until_default("true").await;
        let squatter = TcpListener::bind((Machine::ADDRESS, 80)).unwrap();
        service(&bench, "web", "http").await;
        ingress(&bench, "web", "web.test", "").await;
        assert!(bench.event("web", "PortUnavailable").await.contains("port 80"));
        drop(squatter);
        until_status("web.test", 200).await;
        until_shown(&["10.200.0.1"]).await;

        let mut rival = IngressClass::default();
        (rival.metadata.name, rival.spec.controller) = ("rival".into(), "example.test/rival".into());
        rival.metadata.annotations.insert(IS_DEFAULT.into(), "true".into());
        classes.create(&rival).await.unwrap();
        until_default("false").await;
        assert_eq!(get("web.test", "/").await["status"], 200);
        bench.api::<Ingress>().modify("web", |it| it.spec.ingress_class_name = Some("rival".into())).await.unwrap();
        until_shown(&[]).await;
        let is_free = |port| TcpListener::bind((Machine::ADDRESS, port)).is_ok();
        eventually("the ports are free", async || (is_free(80) && is_free(443)).then_some(())).await;
        delete::<IngressClass>(&bench, "", "rival").await;
        until_default("true").await;

        bench.cluster.stop(Signal::TERM);
        bench.restart(&["--without", "ingress"]);
        let classes = bench.cluster.client().api::<IngressClass>("");
        eventually("the class is gone", async || classes.get_opt("coracle").await.ok()?.is_none().then_some(())).await;
    });
}

#[test]
fn large_headers_are_refused_and_a_connection_past_the_limit_waits() {
    privileged(async {
        allow_descriptors(512);
        let bench = Bench::start();
        service(&bench, "web", "http").await;
        ingress(&bench, "web", "web.test", "").await;
        until_status("web.test", 200).await;
        for (kib, expected) in [(63, "200"), (65, "431")] {
            let head = format!("GET / HTTP/1.1\r\nhost: web.test\r\npadding: {}", "x".repeat(kib << 10));
            let (mut stream, mut answer) = (plain().await.unwrap(), [0; "HTTP/1.1 200".len()]);
            let end = if expected == "200" { "\r\n\r\n" } else { "" };
            stream.write_all((head + end).as_bytes()).await.unwrap();
            stream.read_exact(&mut answer).await.unwrap();
            assert_eq!(String::from_utf8_lossy(&answer), format!("HTTP/1.1 {expected}"));
        }

        let mut crowd = Vec::new();
        for _ in 0..512 / 6 {
            crowd.push(plain().await.unwrap());
        }
        let mut late = pin!(get("web.test", "/"));
        assert!(timeout(Duration::from_millis(300), &mut late).await.is_err());
        crowd.pop();
        assert_eq!(late.await["status"], 200);
    });
}
