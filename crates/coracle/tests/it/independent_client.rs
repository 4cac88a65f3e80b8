//! The server as a client that shares no code with it sees it.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
};

use futures_util::{StreamExt, future::join_all};
use http::Request;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api,
    api::{ListParams, ObjectMeta, PostParams, WatchEvent, WatchParams},
};
use rustix::process::Signal;

use crate::cluster::{Cluster, SERVER_ONLY, eventually, send, unprivileged};

const MAPS: &str = "/api/v1/namespaces/default/configmaps";

fn named(name: &str) -> ConfigMap {
    ConfigMap { metadata: ObjectMeta { name: Some(name.into()), ..ObjectMeta::default() }, ..ConfigMap::default() }
}

fn get(path: &str, header: (&str, &str)) -> Request<Vec<u8>> {
    Request::get(path).header(header.0, header.1).body(Vec::new()).expect("a valid request")
}

#[test]
fn racing_updates_lose_nothing_and_are_watched_in_order() {
    unprivileged(async {
        let cluster = Cluster::start(SERVER_ONLY);
        let maps = Api::<ConfigMap>::default_namespaced(cluster.kube().await);
        let start =
            maps.create(&PostParams::default(), &named("counter")).await.unwrap().metadata.resource_version.unwrap();
        let count = |map: &ConfigMap| map.data.as_ref().map_or(0, |data| data["n"].parse().unwrap());
        let increment = async |_| loop {
            let mut map = maps.get("counter").await.unwrap();
            map.data = Some([("n".into(), (count(&map) + 1).to_string())].into());
            if maps.replace("counter", &PostParams::default(), &map).await.is_ok() {
                break;
            }
        };
        join_all((0..20).map(increment)).await;

        let events = maps.watch(&WatchParams::default(), &start).await.unwrap().take(20);
        let counts = events.map(|event| if let Ok(WatchEvent::Modified(map)) = event { count(&map) } else { 0 });
        assert_eq!(counts.collect::<Vec<u32>>().await, Vec::from_iter(1..=20));
    });
}

#[test]
fn a_killed_server_keeps_every_acknowledged_write_and_expires_old_watches() {
    unprivileged(async {
        let mut cluster = Cluster::start(SERVER_ONLY);
        let acknowledged = Arc::new(Mutex::new(BTreeSet::new()));
        for round in 1..=3 {
            let maps = Api::<ConfigMap>::default_namespaced(cluster.kube().await);
            let writers = Vec::from_iter((0..4).map(|writer| {
                let (maps, acknowledged) = (maps.clone(), acknowledged.clone());
                tokio::spawn(async move {
                    for name in (0..10_000).map(|n| format!("w{round}-{writer}-{n}")) {
                        let Ok(_) = maps.create(&PostParams::default(), &named(&name)).await else { break };
                        acknowledged.lock().unwrap().insert(name);
                    }
                })
            }));
            eventually("writes", async || (acknowledged.lock().unwrap().len() > 50 * round).then_some(())).await;
            cluster.stop(Signal::KILL);
            join_all(writers).await;
            cluster.restart();
        }

        let maps = Api::<ConfigMap>::default_namespaced(cluster.kube().await);
        let stored = maps.list(&ListParams::default()).await.unwrap().items;
        let names: BTreeSet<_> = stored.iter().filter_map(|map| map.metadata.name.clone()).collect();
        let versions: BTreeSet<_> = stored.iter().map(|map| &map.metadata.resource_version).collect();
        assert!(acknowledged.lock().unwrap().is_subset(&names));
        assert_eq!(versions.len(), stored.len());
        let first = maps.watch(&WatchParams::default(), "2").await.unwrap().boxed().next().await;
        assert!(matches!(first, Some(Ok(WatchEvent::Error(status))) if status.code == 410));
    });
}

#[test]
fn without_a_certificate_only_health_and_version_answer() {
    unprivileged(async {
        let cluster = Cluster::start(SERVER_ONLY);
        let mut config = cluster.kube_config().await;
        config.auth_info = Default::default();
        let stranger = config.try_into().unwrap();
        for (path, code) in [("/readyz", 200), ("/version", 200), ("/api", 403), (MAPS, 403), ("/openapi/v2", 403)] {
            assert_eq!(send(&stranger, get(path, ("accept", "*/*"))).await.code, code, "{path}");
            assert_eq!(send(&stranger, get(path, ("authorization", "Bearer guess"))).await.code, 401, "{path}");
        }
    });
}

#[test]
fn large_requests_are_refused_and_large_answers_compressed() {
    unprivileged(async {
        let cluster = Cluster::start(SERVER_ONLY);
        let client = cluster.kube().await;
        let post = |size| {
            let body = format!(r#"{{"metadata":{{"generateName":"big-"}},"data":{{"k":"{}"}}}}"#, "x".repeat(size));
            Request::post(MAPS).body(body.into_bytes()).unwrap()
        };
        let refusal = send(&client, post(4 << 20)).await;
        assert_eq!(
            (refusal.code, &refusal.body["message"]),
            (413, &"Request entity too large: limit is 3145728".into())
        );

        for _ in 0..3 {
            assert_eq!(send(&client, post(100_000)).await.code, 201);
        }
        assert_eq!(send(&client, get(MAPS, ("accept-encoding", "gzip"))).await.headers["content-encoding"], "gzip");
        let listed = cluster.client().api::<coracle_api::core::ConfigMap>("default").list(&Default::default()).await;
        assert_eq!(listed.unwrap().iter().map(|map| map.data["k"].len()).collect::<Vec<_>>(), [100_000; 3]);
    });
}

#[test]
fn a_document_that_the_client_has_is_not_sent_again() {
    unprivileged(async {
        let cluster = Cluster::start(SERVER_ONLY);
        let client = cluster.kube().await;
        let first = send(&client, get("/openapi/v3", ("if-none-match", "\"other\""))).await;
        let second =
            send(&client, get("/openapi/v3", ("if-none-match", first.headers["etag"].to_str().unwrap()))).await;
        assert_eq!((first.code, second.code), (200, 304));
    });
}

#[test]
fn a_refusal_reaches_a_client_whose_body_was_never_needed() {
    unprivileged(async {
        let cluster = Cluster::start(SERVER_ONLY);
        let client = cluster.kube().await;
        for (path, code) in [("/api", 405), ("/api/v1/none", 404), ("/api/v1/namespaces/a/pods/b/exec", 404)] {
            let answer = send(&client, Request::post(path).body(vec![b' '; 16 << 20]).unwrap()).await;
            assert_eq!((answer.code, answer.headers.get("connection")), (code, None), "{path}");
        }
    });
}
