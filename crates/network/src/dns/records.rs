//! The cluster's names, by version 1.1.0 of the Kubernetes DNS specification.

use std::collections::BTreeSet;
use std::net::IpAddr;

use coracle_client::Key;
use hickory_proto::rr::rdata::{CNAME, NS, PTR, SOA, SRV, TXT};
use hickory_proto::rr::{Name, RData, Record, RecordType};
use ipnet::IpNet;

use super::service;
use crate::catalog::{Catalog, Endpoint, Port, Service, Target};
use crate::{Config, Result};

const SPECIFICATION: &str = "1.1.0";
/// In seconds, for absent names too. Asking again is cheap, since the server is on the node.
const TIME_TO_LIVE: u32 = 5;

pub enum Lookup {
    /// The name exists. It may have no records of the type that was asked for.
    Found {
        answers: Vec<Record>,
        additionals: Vec<Record>,
    },
    Alias(Name),
    NoSuchName,
    /// The name is not the cluster's.
    Foreign,
}

pub struct Zone {
    origin: Name,
    ranges: Vec<IpNet>,
}

/// The records of a name, of every type. There are none for a name that only has others below it.
#[derive(Default)]
struct Node {
    records: Vec<RData>,
    /// The addresses of the targets of its SRV records.
    glue: BTreeSet<(Name, IpAddr)>,
}

impl FromIterator<RData> for Node {
    fn from_iter<I: IntoIterator<Item = RData>>(records: I) -> Self {
        Self { records: records.into_iter().collect(), ..Self::default() }
    }
}

impl Node {
    fn unless_empty(self) -> Option<Self> {
        (!self.records.is_empty()).then_some(self)
    }
}

impl Zone {
    pub fn new(config: &Config) -> Result<Self> {
        Ok(Self { origin: config.zone()?, ranges: config.cluster_ranges() })
    }

    pub fn record(name: &Name, data: RData) -> Record {
        Record::from_rdata(name.clone(), TIME_TO_LIVE, data)
    }

    /// The record that tells a client how long to remember that `name` had no answer.
    pub fn authority_for(&self, name: &Name) -> Record {
        let reverse_zone = name.trim_to(2);
        Self::record(if self.origin.zone_of(name) { &self.origin } else { &reverse_zone }, self.start_of_authority())
    }

    pub fn look_up(&self, catalog: &Catalog, name: &Name, kind: RecordType) -> Lookup {
        let node = if self.origin.zone_of(name) {
            let labels: Vec<_> = name.iter().map(|label| String::from_utf8_lossy(label).to_ascii_lowercase()).collect();
            let labels: Vec<_> = labels.iter().map(String::as_str).collect();
            self.forward_node(catalog, &labels[..labels.len() - self.origin.iter().len()], kind)
        } else {
            let Some(address) = reverse_address(name) else { return Lookup::Foreign };
            match self.pointers(catalog, address) {
                None if !self.ranges.iter().any(|range| range.contains(&address)) => return Lookup::Foreign,
                node => node,
            }
        };
        node.map_or(Lookup::NoSuchName, |node| select(node, name, kind))
    }

    fn forward_node(&self, catalog: &Catalog, labels: &[&str], kind: RecordType) -> Option<Node> {
        match *labels {
            [] => Some(Node::from_iter([self.start_of_authority(), RData::NS(NS(self.own_name()))])),
            ["dns-version"] => Some(Node::from_iter([RData::TXT(TXT::try_from(SPECIFICATION.to_owned()).ok()?)])),
            ["svc" | "pod"] | [_, "pod"] => Some(Node::default()),
            [address, _, "pod"] => Some(Node::from_iter([RData::from(undash(address)?)])),
            [namespace, "svc"] => catalog.has_services_in(namespace).then(Node::default),
            [ref below @ .., name, namespace, "svc"] => {
                self.service_node(catalog, catalog.service(&Key::new(namespace, name))?, below, kind)
            }
            _ => None,
        }
    }

    fn service_node(&self, catalog: &Catalog, service: &Service, below: &[&str], kind: RecordType) -> Option<Node> {
        let has_protocol = |port: &Port, label: &str| label.strip_prefix('_') == Some(port.protocol.name());
        let endpoints = || catalog.slices_of(service).flat_map(|slice| slice.ready_endpoints());
        match (below, &service.target) {
            ([], Target::ExternalName(target)) => Some(Node::from_iter([RData::CNAME(CNAME(absolute(target)?))])),
            (_, Target::ExternalName(_)) => None,
            ([], Target::Headless) if endpoints().next().is_none() => None,
            ([], _) if kind == RecordType::SRV => Some(self.locations(catalog, service, |_| true)),
            ([], Target::Headless) => Some(addresses(endpoints().map(|endpoint| endpoint.address))),
            ([], Target::ClusterIps(cluster_ips)) => Some(addresses(cluster_ips.iter().copied())),
            ([protocol], _) if protocol.starts_with('_') => {
                service.ports.iter().any(|it| has_protocol(&it.port, protocol)).then(Node::default)
            }
            ([host], _) => {
                addresses(endpoints().filter(|it| hostname(it) == *host).map(|it| it.address)).unless_empty()
            }
            ([name, protocol], _) => {
                let name = name.strip_prefix('_').filter(|name| !name.is_empty())?;
                self.locations(catalog, service, |port| port.name == name && has_protocol(port, protocol))
                    .unless_empty()
            }
            _ => None,
        }
    }

    /// SRV records for some of a Service's ports.
    fn locations(&self, catalog: &Catalog, service: &Service, wanted: impl Fn(&Port) -> bool) -> Node {
        let (mut targets, mut glue) = (BTreeSet::new(), BTreeSet::new());
        let mut add = |endpoint, address, port: &Port| {
            if let Some(name) = wanted(port).then(|| self.name_of(service, endpoint)).flatten() {
                targets.insert((name.clone(), port.number));
                glue.insert((name, address));
            }
        };
        for &address in service.cluster_ips() {
            service.ports.iter().for_each(|it| add(None, address, &it.port));
        }
        for slice in catalog.slices_of(service).filter(|_| service.target == Target::Headless) {
            for endpoint in slice.ready_endpoints() {
                slice.ports.iter().for_each(|port| add(Some(endpoint), endpoint.address, port));
            }
        }
        let weight = (100 / targets.len().max(1)).max(1) as u16;
        let records = targets.into_iter().map(|(name, port)| RData::SRV(SRV::new(0, weight, port, name))).collect();
        Node { records, glue }
    }

    /// If any of an address's endpoints has a host name, only those count: programs that find their
    /// own name this way expect the one that their StatefulSet gave them.
    fn pointers(&self, catalog: &Catalog, address: IpAddr) -> Option<Node> {
        let any_named = catalog.endpoints_at(address).any(|(_, endpoint)| endpoint.hostname.is_some());
        let endpoints = catalog.endpoints_at(address).filter(|(_, endpoint)| endpoint.hostname.is_some() == any_named);
        let names: BTreeSet<_> = match catalog.service_at(address) {
            Some(service) => self.name_of(service, None).into_iter().collect(),
            None => endpoints.filter_map(|(service, endpoint)| self.name_of(service, Some(endpoint))).collect(),
        };
        Node::from_iter(names.into_iter().map(|name| RData::PTR(PTR(name)))).unless_empty()
    }

    /// There is none if it would be longer than a name can be.
    fn name_of(&self, service: &Service, endpoint: Option<&Endpoint>) -> Option<Name> {
        let host = endpoint.map(hostname);
        self.below_origin(host.as_deref().into_iter().chain([service.key.name(), service.key.namespace(), "svc"]))
    }

    fn below_origin<'a>(&self, labels: impl IntoIterator<Item = &'a str>) -> Option<Name> {
        Name::from_labels(labels.into_iter().map(str::as_bytes)).ok()?.append_domain(&self.origin).ok()
    }

    fn own_name(&self) -> Name {
        self.below_origin([service::NAME, service::NAMESPACE, "svc"]).unwrap_or_else(|| self.origin.clone())
    }

    fn start_of_authority(&self) -> RData {
        // The zone is never transferred, so nothing reads its serial number or its timers.
        RData::SOA(SOA::new(self.own_name(), self.origin.clone(), 1, 7200, 1800, 86400, TIME_TO_LIVE))
    }
}

fn select(node: Node, name: &Name, kind: RecordType) -> Lookup {
    if let ([RData::CNAME(CNAME(target))], false) = (&node.records[..], kind == RecordType::CNAME) {
        return Lookup::Alias(target.clone());
    }
    let wanted = node.records.into_iter().filter(|data| kind == RecordType::ANY || data.record_type() == kind);
    let glue = node.glue.into_iter().filter(|_| kind == RecordType::SRV);
    Lookup::Found {
        answers: wanted.map(|data| Zone::record(name, data)).collect(),
        additionals: glue.map(|(target, address)| Zone::record(&target, address.into())).collect(),
    }
}

/// An endpoint can be in two slices while it moves between them.
fn addresses(addresses: impl Iterator<Item = IpAddr>) -> Node {
    BTreeSet::from_iter(addresses).into_iter().map(RData::from).collect()
}

fn hostname(endpoint: &Endpoint) -> String {
    endpoint.hostname.clone().unwrap_or_else(|| endpoint.address.to_string().replace(['.', ':'], "-"))
}

fn undash(label: &str) -> Option<IpAddr> {
    label.replace('-', ".").parse().or_else(|_| label.replace('-', ":").parse()).ok()
}

fn absolute(name: &str) -> Option<Name> {
    Name::from_labels(name.trim_end_matches('.').split('.').map(str::as_bytes)).ok()
}

fn reverse_address(name: &Name) -> Option<IpAddr> {
    name.parse_arpa_name().ok().filter(|net| net.prefix_len() == net.max_prefix_len()).map(|net| net.addr())
}
