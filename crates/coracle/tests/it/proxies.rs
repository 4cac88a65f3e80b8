//! Aggregated API servers, and the `proxy` subresources.

use std::{
    convert::Infallible,
    sync::{Arc, Mutex},
};

use bytes::Bytes;
use coracle_testkit::Machine;
use futures_util::{FutureExt, StreamExt, stream};
use http::{Method, Request, request::Parts};
use http_body_util::{BodyExt, StreamBody};
use hyper::{body::Frame, upgrade::OnUpgrade};
use hyper_util::rt::TokioIo;
use serde_json::{Value, Value::Null, json};
use tokio::{
    io::{self, AsyncReadExt, AsyncWriteExt},
    sync::Notify,
};
use tokio_rustls::TlsAcceptor;

use crate::{
    cluster::{Cluster, SERVER_ONLY, eventually, privileged},
    outside::{Api, Reply, Server, echo, json_reply, named, pod, reply, secure},
};

const ROOT: &str = "/apis/toys.example.com/v1";
const API_SERVICE: &str = "/apis/apiregistration.k8s.io/v1/apiservices/v1.toys.example.com";
const AGGREGATED: (&str, &str) = ("accept", "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList");

type Kites = Arc<Mutex<Vec<Value>>>;

/// An API server with the one resource `kites`. Its watches stay open after a first event.
fn toys(kites: &Kites, head: &Parts, body: &[u8]) -> Reply {
    let (mut kites, path) = (kites.lock().expect("no panic"), head.uri.path());
    let typed = |kind: &str, mut object: Value| {
        (object["apiVersion"], object["kind"]) = ("toys.example.com/v1".into(), kind.into());
        object
    };
    let is_watch = head.uri.query().is_some_and(|query| query.contains("watch=true"));
    match (&head.method, path) {
        (_, ROOT) => {
            let verbs = ["get", "list", "watch", "delete", "deletecollection"];
            json_reply(&json!({"resources": [{"name": "kites", "kind": "Kite", "namespaced": true, "verbs": verbs}]}))
        }
        (_, "/openapi/v3") => json_reply(&json!({"paths": {&ROOT[1..]: {}}})),
        (_, "/openapi/v2") => json_reply(&json!({
            "paths": {format!("{ROOT}/kites"): {"parameters": [{"$ref": "#/parameters/p"}]}, "/version/": {}},
            "parameters": {"p": {"name": "pretty", "in": "query"}},
            "definitions": {"toys.Kite": {"type": "object"}, "io.k8s.api.core.v1.Pod": {"type": "string"}},
        })),
        _ if is_watch => {
            let added = kites.iter().map(|kite| json!({"type": "ADDED", "object": typed("Kite", kite.clone())}));
            let end =
                json!({"metadata": {"resourceVersion": "1", "annotations": {"k8s.io/initial-events-end": "true"}}});
            let events = added.chain([json!({"type": "BOOKMARK", "object": typed("Kite", end)})]);
            let lines =
                Vec::from_iter(events.map(|it| Ok::<_, Infallible>(Frame::data(Bytes::from(format!("{it}\n"))))));
            Reply::new(BodyExt::boxed(StreamBody::new(stream::iter(lines).chain(stream::pending()))))
        }
        (&Method::DELETE, _) => {
            kites.retain(|kite| {
                !format!("{ROOT}/namespaces/{}/kites/{}", text(kite, "namespace"), text(kite, "name")).starts_with(path)
            });
            json_reply(&json!({"kind": "Status", "status": "Success"}))
        }
        _ if path.ends_with("/kites") => {
            let items =
                kites.iter().filter(|it| !path.contains("/namespaces/") || path.contains(text(it, "namespace")));
            json_reply(&typed(
                "KiteList",
                json!({"metadata": {"resourceVersion": "1"}, "items": Vec::from_iter(items)}),
            ))
        }
        _ if let Some(kite) = kites.iter().find(|it| path.ends_with(text(it, "name"))) => {
            json_reply(&typed("Kite", kite.clone()))
        }
        _ => web(head, body),
    }
}

fn text<'a>(object: &'a Value, field: &str) -> &'a str {
    object["metadata"][field].as_str().unwrap_or_default()
}

/// An ordinary web server, which sends back whatever comes on an upgraded connection.
fn web(head: &Parts, body: &[u8]) -> Reply {
    match head.uri.path().rsplit('/').next() {
        Some("moved") => reply(302, &[("location", "/new")], ""),
        Some("page") => reply(200, &[("content-type", "text/html")], r#"<a href="/next">next</a>"#),
        _ if let Some(upgrade) = head.extensions.get::<OnUpgrade>().cloned() => {
            tokio::spawn(async move {
                let (mut from, mut to) = io::split(TokioIo::new(upgrade.await.expect("an upgrade")));
                io::copy(&mut from, &mut to).await
            });
            reply(101, &[("connection", "Upgrade"), ("upgrade", "echo")], "")
        }
        _ => echo(head, body),
    }
}

async fn assert_upgrades(api: &Api, path: &str) {
    let request = Request::get(path).header("connection", "Upgrade").header("upgrade", "echo");
    let answer = api.0.send(request.body(Vec::new().into()).expect("a request")).await.expect("an answer");
    let mut stream = TokioIo::new(hyper::upgrade::on(answer).await.expect("an upgraded connection"));
    stream.write_u32(0xC0FFEE).await.expect("a write");
    assert_eq!(stream.read_u32().await.expect("an echo"), 0xC0FFEE);
}

/// Lets in only the front proxy that the cluster's ConfigMap names.
async fn secure_for_front_proxy(api: &Api) -> (TlsAcceptor, String) {
    let settings = api.get("/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication").await;
    secure(settings["data"]["requestheader-client-ca-file"].as_str())
}

async fn register(api: &Api, kites: Kites) -> Server {
    let (tls, ca_bundle) = secure_for_front_proxy(api).await;
    let handle = move |head, body: Bytes| std::future::ready(toys(&kites, &head, &body));
    let server = Server::start(Machine::ADDRESS, Some(tls), handle).await;
    announce(api, json!(ca_bundle)).await;
    becomes(api, "ServiceNotFound").await;
    api.refused(&format!("GET {ROOT}"), Null, 503, "service unavailable").await;
    api.make_service().await;
    becomes(api, "EndpointsNotFound").await;
    api.add_endpoint(json!({"addresses": [Machine::ADDRESS]}), server.port).await;
    becomes(api, "Passed").await;
    server
}

async fn announce(api: &Api, ca_bundle: Value) {
    let spec = json!({
        "group": "toys.example.com", "version": "v1", "groupPriorityMinimum": 19000, "versionPriority": 1,
        "service": {"namespace": "default", "name": "outside"}, "caBundle": ca_bundle,
    });
    let api_service = json!({"metadata": {"name": "v1.toys.example.com"}, "spec": spec});
    api.ok("POST /apis/apiregistration.k8s.io/v1/apiservices", api_service).await;
}

async fn becomes(api: &Api, reason: &str) {
    eventually(reason, async || {
        (api.get(API_SERVICE).await["status"]["conditions"][0]["reason"] == reason).then_some(())
    })
    .await;
}

#[test]
fn an_aggregated_server_gets_requests_in_the_name_of_their_user() {
    privileged(async {
        let cluster = Cluster::start(SERVER_ONLY);
        let api = Api::of(&cluster).await;
        let _server = register(&api, Kites::default()).await;

        let line = format!("PUT {ROOT}/namespaces/a/kites/b?dryRun=All");
        let seen =
            api.ask_with(&line, &[("x-remote-user", "forged"), ("x-remote-extra-a", "b")], json!("body")).await.body;
        assert_eq!((&seen["line"], &seen["length"]), (&json!(line), &json!(6)));
        let own = api.ok("POST /apis/authentication.k8s.io/v1/selfsubjectreviews", json!({})).await;
        let (own, headers) = (&own["status"]["userInfo"], &seen["headers"]);
        assert_eq!(
            (&headers["x-remote-user"], &headers["x-remote-group"]),
            (&json!([own["username"]]), &own["groups"])
        );
        assert!(headers["x-remote-extra-a"].is_null());
        assert_eq!(headers["x-forwarded-for"], json!(["127.0.0.1"]));
        assert!(headers["x-remote-extra-authentication.kubernetes.io%2fcredential-id"].is_array(), "{headers}");

        api.refused(&format!("GET {ROOT}/kites/moved"), Null, 502, "redirect").await;
        assert_upgrades(&api, &format!("{ROOT}/kites/b/exec")).await;
        let watch = Request::get(format!("{ROOT}/kites?watch=true")).body(Vec::new().into()).unwrap();
        let first = api.0.send(watch).await.unwrap().frame().await.unwrap().unwrap().into_data().unwrap();
        assert!(String::from_utf8_lossy(&first).contains("BOOKMARK"));
    });
}

#[test]
fn discovery_and_openapi_follow_an_aggregated_server() {
    privileged(async {
        let cluster = Cluster::start(SERVER_ONLY);
        let api = Api::of(&cluster).await;
        let _server = register(&api, Kites::default()).await;
        let first =
            async || api.ask_with("GET /apis", &[AGGREGATED], Null).await.body["items"][0]["versions"][0].take();

        assert_eq!(api.get("/apis").await["groups"][0]["name"], "toys.example.com");
        assert_eq!(api.get("/apis/toys.example.com").await["preferredVersion"]["version"], "v1");
        let version = first().await;
        assert_eq!([&version["freshness"], &version["resources"][0]["resource"]], ["Current", "kites"]);
        assert!(api.get("/openapi/v3").await["paths"][&ROOT[1..]].is_object());
        assert_eq!(api.get(&format!("/openapi/v3{ROOT}")).await["line"], format!("GET /openapi/v3{ROOT}"));
        let v2 = api.get("/openapi/v2").await;
        assert_eq!(v2["paths"][format!("{ROOT}/kites")]["parameters"][0]["name"], "pretty");
        assert_eq!(
            [&v2["definitions"]["toys.Kite"]["type"], &v2["definitions"]["io.k8s.api.core.v1.Pod"]["type"]],
            ["object"; 2]
        );

        api.ok(&format!("PATCH {API_SERVICE}"), json!({"spec": {"caBundle": secure(None).1}})).await;
        becomes(&api, "FailedDiscoveryCheck").await;
        assert_eq!(first().await["freshness"], "Stale");
        api.ok(&format!("PATCH {API_SERVICE}"), json!({"spec": {"caBundle": null, "insecureSkipTLSVerify": true}}))
            .await;
        becomes(&api, "Passed").await;
        api.ok(&format!("PATCH {API_SERVICE}"), json!({"spec": {"service": null, "insecureSkipTLSVerify": null}}))
            .await;
        becomes(&api, "Local").await;
        api.refused("GET /apis/toys.example.com", Null, 404, "could not find").await;
    });
}

#[test]
fn a_check_says_nothing_of_an_api_service_that_has_changed_meanwhile() {
    privileged(async {
        let cluster = Cluster::start(SERVER_ONLY);
        let api = Api::of(&cluster).await;
        let (tls, ca_bundle) = secure_for_front_proxy(&api).await;
        let [asked, changed] = [(); 2].map(|()| Arc::new(Notify::new()));
        let signals = [asked.clone(), changed.clone()];
        let handle = move |head: Parts, body: Bytes| {
            let [asked, changed] = signals.clone();
            async move {
                if head.uri.path() == ROOT {
                    asked.notify_one();
                    changed.notified().await;
                }
                toys(&Kites::default(), &head, &body)
            }
        };
        let server = Server::start(Machine::ADDRESS, Some(tls), handle).await;
        api.make_service().await;
        api.add_endpoint(json!({"addresses": [Machine::ADDRESS]}), server.port).await;
        announce(&api, json!(ca_bundle)).await;

        eventually("it is asked", async || asked.notified().now_or_never()).await;
        api.ok(&format!("PATCH {API_SERVICE}"), json!({"spec": {"caBundle": secure(None).1}})).await;
        changed.notify_one();
        let verdict = eventually("it is judged", async || {
            api.get(API_SERVICE).await["status"]["conditions"][0]["reason"].as_str().map(String::from)
        });
        assert_eq!(verdict.await, "FailedDiscoveryCheck");
    });
}

#[test]
fn garbage_collection_and_the_end_of_a_namespace_reach_aggregated_objects() {
    privileged(async {
        let cluster = Cluster::start(&["--without", "node,scheduler"]);
        let api = Api::of(&cluster).await;
        api.ok("POST /api/v1/namespaces", named("doomed")).await;
        let gone = json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "gone", "uid": "1"}]);
        let kite = |namespace: &str, name: &str, owners: &Value| json!({"metadata": {"namespace": namespace, "name": name, "uid": name, "resourceVersion": "1", "ownerReferences": owners}});
        let kites = [kite("default", "kept", &Null), kite("default", "orphan", &gone), kite("doomed", "inside", &Null)];
        let kites = Kites::new(Mutex::new(kites.into()));
        let _server = register(&api, kites.clone()).await;

        api.ok("DELETE /api/v1/namespaces/doomed", Null).await;
        eventually("the namespace ends", async || {
            (api.ask("GET /api/v1/namespaces/doomed", Null).await.code == 404).then_some(())
        })
        .await;
        eventually("the orphan is collected", async || (kites.lock().unwrap().len() == 1).then_some(())).await;
        assert_eq!(text(&kites.lock().unwrap()[0], "name"), "kept");
    });
}

#[test]
fn the_proxy_reaches_pods_services_and_nodes_and_nothing_else() {
    privileged(async {
        let cluster = Cluster::start(SERVER_ONLY);
        let api = Api::of(&cluster).await;
        let handle = |head, body: Bytes| std::future::ready(web(&head, &body));
        let (plain, safe) = (
            Server::start(Machine::ADDRESS, None, handle).await,
            Server::start(Machine::ADDRESS, Some(secure(None).0), handle).await,
        );
        let (address, port) = (Machine::ADDRESS.to_string(), plain.port);
        api.ok("POST ~/serviceaccounts", named("default")).await;
        for (name, address) in [("web", &*address), ("inward", "127.0.0.1")] {
            api.ok("POST ~/pods", pod(name)).await;
            api.ok(
                &format!("PATCH ~/pods/{name}/status"),
                json!({"status": {"podIP": address, "podIPs": [{"ip": address}]}}),
            )
            .await;
            let addresses = json!([{"type": "InternalIP", "address": address}]);
            api.ok("POST /api/v1/nodes", json!({"metadata": {"name": name}, "status": {"addresses": addresses}})).await;
        }
        api.make_service().await;
        api.add_endpoint(json!({"addresses": [address]}), port).await;
        api.refused("GET ~/services/outside:web/proxy/", Null, 503, "no endpoints available").await;
        api.add_endpoint(json!({"addresses": [address], "targetRef": {"namespace": "default", "name": "web"}}), port)
            .await;
        api.refused(&format!("GET ~/pods/inward:{port}/proxy/"), Null, 400, "address not allowed").await;
        api.refused(&format!("GET /api/v1/nodes/inward:{port}/proxy/"), Null, 400, "address not allowed").await;

        let large = json!("x".repeat(4 << 20));
        let secured = format!("~/pods/https:web:{}", safe.port);
        for target in
            [&secured, "~/services/outside:443", "~/services/outside:web", &format!("/api/v1/nodes/web:{port}")]
        {
            let seen = api.ok(&format!("POST {target}/proxy/a%2Fb?c=d"), large.clone()).await;
            assert_eq!(
                (&seen["line"], &seen["length"]),
                (&json!("POST /a%2Fb?c=d"), &json!((4 << 20) + 2)),
                "{target}"
            );
        }
        let root = format!("/api/v1/namespaces/default/pods/web:{port}/proxy");
        assert_eq!(api.ask(&format!("GET {root}"), Null).await.headers["location"], format!("{root}/"));
        assert_eq!(api.ask(&format!("GET {root}/moved"), Null).await.headers["location"], format!("{root}/new"));
        assert_eq!(api.get(&format!("{root}/page")).await, format!(r#"<a href="{root}/next">next</a>"#));
        assert_upgrades(&api, &format!("{root}/")).await;
    });
}
