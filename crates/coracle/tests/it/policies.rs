//! What an admission policy leaves in its status and in the audit log. `scenarios/policies.yaml` has its decisions.

use std::{fs, io::Write};

use http::Request;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::cluster::{Cluster, eventually, send, unprivileged};

const GROUP: &str = "/apis/admissionregistration.k8s.io/v1";
const AUDIT: &str = "{apiVersion: audit.k8s.io/v1, kind: Policy, rules: [{level: Metadata, users: [admin], omitStages: [RequestReceived]}]}";

async fn post(client: &kube::Client, path: &str, name: &str, mut object: Value) {
    object["metadata"] = json!({"name": name});
    let request = Request::post(path).body(object.to_string().into_bytes()).expect("a valid request");
    let answer = send(client, request).await;
    assert_eq!(answer.code, 201, "{}", answer.body);
}

#[test]
fn a_policy_with_a_custom_parameter_is_type_checked_and_audited() {
    unprivileged(async {
        let mut audit = NamedTempFile::new().unwrap();
        audit.write_all(AUDIT.as_bytes()).unwrap();
        let cluster = Cluster::start(&["--without", "node", "--audit-policy-file", audit.path().to_str().unwrap()]);
        let client = cluster.kube().await;

        let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"most": {"type": "integer"}}}});
        let version = json!({"name": "v1", "served": true, "storage": true, "schema": schema});
        let names = json!({"plural": "limits", "kind": "Limit"});
        let definition = json!({"spec": {"group": "a.io", "scope": "Cluster", "names": names, "versions": [version]}});
        post(&client, "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", "limits.a.io", definition).await;
        let get = async |path: &str| send(&client, Request::get(path).body(Vec::new()).unwrap()).await;
        eventually("limits are served", async || (get("/apis/a.io/v1/limits").await.code == 200).then_some(())).await;
        post(&client, "/apis/a.io/v1/limits", "one", json!({"apiVersion": "a.io/v1", "kind": "Limit", "most": 1}))
            .await;

        let rule =
            json!({"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["secrets"]});
        let spec = json!({
            "paramKind": {"apiVersion": "a.io/v1", "kind": "Limit"},
            "matchConstraints": {"resourceRules": [rule]},
            "validations": [{"expression": "!has(object.spec)"}, {"expression": "params.most > 1", "message": "too few"}],
            "auditAnnotations": [{"key": "most", "valueExpression": "string(params.most)"}],
        });
        post(&client, &format!("{GROUP}/validatingadmissionpolicies"), "few", json!({"spec": spec})).await;
        let param = json!({"name": "one", "parameterNotFoundAction": "Deny"});
        let binding = json!({"spec": {"policyName": "few", "validationActions": ["Audit"], "paramRef": param}});
        post(&client, &format!("{GROUP}/validatingadmissionpolicybindings"), "few", binding).await;
        post(&client, "/api/v1/namespaces/default/secrets", "a", json!({})).await;

        let checked = async || {
            let policy = get(&format!("{GROUP}/validatingadmissionpolicies/few")).await.body;
            policy["status"]["typeChecking"]["expressionWarnings"].as_array().cloned()
        };
        let [warning] = &eventually("the type check", checked).await[..] else { panic!("not one warning") };
        assert_eq!(warning["fieldRef"], "spec.validations[0].expression");

        let logged = async || {
            let log = fs::read_to_string(cluster.data_dir().join("audit.log")).ok()?;
            serde_json::from_str::<Value>(log.lines().find(|line| line.contains("few/most"))?).ok()
        };
        let annotations = eventually("the audit event", logged).await["annotations"].take();
        assert_eq!(annotations["few/most"], "1");
        let failures = annotations["validation.policy.admission.k8s.io/validation_failure"].as_str().unwrap();
        assert!(failures.contains(r#""expressionIndex":1"#) && failures.contains("too few"), "{failures}");
    });
}
