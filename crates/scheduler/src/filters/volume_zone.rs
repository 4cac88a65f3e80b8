//! A volume that is labelled with zones or regions keeps its pods in those, on nodes that say where they are.

use super::{Case, Check, Filter, Reason, volume_binding};

pub const FILTER: Filter = Filter { name: "VolumeZone", prepare, could_help: volume_binding::could_help };

/// Each with the one that stands in for it on a node.
const KEYS: [[&str; 2]; 4] = [
    ["topology.kubernetes.io/zone"; 2],
    ["topology.kubernetes.io/region"; 2],
    ["failure-domain.beta.kubernetes.io/zone", "topology.kubernetes.io/zone"],
    ["failure-domain.beta.kubernetes.io/region", "topology.kubernetes.io/region"],
];

fn prepare<'a>(case: &Case<'a>) -> Option<Check<'a>> {
    let volumes = case.pod.footprint.usage.volumes.iter().filter_map(|used| case.volumes.volume_of(used.claim()?));
    let places =
        volumes.flat_map(|it| KEYS.into_iter().filter_map(|keys| Some((keys, it.metadata.labels.get(keys[0])?))));
    let places = Some(Vec::from_iter(places)).filter(|places| !places.is_empty())?;
    Some(Box::new(move |trial, reasons| {
        let labels = &trial.host.offer.labels;
        let is_in = |(keys, allowed): &([&str; 2], &String)| {
            keys.iter().find_map(|key| labels.get(*key)).is_some_and(|own| allowed.split("__").any(|it| it == own))
        };
        if KEYS.iter().any(|[key, _]| labels.contains_key(*key)) && !places.iter().all(is_in) {
            reasons.push(Reason::unsuitable("node(s) had no available volume zone"));
        }
    }))
}
