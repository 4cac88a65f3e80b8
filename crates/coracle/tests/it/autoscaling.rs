//! Autoscalers whose metrics come from a server of the user's.

use coracle_testkit::Machine;
use http::request::Parts;
use serde_json::{Value, Value::Null, json};

use crate::{
    cluster::{Cluster, eventually, privileged},
    outside::{Api, Reply, Server, json_reply, reply, secure},
};

const API_SERVICES: &str = "/apis/apiregistration.k8s.io/v1/apiservices";
const AUTOSCALERS: &str = "/apis/autoscaling/v2/namespaces/default/horizontalpodautoscalers";
const SETS: &str = "/apis/apps/v1/namespaces/default/statefulsets";

/// Stands for metrics-server and for an adapter that has only the older version of custom metrics.
fn adapter(head: &Parts) -> Reply {
    let list = |item: Value| json_reply(&json!({"items": [item]}));
    let value = |value: &str| list(json!({"describedObject": {"name": "pods-0"}, "value": value}));
    let asked = head.uri.to_string().replace("%2A", "*").replace("%3D", "=").replace("%5F", "_");
    match asked.split_once("/namespaces/default/").map(|(_, rest)| rest) {
        None => json_reply(&json!({"resources": []})),
        Some("pods?labelSelector=app=resource") => {
            let containers = json!([{"name": "main", "usage": {"memory": "2Mi"}}]);
            list(json!({"metadata": {"name": "resource-0"}, "window": "10s", "containers": containers}))
        }
        Some("pods/*/load?labelSelector=app=pods&metricLabelSelector=verb=get") => value("3"),
        Some("statefulsets.apps/front/hits") => value("4"),
        Some("metrics/hits") => value("2"),
        Some("queue_length?labelSelector=queue=mail") => value("2500m"),
        Some(_) => reply(404, &[], ""),
    }
}

async fn autoscale(api: &Api, name: &str, metric: Value) {
    let labels = json!({"app": name});
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "main", "image": "any"}]}});
    let spec = json!({"selector": {"matchLabels": labels}, "template": template});
    api.ok(&format!("POST {SETS}"), json!({"metadata": {"name": name}, "spec": spec})).await;
    let is_ready = async || (api.get(&format!("{SETS}/{name}")).await["status"]["readyReplicas"] == 1).then_some(());
    eventually("a ready pod", is_ready).await;
    add_autoscaler(api, name, name, metric).await;
}

async fn add_autoscaler(api: &Api, name: &str, target: &str, metric: Value) {
    let target = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": target});
    let spec = json!({"scaleTargetRef": target, "maxReplicas": 9, "metrics": [metric]});
    api.ok(&format!("POST {AUTOSCALERS}"), json!({"metadata": {"name": name}, "spec": spec})).await;
}

async fn autoscale_a_custom_resource(api: &Api, metric: Value) {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let scale = json!({
        "specReplicasPath": ".spec.size", "statusReplicasPath": ".status.size", "labelSelectorPath": ".status.pods",
    });
    let version =
        json!({"name": "v1", "served": true, "storage": true, "schema": schema, "subresources": {"scale": scale}});
    let names = json!({"plural": "flocks", "kind": "Flock"});
    let spec = json!({"group": "example.com", "scope": "Namespaced", "names": names, "versions": [version]});
    let definition = json!({"metadata": {"name": "flocks.example.com"}, "spec": spec});
    api.ok("POST /apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition).await;
    let (flocks, target) = (
        "/apis/example.com/v1/namespaces/default/flocks",
        json!({"apiVersion": "example.com/v1", "kind": "Flock", "name": "f"}),
    );
    let flock = json!({
        "apiVersion": "example.com/v1", "kind": "Flock", "metadata": {"name": "f"},
        "spec": {"size": 1}, "status": {"size": 1, "pods": "app=flock"},
    });
    eventually("a flock", async || (api.ask(&format!("POST {flocks}"), flock.clone()).await.code == 201).then_some(()))
        .await;
    let spec = json!({"scaleTargetRef": target, "maxReplicas": 9, "metrics": [metric]});
    api.ok(&format!("POST {AUTOSCALERS}"), json!({"metadata": {"name": "flock"}, "spec": spec})).await;
    eventually("a larger flock", async || (api.get(&format!("{flocks}/f")).await["spec"]["size"] == 3).then_some(()))
        .await;
}

async fn until_reason(api: &Api, name: &str, reason: &str) -> Value {
    let status = async || {
        let status = api.get(&format!("{AUTOSCALERS}/{name}")).await["status"].take();
        status["conditions"].as_array()?.iter().any(|it| it["reason"] == reason).then_some(status)
    };
    eventually(&format!("{name} is {reason}"), status).await
}

#[test]
fn autoscalers_follow_the_metrics_of_aggregated_servers_which_replace_the_built_in_ones() {
    privileged(async {
        let cluster = Cluster::start(&["--without", "node", "--simulate", "1"]);
        let api = Api::of(&cluster).await;
        let built_in = async || api.get("/apis/metrics.k8s.io/v1beta1").await["resources"][1]["kind"] == "PodMetrics";
        assert!(built_in().await && api.get("/apis").await.to_string().contains("metrics.k8s.io/v1beta1"));

        let settings = api.get("/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication").await;
        let (tls, ca_bundle) = secure(settings["data"]["requestheader-client-ca-file"].as_str());
        let server = Server::start(Machine::ADDRESS, Some(tls), async |head, _| adapter(&head)).await;
        api.make_service().await;
        api.add_endpoint(json!({"addresses": [Machine::ADDRESS]}), server.port).await;
        for group in ["metrics.k8s.io", "custom.metrics.k8s.io", "external.metrics.k8s.io"] {
            let spec = json!({
                "group": group, "version": "v1beta1", "groupPriorityMinimum": 100, "versionPriority": 100,
                "service": {"namespace": "default", "name": "outside"}, "caBundle": ca_bundle,
            });
            api.ok(
                &format!("POST {API_SERVICES}"),
                json!({"metadata": {"name": format!("v1beta1.{group}")}, "spec": spec}),
            )
            .await;
            eventually(group, async || {
                (api.ask(&format!("GET /apis/{group}/v1beta1"), Null).await.code == 200).then_some(())
            })
            .await;
        }
        assert!(!built_in().await);

        let each = |amount: &str| json!({"type": "AverageValue", "averageValue": amount});
        let selected = |name: &str, labels: Value| json!({"name": name, "selector": {"matchLabels": labels}});
        let of = |api_version: &str, kind: &str| {
            let object = json!({"apiVersion": api_version, "kind": kind, "name": "front"});
            let target = json!({"type": "Value", "value": "1"});
            let source = json!({"describedObject": object, "metric": {"name": "hits"}, "target": target});
            json!({"type": "Object", "object": source})
        };
        let load = json!({"metric": selected("load", json!({"verb": "get"})), "target": each("1")});
        let queue = json!({"metric": selected("queue_length", json!({"queue": "mail"})), "target": each("1")});
        for (name, metric, replicas) in [
            ("resource", json!({"type": "Resource", "resource": {"name": "memory", "target": each("1Mi")}}), 2),
            ("pods", json!({"type": "Pods", "pods": load}), 3),
            ("object", of("apps/v1", "StatefulSet"), 4),
            ("namespace", of("v1", "Namespace"), 2),
            ("external", json!({"type": "External", "external": queue}), 3),
        ] {
            autoscale(&api, name, metric).await;
            assert_eq!(until_reason(&api, name, "SucceededRescale").await["desiredReplicas"], replicas, "{name}");
            assert!(api.get(&format!("{SETS}/{name}")).await["spec"]["replicas"].as_i64() >= Some(replicas), "{name}");
        }
        autoscale_a_custom_resource(&api, json!({"type": "External", "external": queue})).await;
        autoscale(&api, "unknown", of("v1", "Service")).await;
        until_reason(&api, "unknown", "FailedGetObjectMetric").await;
        add_autoscaler(&api, "rival", "unknown", of("v1", "Namespace")).await;
        until_reason(&api, "rival", "AmbiguousSelector").await;
        add_autoscaler(&api, "lost", "absent", of("v1", "Namespace")).await;
        until_reason(&api, "lost", "FailedGetScale").await;

        api.ok(&format!("DELETE {API_SERVICES}/v1beta1.metrics.k8s.io"), Null).await;
        assert!(built_in().await);
    });
}
