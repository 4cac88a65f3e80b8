//! Admission webhooks, against a server that records what it is asked.

use std::{
    fs, mem,
    net::Ipv4Addr,
    sync::{Arc, Mutex},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use coracle_testkit::Machine;
use rustix::process::Signal;
use serde_json::{Value, Value::Null, json};
use tokio::sync::Notify;

use crate::{
    cluster::{Cluster, SERVER_ONLY, eventually, privileged, unprivileged},
    outside::{Api, Server, json_reply, named, pod, secure},
};

const CONFIGURATIONS: &str = "/apis/admissionregistration.k8s.io/v1";
const AUTOSCALERS: &str = "namespaces/default/horizontalpodautoscalers";

/// Takes the last part of the webhook's path and the request, and gives the response. Null holds the answer back.
type Script = fn(&str, &Value) -> Value;

struct Bench {
    cluster: Cluster,
    api: Api,
    server: Server,
    ca_bundle: String,
    heard: Arc<Mutex<Vec<(String, Value)>>>,
    /// Lets an answer that is held back go, as a consent.
    release: Arc<Notify>,
}

impl Bench {
    async fn start(script: Script) -> Self {
        Self::start_at(Ipv4Addr::LOCALHOST, &[], script).await
    }

    async fn start_at(address: Ipv4Addr, flags: &[&str], script: Script) -> Self {
        let (cluster, (tls, ca_bundle)) = (Cluster::start(&[SERVER_ONLY, flags].concat()), secure(None));
        let (heard, release) = (Arc::<Mutex<Vec<_>>>::default(), Arc::<Notify>::default());
        let shared = (heard.clone(), release.clone());
        let server = Server::start(address, Some(tls), move |head, body| {
            let (heard, release) = shared.clone();
            async move {
                let (mut review, name): (Value, _) =
                    (serde_json::from_slice(&body).expect("JSON"), &head.uri.path()[1..]);
                let request = review["request"].take();
                heard.lock().expect("no panic").push((name.to_owned(), request.clone()));
                review["response"] = script(name, &request);
                if review["response"].is_null() {
                    release.notified().await;
                    review["response"] = allow();
                }
                review["response"]["uid"] = request["uid"].clone();
                json_reply(&review)
            }
        });
        let (server, api) = (server.await, Api::of(&cluster).await);
        api.ok("POST ~/serviceaccounts", named("default")).await;
        Self { cluster, api, server, ca_bundle, heard, release }
    }

    /// A configuration with one webhook, for every operation on `resources`. `extra` replaces its fields.
    async fn configure(&self, kind: &str, name: &str, resources: &[&str], extra: Value) {
        let url = format!("https://127.0.0.1:{}/{name}", self.server.port);
        let mut webhook = json!({
            "name": format!("{name}.example.com"), "sideEffects": "None", "admissionReviewVersions": ["v1"],
            "clientConfig": {"url": url, "caBundle": self.ca_bundle},
            "rules": [{"operations": ["*"], "apiGroups": ["*"], "apiVersions": ["*"], "resources": resources}],
        });
        extra.as_object().into_iter().flatten().for_each(|(key, value)| webhook[key] = value.clone());
        let configuration = json!({"metadata": {"name": name}, "webhooks": [webhook]});
        self.api.ok(&format!("POST {CONFIGURATIONS}/{kind}webhookconfigurations"), configuration).await;
    }

    /// What has been asked since the last look.
    fn heard(&self) -> Vec<(String, Value)> {
        mem::take(&mut self.heard.lock().expect("no panic"))
    }

    fn names_heard(&self) -> Vec<String> {
        self.heard().into_iter().map(|(name, _)| name).collect()
    }
}

fn allow() -> Value {
    json!({"allowed": true})
}

fn deny() -> Value {
    json!({"allowed": false, "status": {"code": 403, "message": "not today"}})
}

fn add(path: &str, value: Value) -> Value {
    let patch = BASE64_STANDARD.encode(json!([{"op": "add", "path": path, "value": value}]).to_string());
    json!({"allowed": true, "patchType": "JSONPatch", "patch": patch, "warnings": [format!("set {path}")]})
}

#[test]
fn a_change_gets_defaults_and_the_built_in_plugins_and_is_shown_again_to_those_who_ask() {
    unprivileged(async {
        let bench = Bench::start(|name, _| match name {
            "b-inject" => add("/spec/containers/-", json!({"name": "side", "image": "any:1"})),
            _ => allow(),
        })
        .await;
        let again = json!({"reinvocationPolicy": "IfNeeded"});
        for (name, extra) in [("c-late", &again), ("a-once", &Null), ("b-inject", &Null), ("a-twice", &again)] {
            bench.configure("mutating", name, &["pods"], extra.clone()).await;
        }
        bench.configure("validating", "last", &["pods"], Null).await;

        let answer = bench.api.ask("POST ~/pods", pod("web")).await;
        let side = &answer.body["spec"]["containers"][1];
        assert_eq!(side["imagePullPolicy"], "IfNotPresent");
        assert!(side["volumeMounts"][0]["mountPath"].as_str().is_some_and(|it| it.ends_with("serviceaccount")));
        assert_eq!(answer.headers["warning"], "299 - \"set /spec/containers/-\"");
        assert_eq!(bench.names_heard(), ["a-once", "a-twice", "b-inject", "c-late", "a-twice", "c-late", "last"]);
    });
}

#[test]
fn an_answer_may_have_64_mib() {
    unprivileged(async {
        // The object's name says how many KiB to add.
        let bench = Bench::start(|_, request| {
            let kib = request["name"].as_str().and_then(|name| name.parse::<usize>().ok()).expect("a number");
            json!({"allowed": true, "padding": " ".repeat(kib << 10)})
        })
        .await;
        bench.configure("validating", "wordy", &["configmaps"], json!({"timeoutSeconds": 30})).await;
        // A debug build takes seconds over each, so only the long form goes to the limit.
        bench.api.ok("POST ~/configmaps", named(coracle_testkit::soak("1024", "65535"))).await;
        if coracle_testkit::soak(false, true) {
            let answer = bench.api.ask("POST ~/configmaps", named("65536")).await;
            let message = answer.body["message"].as_str().unwrap_or_default();
            assert!(answer.code == 500 && message.contains("is larger than 67108864 bytes"), "{message}");
        }
    });
}

#[test]
fn every_operation_is_shown_with_its_objects() {
    unprivileged(async {
        let bench = Bench::start(|_, _| allow()).await;
        let template = json!({"metadata": {"labels": {"a": "b"}}, "spec": pod("")["spec"]});
        let controller = json!({"metadata": {"name": "rc"}, "spec": {"template": template}});
        bench.api.ok("POST ~/replicationcontrollers", controller).await;
        bench.configure("mutating", "all", &["*/*"], Null).await;
        bench.configure("validating", "all", &["*/*"], Null).await;

        let binding = json!({"metadata": {"name": "web"}, "target": {"name": "n"}});
        let cases = [
            ("POST ~/pods", pod("web"), "CREATE pods/ Pod null CreateOptions"),
            ("PATCH ~/pods/web/status", json!({"status": {"reason": "x"}}), "UPDATE pods/status Pod Pod UpdateOptions"),
            ("POST ~/pods/web/exec?command=ls", Null, "CONNECT pods/exec PodExecOptions null null"),
            ("POST ~/pods/web/attach", Null, "CONNECT pods/attach PodAttachOptions null null"),
            ("POST ~/pods/web/portforward", Null, "CONNECT pods/portforward PodPortForwardOptions null null"),
            ("GET ~/pods/web/proxy/", Null, "CONNECT pods/proxy PodProxyOptions null null"),
            ("POST ~/pods/web/binding", binding, "CREATE pods/binding Binding null CreateOptions"),
            ("POST ~/pods/web/eviction", named("web"), "CREATE pods/eviction Eviction null CreateOptions"),
            ("DELETE ~/pods", Null, "DELETE pods/ null Pod DeleteOptions"),
            (
                "PATCH ~/replicationcontrollers/rc/scale",
                json!({"spec": {"replicas": 2}}),
                "UPDATE replicationcontrollers/scale Scale Scale UpdateOptions",
            ),
        ];
        for (line, body, expected) in cases {
            bench.api.ask(line, body).await;
            let summary = |(_, it): (_, Value)| {
                let (resource, part) = (&it["resource"]["resource"], it["subResource"].as_str().unwrap_or_default());
                let [new, old, options] = ["object", "oldObject", "options"].map(|key| &it[key]["kind"]);
                format!("{} {resource}/{part} {new} {old} {options}", it["operation"]).replace('"', "")
            };
            assert_eq!(Vec::from_iter(bench.heard().into_iter().map(summary)), [expected; 2], "{line}");
        }
    });
}

#[test]
fn a_denial_stops_writes_deletes_and_streams_with_its_own_status() {
    unprivileged(async {
        let bench = Bench::start(|_, _| deny()).await;
        bench.api.ok("POST ~/pods", pod("web")).await;
        bench.configure("validating", "no", &["pods/*"], Null).await;
        let text = r#"admission webhook "no.example.com" denied the request: not today"#;
        bench.api.refused("POST ~/pods?dryRun=All", pod("other"), 403, text).await;
        assert_eq!(bench.heard()[0].1["dryRun"], true);
        bench.api.refused("DELETE ~/pods/web", Null, 403, text).await;
        bench.api.refused("POST ~/pods/web/exec?command=ls", Null, 403, text).await;
        assert_eq!(bench.api.get("~/pods").await["items"].as_array().map(Vec::len), Some(1));
    });
}

#[test]
fn a_webhook_may_change_the_options_of_a_stream_but_nothing_on_a_delete() {
    unprivileged(async {
        let bench = Bench::start(|_, _| add("/container", json!("chosen"))).await;
        bench.api.ok("POST ~/pods", pod("web")).await;
        bench.configure("mutating", "steer", &["pods/*"], Null).await;
        bench.api.refused("POST ~/pods/web/exec?command=ls", Null, 400, "container chosen is not valid").await;
        bench.api.refused("DELETE ~/pods/web", Null, 500, "not supported for this operation").await;
    });
}

#[test]
fn selectors_and_conditions_narrow_what_is_asked() {
    unprivileged(async {
        let bench = Bench::start(|_, _| allow()).await;
        let (marked, maps) = (json!({"matchLabels": {"marked": "yes"}}), ["configmaps", "namespaces"]);
        let when = |expression| json!({"matchConditions": [{"name": "only", "expression": expression}]});
        bench.configure("mutating", "a-space", &maps, json!({"namespaceSelector": marked})).await;
        bench.configure("mutating", "b-object", &maps, json!({"objectSelector": marked})).await;
        bench.configure("mutating", "c-name", &maps, when("object.metadata.name == 'chosen'")).await;

        let cases = [
            ("POST ~/configmaps", named("plain"), ""),
            ("POST ~/configmaps", named("chosen"), "c-name"),
            ("PATCH ~/configmaps/plain", json!({"metadata": {"labels": {"marked": "yes"}}}), "b-object"),
            ("PATCH ~/configmaps/plain", json!({"metadata": {"labels": null}}), "b-object"),
            ("PATCH ~", json!({"metadata": {"labels": {"marked": "yes"}}}), "a-space b-object"),
            ("POST ~/configmaps", named("later"), "a-space"),
        ];
        for (line, body, expected) in cases {
            bench.api.ok(line, body).await;
            assert_eq!(bench.names_heard().join(" "), expected, "{line}");
        }
        // A delete has no object, so the condition fails.
        bench.api.refused("DELETE ~/configmaps/plain", Null, 403, "is forbidden").await;
    });
}

#[test]
fn an_equivalent_version_is_converted_there_and_back() {
    unprivileged(async {
        let bench = Bench::start(|_, _| add("/spec/targetCPUUtilizationPercentage", json!(33))).await;
        let rules = json!([{"operations": ["CREATE"], "apiGroups": ["autoscaling"], "apiVersions": ["v1"], "resources": ["*"]}]);
        bench.configure("mutating", "equivalent", &[], json!({"rules": rules})).await;
        bench.configure("mutating", "exact", &[], json!({"rules": rules, "matchPolicy": "Exact"})).await;
        let spec =
            json!({"maxReplicas": 2, "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "a"}});
        let made = bench
            .api
            .ok(&format!("POST /apis/autoscaling/v2/{AUTOSCALERS}"), json!({"metadata": {"name": "a"}, "spec": spec}))
            .await;
        assert_eq!(made["spec"]["metrics"][0]["resource"]["target"]["averageUtilization"], 33);
        let [(_, request)] = &bench.heard()[..] else { panic!("only one webhook is asked") };
        let versions =
            [&request["object"]["apiVersion"], &request["kind"]["version"], &request["requestKind"]["version"]];
        assert_eq!(versions, ["autoscaling/v1", "v1", "v2"]);
    });
}

#[test]
fn a_webhook_cannot_damage_the_owners_of_fields_or_move_the_object() {
    unprivileged(async {
        let bench = Bench::start(|_, request| match request["name"].as_str() {
            Some("damaged") => add("/metadata/managedFields/0/operation", json!("Nonsense")),
            Some("moved") => add("/metadata/namespace", json!("kube-system")),
            _ => add("/no/such/field", json!(1)),
        })
        .await;
        bench.configure("mutating", "wild", &["configmaps"], json!({"failurePolicy": "Ignore"})).await;
        let made =
            bench.api.ok("POST ~/configmaps", json!({"metadata": {"name": "damaged"}, "data": {"a": "b"}})).await;
        assert_eq!(made["metadata"]["managedFields"][0]["operation"], "Update");
        bench.api.refused("POST ~/configmaps", named("moved"), 400, "does not match the namespace").await;
        bench.api.refused("POST ~/configmaps", named("other"), 500, "a patch that does not apply").await;
    });
}

#[test]
fn a_broken_webhook_follows_its_failure_policy_and_holds_up_neither_a_start_nor_its_own_removal() {
    unprivileged(async {
        let mut bench = Bench::start(|_, _| Null).await;
        bench
            .configure("mutating", "slow", &["secrets"], json!({"timeoutSeconds": 1, "failurePolicy": "Ignore"}))
            .await;
        bench.api.ok("POST ~/secrets", named("passes")).await;
        bench.configure("mutating", "strict", &["configmaps"], json!({"timeoutSeconds": 1})).await;
        bench.api.refused("POST ~/configmaps", named("late"), 500, "context deadline exceeded").await;
        bench.api.ok(&format!("DELETE {CONFIGURATIONS}/mutatingwebhookconfigurations/strict"), Null).await;
        let stranger = json!({"url": format!("https://127.0.0.1:{}", bench.server.port), "caBundle": secure(None).1});
        bench.configure("validating", "broken", &["*/*"], json!({"clientConfig": stranger})).await;

        bench.cluster.stop(Signal::TERM);
        bench.cluster.restart();
        let api = Api::of(&bench.cluster).await;
        api.refused("POST ~/configmaps", named("a"), 500, r#"failed calling webhook "broken.example.com""#).await;
        api.ok(&format!("DELETE {CONFIGURATIONS}/validatingwebhookconfigurations/broken"), Null).await;
        api.ok("POST ~/configmaps", named("a")).await;
    });
}

#[test]
fn a_webhook_that_hangs_is_named_in_an_event_and_holds_up_no_other_workload() {
    const STUCK_SETS: usize = 70;
    unprivileged(async {
        let mut bench = Bench::start(|_, _| Null).await;
        for (name, seconds) in [("brief", 1), ("long", 30)] {
            let extra = json!({"timeoutSeconds": seconds, "objectSelector": {"matchLabels": {"hook": name}}});
            bench.configure("validating", name, &["pods"], extra).await;
        }
        bench.cluster.stop(Signal::TERM);
        bench.cluster.restart_with(&["--without", "node,scheduler"]);
        let api = Api::of(&bench.cluster).await;
        let create = async |name: &str, hook: &str| {
            let labels = json!({"set": name, "hook": hook});
            let template = json!({"metadata": {"labels": labels}, "spec": pod("")["spec"]});
            let set = json!({"metadata": {"name": name}, "spec": {"selector": {"matchLabels": labels}, "template": template}});
            api.ok("POST /apis/apps/v1/namespaces/default/replicasets", set).await;
        };
        for number in 0..STUCK_SETS {
            create(&format!("stuck-{number}"), "long").await;
        }
        create("free", "none").await;
        create("failing", "brief").await;

        let first = async |path: &str| api.get(path).await["items"].as_array()?.first().cloned();
        let pod = eventually("the other set's pod", async || first("~/pods").await).await;
        assert_eq!(pod["metadata"]["labels"]["set"], "free");
        let event = eventually("an event", async || first("~/events?fieldSelector=reason=FailedCreate").await).await;
        let message = event["message"].as_str().unwrap();
        assert!(message.contains("brief.example.com") && message.contains("no answer within 1s"), "{message}");
        // None of the long calls had to end first.
        assert!(bench.names_heard().iter().filter(|name| *name == "long").count() <= STUCK_SETS);
    });
}

#[test]
fn a_write_whose_time_runs_out_at_a_webhook_is_not_made() {
    unprivileged(async {
        let bench = Bench::start(|_, request| if request["name"] == "late" { Null } else { allow() }).await;
        bench.configure("validating", "slow", &["configmaps"], json!({"timeoutSeconds": 30})).await;
        bench.api.refused("POST ~/configmaps?timeout=300ms", named("late"), 504, "allotted timeout").await;
        bench.release.notify_one();
        bench.api.ok("POST ~/configmaps", named("next")).await;
        bench.api.refused("GET ~/configmaps/late", Null, 404, "not found").await;
        bench.api.refused("GET ~/configmaps?timeout=soon", Null, 400, "invalid timeout").await;
    });
}

#[test]
fn a_create_whose_namespace_ends_while_a_webhook_thinks_is_refused() {
    unprivileged(async {
        let bench = Bench::start(|_, _| Null).await;
        bench.api.ok("POST /api/v1/namespaces", named("brief")).await;
        bench.configure("validating", "slow", &["configmaps"], json!({"timeoutSeconds": 30})).await;
        let create = bench.api.refused("POST /api/v1/namespaces/brief/configmaps", named("late"), 403, "terminated");
        let end = async {
            eventually("the webhook is asked", async || bench.heard().pop()).await;
            bench.api.ok("DELETE /api/v1/namespaces/brief", Null).await;
            bench.release.notify_one();
        };
        tokio::join!(create, end);
    });
}

#[test]
fn a_webhook_is_reached_at_a_ready_endpoint_of_its_service() {
    privileged(async {
        let bench = Bench::start_at(Machine::ADDRESS, &[], |_, _| deny()).await;
        let service = json!({"namespace": "default", "name": "outside", "path": "/inner"});
        let client = json!({"clientConfig": {"service": service, "caBundle": bench.ca_bundle}});
        bench.configure("validating", "served", &["secrets"], client).await;
        let (api, address) = (&bench.api, Machine::ADDRESS.to_string());

        api.refused("POST ~/secrets", named("a"), 500, r#"service "outside" not found"#).await;
        api.make_service().await;
        api.add_endpoint(json!({"addresses": [address], "conditions": {"ready": false}}), bench.server.port).await;
        api.refused("POST ~/secrets", named("a"), 500, r#"no endpoints available for service "outside""#).await;
        api.add_endpoint(json!({"addresses": [address]}), bench.server.port).await;
        api.refused("POST ~/secrets", named("a"), 403, "not today").await;
        assert_eq!(bench.names_heard(), ["inner"]);
    });
}

#[test]
fn the_audit_log_tells_what_webhooks_did_and_shows_a_patch_only_beside_the_request() {
    unprivileged(async {
        let folder = tempfile::tempdir().unwrap();
        let [policy, log] = ["policy", "log"].map(|name| folder.path().join(name).display().to_string());
        let rule = |level, resource| json!({"level": level, "resources": [{"resources": [resource]}]});
        let rules = [rule("Request", "configmaps"), rule("Metadata", "secrets")];
        let text = json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"], "rules": rules});
        fs::write(&policy, text.to_string()).unwrap();
        let flags = ["--audit-policy-file", &policy, "--audit-log-path", &log];
        let bench = Bench::start_at(Ipv4Addr::LOCALHOST, &flags, |name, _| match name {
            "change" => add("/immutable", json!(true)),
            "note" => json!({"allowed": true, "auditAnnotations": {"seen": "yes"}}),
            _ => json!({"allowed": true, "patchType": "JSONPatch"}),
        })
        .await;
        for (kind, name) in [("mutating", "change"), ("validating", "faulty"), ("validating", "note")] {
            bench.configure(kind, name, &["*"], json!({"failurePolicy": "Ignore"})).await;
        }
        for (resource, shows_patch) in [("configmaps", true), ("secrets", false)] {
            bench.api.ok(&format!("POST ~/{resource}"), named("audited")).await;
            let record = eventually("the record", async || {
                let text = fs::read_to_string(&log).ok()?;
                let mut records = text.lines().flat_map(serde_json::from_str::<Value>);
                records.find(|it| it["requestURI"] == format!("/api/v1/namespaces/default/{resource}"))
            });
            let notes = &record.await["annotations"];
            let note = |kind: &str| &notes[format!("{kind}.webhook.admission.k8s.io/round_0_index_0")];
            assert!(note("mutation").as_str().is_some_and(|it| it.contains(r#""mutated":true"#)), "{notes}");
            assert_eq!(note("patch").is_string(), shows_patch);
            assert_eq!(
                [note("failed-open.validating"), &notes["note.example.com/seen"]],
                ["faulty.example.com", "yes"]
            );
        }
    });
}
