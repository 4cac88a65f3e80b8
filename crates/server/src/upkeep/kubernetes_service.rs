//! The Service through which pods reach the server.

use std::net::{IpAddr, SocketAddr};

use coracle_api::{
    core::{self, EndpointAddress, EndpointSubset, Endpoints, Service, ServicePort, ServiceSpec},
    discovery::{self, Endpoint, EndpointConditions, EndpointSlice},
};

use super::fixtures::{Fixtures, metadata};

const NAMESPACE: &str = "default";
const NAME: &str = "kubernetes";
const PORT_NAME: &str = "https";
const PROTOCOL: &str = "TCP";

pub fn service(address: Option<IpAddr>, target_port: u16) -> Fixtures {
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
    Fixtures::mended("kubernetes-service", service, |stored, wanted| {
        stored.spec.r#type.clone_from(&wanted.spec.r#type);
        stored.spec.ports.clone_from(&wanted.spec.ports);
    })
}

/// With no `server`, both objects are empty.
pub fn endpoints(family: &str, server: Option<SocketAddr>) -> [Fixtures; 2] {
    let endpoints = Endpoints {
        metadata: metadata(NAMESPACE, NAME, &[("endpointslice.kubernetes.io/skip-mirror", "true")]),
        subsets: server.map(subset).into_iter().collect(),
    };
    let slice = EndpointSlice {
        metadata: metadata(NAMESPACE, NAME, &[("kubernetes.io/service-name", NAME)]),
        address_type: family.into(),
        endpoints: server.map(slice_endpoint).into_iter().collect(),
        ports: server.map(slice_port).into_iter().collect(),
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

fn subset(server: SocketAddr) -> EndpointSubset {
    let (name, protocol) = (PORT_NAME.into(), PROTOCOL.into());
    EndpointSubset {
        addresses: vec![EndpointAddress { ip: server.ip().to_string(), ..EndpointAddress::default() }],
        ports: vec![core::EndpointPort { name, protocol, port: server.port().into(), app_protocol: None }],
        ..EndpointSubset::default()
    }
}

fn slice_endpoint(server: SocketAddr) -> Endpoint {
    let conditions = EndpointConditions { ready: Some(true), ..EndpointConditions::default() };
    Endpoint { addresses: vec![server.ip().to_string()], conditions, ..Endpoint::default() }
}

fn slice_port(server: SocketAddr) -> discovery::EndpointPort {
    let (name, protocol) = (Some(PORT_NAME.into()), Some(PROTOCOL.into()));
    discovery::EndpointPort { name, protocol, port: Some(server.port().into()), app_protocol: None }
}
