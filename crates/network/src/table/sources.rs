//! `loadBalancerSourceRanges`: a chain for each frontend that has them.

use ipnet::IpNet;

use super::sort::{Sort, key, label};
use crate::frontend::{Clients, Frontend};
use crate::nftables::{Batch, Element, Field, Rule, SetKind, Verdict};

const RESTRICTED: &str = "restricted";
/// That of a load balancer's frontends.
const SORT: Sort = Sort { has_address: true, clients: Clients::Anyone };

pub fn declare(batch: &mut Batch) {
    batch.add_set(RESTRICTED, SORT.key_type(), SetKind::VerdictMap);
}

/// Drops the connections that come from elsewhere, be it a pod or the host.
pub fn check() -> Rule {
    Rule::new().dispatch(SORT.key(), RESTRICTED)
}

pub fn change(batch: &mut Batch, frontend: Frontend, old: Option<&[IpNet]>, new: Option<&[IpNet]>) {
    if old == new {
        return;
    }
    let chain = format!("sources-{}", label(frontend));
    let Some(ranges) = new else {
        batch.delete_elements(RESTRICTED, [key(frontend)]);
        return batch.delete_chain(&chain);
    };
    let admitted = ranges.iter().map(|&range| Rule::new().within(Field::Source, range).then(Verdict::Return));
    let rules = admitted.chain([Rule::new().then(Verdict::Drop)]);
    if old.is_some() {
        batch.replace_rules(&chain, rules);
    } else {
        batch.add_chain(&chain, rules);
        batch.add_elements(RESTRICTED, [Element::Verdict(key(frontend), Verdict::Jump(chain))]);
    }
}
