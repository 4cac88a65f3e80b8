//! The zones and regions of an in-tree volume, under the label keys of the driver that has taken it over.

use std::collections::BTreeSet;

use coracle_api::core::{NodeSelectorRequirement, NodeSelectorTerm, PersistentVolume};

/// The label keys of zones and regions.
#[derive(Clone, Copy)]
pub struct Keys {
    pub zone: &'static str,
    pub region: &'static str,
}

pub const STABLE: Keys = Keys { zone: "topology.kubernetes.io/zone", region: "topology.kubernetes.io/region" };
pub const BETA: Keys =
    Keys { zone: "failure-domain.beta.kubernetes.io/zone", region: "failure-domain.beta.kubernetes.io/region" };

/// Separates the zones of a volume that is in several.
pub const ZONE_SEPARATOR: &str = "__";

/// Rewrites the volume's node affinity to the driver's keys. What only a label says becomes an affinity too.
pub fn translate(volume: &mut PersistentVolume, driver: Keys) {
    let in_affinity = [STABLE, BETA].into_iter().find(|keys| requirements(volume).any(|it| it.key == keys.zone));
    let in_labels = [STABLE, BETA].into_iter().find(|keys| volume.metadata.labels.contains_key(keys.zone));
    let old = in_affinity.or(in_labels).unwrap_or(STABLE);
    if !rename(volume, old.zone, driver.zone) {
        require_label(volume, old.zone, driver.zone);
    }
    if !rename(volume, old.region, driver.region) && driver.region != STABLE.region {
        require_label(volume, old.region, driver.region);
    }
}

fn requirements(volume: &mut PersistentVolume) -> impl Iterator<Item = &mut NodeSelectorRequirement> {
    let required = volume.spec.node_affinity.iter_mut().filter_map(|affinity| affinity.required.as_mut());
    required.flat_map(|it| &mut it.node_selector_terms).flat_map(|term| &mut term.match_expressions)
}

fn rename(volume: &mut PersistentVolume, old: &str, new: &str) -> bool {
    requirements(volume).filter(|it| it.key == old).map(|it| it.key = new.into()).count() > 0
}

fn require_label(volume: &mut PersistentVolume, label: &str, key: &str) {
    let Some(value) = volume.metadata.labels.get(label) else { return };
    let values: BTreeSet<_> = value.split(ZONE_SEPARATOR).filter(|it| !it.is_empty()).map(String::from).collect();
    if values.is_empty() {
        return;
    }
    let requirement =
        NodeSelectorRequirement { key: key.into(), operator: "In".into(), values: Vec::from_iter(values) };
    let terms =
        &mut volume.spec.node_affinity.get_or_insert_default().required.get_or_insert_default().node_selector_terms;
    if terms.is_empty() {
        terms.push(NodeSelectorTerm::default());
    }
    terms.iter_mut().for_each(|term| term.match_expressions.push(requirement.clone()));
}
