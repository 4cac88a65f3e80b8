//! The downward API: what a pod can learn about itself, from files and from variables.

use std::collections::BTreeMap;

use coracle_api::Quantity;
use coracle_api::core::{Pod, ResourceFieldSelector};

use crate::error::{Error, Result};

/// A pod, whose status must hold its addresses, on a node.
#[derive(Clone, Copy)]
pub struct Downward<'a> {
    pub pod: &'a Pod,
    /// Stands in for the limits that a container does not set.
    pub allocatable: &'a BTreeMap<String, Quantity>,
}

impl Downward<'_> {
    /// The value of a `fieldRef`.
    pub fn field(&self, path: &str) -> Result<String> {
        let Pod { metadata, spec, status } = self.pod;
        let entry = |map: &str| path.strip_prefix(map)?.strip_prefix("['")?.strip_suffix("']");
        Ok(match path {
            "metadata.name" => metadata.name.clone(),
            "metadata.namespace" => metadata.namespace.clone(),
            "metadata.uid" => metadata.uid.clone(),
            "metadata.labels" => lines(&metadata.labels),
            "metadata.annotations" => lines(&metadata.annotations),
            "spec.nodeName" | "spec.host" => spec.node_name.clone(),
            "spec.serviceAccountName" => spec.service_account_name.clone(),
            "status.hostIP" => status.host_ip.clone(),
            "status.hostIPs" => status.host_ips.iter().map(|host| &*host.ip).collect::<Vec<_>>().join(","),
            "status.podIP" => status.pod_ip.clone(),
            "status.podIPs" => status.pod_ips.iter().map(|pod| &*pod.ip).collect::<Vec<_>>().join(","),
            _ => match (entry("metadata.labels"), entry("metadata.annotations")) {
                (Some(key), _) => metadata.labels.get(key).cloned().unwrap_or_default(),
                (_, Some(key)) => metadata.annotations.get(key).cloned().unwrap_or_default(),
                _ => return Err(Error::BadField(format!("unsupported fieldPath: {path}"))),
            },
        })
    }

    /// The value of a `resourceFieldRef`, in whole divisors rounded up. It concerns `own_container` if it names none.
    pub fn resource(&self, selector: &ResourceFieldSelector, own_container: &str) -> Result<String> {
        let spec = &self.pod.spec;
        let name = if selector.container_name.is_empty() { own_container } else { &selector.container_name };
        let container = (spec.containers.iter().chain(&spec.init_containers).find(|container| container.name == name))
            .ok_or_else(|| Error::BadField(format!("container {name} not found")))?;
        let set = |limits: &BTreeMap<String, Quantity>, name| limits.get(name).copied().filter(|set| !set.is_zero());
        let amount = match selector.resource.split_once('.') {
            Some(("requests", resource)) => set(&container.resources.requests, resource),
            Some(("limits", resource)) if resource.starts_with("hugepages-") => {
                set(&container.resources.limits, resource)
            }
            Some(("limits", resource)) => set(&container.resources.limits, resource)
                .or_else(|| set(&spec.resources.as_ref()?.limits, resource))
                .or_else(|| set(self.allocatable, resource)),
            _ => return Err(Error::BadField(format!("unsupported container resource: {}", selector.resource))),
        };
        let divisor = if selector.divisor.is_zero() { Quantity::from_units(1) } else { selector.divisor };
        Ok(amount.unwrap_or_default().nanos().unsigned_abs().div_ceil(divisor.nanos().unsigned_abs()).to_string())
    }
}

fn lines(map: &BTreeMap<String, String>) -> String {
    map.iter().map(|(key, value)| format!("{key}=\"{}\"", escaped(value))).collect::<Vec<_>>().join("\n")
}

/// Readers of these files undo Go's escapes.
fn escaped(value: &str) -> String {
    let escape = |character: char| match character {
        '"' | '\\' | '\n' | '\r' | '\t' => character.escape_default().to_string(),
        _ if character.is_ascii_control() => format!("\\x{:02x}", u32::from(character)),
        _ if character.is_control() => format!("\\u{:04x}", u32::from(character)),
        _ => character.to_string(),
    };
    value.chars().map(escape).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const POD: &str = r#"{
        "metadata": {"name": "web", "labels": {"b": "2", "a": "1"}, "annotations": {"note": "it's \"é\"\n"}},
        "spec": {"containers": [{"name": "app", "resources": {"requests": {"cpu": "250m"}, "limits": {"cpu": "1500m"}}}]},
        "status": {"podIPs": [{"ip": "10.0.0.2"}, {"ip": "fd00::2"}]}}"#;

    #[test]
    fn fields_read_as_upstream_writes_them() {
        let pod = coracle_api::json::from_slice(POD.as_bytes()).unwrap();
        let downward = Downward { pod: &pod, allocatable: &BTreeMap::new() };
        for (path, expected) in [
            ("metadata.name", Some("web")),
            ("metadata.labels", Some("a=\"1\"\nb=\"2\"")),
            ("metadata.labels['b']", Some("2")),
            ("metadata.labels['absent']", Some("")),
            ("metadata.annotations", Some(r#"note="it's \"é\"\n""#)),
            ("status.podIPs", Some("10.0.0.2,fd00::2")),
            ("spec.priority", None),
        ] {
            assert_eq!(downward.field(path).ok().as_deref(), expected, "{path}");
        }
    }

    #[test]
    fn resources_round_up_and_a_missing_limit_is_the_nodes() {
        let pod = coracle_api::json::from_slice(POD.as_bytes()).unwrap();
        let allocatable = BTreeMap::from([("memory".to_owned(), "2Gi".parse().unwrap())]);
        for (resource, divisor, expected) in [
            ("limits.cpu", "0", "2"),
            ("requests.cpu", "1m", "250"),
            ("requests.memory", "1", "0"),
            ("limits.memory", "1Mi", "2048"),
        ] {
            let selector = ResourceFieldSelector {
                resource: resource.into(),
                divisor: divisor.parse().unwrap(),
                ..Default::default()
            };
            assert_eq!(Downward { pod: &pod, allocatable: &allocatable }.resource(&selector, "app").unwrap(), expected);
        }
    }
}
