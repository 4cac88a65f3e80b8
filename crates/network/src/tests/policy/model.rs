//! NetworkPolicy as its API reference words it, one connection at a time, and random policies to try it on. It shares
//! no code with what it checks.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};

use coracle_api::IntOrString;
use coracle_api::core::{Namespace, Pod};
use coracle_api::meta::LabelSelector;
use coracle_api::networking::{NetworkPolicy, NetworkPolicyPeer, NetworkPolicyPort};
use ipnet::IpNet;
use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

use crate::tests::api::parse;

pub const NAMESPACES: [&str; 2] = ["one", "two"];
pub const PORTS: [u16; 3] = [80, 81, 300];
pub const PROTOCOLS: [&str; 2] = ["TCP", "UDP"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Connection {
    pub from: IpAddr,
    pub to: SocketAddr,
    pub protocol: &'static str,
}

#[derive(Default)]
pub struct Cluster {
    pub namespaces: Vec<Namespace>,
    pub pods: Vec<Pod>,
    pub policies: Vec<NetworkPolicy>,
}

impl Cluster {
    /// The verdict of `node`, which leaves other nodes' pods to them. An address without a pod is the node's.
    pub fn allows(&self, node: &str, connection: Connection) -> bool {
        let (from, to) = (connection.from, connection.to.ip());
        let local = |address| self.pod_at(address).filter(|pod| pod.spec.node_name == node);
        self.pod_at(from).is_none()
            || local(from).is_none_or(|pod| self.admits(pod, "Egress", to, connection))
                && local(to).is_none_or(|pod| self.admits(pod, "Ingress", from, connection))
    }

    fn pod_at(&self, address: IpAddr) -> Option<&Pod> {
        self.pods.iter().find(|pod| pod.status.pod_ips.iter().any(|it| it.ip == address.to_string()))
    }

    fn admits(&self, pod: &Pod, direction: &str, other: IpAddr, connection: Connection) -> bool {
        let namespace = &pod.metadata.namespace;
        let applies = |it: &&NetworkPolicy| {
            it.metadata.namespace == *namespace
                && selects(&it.spec.pod_selector, &pod.metadata.labels)
                && it.spec.policy_types.iter().any(|it| it == direction)
        };
        let allows = |peers: &[NetworkPolicyPeer], ports: &[NetworkPolicyPort]| {
            (peers.is_empty() || peers.iter().any(|peer| self.is_peer(namespace, peer, other)))
                && (ports.is_empty() || ports.iter().any(|port| self.is_port(port, connection)))
        };
        let policies = Vec::from_iter(self.policies.iter().filter(applies));
        policies.is_empty()
            || policies.iter().any(|policy| match direction {
                "Ingress" => policy.spec.ingress.iter().any(|rule| allows(&rule.from, &rule.ports)),
                _ => policy.spec.egress.iter().any(|rule| allows(&rule.to, &rule.ports)),
            })
    }

    fn is_peer(&self, own_namespace: &str, peer: &NetworkPolicyPeer, address: IpAddr) -> bool {
        if let Some(block) = &peer.ip_block {
            let holds = |range: &String| range.parse::<IpNet>().unwrap().contains(&address);
            return holds(&block.cidr) && !block.except.iter().any(holds);
        }
        let Some(pod) = self.pod_at(address) else { return false };
        let home = &self.namespaces.iter().find(|it| it.metadata.name == pod.metadata.namespace).unwrap().metadata;
        peer.namespace_selector.as_ref().map_or(home.name == own_namespace, |it| selects(it, &home.labels))
            && peer.pod_selector.as_ref().is_none_or(|it| selects(it, &pod.metadata.labels))
    }

    fn is_port(&self, port: &NetworkPolicyPort, Connection { to, protocol, .. }: Connection) -> bool {
        let number = i32::from(to.port());
        let mut declared = self.pod_at(to.ip()).into_iter().flat_map(|pod| &pod.spec.containers[0].ports);
        port.protocol.as_deref() == Some(protocol)
            && match &port.port {
                None => true,
                Some(IntOrString::Int(first)) => (*first..=port.end_port.unwrap_or(*first)).contains(&number),
                Some(IntOrString::String(name)) => {
                    declared.any(|it| it.name == *name && it.protocol == protocol && it.container_port == number)
                }
            }
    }
}

fn selects(selector: &LabelSelector, labels: &BTreeMap<String, String>) -> bool {
    selector.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
        && selector.match_expressions.iter().all(|term| {
            let is_in = labels.get(&term.key).is_some_and(|value| term.values.contains(value));
            match &*term.operator {
                "In" => is_in,
                "NotIn" => !is_in,
                operator => labels.contains_key(&term.key) == (operator == "Exists"),
            }
        })
}

/// Makes objects from few names and numbers, so that they often meet.
pub struct Dice {
    pub random: StdRng,
    /// What blocks are made around.
    pub addresses: Vec<IpAddr>,
}

impl Dice {
    pub fn namespace(&mut self, name: &str) -> Namespace {
        parse(&format!("{{metadata: {{name: {name}, labels: {}}}}}", self.labels()))
    }

    pub fn relabel(&mut self, pod: &mut Pod) {
        let ports = ["web", "admin"].map(|name| {
            format!("{{name: {name}, protocol: {}, containerPort: {}}}", self.pick(&PROTOCOLS), self.pick(&PORTS))
        });
        let (labels, ports) = (self.labels(), ports[..self.random.random_range(0..=2)].join(", "));
        let new: Pod =
            parse(&format!("{{metadata: {{labels: {labels}}}, spec: {{containers: [{{ports: [{ports}]}}]}}}}"));
        (pod.metadata.labels, pod.spec.containers) = (new.metadata.labels, new.spec.containers);
    }

    pub fn policy(&mut self, name: &str, namespace: &str) -> NetworkPolicy {
        let types = self.pick(&["Ingress", "Egress", "Ingress, Egress"]);
        let [ingress, egress] = ["from", "to"].map(|peers| {
            self.list(|dice| format!("{{{peers}: {}, ports: {}}}", dice.list(Self::peer), dice.list(Self::port)))
        });
        let spec =
            format!("podSelector: {}, policyTypes: [{types}], ingress: {ingress}, egress: {egress}", self.selector());
        parse(&format!("{{metadata: {{name: {name}, namespace: {namespace}}}, spec: {{{spec}}}}}"))
    }

    fn peer(&mut self) -> String {
        match self.random.random_range(0..5) {
            0 => format!("{{podSelector: {}}}", self.selector()),
            1 => format!("{{namespaceSelector: {}}}", self.selector()),
            2 => format!("{{namespaceSelector: {}, podSelector: {}}}", self.selector(), self.selector()),
            _ => {
                let (is_ipv4, host_bits) = (self.random.random(), self.pick(&[0, 2, 8, 128]));
                let except = self.list(|dice| {
                    let host_bits = dice.pick(&[0, 1]);
                    dice.range(is_ipv4, host_bits)
                });
                format!("{{ipBlock: {{cidr: {}, except: {except}}}}}", self.range(is_ipv4, host_bits))
            }
        }
    }

    fn range(&mut self, is_ipv4: bool, host_bits: u8) -> String {
        let address = self.pick(&Vec::from_iter(self.addresses.iter().copied().filter(|it| it.is_ipv4() == is_ipv4)));
        format!("'{address}/{}'", IpNet::from(address).max_prefix_len().saturating_sub(host_bits))
    }

    fn port(&mut self) -> String {
        let ports = ["null", "80", "81", "web", "admin", "81, endPort: 300", "1, endPort: 80", "82, endPort: 299"];
        format!("{{protocol: {}, port: {}}}", self.pick(&["TCP", "TCP", "UDP", "UDP", "SCTP"]), self.pick(&ports))
    }

    fn selector(&mut self) -> String {
        let term = self.pick(&["In, values: [red, blue]", "NotIn, values: [red]", "Exists", "DoesNotExist"]);
        match self.random.random_range(0..3) {
            0 => "{}".into(),
            1 => format!("{{matchLabels: {}}}", self.labels()),
            _ => format!("{{matchExpressions: [{{key: team, operator: {term}}}]}}"),
        }
    }

    fn labels(&mut self) -> &'static str {
        self.pick(&["{tier: front}", "{team: red}", "{team: blue}", "{team: red, tier: front}"])
    }

    fn list(&mut self, mut item: impl FnMut(&mut Self) -> String) -> String {
        format!("[{}]", Vec::from_iter((0..self.random.random_range(0..=2)).map(|_| item(self))).join(", "))
    }

    pub fn pick<T: Copy>(&mut self, from: &[T]) -> T {
        *from.choose(&mut self.random).unwrap()
    }
}
