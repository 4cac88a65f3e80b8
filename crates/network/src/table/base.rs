//! The rules that do not depend on any Service or pod.

use std::os::unix::ffi::OsStrExt;

use ipnet::Ipv4Net;

use super::services::{self, NODE_PORTS};
use crate::config::Config;
use crate::forwarding::Transit;
use crate::frontend::Protocol;
use crate::links::PREFIX as OUR_LINKS;
use crate::nftables::Field::{self, Destination, InputLink, OutputLink, Source};
use crate::nftables::Verdict::{self, Accept, Drop};
use crate::nftables::{Batch, Element, Hook, Part, Rule, SetKind, Tuple};

const HAIRPINS: &str = "hairpins";
const REFUSE: &str = "refuse";
const TRANSIT: &str = "transit";

// Bits of a connection's state, and of its status.
const INVALID: u32 = 1;
const ESTABLISHED_OR_RELATED: u32 = 2 | 4;
const DESTINATION_TRANSLATED: u32 = 1 << 5;

pub fn declare(batch: &mut Batch, config: &Config, transit: &Transit) {
    let to_itself = |address| Element::Key(Tuple::default().address(address).address(address));
    batch.add_set(HAIRPINS, &[Part::Address, Part::Address], SetKind::Plain);
    batch.add_elements(HAIRPINS, config.pod_addresses().map(to_itself));
    batch.add_chain(REFUSE, refuse());
    batch.add_chain(TRANSIT, transit_rules(transit));

    // Each pod has the only route to its link, so it can send from no address but its own.
    let forged = from_cluster().equals(Field::ReversePath, [0; 4]).then(Drop);
    batch.add_base_chain("check-source", Hook::RAW_PREROUTING, [forged]);
    batch.add_base_chain("translate-incoming", Hook::NAT_PREROUTING, translate_incoming());
    batch.add_base_chain("translate-own", Hook::NAT_OUTPUT, translate_own());
    batch.add_base_chain("input", Hook::FILTER_INPUT, guard_gateway(config));
    batch.add_base_chain("forward", Hook::FILTER_FORWARD, forward(config));
    batch.add_base_chain("output", Hook::FILTER_OUTPUT, [refuse_untranslated(Rule::new(), config)]);
    batch.add_base_chain("translate-source", Hook::NAT_POSTROUTING, translate_source(config));
}

pub fn replace_transit(batch: &mut Batch, transit: &Transit) {
    batch.replace_rules(TRANSIT, transit_rules(transit));
}

fn translate_incoming() -> [Rule; 2] {
    [services::dispatch_cluster_ips(from_cluster()), services::dispatch_node_ports(to_this_host())]
}

fn translate_own() -> [Rule; 3] {
    let loopback = Ipv4Net::new_assert([127, 0, 0, 0].into(), 8);
    [
        services::dispatch_cluster_ips(Rule::new()),
        // A packet from loopback cannot be routed to a pod.
        Rule::new().within(Destination, loopback).then(Accept),
        services::dispatch_node_ports(to_this_host()),
    ]
}

/// Linux takes a packet for any of its addresses from any link, but the gateway's is for the cluster.
/// The only packets for it from outside are replies, when the host uses a Service that leads there.
fn guard_gateway(config: &Config) -> [Rule; 2] {
    let from_outside = || outside(Rule::new().equals(Destination, config.gateway().octets()), InputLink);
    [from_outside().has_any(Field::ConnectionState, ESTABLISHED_OR_RELATED).then(Accept), from_outside().then(Drop)]
}

fn forward(config: &Config) -> [Rule; 7] {
    [
        // A packet that belongs to no connection would leave untranslated, and might draw a reset.
        from_cluster().has_any(Field::ConnectionState, INVALID).then(Drop),
        refuse_untranslated(from_cluster(), config),
        from_cluster().then(Accept),
        Rule::new().has_any(Field::ConnectionState, ESTABLISHED_OR_RELATED).then(Accept),
        Rule::new().has_any(Field::ConnectionStatus, DESTINATION_TRANSLATED).then(Accept),
        Rule::new().equals(OutputLink, OUR_LINKS).then(Drop),
        Rule::new().then(Verdict::goto(TRANSIT)),
    ]
}

fn refuse_untranslated(rule: Rule, config: &Config) -> Rule {
    rule.within(Destination, config.service_range).then(Verdict::goto(REFUSE))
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

fn translate_source(config: &Config) -> [Rule; 3] {
    let leaving = || outside(Rule::new(), OutputLink);
    [
        // A pod that reaches itself through a Service would not send the reply back to the host.
        Rule::new().in_set(&[Source, Destination], HAIRPINS).snat_to(config.gateway()),
        leaving().within(Source, config.pod_range).masquerade(),
        // Nor would an endpoint outside the cluster, to a client of a node port.
        leaving()
            .has_any(Field::ConnectionStatus, DESTINATION_TRANSLATED)
            .in_set(&[Field::Protocol, Field::RequestedPort], NODE_PORTS)
            .masquerade(),
    ]
}

fn from_cluster() -> Rule {
    Rule::new().equals(InputLink, OUR_LINKS)
}

fn to_this_host() -> Rule {
    Rule::new().equals(Field::DestinationType, u32::from(libc::RTN_LOCAL).to_ne_bytes())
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
