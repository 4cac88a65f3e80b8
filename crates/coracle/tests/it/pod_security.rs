//! What Pod Security tells the audit log. `scenarios/pod_security.yaml` has what it tells clients.

use std::fs;

use coracle_api::core::{Namespace, Pod, ServiceAccount};
use coracle_api::json;
use coracle_client::Patch;
use serde_json::{Value, json};

use crate::cluster::{Cluster, SERVER_ONLY, eventually, unprivileged};

const POLICY: &str = "{apiVersion: audit.k8s.io/v1, kind: Policy, rules: [{level: Metadata}]}";

#[test]
fn a_pod_that_violates_the_audited_level_is_let_in_and_noted() {
    unprivileged(async {
        let policy = tempfile::NamedTempFile::new().unwrap();
        fs::write(&policy, POLICY).unwrap();
        let cluster =
            Cluster::start(&[SERVER_ONLY, &["--audit-policy-file", policy.path().to_str().unwrap()]].concat());
        let client = cluster.client();
        let label = json!({"metadata": {"labels": {"pod-security.kubernetes.io/audit": "baseline"}}});
        client.api::<Namespace>("").patch("default", Patch::Merge(label)).await.unwrap();
        let account: ServiceAccount = json::from_value(&json!({"metadata": {"name": "default"}})).unwrap();
        client.api("default").create(&account).await.unwrap();
        let pod =
            json!({"metadata": {"name": "a"}, "spec": {"hostPID": true, "containers": [{"name": "a", "image": "a"}]}});
        client.api("default").create(&json::from_value::<Pod>(&pod).unwrap()).await.unwrap();

        let event: Value = eventually("an audit event", async || {
            let log = fs::read_to_string(cluster.data_dir().join("audit.log")).ok()?;
            serde_json::from_str(log.lines().find(|line| line.contains("audit-violations"))?).ok()
        })
        .await;
        assert_eq!(event["annotations"]["pod-security.kubernetes.io/enforce-policy"], "privileged:latest");
        assert_eq!(
            event["annotations"]["pod-security.kubernetes.io/audit-violations"],
            r#"would violate PodSecurity "baseline:latest": host namespaces (hostPID=true)"#
        );
    });
}
