//! The nodes and the Deployments of a measured cluster.

use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use super::until;
use crate::connection::Connection;

const ZONE: &str = "topology.kubernetes.io/zone";
const HOST: &str = "kubernetes.io/hostname";
const ZONES: u32 = 3;
/// As in upstream's scalability tests.
const NODES_FOR_A_NAMESPACE: u32 = 100;
const CREATES_AT_ONCE: usize = 8;
const PAUSE: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
pub enum Rules {
    Plain,
    Spread,
    Apart,
}

impl Rules {
    pub const ALL: [Self; 3] = [Self::Plain, Self::Spread, Self::Apart];

    pub fn name(self) -> &'static str {
        match self {
            Self::Plain => "no constraints",
            Self::Spread => "topology spread",
            Self::Apart => "anti-affinity",
        }
    }
}

pub struct Deployment {
    pub namespace: String,
    pub name: String,
    pub replicas: u32,
    pub rules: Rules,
}

/// The flags for this many nodes, in equal zones.
pub fn simulation(nodes: u32) -> Vec<String> {
    let group = |zone| format!("--simulate={{count: {}, labels: {{{ZONE}: zone-{zone}}}}}", (nodes + zone) / ZONES);
    (0..ZONES).map(group).collect()
}

/// Deployments that have `pods` together, and take turns at the `rules`.
pub fn deployments(nodes: u32, pods: u32, replicas: u32, rules: &[Rules]) -> Vec<Deployment> {
    let (replicas, namespaces) = (replicas.min(nodes / 5).max(1), nodes.div_ceil(NODES_FOR_A_NAMESPACE));
    let deployment = |(number, &rules)| Deployment {
        namespace: format!("team-{}", number % namespaces),
        name: format!("web-{number}"),
        replicas: replicas.min(pods - number * replicas),
        rules,
    };
    (0..pods.div_ceil(replicas)).zip(rules.iter().cycle()).map(deployment).collect()
}

/// Makes the namespaces, and waits until the nodes take pods.
pub async fn prepare(connection: &mut Connection, nodes: u32) -> Result<()> {
    for number in 0..nodes.div_ceil(NODES_FOR_A_NAMESPACE) {
        connection.create("/api/v1/namespaces", &json!({"metadata": {"name": format!("team-{number}")}})).await?;
    }
    let leases = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases";
    until("every node has a lease", PAUSE, async || Ok(count(connection, leases).await? == nodes)).await?;
    let is_open =
        async || Ok(connection.read(&format!("/api/v1/nodes/sim-{nodes}")).await?["spec"]["taints"].is_null());
    until("the last node takes pods", PAUSE, is_open).await
}

/// How many objects there are at `path`.
pub async fn count(connection: &mut Connection, path: &str) -> Result<u32> {
    let page = connection.read(&format!("{path}?limit=1")).await?;
    let first = page["items"].as_array().context("a list has no items")?.len() as u64;
    Ok((first + page["metadata"]["remainingItemCount"].as_u64().unwrap_or(0)).try_into()?)
}

/// `connection` speaks HTTP/2.
pub async fn create(connection: &Connection, all: &[Deployment]) -> Result<()> {
    let create = async |it: &Deployment| {
        connection.share().context("HTTP/2 is shared")?.create(&it.collection(), &it.manifest()).await
    };
    stream::iter(all).map(create).buffer_unordered(CREATES_AT_ONCE).try_collect().await
}

/// Waits until this field of each one's status has reached its replicas.
pub async fn await_status(connection: &mut Connection, all: &[Deployment], field: &str) -> Result<()> {
    for it in all {
        let path = format!("{}/{}", it.collection(), it.name);
        let has_all = async || Ok(connection.read(&path).await?["status"][field] == it.replicas);
        until(&format!("{} has all its {field}", it.name), PAUSE, has_all).await?;
    }
    Ok(())
}

impl Deployment {
    fn collection(&self) -> String {
        format!("/apis/apps/v1/namespaces/{}/deployments", self.namespace)
    }

    fn manifest(&self) -> Value {
        let labels = json!({"app": self.name, "tier": "front"});
        let selector = json!({"matchLabels": labels});
        let mut spec = json!({"containers": [{
            "name": "web", "image": "registry.example/team/web:1.2.3", "ports": [{"containerPort": 8080}],
            "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}},
        }]});
        match self.rules {
            Rules::Plain => {}
            Rules::Spread => {
                let over = |key| json!({"topologyKey": key, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector});
                spec["topologySpreadConstraints"] = json!([over(ZONE), over(HOST)]);
            }
            Rules::Apart => {
                let terms = json!([{"topologyKey": HOST, "labelSelector": selector}]);
                spec["affinity"] =
                    json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}});
            }
        }
        let template = json!({"metadata": {"labels": labels}, "spec": spec});
        json!({"metadata": {"name": self.name}, "spec": {"replicas": self.replicas, "selector": selector, "template": template}})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sizes_add_up() {
        let sizes = Vec::from_iter(deployments(200, 100, 100, &Rules::ALL).iter().map(|it| it.replicas));
        assert_eq!(sizes, [40, 40, 20]);
        let counts = simulation(5000).into_iter().map(|flag| flag[19..23].parse::<u32>().unwrap());
        assert_eq!(counts.sum::<u32>(), 5000);
    }
}
