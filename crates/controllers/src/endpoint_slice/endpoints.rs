//! The endpoints that a Service should have.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use coracle_api::IntOrString;
use coracle_api::core::{ObjectReference, Pod, Service, ServicePort};
use coracle_api::discovery::{Endpoint, EndpointConditions, EndpointHints, EndpointPort, ForNode, ForZone};
use coracle_client::{Entry, Key};

use crate::pods::{PodState, sidecars};

/// What a Service needs to know of a pod that has an address.
#[derive(Debug, PartialEq)]
pub struct Backend {
    pub node: Key,
    addresses: Vec<IpAddr>,
    ready: bool,
    terminating: bool,
    hostname: String,
    subdomain: String,
    /// Name, protocol and number.
    named_ports: Vec<(String, String, i32)>,
}

impl Backend {
    pub fn of(pod: &Pod) -> Option<Self> {
        let state = PodState::of(pod);
        let addresses: Vec<_> = pod.status.pod_ips.iter().filter_map(|it| it.ip.parse().ok()).collect();
        let ports = pod.spec.containers.iter().chain(sidecars(pod)).flat_map(|container| &container.ports);
        let named = ports.filter(|port| !port.name.is_empty());
        (!state.finished && !addresses.is_empty()).then(|| Self {
            node: Key::new("", &pod.spec.node_name),
            addresses,
            ready: state.ready,
            terminating: state.terminating,
            hostname: pod.spec.hostname.clone(),
            subdomain: pod.spec.subdomain.clone(),
            named_ports: named.map(|port| (port.name.clone(), port.protocol.clone(), port.container_port)).collect(),
        })
    }

    fn number_of(&self, port: &ServicePort) -> Option<i32> {
        match &port.target_port {
            IntOrString::Int(number) => Some(*number),
            IntOrString::String(wanted) => {
                let mut ports = self.named_ports.iter();
                ports
                    .find(|(name, protocol, _)| name == wanted && *protocol == port.protocol)
                    .map(|(.., number)| *number)
            }
        }
    }
}

/// Endpoints that can share a slice.
pub struct Group {
    pub address_type: String,
    pub ports: Vec<EndpointPort>,
    /// By the name of the pod.
    pub endpoints: BTreeMap<String, Endpoint>,
}

/// Gives `None` for a node that does not exist, or else its zone if it has one.
type Zones<'a> = &'a dyn Fn(&Key) -> Option<Option<String>>;

/// At least one group for each of the Service's address families, so that "no endpoints" can be told from "not known".
pub fn groups(service: &Service, pods: &[Arc<Entry<Backend>>], zones: Zones) -> Vec<Group> {
    let mut groups = Vec::new();
    for family in &service.spec.ip_families {
        let mut by_ports = BTreeMap::<Vec<Option<i32>>, BTreeMap<_, _>>::new();
        for pod in pods {
            if let Some(endpoint) = endpoint(service, family, pod, zones) {
                let numbers = service.spec.ports.iter().map(|port| pod.summary.number_of(port)).collect();
                by_ports.entry(numbers).or_default().insert(pod.key.name().into(), endpoint);
            }
        }
        if by_ports.is_empty() {
            by_ports.insert(Vec::new(), BTreeMap::new());
        }
        groups.extend(by_ports.into_iter().map(|(numbers, endpoints)| {
            let ports =
                service.spec.ports.iter().zip(numbers).filter_map(|(port, number)| Some(slice_port(port, number?)));
            Group { address_type: family.clone(), ports: ports.collect(), endpoints }
        }));
    }
    groups
}

fn slice_port(port: &ServicePort, number: i32) -> EndpointPort {
    let (name, protocol) = (Some(port.name.clone()), Some(port.protocol.clone()));
    EndpointPort { name, protocol, port: Some(number), app_protocol: port.app_protocol.clone() }
}

fn endpoint(service: &Service, family: &str, pod: &Entry<Backend>, zones: Zones) -> Option<Endpoint> {
    let Backend { node, addresses, ready, terminating, hostname, subdomain, .. } = &pod.summary;
    let address = addresses.iter().find(|address| address.is_ipv6() == (family == "IPv6"))?;
    let publishes_all = service.spec.publish_not_ready_addresses;
    // A pod whose node is gone cannot be running, whatever its status says.
    let zone = zones(node).or(publishes_all.then_some(None))?;
    let target = ObjectReference {
        kind: "Pod".into(),
        namespace: pod.key.namespace().into(),
        name: pod.key.name().into(),
        uid: pod.object.meta().uid().into(),
        ..Default::default()
    };
    Some(Endpoint {
        addresses: vec![address.to_string()],
        conditions: EndpointConditions {
            ready: Some(publishes_all || (*ready && !terminating)),
            serving: Some(*ready),
            terminating: Some(*terminating),
        },
        hostname: (!hostname.is_empty() && *subdomain == service.metadata.name).then(|| hostname.clone()),
        target_ref: Some(target.into()),
        node_name: Some(node.name().into()).filter(|name: &String| !name.is_empty()),
        hints: hints(service, zone.as_deref(), node.name()).map(Box::new),
        zone,
        deprecated_topology: BTreeMap::new(),
    })
}

fn hints(service: &Service, zone: Option<&str>, node: &str) -> Option<EndpointHints> {
    let for_nodes = match service.spec.traffic_distribution.as_deref()? {
        "PreferSameNode" if !node.is_empty() => vec![ForNode { name: node.into() }],
        _ => Vec::new(),
    };
    let for_zones = Vec::from_iter(zone.filter(|zone| !zone.is_empty()).map(|zone| ForZone { name: zone.into() }));
    Some(EndpointHints { for_zones, for_nodes }).filter(|hints| *hints != EndpointHints::default())
}
