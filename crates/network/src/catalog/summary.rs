//! What the proxy and DNS need to know of a Service and of an EndpointSlice.

use std::net::IpAddr;
use std::time::Duration;

use coracle_api::{core, discovery};
use coracle_client::Key;
use coracle_rules::SERVICE_NAME_LABEL;
use ipnet::IpNet;

use crate::family::Family;
use crate::frontend::{Clients, Frontend, Host, Protocol};

const OTHER_PROXY_LABEL: &str = "service.kubernetes.io/service-proxy-name";
const SOURCE_RANGES_ANNOTATION: &str = "service.beta.kubernetes.io/load-balancer-source-ranges";
const DEFAULT_AFFINITY_SECONDS: i32 = 10_800;

#[derive(Debug, PartialEq)]
pub struct Service {
    pub key: Key,
    pub target: Target,
    pub ports: Vec<ServicePort>,
    pub affinity: Option<Duration>,
    pub internal_scope: Scope,
    pub external_scope: Scope,
    pub publishes_unready: bool,
    pub health_check_port: Option<u16>,
    /// Whether it asks for a load balancer of no particular class.
    pub wants_load_balancer: bool,
    /// The ranges that may use its load balancer.
    pub sources: Option<Vec<IpNet>>,
    external_ips: Vec<IpAddr>,
    balancers: Vec<Balancer>,
    /// False if a label hands the Service to another proxy.
    proxied: bool,
}

/// An address of a load balancer that packets still have when they reach a node.
#[derive(Debug, PartialEq)]
struct Balancer {
    address: IpAddr,
    /// The ports that it serves, if it says which.
    ports: Option<Vec<Port>>,
}

/// One way to a port of a Service.
#[derive(Clone, Copy)]
pub struct Entrance<'a> {
    pub frontend: Frontend,
    pub port: &'a Port,
    pub scope: Scope,
    pub is_of_load_balancer: bool,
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
        let is_balanced = spec.r#type == "LoadBalancer";
        let proxied = !meta.labels.contains_key(OTHER_PROXY_LABEL);
        let ingress = service.status.load_balancer.ingress.iter().filter(|_| is_balanced);
        Self {
            key: Key::new(&meta.namespace, &meta.name),
            target,
            ports: ports.collect(),
            affinity: (spec.session_affinity == "ClientIP").then_some(timeout),
            internal_scope: scope(spec.internal_traffic_policy.as_deref().unwrap_or_default()),
            external_scope: scope(&spec.external_traffic_policy),
            publishes_unready: spec.publish_not_ready_addresses,
            health_check_port: port_number(spec.health_check_node_port).filter(|_| proxied),
            wants_load_balancer: is_balanced && spec.load_balancer_class.is_none(),
            sources: source_ranges(service),
            external_ips: spec.external_ips.iter().filter_map(|address| external_address(address)).collect(),
            balancers: ingress.filter_map(Balancer::of).collect(),
            proxied,
        }
    }

    pub fn cluster_ips(&self) -> &[IpAddr] {
        match &self.target {
            Target::ClusterIps(addresses) => addresses,
            Target::Headless | Target::ExternalName(_) => &[],
        }
    }

    pub fn has_balancer(&self) -> bool {
        !self.balancers.is_empty()
    }

    /// Whether it has this frontend other than by its load balancer.
    pub fn has_in_spec(&self, frontend: Frontend) -> bool {
        self.entrances().iter().any(|entrance| entrance.frontend == frontend && !entrance.is_of_load_balancer)
    }

    pub fn frontends(&self) -> impl Iterator<Item = Frontend> {
        self.entrances().into_iter().map(|entrance| entrance.frontend)
    }

    /// Each place where the proxy serves this Service.
    pub fn entrances(&self) -> Vec<Entrance<'_>> {
        let mut all = Vec::new();
        for &cluster_ip in self.cluster_ips().iter().filter(|_| self.proxied) {
            let family = Family::of(cluster_ip);
            for ServicePort { port, node_port } in &self.ports {
                let frontend = Frontend::at_cluster_ip(cluster_ip, port.protocol, port.number);
                all.push(Entrance { frontend, port, scope: self.internal_scope, is_of_load_balancer: false });
                let balanced = self.balancers.iter().filter(|it| it.serves(port)).map(|it| (it.address, true));
                let addresses = balanced.chain(self.external_ips.iter().map(|&address| (address, false)));
                for (address, is_balanced) in addresses.filter(|&(address, _)| Family::of(address) == family) {
                    all.extend(self.open_to_anyone(Host::Address(address), port.number, port, is_balanced));
                }
                all.extend(node_port.iter().flat_map(|&it| self.open_to_anyone(Host::Node(family), it, port, false)));
            }
        }
        all
    }

    /// The policy Local is for traffic from outside. Pods and the host reach every endpoint all the same.
    fn open_to_anyone<'a>(
        &self,
        host: Host,
        number: u16,
        port: &'a Port,
        is_of_load_balancer: bool,
    ) -> impl Iterator<Item = Entrance<'a>> + use<'a> {
        let entrance = |clients, scope, is_of_load_balancer| {
            let frontend = Frontend { host, protocol: port.protocol, port: number, clients };
            Entrance { frontend, port, scope, is_of_load_balancer }
        };
        let shortcut =
            (self.external_scope == Scope::ThisNode).then(|| entrance(Clients::Cluster, Scope::Cluster, false));
        [entrance(Clients::Anyone, self.external_scope, is_of_load_balancer)].into_iter().chain(shortcut)
    }
}

impl Balancer {
    fn of(ingress: &core::LoadBalancerIngress) -> Option<Self> {
        let address = external_address(&ingress.ip).filter(|_| ingress.ip_mode.as_deref() != Some("Proxy"))?;
        let working = ingress.ports.iter().filter(|port| port.error.is_none());
        let ports = working.filter_map(|port| Port::new("", &port.protocol, port.port));
        Some(Self { address, ports: (!ingress.ports.is_empty()).then(|| ports.collect()) })
    }

    fn serves(&self, wanted: &Port) -> bool {
        let is_wanted = |port: &Port| (port.protocol, port.number) == (wanted.protocol, wanted.number);
        self.ports.as_ref().is_none_or(|ports| ports.iter().any(is_wanted))
    }
}

/// No Service may take over what the host sends to itself.
fn external_address(text: &str) -> Option<IpAddr> {
    text.parse().ok().filter(|address: &IpAddr| !address.is_loopback() && !address.is_unspecified())
}

fn source_ranges(service: &core::Service) -> Option<Vec<IpNet>> {
    let mut listed = Vec::from_iter(service.spec.load_balancer_source_ranges.iter().map(String::as_str));
    if listed.is_empty() {
        listed.extend(
            service.metadata.annotations.get(SOURCE_RANGES_ANNOTATION).filter(|it| !it.trim().is_empty())?.split(','),
        );
    }
    Some(listed.into_iter().filter_map(|range| range.trim().parse().ok()).collect())
}

impl Port {
    pub fn new(name: &str, protocol: &str, number: i32) -> Option<Self> {
        Some(Self { name: name.to_owned(), protocol: Protocol::parse(protocol)?, number: port_number(number)? })
    }
}

pub fn port_number(number: i32) -> Option<u16> {
    u16::try_from(number).ok().filter(|&number| number != 0)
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
    /// Whether its hints name this node, if they name any.
    pub is_for_this_node: Option<bool>,
    /// The zones that its hints name.
    pub for_zones: Box<[String]>,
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
        let (nodes, zones) = endpoint.hints.as_ref().map_or((&[][..], &[][..]), |it| (&it.for_nodes, &it.for_zones));
        Some(Self {
            // The API gives no meaning to further addresses.
            address: endpoint.addresses.first()?.parse().ok()?,
            hostname: endpoint.hostname.clone(),
            readiness,
            on_this_node: endpoint.node_name.as_deref() == Some(this_node),
            is_for_this_node: (!nodes.is_empty()).then(|| nodes.iter().any(|node| node.name == this_node)),
            for_zones: zones.iter().map(|zone| zone.name.clone()).collect(),
        })
    }
}
