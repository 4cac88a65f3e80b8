//! The ports of this node that lead to one pod.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use coracle_api::core::{ContainerPort, Pod};
use coracle_client::Key;
use coracle_rules::{has_ended, is_sidecar};

use super::summary::port_number;
use crate::family::Family;
use crate::frontend::{Clients, Frontend, Host, Protocol};

#[derive(Debug, PartialEq)]
pub struct HostPorts {
    pub key: Key,
    /// The one that its link is named after.
    pub first_address: IpAddr,
    mappings: Vec<(Frontend, SocketAddr)>,
}

impl HostPorts {
    /// There are none before the pod has an address, or after it has given that back.
    pub fn of(pod: &Pod) -> Option<Self> {
        if pod.spec.host_network || has_ended(pod) {
            return None;
        }
        let addresses = || pod.status.pod_ips.iter().filter_map(|it| it.ip.parse::<IpAddr>().ok());
        let containers = pod.spec.init_containers.iter().filter(|it| is_sidecar(it)).chain(&pod.spec.containers);
        let ports = containers.flat_map(|container| &container.ports);
        let mappings = Vec::from_iter(ports.flat_map(|port| addresses().filter_map(|it| mappings(port, it)).flatten()));
        let key = Key::new(&pod.metadata.namespace, &pod.metadata.name);
        (!mappings.is_empty()).then_some(Self { key, first_address: addresses().next()?, mappings })
    }

    pub fn frontends(&self) -> impl Iterator<Item = Frontend> {
        self.mappings.iter().map(|(frontend, _)| *frontend)
    }

    pub fn target_of(&self, wanted: Frontend) -> Option<SocketAddr> {
        self.mappings.iter().find(|(frontend, _)| *frontend == wanted).map(|(_, target)| *target)
    }
}

/// Linux can route a packet from 127.0.0.1 to a pod, but none from ::1.
fn mappings(port: &ContainerPort, pod: IpAddr) -> Option<Vec<(Frontend, SocketAddr)>> {
    let (number, protocol, family) = (port_number(port.host_port)?, Protocol::parse(&port.protocol)?, Family::of(pod));
    let on_loopback = |address: IpAddr| (Host::Address(address), Clients::Cluster);
    let places = match port.host_ip.parse().unwrap_or(family.unspecified()) {
        address if Family::of(address) != family => return None,
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => {
            vec![(Host::Node(family), Clients::Anyone), on_loopback(Ipv4Addr::LOCALHOST.into())]
        }
        address if address.is_unspecified() => vec![(Host::Node(family), Clients::Anyone)],
        address if address.is_loopback() => Vec::from_iter(address.is_ipv4().then(|| on_loopback(address))),
        address => vec![(Host::Address(address), Clients::Anyone)],
    };
    let target = SocketAddr::new(pod, port_number(port.container_port)?);
    Some(
        places
            .into_iter()
            .map(|(host, clients)| (Frontend { host, protocol, port: number, clients }, target))
            .collect(),
    )
}
