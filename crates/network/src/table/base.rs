//! The rules that do not depend on any Service or pod.

use std::net::IpAddr;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use ipnet::IpNet;

use super::services::{HAIRPINS, MASQUERADED, REFUSED};
use super::sort::Sort;
use super::sources;
use crate::config::Stack;
use crate::family::octets;
use crate::forwarding::Transit;
use crate::frontend::{Clients, Protocol};
use crate::links::PREFIX as OUR_LINKS;
use crate::nftables::Field::{self, Destination, InputIndex, InputLink, OutputIndex, OutputLink, Source};
use crate::nftables::Verdict::{self, Accept, Drop};
use crate::nftables::connection::{DESTINATION_TRANSLATED, ESTABLISHED_OR_RELATED, INVALID, NEW};
use crate::nftables::{Batch, Hook, Part, Rule, SetKind};

const REFUSE: &str = "refuse";
const SERVICE_RANGES: &str = "service-ranges";
const UNSERVED: &str = "unserved";
const TRANSIT: &str = "transit";
const BRIDGES: &str = "bridges";
const BRIDGE_MEMORY: Duration = Duration::from_secs(60);

/// What the rules of one family are made from.
#[derive(Clone, Copy)]
pub struct Layout {
    pub stack: Stack,
    pub gateway: IpAddr,
    /// False if CNI plugins connect the pods. Forwarding, masquerading and checking their packets is then up to those.
    pub has_own_links: bool,
}

impl Layout {
    /// Where this node's pods are. A plugin may take their addresses from anywhere in the cluster's range.
    pub fn nearby(&self) -> IpNet {
        if self.has_own_links { self.stack.pod_range } else { self.stack.cluster_pod_range }
    }

    pub fn declare(&self, batch: &mut Batch, transit: &Transit, service_ranges: &[IpNet]) {
        batch.add_chain(REFUSE, refuse());
        batch.add_chain(SERVICE_RANGES, refuse_within(service_ranges));
        batch.add_chain(UNSERVED, refuse_unserved());
        batch.add_chain(TRANSIT, transit_rules(transit));

        let incoming = self.translate(|| self.sent_by_cluster());
        let untranslated = |rule: Rule| [rule.then(Verdict::jump(SERVICE_RANGES)), to_unserved()];
        let (mut input, mut forward) = (vec![to_unserved()], Vec::from(untranslated(self.sent_by_cluster())));
        if self.has_own_links {
            batch.add_base_chain("check-source", Hook::RAW_PREROUTING, self.check_source());
            batch.add_set(BRIDGES, &[Part::LinkIndex; 2], SetKind::Expiring);
            input.extend(self.guard_gateway());
            forward.extend(self.forward());
        }
        batch.add_base_chain("translate-incoming", Hook::NAT_PREROUTING, incoming);
        batch.add_base_chain("translate-own", Hook::NAT_OUTPUT, self.translate(Rule::new));
        batch.add_base_chain("input", Hook::FILTER_INPUT, input);
        batch.add_base_chain("forward", Hook::FILTER_FORWARD, forward);
        batch.add_base_chain("output", Hook::FILTER_OUTPUT, untranslated(Rule::new()));
        batch.add_base_chain("translate-source", Hook::NAT_POSTROUTING, self.translate_source());
    }

    fn check_source(&self) -> [Rule; 2] {
        [
            // Each pod has the only route to its link, so it can send from no address but its own.
            self.sent_by_cluster().equals(Field::ReversePath, [0; 4]).then(Drop),
            // The link of a pod with host ports would pass these on to what listens on the host's loopback.
            self.sent_by_cluster().within(Destination, self.loopback()).then(Drop),
        ]
    }

    /// `from_within` starts a rule for the packets of pods, or of the host.
    fn translate(&self, from_within: impl Fn() -> Rule) -> Vec<Rule> {
        let by_sort = Sort::ALL.map(|sort| {
            let rule = if sort.clients == Clients::Cluster { from_within() } else { Rule::new() };
            let rule = if sort.has_address { rule } else { self.sent_to_this_host(rule) };
            rule.then(Verdict::jump(sort.name()))
        });
        [sources::check()].into_iter().chain(by_sort).collect()
    }

    /// Linux takes a packet for any of its addresses from any link, but the gateway's is for the cluster.
    /// The only packets for it from outside are replies, when the host uses a Service that leads there.
    fn guard_gateway(&self) -> [Rule; 2] {
        let from_outside = || outside(Rule::new().equals(Destination, octets(self.gateway)), InputLink);
        [from_outside().has_any(Field::ConnectionState, ESTABLISHED_OR_RELATED).then(Accept), from_outside().then(Drop)]
    }

    fn forward(&self) -> [Rule; 7] {
        [
            // A packet that belongs to no connection would leave untranslated, and might draw a reset.
            self.sent_by_cluster().has_any(Field::ConnectionState, INVALID).then(Drop),
            self.sent_by_cluster().then(Accept),
            Rule::new().has_any(Field::ConnectionState, ESTABLISHED_OR_RELATED).then(Accept),
            translated().then(Accept),
            Rule::new().equals(OutputLink, OUR_LINKS).then(Drop),
            within_one_bridge().then(Accept),
            Rule::new().then(Verdict::goto(TRANSIT)),
        ]
    }

    fn translate_source(&self) -> Vec<Rule> {
        let pods = self.stack.pod_range;
        // A pod that reaches itself through a Service would not send the reply back to the host.
        let mut rules = vec![translated().in_set(&[Source, Destination], HAIRPINS).snat_to(self.gateway)];
        if self.has_own_links {
            rules.extend([
                // Nor would it to 127.0.0.1.
                translated().within(Source, self.loopback()).within(Destination, pods).snat_to(self.gateway),
                outside(Rule::new(), OutputLink).within(Source, pods).masquerade(),
                // What comes from this node's pods or goes to them passes it both ways, and keeps its source.
                Rule::new().within(Source, pods).then(Accept),
                Rule::new().within(Destination, pods).then(Accept),
            ]);
        }
        // An endpoint on another machine would reply past this one, to any client but one of its pods.
        for sort in Sort::ALL {
            let elsewhere = || {
                let rule = translated().differs(OutputLink, whole_name(b"lo"));
                let rule = if sort.clients == Clients::Cluster { is_local(rule, Field::SourceType) } else { rule };
                rule.in_set(sort.requested_key(), &sort.part(MASQUERADED))
            };
            // Other nodes take from their links only the addresses that they route to them.
            rules.extend(self.has_own_links.then(|| elsewhere().equals(OutputLink, OUR_LINKS).snat_to(self.gateway)));
            rules.push(elsewhere().masquerade());
        }
        rules
    }

    fn sent_by_cluster(&self) -> Rule {
        if self.has_own_links {
            Rule::new().equals(InputLink, OUR_LINKS)
        } else {
            Rule::new().within(Source, self.stack.cluster_pod_range)
        }
    }

    /// Node ports are not on loopback, from where a packet cannot be routed to just any pod.
    fn sent_to_this_host(&self, rule: Rule) -> Rule {
        is_local(rule.outside(Destination, self.loopback()), Field::DestinationType)
    }

    fn loopback(&self) -> IpNet {
        self.stack.family().loopback_range()
    }
}

pub fn replace_transit(batch: &mut Batch, transit: &Transit) {
    batch.replace_rules(TRANSIT, transit_rules(transit));
}

pub fn replace_service_ranges(batch: &mut Batch, ranges: &[IpNet]) {
    batch.replace_rules(SERVICE_RANGES, refuse_within(ranges));
}

fn refuse_within(ranges: &[IpNet]) -> impl Iterator<Item = Rule> {
    ranges.iter().map(|&range| Rule::new().within(Destination, range).then(Verdict::goto(REFUSE)))
}

fn to_unserved() -> Rule {
    Rule::new().has_any(Field::ConnectionState, NEW).then(Verdict::jump(UNSERVED))
}

/// Without these, whatever else is at the address of a frontend without endpoints would answer.
fn refuse_unserved() -> impl Iterator<Item = Rule> {
    let by_sort = Sort::ALL.map(|sort| {
        let rule = sort.those_in(REFUSED);
        let rule = if sort.has_address { rule } else { is_local(rule, Field::DestinationType) };
        rule.then(Verdict::goto(REFUSE))
    });
    [translated().then(Verdict::Return)].into_iter().chain(by_sort)
}

fn refuse() -> [Rule; 3] {
    [
        // A stray packet of a working connection must not end it.
        Rule::new().has_any(Field::ConnectionState, INVALID).then(Drop),
        // Resets are not rate-limited, as ICMP errors are.
        Rule::new().equals(Field::Protocol, [Protocol::Tcp.number()]).reject_with_reset(),
        Rule::new().reject_as_port_unreachable(),
    ]
}

fn transit_rules(transit: &Transit) -> Vec<Rule> {
    let (usual, exceptional) = if transit.open_by_default { (Accept, Drop) } else { (Drop, Accept) };
    let links = transit.exceptions.iter().map(|link| whole_name(link.as_bytes()));
    let exceptions = links.map(|link| Rule::new().equals(InputLink, link).then(exceptional.clone()));
    exceptions.chain([Rule::new().then(usual)]).collect()
}

/// With `br_netfilter`, what a bridge of the host's only switches looks as if it were routed from the bridge to itself.
/// A rule cannot compare two fields, so it notes the pair that it wants and looks the actual one up.
fn within_one_bridge() -> Rule {
    let from_bridge = Rule::new().equals(Field::InputKind, whole_name(b"bridge"));
    from_bridge.remember(&[InputIndex, InputIndex], BRIDGES, BRIDGE_MEMORY).in_set(&[InputIndex, OutputIndex], BRIDGES)
}

fn translated() -> Rule {
    Rule::new().has_any(Field::ConnectionStatus, DESTINATION_TRANSLATED)
}

fn is_local(rule: Rule, address_type: Field) -> Rule {
    rule.equals(address_type, u32::from(libc::RTN_LOCAL).to_ne_bytes())
}

/// Adds the condition that `link` leads neither into the cluster nor to the host itself.
fn outside(rule: Rule, link: Field) -> Rule {
    rule.differs(link, OUR_LINKS).differs(link, whole_name(b"lo"))
}

fn whole_name(link: &[u8]) -> Vec<u8> {
    let mut padded = link.to_vec();
    padded.resize(libc::IFNAMSIZ, 0);
    padded
}
