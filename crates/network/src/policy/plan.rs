//! From policies and pods to what one family's table should hold. No I/O.
//!
//! Rules depend on the policies and sets on the pods, so a pod that comes or goes mostly changes a few elements. A
//! policy that selects no pod of this node is left out.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::net::{IpAddr, SocketAddr};
use std::ops::RangeInclusive;
use std::sync::Arc;

use ipnet::IpNet;

use super::members::Member;
use super::summary::{Allowance, Labels, Namespaces, Peer, Pod, PodChoice, Policy, Ports};
use crate::dns;
use crate::family::Family;
use crate::frontend::Protocol;
use crate::nftables::Verdict;

/// The chains at which new connections arrive.
pub const INGRESS: &str = "ingress";
pub const EGRESS: &str = "egress";

pub struct World {
    pub policies: Vec<Arc<Policy>>,
    pub namespaces: HashMap<String, Arc<Labels>>,
    pub members: Vec<Member>,
    pub dns: Option<BuiltInDns>,
    /// Where the built-in ingress of each other node comes from. Like this node's own, it is always admitted.
    pub ingresses: Vec<IpAddr>,
}

#[derive(Clone, Copy)]
pub struct BuiltInDns {
    /// The address that pods send their queries to.
    pub service: IpAddr,
    /// What that is translated to before policy sees it.
    pub server: SocketAddr,
}

#[derive(Default, PartialEq)]
pub struct Plan {
    pub chains: BTreeMap<String, Vec<Line>>,
    pub sets: BTreeMap<String, Set>,
}

/// A verdict for the packets that pass every test.
pub type Line = (Vec<Test>, Verdict);

#[derive(Clone, PartialEq)]
pub enum Test {
    InSet(End, String),
    Within(End, IpNet),
    ToPorts(Protocol, RangeInclusive<u16>),
    ToSocketInSet(Protocol, String),
    BothEndsInSet(String),
}

#[derive(Clone, Copy, PartialEq)]
pub enum End {
    Source,
    Destination,
}

#[derive(PartialEq)]
pub struct Set {
    pub shape: Shape,
    /// The port is zero except in a set of sockets.
    pub items: BTreeSet<(IpAddr, u16)>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    Addresses,
    Sockets,
    /// Each address paired with itself.
    Loops,
}

struct Direction {
    name: &'static str,
    subject: End,
    peer: End,
    allowances: fn(&Policy) -> Option<&[Allowance]>,
}

const DIRECTIONS: [Direction; 2] = [
    Direction { name: INGRESS, subject: End::Destination, peer: End::Source, allowances: |it| it.ingress.as_deref() },
    Direction { name: EGRESS, subject: End::Source, peer: End::Destination, allowances: |it| it.egress.as_deref() },
];

pub fn plan(world: &World, family: Family) -> Plan {
    let mut planner = Planner { world, family, members: BTreeMap::new(), plan: Plan::default() };
    for member in world.members.iter().filter(|member| Family::of(member.address) == family) {
        planner.members.entry(&member.pod.namespace).or_default().push(member);
    }
    DIRECTIONS.iter().for_each(|direction| planner.direction(direction));
    planner.plan
}

struct Planner<'a> {
    world: &'a World,
    family: Family,
    /// By namespace.
    members: BTreeMap<&'a str, Vec<&'a Member>>,
    plan: Plan,
}

impl Planner<'_> {
    fn direction(&mut self, direction: &Direction) {
        let (mut isolated, mut lines) = (BTreeSet::new(), Vec::new());
        for policy in &self.world.policies {
            let Some(allowances) = (direction.allowances)(policy) else { continue };
            let neighbours = self.members.get(&*policy.namespace).into_iter().flatten();
            let subjects = neighbours.filter(|it| it.is_local && policy.subjects.matches(&it.pod.labels));
            let subjects = BTreeSet::from_iter(subjects.map(|member| (member.address, 0)));
            isolated.extend(&subjects);
            if subjects.is_empty() || allowances.is_empty() {
                continue;
            }
            let name = format!("{}/{}", direction.name, policy.id);
            let mut rules = Vec::new();
            for (index, allowance) in allowances.iter().enumerate() {
                rules.extend(self.allowance(format!("{name}/rule-{index}"), direction, allowance));
            }
            let subjects = self.set(format!("subjects/{}", policy.id), Shape::Addresses, subjects);
            lines.push((vec![Test::InSet(direction.subject, subjects)], self.chain(name, rules)));
        }
        if direction.name == INGRESS {
            let sources = self.world.ingresses.iter().filter(|&&address| Family::of(address) == self.family);
            let sources = sources.map(|&address| (address, 0)).collect();
            let sources = self.set("built-in-ingresses".into(), Shape::Addresses, sources);
            lines.push((vec![Test::InSet(End::Source, sources)], Verdict::Accept));
        }
        // A pod cannot be cut off from itself, which it reaches this way through a Service.
        let loops = self.set(format!("{}-loops", direction.name), Shape::Loops, isolated.clone());
        lines.extend([(vec![Test::BothEndsInSet(loops)], Verdict::Accept), (Vec::new(), Verdict::Drop)]);
        let isolated = self.set(format!("{}-isolated", direction.name), Shape::Addresses, isolated);
        let judge = self.chain(format!("{}-policies", direction.name), lines);
        self.chain(direction.name.into(), vec![(vec![Test::InSet(direction.subject, isolated)], judge)]);
    }

    /// The ports lead to a chain of the peers, so that the lines are as many as both together and not their product.
    fn allowance(&mut self, name: String, direction: &Direction, allowance: &Allowance) -> Vec<Line> {
        let onward = allowance.peers.as_ref().map_or(Verdict::Accept, |peers| {
            let peers = peers.iter().enumerate();
            let lines =
                peers.filter_map(|(index, peer)| self.peer(format!("{name}/block-{index}"), direction.peer, peer));
            let lines = lines.collect();
            self.chain(name, lines)
        });
        let mut lines = match &allowance.ports {
            None => vec![(Vec::new(), onward)],
            Some(ports) => ports.iter().map(|ports| (vec![self.ports(ports)], onward.clone())).collect(),
        };
        if direction.name == EGRESS {
            lines.extend(self.to_dns(allowance));
        }
        lines
    }

    fn peer(&mut self, name: String, end: End, peer: &Peer) -> Option<Line> {
        match peer {
            Peer::Pods(choice) => Some((vec![Test::InSet(end, self.chosen(choice))], Verdict::Accept)),
            Peer::Block { range, .. } if Family::of(range.addr()) != self.family => None,
            Peer::Block { range, exceptions } if exceptions.is_empty() => {
                Some((vec![Test::Within(end, *range)], Verdict::Accept))
            }
            Peer::Block { range, exceptions } => {
                let exceptions = exceptions.iter().filter(|it| Family::of(it.addr()) == self.family);
                let lines = exceptions.map(|&exception| (vec![Test::Within(end, exception)], Verdict::Return));
                let lines = lines.chain([(Vec::new(), Verdict::Accept)]).collect();
                Some((vec![Test::Within(end, *range)], self.chain(name, lines)))
            }
        }
    }

    /// Rules that choose the same pods share a set.
    fn chosen(&mut self, choice: &PodChoice) -> String {
        let name = format!("pods/{:016x}", BuildHasherDefault::<DefaultHasher>::default().hash_one(choice));
        if self.plan.sets.contains_key(&name) {
            return name;
        }
        let members = self.members.iter().filter(|(namespace, _)| self.covers(&choice.namespaces, namespace));
        let members = members.flat_map(|(_, members)| members).filter(|member| choice.pods.matches(&member.pod.labels));
        let items = members.map(|member| (member.address, 0)).collect();
        self.set(name, Shape::Addresses, items)
    }

    /// A namespace whose labels have not arrived yet is not taken to lack any.
    fn covers(&self, namespaces: &Namespaces, namespace: &str) -> bool {
        match namespaces {
            Namespaces::Named(name) => name == namespace,
            Namespaces::Matching(selector) => {
                selector.is_empty() || self.world.namespaces.get(namespace).is_some_and(|it| selector.matches(it))
            }
        }
    }

    fn ports(&mut self, ports: &Ports) -> Test {
        match *ports {
            Ports::Numbered(protocol, ref range) => Test::ToPorts(protocol, range.clone()),
            Ports::Named(protocol, ref port) => {
                let name = format!("ports/{}/{port}", protocol.name());
                if !self.plan.sets.contains_key(&name) {
                    let members = self.members.values().flatten();
                    let items =
                        members.flat_map(|it| it.pod.ports_named(protocol, port).map(|port| (it.address, port)));
                    let items = items.collect();
                    self.set(name.clone(), Shape::Sockets, items);
                }
                Test::ToSocketInSet(protocol, name)
            }
        }
    }

    /// The built-in server is no pod and does not listen on port 53, but policies are written for one that is and does.
    fn to_dns(&self, allowance: &Allowance) -> Vec<Line> {
        let Some(BuiltInDns { service, server }) = self.world.dns else { return Vec::new() };
        let pod = dns_pod();
        let is_dns = |peer: &Peer| match peer {
            Peer::Pods(choice) => self.covers(&choice.namespaces, &pod.namespace) && choice.pods.matches(&pod.labels),
            Peer::Block { range, exceptions } => [service, server.ip()]
                .iter()
                .any(|address| range.contains(address) && !exceptions.iter().any(|it| it.contains(address))),
        };
        if Family::of(server.ip()) != self.family || allowance.peers.as_ref().is_some_and(|it| !it.iter().any(is_dns)) {
            return Vec::new();
        }
        let includes = |ports: &Ports, wanted| match ports {
            Ports::Numbered(protocol, range) => *protocol == wanted && range.contains(&dns::PORT),
            Ports::Named(protocol, name) => *protocol == wanted && pod.ports_named(wanted, name).next().is_some(),
        };
        let is_allowed = |&protocol: &Protocol| {
            allowance.ports.as_ref().is_none_or(|all| all.iter().any(|ports| includes(ports, protocol)))
        };
        let line = |protocol| {
            let port = Test::ToPorts(protocol, server.port()..=server.port());
            (vec![Test::Within(End::Destination, server.ip().into()), port], Verdict::Accept)
        };
        [Protocol::Udp, Protocol::Tcp].into_iter().filter(is_allowed).map(line).collect()
    }

    fn set(&mut self, name: String, shape: Shape, items: BTreeSet<(IpAddr, u16)>) -> String {
        self.plan.sets.insert(name.clone(), Set { shape, items });
        name
    }

    /// Returns the way into the chain.
    fn chain(&mut self, name: String, lines: Vec<Line>) -> Verdict {
        self.plan.chains.insert(name.clone(), lines);
        Verdict::Jump(name)
    }
}

/// A pod of cluster DNS as other distributions have it.
fn dns_pod() -> Pod {
    Pod {
        namespace: dns::NAMESPACE.into(),
        labels: [("k8s-app".into(), dns::NAME.into())].into(),
        named_ports: vec![(Protocol::Udp, "dns".into(), dns::PORT), (Protocol::Tcp, "dns-tcp".into(), dns::PORT)],
        ..Pod::default()
    }
}
