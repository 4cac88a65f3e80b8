//! What an operator sees of a running server: flow control, metrics, the audit log and the levels of the log.

use std::{fs, io::Write, os::unix::fs::PermissionsExt};

use coracle_api::yaml;
use http::{Request, request::Builder};
use rustix::process::Signal;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::cluster::{Answer, Cluster, SERVER_ONLY, eventually, send, unprivileged};

const FLOW: &str = "/apis/flowcontrol.apiserver.k8s.io/v1";
const MAPS: &str = "/api/v1/namespaces/default/configmaps";

async fn with_body(client: &kube::Client, head: Builder, body: impl ToString) -> Answer {
    send(client, head.body(body.to_string().into_bytes()).expect("a valid request")).await
}

async fn get(client: &kube::Client, path: &str) -> Answer {
    with_body(client, Request::get(path), "").await
}

async fn merge(client: &kube::Client, path: &str, patch: Value) {
    let head = Request::patch(path).header("content-type", "application/merge-patch+json");
    let answer = with_body(client, head, patch).await;
    assert_eq!(answer.code, 200, "{}", answer.body);
}

async fn create(client: &kube::Client, path: &str, object: Value) -> Value {
    let answer = with_body(client, Request::post(path), object).await;
    assert_eq!(answer.code, 201, "{}", answer.body);
    answer.body
}

async fn anonymous(cluster: &Cluster) -> kube::Client {
    let mut config = cluster.kube_config().await;
    (config.auth_info, config.default_retry) = (Default::default(), false);
    config.try_into().expect("a client")
}

/// The sum of the series of this name that have all these labels.
async fn metric(client: &kube::Client, name: &str, labels: &[&str]) -> f64 {
    let text = get(client, "/metrics").await.body;
    let is_wanted =
        |line: &&str| line.split(['{', ' ']).next() == Some(name) && labels.iter().all(|it| line.contains(it));
    let series = text.as_str().expect("text").lines().filter(is_wanted);
    series.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).sum()
}

async fn dangling_becomes(client: &kube::Client, schema: &str, status: &str) {
    let path = format!("{FLOW}/flowschemas/{schema}");
    let has_it = async || (get(client, &path).await.body["status"]["conditions"][0]["status"] == status).then_some(());
    eventually("the schema's status", has_it).await;
}

#[test]
fn a_schema_applies_once_its_level_exists() {
    unprivileged(async {
        let cluster = Cluster::start(SERVER_ONLY);
        let (admin, anonymous) = (cluster.kube().await, anonymous(&cluster).await);
        let schema_of = async |path| get(&anonymous, path).await.headers["x-kubernetes-pf-flowschema-uid"].clone();
        let probes = get(&admin, &format!("{FLOW}/flowschemas/probes")).await.body;
        assert_eq!(schema_of("/livez").await, probes["metadata"]["uid"].as_str().unwrap());

        let rule = json!({"subjects": [{"kind": "User", "user": {"name": "system:anonymous"}}],
            "nonResourceRules": [{"verbs": ["get"], "nonResourceURLs": ["/version"]}]});
        let spec = json!({"priorityLevelConfiguration": {"name": "guests"}, "rules": [rule]});
        let schema =
            create(&admin, &format!("{FLOW}/flowschemas"), json!({"metadata": {"name": "guests"}, "spec": spec})).await;
        let uid = schema["metadata"]["uid"].as_str().unwrap().to_owned();
        dangling_becomes(&admin, "guests", "True").await;
        assert_ne!(schema_of("/version").await, uid);

        let spec = json!({"type": "Limited", "limited": {"limitResponse": {"type": "Reject"}}});
        let level = json!({"metadata": {"name": "guests"}, "spec": spec});
        create(&admin, &format!("{FLOW}/prioritylevelconfigurations"), level).await;
        dangling_becomes(&admin, "guests", "False").await;
        assert_eq!(schema_of("/version").await, uid);
    });
}

#[test]
fn a_request_without_a_seat_is_told_to_retry() {
    unprivileged(async {
        let cluster = Cluster::start(&[SERVER_ONLY, &["--max-requests-inflight=1"]].concat());
        let (admin, anonymous) = (cluster.kube().await, anonymous(&cluster).await);
        let readers = json!({"metadata": {"name": "guests"}, "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"kind": "User", "name": "system:anonymous"}]});
        create(&admin, "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", readers).await;
        let rejecting = json!({"metadata": {"annotations": {"apf.kubernetes.io/autoupdate-spec": "false"}},
            "spec": {"limited": {"borrowingLimitPercent": 0, "limitResponse": {"type": "Reject", "queuing": null}}}});
        merge(&admin, &format!("{FLOW}/prioritylevelconfigurations/global-default"), rejecting).await;
        let upper = async || metric(&admin, "apiserver_flowcontrol_upper_limit_seats", &["global-default"]).await;
        eventually("the level is changed", async || (upper().await == 1.0).then_some(())).await;

        // Each would hold the one seat while it waits for a revision that never comes.
        let path = format!("{MAPS}?resourceVersion=1000000");
        let (mut first, mut second) = (Box::pin(get(&anonymous, &path)), Box::pin(get(&anonymous, &path)));
        let refused = tokio::select! { answer = &mut first => answer, answer = &mut second => answer };
        assert_eq!((refused.code, &refused.body["reason"]), (429, &json!("TooManyRequests")));
        assert_eq!(refused.headers["retry-after"], "1");
        assert_eq!(get(&anonymous, "/readyz").await.code, 200);
        assert_eq!(metric(&admin, "apiserver_flowcontrol_rejected_requests_total", &["concurrency-limit"]).await, 1.0);
    });
}

#[test]
fn the_defaults_are_restored_unless_a_user_takes_them_over_and_a_restart_writes_none() {
    unprivileged(async {
        let mut cluster = Cluster::start(SERVER_ONLY);
        let (admin, schemas) = (cluster.kube().await, format!("{FLOW}/flowschemas"));
        let (kept, restored) = (format!("{schemas}/probes"), format!("{schemas}/system-nodes"));
        let own = json!({"annotations": {"apf.kubernetes.io/autoupdate-spec": "false"}});
        merge(&admin, &kept, json!({"metadata": own, "spec": {"matchingPrecedence": 3}})).await;
        merge(&admin, &restored, json!({"spec": {"matchingPrecedence": 3}})).await;
        let precedence = async |path| get(&admin, path).await.body["spec"]["matchingPrecedence"].take();
        eventually("the spec is restored", async || (precedence(&restored).await == 500).then_some(())).await;
        assert_eq!(precedence(&kept).await, 3);

        for schema in get(&admin, &schemas).await.body["items"].as_array().unwrap() {
            dangling_becomes(&admin, schema["metadata"]["name"].as_str().unwrap(), "False").await;
        }
        cluster.stop(Signal::TERM);
        cluster.restart();
        let admin = cluster.kube().await;
        assert_eq!(metric(&admin, "apiserver_storage_objects", &["flowcontrol"]).await, 19.0);
        assert_eq!(metric(&admin, "etcd_request_duration_seconds_count", &["flowcontrol"]).await, 0.0);
    });
}

#[test]
fn metrics_count_requests_watches_and_work_under_labels_that_clients_cannot_choose() {
    unprivileged(async {
        let cluster = Cluster::start(&["--without", "node"]);
        let admin = cluster.kube().await;
        create(&admin, "/api/v1/namespaces/default/secrets", json!({"metadata": {"name": "a"}})).await;
        get(&admin, "/api/v1/namespaces/default/secrets/missing").await;
        get(&admin, "/apis/invented/v1/invented").await;
        let (secrets, missing) = (r#"resource="secrets""#, r#"code="404""#);
        assert_eq!(metric(&admin, "apiserver_request_total", &[secrets, r#"verb="POST""#, r#"code="201""#]).await, 1.0);
        assert_eq!(metric(&admin, "apiserver_request_total", &[secrets, r#"scope="resource""#, missing]).await, 1.0);
        assert_eq!(metric(&admin, "apiserver_request_total", &["invented"]).await, 0.0);
        assert_eq!(metric(&admin, "apiserver_storage_objects", &[secrets]).await, 1.0);

        get(&admin, "/api/v1/secrets?watch=1&timeoutSeconds=1").await;
        assert!(metric(&admin, "apiserver_watch_events_total", &[secrets]).await >= 1.0);
        let adds = async || metric(&admin, "workqueue_adds_total", &[r#"name="root_ca_cert_publisher""#]).await;
        eventually("a work queue is measured", async || (adds().await >= 4.0).then_some(())).await;
    });
}

#[test]
fn the_audit_log_follows_its_policy_and_holds_no_secret() {
    const POLICY: &str = "{apiVersion: audit.k8s.io/v1, kind: Policy, omitManagedFields: true, rules: [
        {level: None, verbs: [list]},
        {level: Request, users: ['system:anonymous'], omitStages: [RequestReceived]},
        {level: RequestResponse, users: [admin], namespaces: [default]},
        {level: Metadata, verbs: [create], resources: [{resources: [serviceaccounts]}], namespaces: [default]}]}";
    unprivileged(async {
        let mut policy = NamedTempFile::new().unwrap();
        policy.write_all(POLICY.as_bytes()).unwrap();
        let cluster = Cluster::start(&["--without", "node", "--audit-policy-file", policy.path().to_str().unwrap()]);
        let (admin, log) = (cluster.kube().await, cluster.data_dir().join("audit.log"));
        let events = |field: &str, value: &str| {
            let text = fs::read_to_string(&log).unwrap();
            let all = text.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
            Vec::from_iter(all.filter(|event| event.pointer(field).is_some_and(|found| found == value)))
        };
        let events_of = |answer: Answer| events("/auditID", answer.headers["audit-id"].to_str().unwrap());

        let map = json!({"metadata": {"name": "a"}, "data": {"k": "v"}});
        let head = Request::post(MAPS).header("x-forwarded-for", "192.0.2.7");
        let [received, complete] = &events_of(with_body(&admin, head, map).await)[..] else { panic!("not two events") };
        assert_eq!([&received["stage"], &complete["stage"]], ["RequestReceived", "ResponseComplete"]);
        assert_eq!([&complete["verb"], &complete["user"]["username"]], ["create", "admin"]);
        let reference = json!({"apiVersion": "v1", "resource": "configmaps", "namespace": "default", "name": "a"});
        assert_eq!((&complete["objectRef"], &complete["responseStatus"]["code"]), (&reference, &json!(201)));
        assert_eq!(complete["sourceIPs"], json!(["192.0.2.7", "127.0.0.1"]));
        assert_eq!([&complete["requestObject"]["data"]["k"], &complete["responseObject"]["data"]["k"]], ["v", "v"]);
        assert_eq!(complete["responseObject"]["metadata"].get("managedFields"), None);
        assert_eq!(complete["annotations"]["authorization.k8s.io/decision"], "allow");

        assert!(events_of(get(&admin, MAPS).await).is_empty());
        let watched = events_of(get(&admin, &format!("{MAPS}?watch=1&timeoutSeconds=1")).await);
        assert_eq!(watched[1]["stage"], "ResponseStarted");
        let [refused] = &events_of(get(&anonymous(&cluster).await, "/metrics").await)[..] else { panic!("not one") };
        assert_eq!(refused["responseStatus"]["reason"], "Forbidden");
        assert_eq!(refused["annotations"]["authorization.k8s.io/decision"], "forbid");

        let secret = json!({"metadata": {"name": "a"}, "data": {"k": "aHVudGVy"}});
        create(&admin, "/api/v1/namespaces/default/secrets", secret).await;
        assert_eq!(events("/objectRef/resource", "secrets").len(), 2);
        assert!(!fs::read_to_string(&log).unwrap().contains("aHVudGVy"));
        assert_eq!(fs::metadata(&log).unwrap().permissions().mode() & 0o777, 0o600);

        let by_controller = async || events("/requestURI", "/api/v1/namespaces/default/serviceaccounts").pop();
        let user = &eventually("a request from inside the process is audited", by_controller).await["user"];
        assert_eq!(user["username"], "system:serviceaccount:kube-system:service-account-controller");
    });
}

#[test]
fn the_levels_of_the_log_can_be_changed_while_running() {
    unprivileged(async {
        let cluster = Cluster::start(&[SERVER_ONLY, &["--log-level=warn,store=info"]].concat());
        let (admin, path) = (cluster.kube().await, "/debug/flags/log-level");
        assert_eq!(with_body(&admin, Request::put(path), "sever=debug").await.code, 400);
        assert_eq!(with_body(&anonymous(&cluster).await, Request::put(path), "debug").await.code, 403);
        assert_eq!(get(&admin, path).await.body, "warn,store=info\n");
        with_body(&admin, Request::put(path), "server::flow=debug\n").await;
        assert_eq!(get(&admin, path).await.body, "info,server::flow=debug\n");
    });
}

#[test]
fn a_list_of_many_pieces_says_the_same_in_every_form() {
    unprivileged(async {
        let cluster = Cluster::start(SERVER_ONLY);
        let admin = cluster.kube().await;
        for name in ["a", "b", "c", "d", "e"] {
            let notes = json!({"long": "x".repeat(70_000), "lines": " a\n- b\n\n"});
            create(&admin, MAPS, json!({"metadata": {"name": name, "annotations": notes}, "data": {"z": "a\n\n"}}))
                .await;
        }
        // A body without a length counts as a stream of values.
        let items = get(&admin, MAPS).await.body[0]["items"].take();
        assert_eq!(items.as_array().unwrap().len(), 5);
        assert_eq!(get(&admin, &format!("{MAPS}?pretty=1")).await.body[0]["items"], items);
        let in_form =
            async |path: &str, form| with_body(&admin, Request::get(path).header("accept", form), "").await.body;
        let yaml_items = async |path: &str| {
            yaml::parse(in_form(path, "application/yaml").await.as_str().unwrap().as_bytes()).unwrap().0["items"].take()
        };
        assert_eq!(yaml_items(MAPS).await, items);
        assert_eq!(yaml_items("/api/v1/pods").await, json!([]));
        let table = in_form(MAPS, "application/json;as=Table;g=meta.k8s.io;v=v1").await;
        assert_eq!(table[0]["rows"][4]["object"]["metadata"], items[4]["metadata"]);
    });
}
