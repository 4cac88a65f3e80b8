//! Writes picked devices down as the allocations of their claims.

use coracle_api::core::{NodeSelector, NodeSelectorRequirement, NodeSelectorTerm};
use coracle_api::resource::{
    AllocationResult, DeviceAllocationConfiguration, DeviceAllocationResult, DeviceConfiguration,
    DeviceRequestAllocationResult, ResourceClaim,
};

use super::Reservation;
use super::allocator::{Pick, Wants};

pub fn reservations(wants: &Wants, picks: &[Pick], node: &str) -> Vec<Reservation> {
    let claims = wants.claims.iter().enumerate().map(|(number, (object, claim))| {
        let picks: Vec<_> = picks.iter().filter(|pick| pick.want.claim == number).collect();
        let allocation = claim.status.allocation.is_none().then(|| AllocationResult {
            devices: DeviceAllocationResult {
                results: picks.iter().map(result).collect(),
                config: config(claim, &picks),
            },
            node_selector: reach(&picks, node).map(|term| Box::new(NodeSelector { node_selector_terms: vec![term] })),
            ..Default::default()
        });
        Reservation { claim: (*object).clone(), allocation }
    });
    claims.collect()
}

fn result(Pick { want, stock }: &&Pick) -> DeviceRequestAllocationResult {
    DeviceRequestAllocationResult {
        request: want.name.clone(),
        driver: stock.slice.spec.driver.clone(),
        pool: stock.slice.spec.pool.name.clone(),
        device: stock.device.name.clone(),
        admin_access: want.admin_access,
        ..Default::default()
    }
}

/// That of the classes comes first, so that the claim's own overrides it.
fn config(claim: &ResourceClaim, picks: &[&Pick]) -> Vec<DeviceAllocationConfiguration> {
    let entry = |source: &str, requests, given: &DeviceConfiguration| DeviceAllocationConfiguration {
        source: source.into(),
        requests,
        device_configuration: given.clone(),
    };
    let mut met: Vec<_> = picks.iter().map(|pick| pick.want).collect();
    met.dedup_by(|one, other| one.name == other.name);
    let of_classes = met.iter().flat_map(|want| {
        want.class.config.iter().map(|it| entry("FromClass", vec![want.name.clone()], &it.device_configuration))
    });
    let own = claim.spec.devices.config.iter();
    let own = own.filter(|it| it.requests.is_empty() || met.iter().any(|want| want.is_among(&it.requests)));
    of_classes.chain(own.map(|it| entry("FromClaim", it.requests.clone(), &it.device_configuration))).collect()
}

/// The nodes from which all the devices can be reached, unless that is every node. A slice's selector has one term.
fn reach(picks: &[&Pick], node: &str) -> Option<NodeSelectorTerm> {
    let mut all = NodeSelectorTerm::default();
    if picks.iter().any(|pick| !pick.stock.slice.node().is_empty()) {
        let (key, operator) = ("metadata.name".into(), "In".into());
        all.match_fields.push(NodeSelectorRequirement { key, operator, values: vec![node.into()] });
        return Some(all);
    }
    for term in
        picks.iter().flat_map(|pick| &pick.stock.slice.spec.node_selector).flat_map(|it| &it.node_selector_terms)
    {
        for (known, new) in
            [(&mut all.match_fields, &term.match_fields), (&mut all.match_expressions, &term.match_expressions)]
        {
            let unknown: Vec<_> = new.iter().filter(|requirement| !known.contains(requirement)).cloned().collect();
            known.extend(unknown);
        }
    }
    (all != NodeSelectorTerm::default()).then_some(all)
}
