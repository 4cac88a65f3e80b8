//! What enforcement needs to know of a NetworkPolicy and of a pod.
//!
//! A part of a rule that cannot be understood allows nothing.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::ops::RangeInclusive;

use coracle_api::meta::LabelSelector;
use coracle_api::networking::{IPBlock, NetworkPolicy, NetworkPolicyPeer, NetworkPolicyPort};
use coracle_api::selector::Selector;
use coracle_api::{IntOrString, Time, core};
use coracle_rules::{has_ended, is_sidecar};
use ipnet::IpNet;

use crate::frontend::Protocol;

pub type Labels = BTreeMap<String, String>;

/// The kernel's names have at most 255 bytes.
const LONGEST_NAME: usize = 200;

#[derive(Debug, PartialEq)]
pub struct Policy {
    /// Names it in the kernel.
    pub id: String,
    pub namespace: String,
    pub subjects: Selector,
    /// There are none for a direction that it leaves open.
    pub ingress: Option<Vec<Allowance>>,
    pub egress: Option<Vec<Allowance>>,
}

/// One rule. `None` stands for all.
#[derive(Debug, PartialEq)]
pub struct Allowance {
    pub peers: Option<Vec<Peer>>,
    pub ports: Option<Vec<Ports>>,
}

#[derive(Debug, PartialEq)]
pub enum Peer {
    Pods(PodChoice),
    Block { range: IpNet, exceptions: Vec<IpNet> },
}

#[derive(Debug, PartialEq, Hash)]
pub struct PodChoice {
    pub namespaces: Namespaces,
    pub pods: Selector,
}

#[derive(Debug, PartialEq, Hash)]
pub enum Namespaces {
    Named(String),
    Matching(Selector),
}

#[derive(Debug, PartialEq)]
pub enum Ports {
    Numbered(Protocol, RangeInclusive<u16>),
    /// The port that has this name in the pod that is connected to.
    Named(Protocol, String),
}

impl Policy {
    pub fn of(NetworkPolicy { metadata, spec }: &NetworkPolicy) -> Self {
        let namespace = &metadata.namespace;
        let covers = |direction: &str| spec.policy_types.iter().any(|it| it == direction);
        let ingress = spec.ingress.iter().map(|rule| Allowance::of(namespace, &rule.from, &rule.ports));
        let egress = spec.egress.iter().map(|rule| Allowance::of(namespace, &rule.to, &rule.ports));
        let name = format!("{namespace}/{}", metadata.name);
        Self {
            id: if name.len() <= LONGEST_NAME { name } else { metadata.uid.clone() },
            namespace: namespace.clone(),
            subjects: Selector::try_from(&spec.pod_selector).unwrap_or_default(),
            ingress: covers("Ingress").then(|| ingress.collect()),
            egress: covers("Egress").then(|| egress.collect()),
        }
    }
}

impl Allowance {
    fn of(namespace: &str, peers: &[NetworkPolicyPeer], ports: &[NetworkPolicyPort]) -> Self {
        Self {
            peers: (!peers.is_empty()).then(|| peers.iter().filter_map(|peer| Peer::of(namespace, peer)).collect()),
            ports: (!ports.is_empty()).then(|| ports.iter().filter_map(Ports::of).collect()),
        }
    }
}

impl Peer {
    fn of(namespace: &str, peer: &NetworkPolicyPeer) -> Option<Self> {
        if let Some(IPBlock { cidr, except }) = peer.ip_block.as_deref() {
            let exceptions = except.iter().map(|text| range(text)).collect::<Option<_>>()?;
            return Some(Self::Block { range: range(cidr)?, exceptions });
        }
        let compile = |selector: Option<&LabelSelector>| selector.map(Selector::try_from).transpose().ok();
        let (namespaces, pods) = (compile(peer.namespace_selector.as_deref())?, compile(peer.pod_selector.as_deref())?);
        namespaces.as_ref().or(pods.as_ref())?;
        let namespaces = namespaces.map_or_else(|| Namespaces::Named(namespace.into()), Namespaces::Matching);
        Some(Self::Pods(PodChoice { namespaces, pods: pods.unwrap_or_default() }))
    }
}

fn range(text: &str) -> Option<IpNet> {
    text.parse().ok().as_ref().map(IpNet::trunc)
}

impl Ports {
    fn of(port: &NetworkPolicyPort) -> Option<Self> {
        let protocol = Protocol::parse(port.protocol.as_deref().unwrap_or("TCP"))?;
        Some(match &port.port {
            None => Self::Numbered(protocol, 0..=u16::MAX),
            Some(IntOrString::Int(first)) => {
                let last = port.end_port.unwrap_or(*first);
                Self::Numbered(protocol, u16::try_from(*first).ok()?..=u16::try_from(last).ok()?)
            }
            Some(IntOrString::String(name)) => Self::Named(protocol, name.clone()),
        })
    }
}

#[derive(Debug, Default, PartialEq)]
pub struct Pod {
    pub uid: String,
    pub namespace: String,
    pub created: Option<Time>,
    pub labels: Labels,
    pub node: String,
    /// As its status has them.
    pub addresses: Vec<IpAddr>,
    pub named_ports: Vec<(Protocol, String, u16)>,
}

impl Pod {
    /// A pod on the host's network cannot be told from its node, and one that has ended has given up its address.
    pub fn of(pod @ core::Pod { metadata, spec, status }: &core::Pod) -> Option<Self> {
        if spec.host_network || has_ended(pod) {
            return None;
        }
        let sidecars = spec.init_containers.iter().filter(|it| is_sidecar(it));
        let ports = spec.containers.iter().chain(sidecars).flat_map(|it| &it.ports).filter(|it| !it.name.is_empty());
        let named_ports = ports.filter_map(|port| {
            Some((Protocol::parse(&port.protocol)?, port.name.clone(), port.container_port.try_into().ok()?))
        });
        Some(Self {
            uid: metadata.uid.clone(),
            namespace: metadata.namespace.clone(),
            created: metadata.creation_timestamp,
            labels: metadata.labels.clone(),
            node: spec.node_name.clone(),
            addresses: status.pod_ips.iter().filter_map(|it| it.ip.parse().ok()).collect(),
            named_ports: named_ports.collect(),
        })
    }

    pub fn ports_named(&self, protocol: Protocol, name: &str) -> impl Iterator<Item = u16> {
        self.named_ports.iter().filter(move |port| port.0 == protocol && port.1 == name).map(|port| port.2)
    }
}
