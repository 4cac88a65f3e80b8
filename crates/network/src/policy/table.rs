//! One family's `coracle-policy` table. It exists only while there is a NetworkPolicy.

use std::collections::BTreeSet;
use std::io;
use std::net::{IpAddr, Ipv6Addr};

use ipnet::IpNet;

use super::plan::{EGRESS, End, INGRESS, Line, Plan, Shape, Test};
use crate::family::Family;
use crate::links;
use crate::netlink::Socket;
use crate::nftables::connection::{ESTABLISHED_OR_RELATED, UNTRACKED};
use crate::nftables::{self, Batch, Element, Field, Hook, Part, Rule, SetKind, TableId, Tuple, Verdict};

const LINK_LOCAL: IpNet = IpNet::new_assert(IpAddr::V6(Ipv6Addr::new(0xfe80, 0, 0, 0, 0, 0, 0, 0)), 10);

pub struct Table {
    pub id: TableId,
    /// What the kernel holds, if that is known.
    written: Option<Plan>,
}

impl Table {
    pub fn new(family: Family) -> Self {
        Self { id: TableId { family, name: "coracle-policy" }, written: None }
    }

    /// Makes the next write replace the whole table.
    pub fn distrust(&mut self) {
        self.written = None;
    }

    /// Writes the difference, in one transaction.
    pub fn write(&mut self, socket: &Socket, new: Plan) -> io::Result<()> {
        let mut batch = Batch::new(self.id);
        match self.written.take() {
            Some(old) => change(&mut batch, &old, &new),
            None => {
                batch.delete_table();
                batch.add_table();
                change(&mut batch, &Plan::default(), &new);
                hook(&mut batch, self.id.family);
            }
        }
        batch.commit(socket)?;
        self.written = Some(new);
        Ok(())
    }

    pub fn remove(&mut self, socket: &Socket) -> io::Result<()> {
        self.written = None;
        nftables::delete_table(socket, self.id)
    }
}

/// Each direction has a base chain of its own, so a packet that one accepts still meets the other. Both come after a
/// Service's address is translated and before the source is. What the node itself sends meets neither.
fn hook(batch: &mut Batch, family: Family) {
    let replies = || Rule::new().has_any(Field::ConnectionState, ESTABLISHED_OR_RELATED).then(Verdict::Accept);
    let judge = |direction| Rule::new().then(Verdict::goto(direction));
    let mut to_node = vec![replies()];
    if family == Family::V6 {
        let icmp = Rule::new().equals(Field::Protocol, [libc::IPPROTO_ICMPV6 as u8]);
        to_node.extend([
            // Connection tracking leaves out neighbour discovery, without which a pod could receive nothing.
            icmp.has_any(Field::ConnectionState, UNTRACKED).then(Verdict::Accept),
            // No policy knows a pod by such an address.
            Rule::new().equals(Field::InputLink, links::PREFIX).within(Field::Source, LINK_LOCAL).then(Verdict::Drop),
        ]);
    }
    to_node.push(judge(EGRESS));
    batch.add_base_chain("to-pods", Hook::FILTER_FORWARD, [replies(), judge(INGRESS)]);
    batch.add_base_chain("from-pods", Hook::FILTER_FORWARD, [replies(), judge(EGRESS)]);
    batch.add_base_chain("to-node", Hook::FILTER_INPUT, to_node);
}

/// What is new is made before rules name it, and what is old goes after they have stopped.
fn change(batch: &mut Batch, old: &Plan, new: &Plan) {
    let nothing = BTreeSet::new();
    for (name, set) in &new.sets {
        let before = old.sets.get(name).map(|set| &set.items);
        if before.is_none() {
            batch.add_set(name, parts(set.shape), SetKind::Plain);
        }
        let before = before.unwrap_or(&nothing);
        batch.delete_elements(name, before.difference(&set.items).map(|item| tuple(set.shape, *item)));
        batch.add_elements(name, set.items.difference(before).map(|item| Element::Key(tuple(set.shape, *item))));
    }
    new.chains.keys().filter(|name| !old.chains.contains_key(*name)).for_each(|name| batch.add_chain(name, []));
    for (name, lines) in new.chains.iter().filter(|(name, lines)| old.chains.get(*name) != Some(lines)) {
        batch.replace_rules(name, lines.iter().map(rule));
    }
    let gone = || old.chains.keys().filter(|name| !new.chains.contains_key(*name));
    gone().for_each(|name| batch.replace_rules(name, []));
    gone().for_each(|name| batch.delete_chain(name));
    old.sets.keys().filter(|name| !new.sets.contains_key(*name)).for_each(|name| batch.delete_set(name));
}

fn parts(shape: Shape) -> &'static [Part] {
    match shape {
        Shape::Addresses => &[Part::Address],
        Shape::Sockets => &[Part::Address, Part::Port],
        Shape::Loops => &[Part::Address, Part::Address],
    }
}

fn tuple(shape: Shape, (address, port): (IpAddr, u16)) -> Tuple {
    let first = Tuple::default().address(address);
    match shape {
        Shape::Addresses => first,
        Shape::Sockets => first.port(port),
        Shape::Loops => first.address(address),
    }
}

fn rule((tests, verdict): &Line) -> Rule {
    let field = |end: &End| if *end == End::Source { Field::Source } else { Field::Destination };
    let tested = tests.iter().fold(Rule::new(), |rule, test| match test {
        Test::InSet(end, set) => rule.in_set(&[field(end)], set),
        Test::Within(end, range) => rule.within(field(end), *range),
        Test::ToPorts(protocol, ports) => {
            let [first, last] = [ports.start(), ports.end()].map(|port| port.to_be_bytes());
            rule.equals(Field::Protocol, [protocol.number()]).between(Field::DestinationPort, first, last)
        }
        Test::ToSocketInSet(protocol, set) => {
            rule.equals(Field::Protocol, [protocol.number()]).in_set(&[Field::Destination, Field::DestinationPort], set)
        }
        Test::BothEndsInSet(set) => rule.in_set(&[Field::Source, Field::Destination], set),
    });
    tested.then(verdict.clone())
}
