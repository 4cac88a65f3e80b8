//! NetworkPolicy.

use coracle_api::networking::{IPBlock, NetworkPolicy, NetworkPolicyPeer, NetworkPolicyPort};
use coracle_api::{IntOrString, Time};

use crate::check::{Checker, must};
use crate::rules::labels::check_selector;
use crate::rules::net::{PROTOCOLS, lenient_cidr, parse_cidr, port_number, port_number_or_name, warn_of_cidr_spelling};
use crate::strategy::{Profile, Strategy};
use crate::table::{AGE, Column, NAME, Row, age, row, selector_cell};

const DIRECTIONS: &[&str] = &["Ingress", "Egress"];

impl Strategy for NetworkPolicy {
    const PROFILE: Profile =
        Profile { counts_generations: true, columns: &[NAME, Column::text("Pod-Selector"), AGE], ..Profile::USUAL };

    fn set_defaults(&mut self) {
        let spec = &mut self.spec;
        if spec.policy_types.is_empty() {
            spec.policy_types.push("Ingress".into());
            spec.policy_types.extend(spec.egress.first().map(|_| "Egress".into()));
        }
        let inbound = spec.ingress.iter_mut().flat_map(|rule| &mut rule.ports);
        for port in inbound.chain(spec.egress.iter_mut().flat_map(|rule| &mut rule.ports)) {
            port.protocol.get_or_insert_with(|| "TCP".into());
        }
    }

    fn same_spec(&self, old: &Self) -> bool {
        self.spec == old.spec
    }

    fn validate(&self, at: &Checker) {
        let (spec, at) = (&self.spec, at.field("spec"));
        check_selector(&spec.pod_selector, &at.field("podSelector"));
        at.field("ingress").each(&spec.ingress, |rule, at| {
            at.field("ports").each(&rule.ports, check_port);
            at.field("from").each(&rule.from, check_peer);
        });
        at.field("egress").each(&spec.egress, |rule, at| {
            at.field("ports").each(&rule.ports, check_port);
            at.field("to").each(&rule.to, check_peer);
        });
        if spec.policy_types.len() > DIRECTIONS.len() {
            return at.field("policyTypes").invalid(&spec.policy_types, "may not specify more than two policyTypes");
        }
        at.field("policyTypes").each(&spec.policy_types, |direction, at| {
            at.one_of(direction, DIRECTIONS);
        });
    }

    fn row(&self, now: Time) -> Row {
        row![self.metadata.name, selector_cell(Some(&self.spec.pod_selector)), age(&self.metadata, now)]
    }
}

fn check_port(port: &NetworkPolicyPort, at: &Checker) {
    at.field("protocol").one_of(&port.protocol, PROTOCOLS);
    at.field("port").check(&port.port, port_number_or_name);
    at.field("endPort").check(port.end_port, |end| match port.port {
        Some(IntOrString::Int(start)) => {
            port_number(end).and(must(end >= start.into(), "must be greater than or equal to `port`"))
        }
        _ => Err("may only be specified when `port` is a number".into()),
    });
}

fn check_peer(peer: &NetworkPolicyPeer, at: &Checker) {
    at.field("podSelector").nested(&peer.pod_selector, check_selector);
    at.field("namespaceSelector").nested(&peer.namespace_selector, check_selector);
    at.field("ipBlock").nested(&peer.ip_block, check_block);
    match (peer.pod_selector.is_some() || peer.namespace_selector.is_some(), peer.ip_block.is_some()) {
        (false, false) => at.missing("must specify a peer"),
        (true, true) => at.forbidden("may not specify both ipBlock and another peer"),
        _ => {}
    }
}

fn check_block(block: &IPBlock, at: &Checker) {
    at.field("cidr").required(&block.cidr, lenient_cidr);
    warn_of_cidr_spelling(&block.cidr, &at.field("cidr"));
    let Some(whole) = parse_cidr(&block.cidr) else { return };
    at.field("except").each(&block.except, |except, at| {
        let inside = parse_cidr(except).is_some_and(|it| whole.contains(&it) && it.prefix_len() > whole.prefix_len());
        at.check(except, |text| lenient_cidr(text).and(must(inside, "must be a strict subset of `cidr`")));
        warn_of_cidr_spelling(except, at);
    });
}
