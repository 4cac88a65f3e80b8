//! The objects that the load test needs.

use anyhow::{Context, Result};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use crate::connection::User;

pub const PODS: &str = "/api/v1/namespaces/default/pods";
/// Its members may read pods.
pub const READERS: &str = "readers";
const CREATES_AT_ONCE: usize = 32;

pub async fn create(administrator: &User, pods: usize) -> Result<()> {
    let mut connection = administrator.connect(true).await?;
    let (rbac, named) = ("/apis/rbac.authorization.k8s.io/v1", json!({"name": READERS}));
    let role =
        json!({"metadata": named, "rules": [{"apiGroups": [""], "resources": ["pods"], "verbs": ["get", "list"]}]});
    let binding = json!({"metadata": named, "roleRef": {"kind": "ClusterRole", "name": READERS},
        "subjects": [{"kind": "Group", "name": READERS}]});
    connection.create(&format!("{rbac}/clusterroles"), &role).await?;
    connection.create(&format!("{rbac}/clusterrolebindings"), &binding).await?;
    connection.create("/api/v1/namespaces/default/serviceaccounts", &json!({"metadata": {"name": "default"}})).await?;

    let create = async |index| connection.share().context("HTTP/2 is shared")?.create(PODS, &pod(index)).await;
    stream::iter(0..pods).map(create).buffer_unordered(CREATES_AT_ONCE).try_collect().await
}

/// A pod of a usual size.
fn pod(index: usize) -> Value {
    let variables = (0..12).map(|it| json!({"name": format!("SETTING_{it}"), "value": format!("value-{index}-{it}")}));
    let probe = json!({"httpGet": {"path": "/healthz", "port": 8080}});
    let amounts = json!({"cpu": "100m", "memory": "128Mi"});
    json!({
        "metadata": {"name": format!("pod-{index}"), "labels": {"app": "web", "tier": "front", "release": "stable"}},
        "spec": {"containers": [{
            "name": "web", "image": "registry.example/team/web:1.2.3", "env": Value::from_iter(variables),
            "ports": [{"containerPort": 8080}], "livenessProbe": probe, "readinessProbe": probe,
            "resources": {"requests": amounts, "limits": amounts},
        }]},
    })
}
