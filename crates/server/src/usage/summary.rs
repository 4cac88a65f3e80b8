//! The CPU and memory in a node's `/stats/summary`, which may be that of upstream's kubelet.

use std::collections::{BTreeMap, HashMap};

use coracle_api::{Duration, Quantity, QuantityFormat, Time};
use serde::Deserialize;

/// How often upstream's kubelet samples. Coracle's node says what its window was.
const USUAL_WINDOW_MILLIS: u32 = 10_000;

pub struct Usage {
    pub node: Option<Measured>,
    /// By namespace and name, with the name of each container. Only pods whose containers all have figures.
    pub pods: HashMap<(String, String), Vec<(String, Measured)>>,
}

#[derive(Clone)]
pub struct Measured {
    pub timestamp: Option<Time>,
    pub window: Duration,
    pub usage: BTreeMap<String, Quantity>,
}

#[derive(Deserialize)]
struct Summary {
    node: Entry,
    pods: Option<Vec<Entry>>,
}

/// A node, a pod or a container.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Entry {
    name: String,
    pod_ref: PodReference,
    containers: Option<Vec<Entry>>,
    cpu: Option<Cpu>,
    memory: Option<Memory>,
    swap: Option<Swap>,
}

#[derive(Default, Deserialize)]
struct PodReference {
    namespace: String,
    name: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Cpu {
    time: Option<String>,
    usage_nano_cores: Option<u64>,
    window_milliseconds: Option<u32>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Memory {
    working_set_bytes: Option<u64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Swap {
    swap_usage_bytes: Option<i64>,
}

impl Usage {
    pub fn parse(json: &[u8]) -> serde_json::Result<Self> {
        let Summary { node, pods } = serde_json::from_slice(json)?;
        let pods = pods.into_iter().flatten().filter_map(|Entry { pod_ref, containers, .. }| {
            let containers = containers?.into_iter().map(|it| Some((it.name.clone(), it.measured()?)));
            Some(((pod_ref.namespace, pod_ref.name), containers.collect::<Option<_>>()?))
        });
        Ok(Self { node: node.measured(), pods: pods.collect() })
    }
}

impl Entry {
    fn measured(self) -> Option<Measured> {
        let cpu = self.cpu?;
        let cores = Quantity::from_nanos(cpu.usage_nano_cores?.into(), QuantityFormat::default());
        let memory = Quantity::from_bytes(self.memory?.working_set_bytes?.try_into().ok()?);
        let swap =
            self.swap.and_then(|swap| swap.swap_usage_bytes).map(|bytes| ("swap".into(), Quantity::from_bytes(bytes)));
        Some(Measured {
            timestamp: Some(cpu.time?.parse().ok()?),
            window: Duration(i64::from(cpu.window_milliseconds.unwrap_or(USUAL_WINDOW_MILLIS)) * 1_000_000),
            usage: [("cpu".into(), cores), ("memory".into(), memory)].into_iter().chain(swap).collect(),
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pod_counts_only_once_all_its_containers_have_a_rate() {
        let container = |cores: Option<u64>| {
            let cpu = json!({"time": "2026-01-01T00:00:00Z", "usageNanoCores": cores});
            json!({"name": "c", "cpu": cpu, "memory": {"workingSetBytes": 2048}})
        };
        let pod = |name, containers| json!({"podRef": {"namespace": "ns", "name": name}, "containers": containers});
        let pods = [
            pod("whole", json!([container(Some(1_500_001))])),
            pod("new", json!([container(Some(1)), container(None)])),
            pod("empty", json!(null)),
        ];
        let found = Usage::parse(json!({"node": {}, "pods": pods}).to_string().as_bytes()).unwrap();
        assert_eq!((found.node.is_none(), found.pods.len()), (true, 1));
        let (_, Measured { usage, window, .. }) = &found.pods[&("ns".into(), "whole".into())][0];
        assert_eq!(format!("{} {} {window}", usage["cpu"], usage["memory"]), "1500001n 2Ki 10s");
        assert!(Usage::parse(b"<html>").is_err());
    }
}
