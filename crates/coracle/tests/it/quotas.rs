//! ResourceQuota admission together with its controller.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use coracle_api::apiextensions::CustomResourceDefinition;
use coracle_api::core::{Pod, ResourceQuota, ServiceAccount};
use coracle_api::meta::DeleteOptions;
use coracle_api::{Kind, json};
use coracle_client::{Client, Patch};
use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::cluster::{Cluster, eventually, send, unprivileged};

async fn cluster_with_quota(hard: Value) -> (Cluster, Client) {
    let cluster = Cluster::start(&["--without", "node,scheduler"]);
    let client = cluster.client();
    let quota: ResourceQuota = object(json!({"metadata": {"name": "q"}, "spec": {"hard": hard}}));
    client.api("default").create(&quota).await.expect("the quota is valid");
    eventually("the account", async || client.api::<ServiceAccount>("default").get("default").await.ok()).await;
    (cluster, client)
}

fn object<K: Kind>(value: Value) -> K {
    json::from_value(&value).expect("the JSON fits the kind")
}

async fn until_used(client: &Client, expected: Value) {
    eventually(&format!("a usage of {expected}"), async || {
        let status = client.api::<ResourceQuota>("default").get("q").await.ok()?.status;
        (json::to_value(&status).ok()?["used"] == expected).then_some(())
    })
    .await;
}

/// The new pod's name, or `None` if the quota is full.
async fn create_pod(client: &Client) -> Option<String> {
    let containers = json!([{"name": "a", "image": "a", "resources": {"requests": {"cpu": "100m"}}}]);
    let pod: Pod = object(json!({"metadata": {"generateName": "a-"}, "spec": {"containers": containers}}));
    let created = client.api("default").create(&pod).await;
    created
        .inspect_err(|error| assert!(error.to_string().contains("exceeded quota"), "{error}"))
        .ok()
        .map(|it| it.name().into())
}

#[test]
fn concurrent_creates_fill_a_quota_exactly() {
    unprivileged(async {
        let (_cluster, client) = cluster_with_quota(json!({"cpu": "2"})).await;
        until_used(&client, json!({"cpu": "0"})).await;
        assert_eq!(join_all((0..15).map(|_| create_pod(&client))).await.iter().flatten().count(), 15);
        let last = Vec::from_iter(join_all((0..60).map(|_| create_pod(&client))).await.into_iter().flatten());
        assert_eq!(last.len(), 5);
        until_used(&client, json!({"cpu": "2"})).await;

        let ended = Patch::Merge(json!({"status": {"phase": "Succeeded"}}));
        client.api::<Pod>("default").patch_status(&last[0], ended).await.unwrap();
        until_used(&client, json!({"cpu": "1900m"})).await;
    });
}

#[test]
fn a_quota_holds_while_pods_come_and_go() {
    unprivileged(async {
        let (_cluster, client) = cluster_with_quota(json!({"pods": "3"})).await;
        until_used(&client, json!({"pods": "0"})).await;
        // It counts a pod for less than the pod exists, so it is never above the true number.
        let (pods, alive) = (client.api::<Pod>("default"), AtomicUsize::new(0));
        let churn = async || {
            for _ in 0..25 {
                let Some(name) = create_pod(&client).await else { continue };
                assert!(alive.fetch_add(1, SeqCst) < 3);
                pods.get(&name).await.unwrap();
                alive.fetch_sub(1, SeqCst);
                pods.delete(&name, DeleteOptions::default()).await.unwrap();
            }
        };
        join_all((0..10).map(|_| churn())).await;
        until_used(&client, json!({"pods": "0"})).await;
    });
}

#[test]
fn a_custom_kind_is_counted_from_when_it_is_defined() {
    unprivileged(async {
        const ROPES: &str = "/apis/example.com/v1/namespaces/default/ropes";
        let (cluster, client) =
            cluster_with_quota(json!({"count/ropes.example.com": "1", "resourcequotas": "1"})).await;
        let used = |ropes: &str| json!({"count/ropes.example.com": ropes, "resourcequotas": "1"});
        until_used(&client, json!({"resourcequotas": "1"})).await;
        let version =
            json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}});
        let names = json!({"plural": "ropes", "kind": "Rope"});
        let spec = json!({"group": "example.com", "scope": "Namespaced", "names": names, "versions": [version]});
        let definition: CustomResourceDefinition =
            object(json!({"metadata": {"name": "ropes.example.com"}, "spec": spec}));
        client.api("").create(&definition).await.unwrap();
        until_used(&client, used("0")).await;

        let kube = cluster.kube().await;
        for (name, code) in [("a", 201), ("b", 403)] {
            let rope = json!({"apiVersion": "example.com/v1", "kind": "Rope", "metadata": {"name": name}});
            let request = http::Request::post(ROPES).header("content-type", "application/json");
            assert_eq!(send(&kube, request.body(rope.to_string().into()).unwrap()).await.code, code);
        }
        until_used(&client, used("1")).await;
        send(&kube, http::Request::delete(format!("{ROPES}/a")).body(Vec::new()).unwrap()).await;
        until_used(&client, used("0")).await;
    });
}
