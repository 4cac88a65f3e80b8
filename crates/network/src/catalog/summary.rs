//! What the proxy and DNS need to know of a Service and of an EndpointSlice.

use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use coracle_api::{core, discovery};
use coracle_client::Key;

use crate::frontend::{Frontend, Host, Protocol};

const SERVICE_NAME_LABEL: &str = "kubernetes.io/service-name";
const OTHER_PROXY_LABEL: &str = "service.kubernetes.io/service-proxy-name";
const DEFAULT_AFFINITY_SECONDS: i32 = 10_800;

#[derive(Debug, PartialEq)]
pub struct Service {
    pub key: Key,
    pub target: Target,
    pub ports: Vec<ServicePort>,
    pub affinity: Option<Duration>,
    pub internal_scope: Scope,
    pub external_scope: Scope,
    /// False if a label hands the Service to another proxy.
    proxied: bool,
}

/// What a Service's name stands for.
#[derive(Debug, PartialEq)]
pub enum Target {
    ClusterIps(Vec<IpAddr>),
    Headless,
    ExternalName(String),
}

/// The endpoints that a traffic policy allows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scope {
    Cluster,
    ThisNode,
}

#[derive(Debug, PartialEq)]
pub struct Port {
    pub name: String,
    pub protocol: Protocol,
    pub number: u16,
}

#[derive(Debug, PartialEq)]
pub struct ServicePort {
    pub port: Port,
    node_port: Option<u16>,
}

impl Service {
    pub fn of(service: &core::Service) -> Self {
        let (meta, spec) = (&service.metadata, &service.spec);
        let target = match spec.cluster_ip.as_str() {
            _ if spec.r#type == "ExternalName" => Target::ExternalName(spec.external_name.clone()),
            "None" => Target::Headless,
            _ => Target::ClusterIps(spec.cluster_ips.iter().filter_map(|address| address.parse().ok()).collect()),
        };
        let ports = spec.ports.iter().filter_map(|port| {
            let node_port = port_number(port.node_port);
            Some(ServicePort { port: Port::new(&port.name, &port.protocol, port.port)?, node_port })
        });
        let timeout = spec.session_affinity_config.as_ref().and_then(|it| it.client_ip.as_ref()?.timeout_seconds);
        let timeout = Duration::from_secs(timeout.unwrap_or(DEFAULT_AFFINITY_SECONDS).unsigned_abs().into());
        let scope = |policy: &str| if policy == "Local" { Scope::ThisNode } else { Scope::Cluster };
        Self {
            key: Key::new(&meta.namespace, &meta.name),
            target,
            ports: ports.collect(),
            affinity: (spec.session_affinity == "ClientIP").then_some(timeout),
            internal_scope: scope(spec.internal_traffic_policy.as_deref().unwrap_or_default()),
            external_scope: scope(&spec.external_traffic_policy),
            proxied: !meta.labels.contains_key(OTHER_PROXY_LABEL),
        }
    }

    pub fn cluster_ips(&self) -> &[IpAddr] {
        match &self.target {
            Target::ClusterIps(addresses) => addresses,
            Target::Headless | Target::ExternalName(_) => &[],
        }
    }

    /// Each place where the proxy serves this Service, with the port that it belongs to.
    pub fn frontends(&self) -> impl Iterator<Item = (Frontend, &Port)> {
        let address = self.cluster_ips().iter().copied().find_map(ipv4).filter(|_| self.proxied);
        address.into_iter().flat_map(|address| {
            self.ports.iter().flat_map(move |ServicePort { port, node_port }| {
                let at = move |host, number| (Frontend { host, protocol: port.protocol, port: number }, port);
                [at(Host::ClusterIp(address), port.number)].into_iter().chain(node_port.map(|it| at(Host::Node, it)))
            })
        })
    }
}

impl Port {
    fn new(name: &str, protocol: &str, number: i32) -> Option<Self> {
        Some(Self { name: name.to_owned(), protocol: Protocol::parse(protocol)?, number: port_number(number)? })
    }
}

fn port_number(number: i32) -> Option<u16> {
    u16::try_from(number).ok().filter(|&number| number != 0)
}

pub fn ipv4(address: IpAddr) -> Option<Ipv4Addr> {
    match address {
        IpAddr::V4(address) => Some(address),
        IpAddr::V6(_) => None,
    }
}

#[derive(Debug, PartialEq)]
pub struct Slice {
    pub key: Key,
    pub service: Key,
    pub ports: Vec<Port>,
    pub endpoints: Vec<Endpoint>,
}

#[derive(Debug, PartialEq)]
pub struct Endpoint {
    pub address: IpAddr,
    pub hostname: Option<String>,
    pub readiness: Readiness,
    pub on_this_node: bool,
}

/// Endpoints that are neither are left out.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Readiness {
    Ready,
    /// Shutting down, but still able to serve.
    Draining,
}

impl Slice {
    /// There is none for a slice that belongs to no Service.
    pub fn of(slice: &discovery::EndpointSlice, this_node: &str) -> Option<Self> {
        let meta = &slice.metadata;
        let ports = slice.ports.iter().filter_map(|port| {
            Port::new(port.name.as_deref().unwrap_or_default(), port.protocol.as_deref().unwrap_or("TCP"), port.port?)
        });
        Some(Self {
            key: Key::new(&meta.namespace, &meta.name),
            service: Key::new(&meta.namespace, meta.labels.get(SERVICE_NAME_LABEL)?),
            ports: ports.collect(),
            endpoints: slice.endpoints.iter().filter_map(|endpoint| Endpoint::of(endpoint, this_node)).collect(),
        })
    }

    pub fn ready_endpoints(&self) -> impl Iterator<Item = &Endpoint> {
        self.endpoints.iter().filter(|endpoint| endpoint.readiness == Readiness::Ready)
    }
}

impl Endpoint {
    fn of(endpoint: &discovery::Endpoint, this_node: &str) -> Option<Self> {
        let conditions = &endpoint.conditions;
        let readiness = match (conditions.ready, conditions.serving, conditions.terminating) {
            (None | Some(true), _, _) => Readiness::Ready,
            (Some(false), None | Some(true), Some(true)) => Readiness::Draining,
            _ => return None,
        };
        Some(Self {
            // The API gives no meaning to further addresses.
            address: endpoint.addresses.first()?.parse().ok()?,
            hostname: endpoint.hostname.clone(),
            readiness,
            on_this_node: endpoint.node_name.as_deref() == Some(this_node),
        })
    }
}
