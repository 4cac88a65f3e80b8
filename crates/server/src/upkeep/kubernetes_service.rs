//! The Service through which pods reach the server.

use std::{
    collections::BTreeSet,
    net::{IpAddr, SocketAddr},
};

use coracle_api::{
    core::{self, EndpointAddress, EndpointSubset, Endpoints, Service, ServicePort, ServiceSpec},
    discovery::{self, Endpoint, EndpointConditions, EndpointSlice},
};
use coracle_rules::SERVICE_NAME_LABEL;

use super::fixtures::{Fixtures, metadata};

const NAMESPACE: &str = "default";
const NAME: &str = "kubernetes";
const PORT_NAME: &str = "https";
const PROTOCOL: &str = "TCP";

/// Servers that share a store leave the target port to the first, since theirs may differ.
pub fn service(address: Option<IpAddr>, target_port: u16, is_shared: bool) -> Fixtures {
    let port = ServicePort {
        name: PORT_NAME.into(),
        protocol: PROTOCOL.into(),
        port: 443,
        target_port: i32::from(target_port).into(),
        ..ServicePort::default()
    };
    let service = Service {
        metadata: metadata(NAMESPACE, NAME, &[("component", "apiserver"), ("provider", "kubernetes")]),
        spec: ServiceSpec {
            r#type: "ClusterIP".into(),
            cluster_ip: address.map(|address| address.to_string()).unwrap_or_default(),
            ip_family_policy: Some("SingleStack".into()),
            ports: vec![port],
            ..ServiceSpec::default()
        },
        ..Service::default()
    };
    Fixtures::mended("kubernetes-service", service, if is_shared { mend_all_but_target } else { mend })
}

fn mend(stored: &mut Service, wanted: &Service) {
    stored.spec.r#type.clone_from(&wanted.spec.r#type);
    stored.spec.ports.clone_from(&wanted.spec.ports);
}

fn mend_all_but_target(stored: &mut Service, wanted: &Service) {
    let target = stored.spec.ports.first().map(|port| port.target_port.clone());
    mend(stored, wanted);
    stored.spec.ports.iter_mut().zip(target).for_each(|(port, target)| port.target_port = target);
}

/// A slice has one port, so it lists only the servers that use the same as the first.
pub fn endpoints(family: &str, servers: &[SocketAddr]) -> [Fixtures; 2] {
    let on_port = |port| servers.iter().copied().filter(move |server| server.port() == port);
    let ports = BTreeSet::from_iter(servers.iter().map(SocketAddr::port));
    let first = servers.first().map(SocketAddr::port);
    let endpoints = Endpoints {
        metadata: metadata(NAMESPACE, NAME, &[("endpointslice.kubernetes.io/skip-mirror", "true")]),
        subsets: ports.into_iter().map(|port| subset(on_port(port), port)).collect(),
    };
    let slice = EndpointSlice {
        metadata: metadata(NAMESPACE, NAME, &[(SERVICE_NAME_LABEL, NAME)]),
        address_type: family.into(),
        endpoints: first.into_iter().flat_map(on_port).map(slice_endpoint).collect(),
        ports: first.map(slice_port).into_iter().collect(),
    };
    [
        Fixtures::mended("kubernetes-endpoints", endpoints, |stored, wanted| {
            stored.metadata.labels.extend(wanted.metadata.labels.clone());
            stored.subsets.clone_from(&wanted.subsets);
        }),
        Fixtures::mended("kubernetes-endpoint-slice", slice, |stored, wanted| {
            stored.metadata.labels.extend(wanted.metadata.labels.clone());
            (stored.endpoints, stored.ports) = (wanted.endpoints.clone(), wanted.ports.clone());
        }),
    ]
}

fn subset(servers: impl Iterator<Item = SocketAddr>, port: u16) -> EndpointSubset {
    let address = |server: SocketAddr| EndpointAddress { ip: server.ip().to_string(), ..EndpointAddress::default() };
    let (name, protocol) = (PORT_NAME.into(), PROTOCOL.into());
    EndpointSubset {
        addresses: servers.map(address).collect(),
        ports: vec![core::EndpointPort { name, protocol, port: port.into(), app_protocol: None }],
        ..EndpointSubset::default()
    }
}

fn slice_endpoint(server: SocketAddr) -> Endpoint {
    let conditions = EndpointConditions { ready: Some(true), ..EndpointConditions::default() };
    Endpoint { addresses: vec![server.ip().to_string()], conditions, ..Endpoint::default() }
}

fn slice_port(port: u16) -> discovery::EndpointPort {
    let (name, protocol) = (Some(PORT_NAME.into()), Some(PROTOCOL.into()));
    discovery::EndpointPort { name, protocol, port: Some(port.into()), app_protocol: None }
}
