//! From Deployments to bound pods, on nodes that exist only as objects.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{
    figures::{Figure, Figures},
    site::{PATIENCE, Site},
};

const NODES: usize = 500;
const DEPLOYMENTS: usize = 50;
const REPLICAS: usize = 100;

pub async fn run(site: &Site<'_>, figures: &mut Figures) -> Result<()> {
    if let Some(start) = &site.cluster.start {
        figures.record(Figure::API_READY, start.until_ready.as_secs_f64() * 1000.0);
    }
    let mut api = site.connect().await?;
    for number in 0..NODES {
        api.create("/api/v1/nodes", &node(site, number)).await?;
    }
    // A controller takes away the taint that admission gives a new node.
    let (last, began) = (format!("/api/v1/nodes/{}-{}", site.name, NODES - 1), Instant::now());
    while api.read(&last).await?["spec"]["taints"].as_array().is_some_and(|taints| taints.len() > 1) {
        ensure!(began.elapsed() < PATIENCE, "the cluster's controllers do not seem to run");
        sleep(Duration::from_millis(100)).await;
    }

    let mut bound = site.watch_pods("fieldSelector=spec.nodeName!=").await?;
    let (before, began) = (site.usage().await?, Instant::now());
    let placing = async {
        for number in 0..DEPLOYMENTS {
            api.create(&site.deployments, &deployment(site, &format!("d{number}"))).await?;
        }
        bound.until_seen(DEPLOYMENTS * REPLICAS).await?;
        Ok(began.elapsed().as_secs_f64() * 1000.0)
    };
    figures.measure(Figure::PLACE, placing).await?;
    let after = site.usage().await?;
    figures.record(Figure::PLACE_CPU, after.cpu_since(&before) * 1000.0);
    figures.record(Figure::PLACE_MEMORY, after.memory_mib);
    Ok(())
}

/// Its taint keeps other pods away, and its label keeps the site's pods from real nodes.
fn node(site: &Site<'_>, number: usize) -> Value {
    let (name, size) = (format!("{}-{number}", site.name), json!({"cpu": "16", "memory": "64Gi", "pods": "110"}));
    json!({
        "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name, &site.name: ""}},
        "spec": {"taints": [{"key": site.name, "effect": "NoSchedule"}]},
        "status": {"capacity": size, "allocatable": size, "conditions": [{"type": "Ready", "status": "True"}]},
    })
}

fn deployment(site: &Site<'_>, name: &str) -> Value {
    let mut pod = site.pod(name);
    pod["spec"]["nodeSelector"] = json!({&site.name: ""});
    pod["spec"]["tolerations"] = json!([{"operator": "Exists"}]);
    let labels = &pod["metadata"]["labels"];
    let template = json!({"metadata": {"labels": labels}, "spec": pod["spec"]});
    json!({"metadata": {"name": name}, "spec": {"replicas": REPLICAS, "selector": {"matchLabels": labels}, "template": template}})
}
