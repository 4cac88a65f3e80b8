//! The `coracle-overlay` table, which lets only the cluster's machines send into the overlay.

use std::collections::BTreeSet;
use std::io;

use super::INGRESS_MARK;
use super::peer::{Peer, ingress_source};
use super::tunnel::{LINK, PORT};
use crate::Config;
use crate::family::{Family, octets};
use crate::frontend::Protocol;
use crate::links::PREFIX as OUR_LINKS;
use crate::netlink::Socket;
use crate::nftables::Field::{self, Destination, InputLink, OutputLink, Source};
use crate::nftables::Verdict::{Accept, Drop};
use crate::nftables::connection::DESTINATION_TRANSLATED;
use crate::nftables::{self, Batch, Element, Hook, Part, Rule, SetKind, TableId, Tuple};

const TABLE: &str = "coracle-overlay";
const PEERS: &str = "peers";

/// That of the family in which machines reach each other.
pub fn id(config: &Config) -> TableId {
    TableId { family: Family::of(config.node_addresses[0]), name: TABLE }
}

pub fn write(socket: &Socket, config: &Config, peers: &BTreeSet<Peer>) -> io::Result<()> {
    for stack in &config.stacks {
        let table = TableId { family: stack.family(), name: TABLE };
        let mut batch = Batch::new(table);
        batch.delete_table();
        batch.add_table();
        // The peer takes from the overlay only what it would answer through it.
        let leaving = || Rule::new().equals(OutputLink, LINK);
        let translations = [
            leaving().equals(Field::Mark, INGRESS_MARK.to_ne_bytes()).snat_to(ingress_source(stack.pod_range)),
            leaving().outside(Source, stack.cluster_pod_range).masquerade(),
        ];
        batch.add_base_chain("translate-source", Hook::NAT_POSTROUTING, translations);
        if table.family == id(config).family {
            guard_port(&mut batch, config, peers);
        }
        batch.commit(socket)?;
    }
    Ok(())
}

fn guard_port(batch: &mut Batch, config: &Config, peers: &BTreeSet<Peer>) {
    let addresses = BTreeSet::from_iter(peers.iter().map(|peer| peer.address));
    batch.add_set(PEERS, &[Part::Address], SetKind::Plain);
    batch.add_elements(PEERS, addresses.into_iter().map(|address| Element::Key(Tuple::default().address(address))));
    let tunnelled = || {
        Rule::new().equals(Field::Protocol, [Protocol::Udp.number()]).equals(Field::DestinationPort, PORT.to_be_bytes())
    };
    // A pod's packets leave its machine under that machine's address. So none may go to the port of a peer, and none
    // counts that got to the port by another address or through a Service.
    batch.add_base_chain("forward", Hook::FILTER_FORWARD, [tunnelled().in_set(&[Destination], PEERS).then(Drop)]);
    let input = [
        tunnelled().equals(InputLink, OUR_LINKS).then(Drop),
        tunnelled().has_any(Field::ConnectionStatus, DESTINATION_TRANSLATED).then(Drop),
        tunnelled().equals(Destination, octets(config.node_addresses[0])).in_set(&[Source], PEERS).then(Accept),
        tunnelled().then(Drop),
    ];
    batch.add_base_chain("input", Hook::FILTER_INPUT, input);
}

pub fn remove(socket: &Socket) -> io::Result<()> {
    Family::ALL.into_iter().try_for_each(|family| nftables::delete_table(socket, TableId { family, name: TABLE }))
}
