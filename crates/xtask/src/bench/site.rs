//! A namespace of a suite's own. Its name is also a label on the nodes that the suite makes.

use std::time::Duration;

use anyhow::Result;
use futures_util::future::try_join_all;
use http::Method;
use serde_json::{Value, json};
use uuid::Uuid;

use super::{cluster::Cluster, meter::Usage, watch::Watch};
use crate::connection::{Connection, JSON};

/// The longest wait for anything that a cluster should do.
pub const PATIENCE: Duration = Duration::from_secs(120);
pub const WORKLOAD: [&str; 2] = ["sleep", "86399"];

pub struct Site<'a> {
    pub cluster: &'a Cluster,
    pub name: String,
    /// The paths of these collections in the namespace.
    pub pods: String,
    pub deployments: String,
    image: &'a str,
}

impl<'a> Site<'a> {
    pub async fn create(cluster: &'a Cluster, image: &'a str) -> Result<Self> {
        let name = format!("bench-{:08x}", Uuid::new_v4().as_fields().0);
        let (namespace, mut api) = (format!("/api/v1/namespaces/{name}"), cluster.user.connect(false).await?);
        api.create("/api/v1/namespaces", &json!({"metadata": {"name": name}})).await?;
        // A controller may be first, or there may be none.
        let accounts = format!("{namespace}/serviceaccounts");
        if let Err(error) = api.create(&accounts, &json!({"metadata": {"name": "default"}})).await {
            api.read(&format!("{accounts}/default")).await.map_err(|_| error)?;
        }
        let deployments = format!("/apis/apps/v1/namespaces/{name}/deployments");
        Ok(Self { cluster, pods: format!("{namespace}/pods"), deployments, name, image })
    }

    /// The namespace is first, so that no pod is made anew. Its contents follow, since no controller may be running.
    pub async fn remove(&self) -> Result<()> {
        eprintln!("  Removing {}", self.name);
        let (name, mut api) = (&self.name, self.connect().await?);
        for path in [
            format!("/api/v1/namespaces/{name}"),
            self.deployments.clone(),
            self.pods.clone(),
            format!("/api/v1/nodes?labelSelector={name}"),
        ] {
            api.call(Method::DELETE, &path, JSON, "").await?;
        }
        Ok(())
    }

    pub async fn connect(&self) -> Result<Connection> {
        self.cluster.user.connect(false).await
    }

    pub async fn connections(&self, count: usize) -> Result<Vec<Connection>> {
        try_join_all((0..count).map(|_| self.connect())).await
    }

    pub async fn usage(&self) -> Result<Usage> {
        self.cluster.meter.read(&self.cluster.user).await
    }

    pub async fn watch_pods(&self, query: &str) -> Result<Watch<'a>> {
        Watch::start(&self.cluster.user, format!("{}?{query}", self.pods)).await
    }

    /// A small pod of one container, whose label `app` is its name.
    pub fn pod(&self, name: &str) -> Value {
        let variables = (0..6).map(|it| json!({"name": format!("SETTING_{it}"), "value": format!("value-{it}")}));
        json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": name, "labels": {"app": name, "tier": "bench"}},
            "spec": {"terminationGracePeriodSeconds": 0, "containers": [{
                "name": "main", "image": self.image, "imagePullPolicy": "IfNotPresent", "command": WORKLOAD,
                "env": Value::from_iter(variables), "ports": [{"name": "http", "containerPort": 8080}],
                "resources": {"requests": {"cpu": "1m", "memory": "4Mi"}},
            }]},
        })
    }
}
