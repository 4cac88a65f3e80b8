//! Custom resources whose versions a webhook converts.

use std::{
    net::Ipv4Addr,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use serde_json::{Value, json};

use crate::{
    cluster::{Cluster, SERVER_ONLY, eventually, unprivileged},
    outside::{Api, Server, json_reply, secure},
};

const DEFINITIONS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
const V1: &str = "/apis/example.com/v1/ropes";
const V2: &str = "/apis/example.com/v2/ropes";

/// `size` in v1 is `length` in v2. Two sizes make the webhook misbehave.
fn convert(mut review: Value) -> Value {
    let Value::Object(mut request) = review["request"].take() else { panic!("a review has a request") };
    let (wanted, mut result) = (request["desiredAPIVersion"].clone(), json!({"status": "Success"}));
    let (from, to) = if wanted == "example.com/v2" { ("size", "length") } else { ("length", "size") };
    for object in request["objects"].as_array_mut().expect("a list of objects") {
        let size = object["spec"][from].take();
        match size.as_i64() {
            Some(13) => result = json!({"status": "Failure", "message": "unlucky"}),
            Some(14) => object["metadata"]["name"] = "other".into(),
            _ => {}
        }
        object["metadata"]["finalizers"] = json!(["example.com/smuggled"]);
        (object["apiVersion"], object["spec"]) = (wanted.clone(), json!({to: size, "undeclared": true}));
    }
    review["response"] = json!({"uid": request["uid"], "result": result, "convertedObjects": request["objects"]});
    review
}

fn version(name: &str, field: &str, storage: bool) -> Value {
    let spec = json!({"type": "object", "properties": {field: {"type": "integer"}}});
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}});
    let selectable = json!([{"jsonPath": format!(".spec.{field}")}]);
    json!({"name": name, "served": true, "storage": storage, "schema": schema, "selectableFields": selectable})
}

fn rope(version: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": format!("example.com/{version}"), "kind": "Rope", "metadata": {"name": name}, "spec": spec})
}

/// The test also gets a count of the calls to the webhook.
fn with_ropes(test: impl AsyncFnOnce(&Api, &dyn Fn() -> usize)) {
    unprivileged(async {
        let (cluster, calls, (tls, bundle)) =
            (Cluster::start(SERVER_ONLY), Arc::new(AtomicUsize::new(0)), secure(None));
        let (api, counter) = (Api::of(&cluster).await, calls.clone());
        let webhook = Server::start(Ipv4Addr::LOCALHOST, Some(tls), move |_, body| {
            counter.fetch_add(1, Ordering::SeqCst);
            async move { json_reply(&convert(serde_json::from_slice(&body).expect("a review"))) }
        });
        let webhook = webhook.await;
        let client = json!({"url": format!("https://127.0.0.1:{}/convert", webhook.port), "caBundle": bundle});
        let spec = json!({
            "group": "example.com", "scope": "Cluster", "names": {"plural": "ropes", "kind": "Rope"},
            "versions": [version("v1", "size", true), version("v2", "length", false)],
            "conversion": {"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": client}},
        });
        api.ok(&format!("POST {DEFINITIONS}"), json!({"metadata": {"name": "ropes.example.com"}, "spec": spec})).await;
        eventually("it is served", async || {
            (api.ask(&format!("GET {V1}"), Value::Null).await.code == 200).then_some(())
        })
        .await;
        test(&api, &|| calls.load(Ordering::SeqCst)).await;
    });
}

#[test]
fn only_another_version_needs_the_webhook_and_a_list_needs_it_once() {
    with_ropes(async |api, calls| {
        for (name, size) in [("a", 1), ("b", 2)] {
            api.ok(&format!("POST {V1}"), rope("v1", name, json!({"size": size}))).await;
        }
        api.get(V1).await;
        assert_eq!(calls(), 0);
        let list = api.get(V2).await;
        assert_eq!((calls(), &list["items"][1]["spec"]), (1, &json!({"length": 2})));
        assert_eq!(list["items"][1]["metadata"]["finalizers"], Value::Null);

        api.ok(&format!("PATCH {V2}/a"), json!({"spec": {"length": 5}})).await;
        assert_eq!(api.get(&format!("{V1}/a")).await["spec"], json!({"size": 5}));
    });
}

#[test]
fn a_field_selector_holds_for_the_version_that_is_asked_for() {
    with_ropes(async |api, _| {
        let first = api.ok(&format!("POST {V2}"), rope("v2", "a", json!({"length": 1}))).await;
        api.ok(&format!("POST {V1}"), rope("v1", "b", json!({"size": 2}))).await;
        let selected = format!("{V2}?fieldSelector=spec.length=1");
        assert_eq!(api.get(&selected).await["items"], json!([first]));

        api.ok(&format!("PATCH {V1}/a"), json!({"spec": {"size": 3}})).await;
        api.ok(&format!("PATCH {V1}/b"), json!({"spec": {"size": 1}})).await;
        let start = first["metadata"]["resourceVersion"].as_str().unwrap();
        let events = api.get(&format!("{selected}&watch=1&timeoutSeconds=1&resourceVersion={start}")).await;
        let seen = events.as_array().unwrap().iter().map(|it| json!([it["type"], it["object"]["metadata"]["name"]]));
        assert_eq!(Value::from_iter(seen), json!([["DELETED", "a"], ["ADDED", "b"]]));
    });
}

#[test]
fn an_update_that_changes_nothing_moves_an_object_to_the_new_storage_version() {
    with_ropes(async |api, calls| {
        api.ok(&format!("POST {V1}"), rope("v1", "a", json!({"size": 1}))).await;
        let versions = json!({"spec": {"versions": [version("v1", "size", false), version("v2", "length", true)]}});
        let definition = api.ok(&format!("PATCH {DEFINITIONS}/ropes.example.com"), versions).await;
        assert_eq!(definition["status"]["storedVersions"], json!(["v1", "v2"]));
        api.ok(&format!("PATCH {V2}/a"), json!({})).await;
        let before = calls();
        assert_eq!(api.get(&format!("{V2}/a")).await["spec"], json!({"length": 1}));
        assert_eq!(calls(), before);
    });
}

#[test]
fn a_bad_answer_fails_the_request_and_stores_nothing() {
    with_ropes(async |api, _| {
        for (length, cause) in [(13, "unlucky"), (14, "same name")] {
            api.refused(&format!("POST {V2}"), rope("v2", "a", json!({"length": length})), 500, cause).await;
        }
        assert_eq!(api.get(V1).await["items"], json!([]));

        api.ok(&format!("POST {V1}"), rope("v1", "a", json!({"size": 13}))).await;
        assert_eq!(api.get(&format!("{V2}?watch=1")).await[0]["type"], "ERROR");
    });
}
