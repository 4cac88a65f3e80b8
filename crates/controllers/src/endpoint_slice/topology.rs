//! `service.kubernetes.io/topology-mode: Auto`: hints that give each zone endpoints in proportion to its CPUs.
//!
//! They are worked out afresh from the nodes and the pods, so no order of changes can leave wrong ones behind.

use std::collections::BTreeMap;

use coracle_api::core::{Node, Service};
use coracle_api::discovery::{Endpoint, EndpointHints, ForZone};
use coracle_rules::is_node_ready;

use super::endpoints::Group;

const ZONE: &str = "topology.kubernetes.io/zone";
/// The older one takes precedence.
const ANNOTATIONS: [&str; 2] = ["service.kubernetes.io/topology-aware-hints", "service.kubernetes.io/topology-mode"];
const CONTROL_PLANE_LABELS: [&str; 2] = ["node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"];
/// How much of its even share of the traffic an endpoint may get.
const MOST_LOAD_PERCENT: u64 = 120;

#[derive(Debug, PartialEq)]
pub struct Site {
    pub zone: Option<String>,
    /// None for a node that is not expected to have clients.
    pub milli_cpu: Option<u64>,
}

impl Site {
    pub fn of(node: &Node) -> Self {
        let labels = &node.metadata.labels;
        let has_clients = is_node_ready(node) && !CONTROL_PLANE_LABELS.iter().any(|label| labels.contains_key(*label));
        let milli_cpu = node.status.allocatable.get("cpu").map_or(0, |cpu| cpu.milli_value().unsigned_abs());
        Self { zone: labels.get(ZONE).cloned(), milli_cpu: has_clients.then_some(milli_cpu) }
    }
}

pub fn is_wanted(service: &Service) -> bool {
    let mode = ANNOTATIONS.iter().find_map(|key| service.metadata.annotations.get(*key));
    mode.is_some_and(|mode| mode == "Auto" || mode == "auto")
}

/// Replaces all hints. There are none where they would overload an endpoint, or where a zone or a size is not known.
pub fn hint<'a>(groups: &mut [Group], sites: impl Iterator<Item = &'a Site>) {
    let cpus = cpus_by_zone(sites).unwrap_or_default();
    for family in groups.chunk_by_mut(|one, other| one.address_type == other.address_type) {
        let mut ready = Vec::from_iter(family.iter_mut().flat_map(|group| group.endpoints.values_mut()));
        ready.iter_mut().for_each(|endpoint| endpoint.hints = None);
        ready.retain(|endpoint| endpoint.conditions.ready == Some(true));
        let zones = share_out(&ready, &cpus).unwrap_or_default();
        for (endpoint, name) in ready.into_iter().zip(zones) {
            endpoint.hints = Some(EndpointHints { for_zones: vec![ForZone { name }], for_nodes: Vec::new() }.into());
        }
    }
}

fn cpus_by_zone<'a>(sites: impl Iterator<Item = &'a Site>) -> Option<BTreeMap<&'a str, u128>> {
    let mut cpus = BTreeMap::new();
    for (zone, milli_cpu) in sites.filter_map(|site| Some((site.zone.as_deref(), site.milli_cpu?))) {
        *cpus.entry(zone.filter(|zone| !zone.is_empty() && milli_cpu > 0)?).or_default() += u128::from(milli_cpu);
    }
    Some(cpus)
}

/// The zone that each endpoint is to serve: its own, unless that has more than its share and another too few.
fn share_out(endpoints: &[&mut Endpoint], cpus: &BTreeMap<&str, u128>) -> Option<Vec<String>> {
    let own = endpoints.iter().map(|endpoint| endpoint.zone.as_deref().filter(|zone| !zone.is_empty()));
    let mut serving = own.collect::<Option<Vec<_>>>().filter(|all| cpus.len() > 1 && !all.is_empty())?;
    // Shares are in endpoints times this, to stay whole numbers.
    let (unit, count) = (cpus.values().sum::<u128>(), serving.len() as u128);
    let share = |zone: &str| cpus.get(zone).map_or(0, |cpu| cpu * count);
    let fewest = |zone: &str| (share(zone) * 100).div_ceil(unit * u128::from(MOST_LOAD_PERCENT));
    if cpus.keys().map(|zone| fewest(zone)).sum::<u128>() > count {
        return None;
    }
    let mut counts = BTreeMap::from_iter(cpus.keys().map(|&zone| (zone, 0)));
    serving.iter().for_each(|&zone| *counts.entry(zone).or_default() += 1);
    loop {
        let surplus = |zone: &str| (counts[zone] * unit) as i128 - share(zone) as i128;
        let is_short = |zone: &str| counts[zone] < fewest(zone) || surplus(zone) <= -(unit as i128);
        let zones = || counts.keys().copied();
        let taker =
            zones().filter(|zone| is_short(zone)).min_by_key(|zone| (counts[zone] >= fewest(zone), surplus(zone)));
        let giver = zones().filter(|zone| counts[zone] > fewest(zone)).max_by_key(|zone| surplus(zone));
        let helps = |&(giver, taker): &(&str, &str)| counts[taker] < fewest(taker) || surplus(giver) >= unit as i128;
        let Some((giver, taker)) = giver.zip(taker).filter(helps) else { break };
        *serving.iter_mut().rfind(|zone| **zone == giver)? = taker;
        *counts.get_mut(giver)? -= 1;
        *counts.get_mut(taker)? += 1;
    }
    Some(serving.into_iter().map(String::from).collect())
}

#[cfg(test)]
mod tests {
    use coracle_api::discovery::EndpointConditions;

    use super::*;

    /// A letter is a zone. Each node has one CPU, and a dash stands for no zone.
    fn hints(nodes: &str, pods: &str) -> String {
        let zone = |letter: char| (letter != '-').then(|| letter.to_string());
        let sites = Vec::from_iter(nodes.chars().map(|letter| Site { zone: zone(letter), milli_cpu: Some(1000) }));
        let conditions = EndpointConditions { ready: Some(true), ..Default::default() };
        let endpoint = |letter| Endpoint { zone: zone(letter), conditions: conditions.clone(), ..Default::default() };
        let endpoints = pods.char_indices().map(|(at, letter)| (at.to_string(), endpoint(letter))).collect();
        let mut groups = [Group { address_type: "IPv4".into(), ports: Vec::new(), endpoints }];
        hint(&mut groups, sites.iter());
        groups[0].endpoints.values().filter_map(|it| Some(it.hints.as_ref()?.for_zones[0].name.as_str())).collect()
    }

    #[test]
    fn zones_get_endpoints_in_proportion_to_their_cpus_or_none_gets_any() {
        for (nodes, pods, expected) in [
            ("ab", "abab", "abab"),
            ("ab", "aaaa", "aabb"),
            ("aaab", "abbb", "abaa"),
            ("ab", "cccc", "bbaa"),
            ("ab", "aaaaabbbb", "aaaaabbbb"),
            ("ab", "aab", ""),
            ("abc", "ab", ""),
            ("aa", "aa", ""),
            ("ab-", "abab", ""),
            ("ab", "ab-b", ""),
        ] {
            let sorted = |text: &str| BTreeMap::from_iter("abc".chars().map(|it| (it, text.matches(it).count())));
            let found = hints(nodes, pods);
            assert_eq!(sorted(&found), sorted(expected), "{nodes} {pods}");
            let moved = |text: &str| text.chars().zip(pods.chars()).filter(|(to, from)| to != from).count();
            assert_eq!(moved(&found), moved(expected), "{nodes} {pods}");
        }
    }
}
