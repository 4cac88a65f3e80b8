use std::net::IpAddr;

use coracle_api::core::PodSpec;

use crate::is_sidecar;

/// A port on the node that a pod keeps for itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostPort {
    /// `None` stands for every address of the node.
    address: Option<IpAddr>,
    protocol: String,
    port: i32,
}

impl HostPort {
    /// The host ports of the containers that run for as long as the pod does.
    pub fn of(spec: &PodSpec) -> Vec<Self> {
        let containers = spec.init_containers.iter().filter(|container| is_sidecar(container)).chain(&spec.containers);
        let ports = containers.flat_map(|container| &container.ports).filter(|port| port.host_port > 0);
        let ports = ports.map(|port| Self {
            address: port.host_ip.parse().ok().filter(|address: &IpAddr| !address.is_unspecified()),
            protocol: if port.protocol.is_empty() { "TCP".into() } else { port.protocol.clone() },
            port: port.host_port,
        });
        ports.collect()
    }

    pub fn conflicts_with(&self, other: &Self) -> bool {
        self.port == other.port
            && self.protocol == other.protocol
            && self.address.zip(other.address).is_none_or(|(ours, theirs)| ours == theirs)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn ports(spec: Value) -> Vec<HostPort> {
        HostPort::of(&coracle_api::json::from_value(&spec).unwrap())
    }

    #[test]
    fn ports_conflict_where_their_addresses_overlap() {
        let one = |port: &Value| ports(json!({"containers": [{"ports": [port]}]})).remove(0);
        let taken = one(&json!({"hostPort": 80, "protocol": "TCP", "hostIP": "127.0.0.1"}));
        for (port, expected) in [
            (json!({"hostPort": 80}), true),
            (json!({"hostPort": 80, "hostIP": "0.0.0.0"}), true),
            (json!({"hostPort": 80, "hostIP": "127.0.0.1"}), true),
            (json!({"hostPort": 80, "hostIP": "127.0.0.2"}), false),
            (json!({"hostPort": 80, "protocol": "UDP"}), false),
            (json!({"hostPort": 81}), false),
        ] {
            assert_eq!([one(&port).conflicts_with(&taken), taken.conflicts_with(&one(&port))], [expected; 2], "{port}");
        }
    }

    #[test]
    fn of_init_containers_only_sidecars_hold_ports() {
        let init = json!([{"ports": [{"hostPort": 1}]}, {"restartPolicy": "Always", "ports": [{"hostPort": 2}]}]);
        let held = ports(json!({"initContainers": init, "containers": [{"ports": [{"containerPort": 3}]}]}));
        assert_eq!(held.iter().map(|held| held.port).collect::<Vec<_>>(), [2]);
    }
}
