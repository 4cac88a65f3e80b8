//! Ownership through the scale subresource, whose `spec.replicas` stands for one field of its parent.
//!
//! [`project`] the parent's entries, write to the Scale as to any object, and [`write_back`] what results.
//! `replicas` is the dotted path of that field in the parent.

use std::collections::BTreeMap;

use super::{Entry, entries};
use crate::fields::FieldSet;

const API_VERSION: &str = "autoscaling/v1";
const REPLICAS: &str = "spec.replicas";

/// The entries of the Scale: one for each owner of the parent's replicas.
pub fn project(parent: &[Entry], replicas: &str) -> Vec<Entry> {
    let owners = parent.iter().filter(|entry| holds(entry, replicas));
    owners.map(|owner| restate(owner, API_VERSION, REPLICAS)).collect()
}

/// The parent's entries, with its replicas owned as the Scale's are.
pub fn write_back(mut parent: Vec<Entry>, scale: &[Entry], api_version: &str, replicas: &str) -> Vec<Entry> {
    let owners = scale.iter().filter(|entry| holds(entry, REPLICAS));
    let identity = |entry: &Entry| entries::identity(entry).map(str::to_owned);
    let owners = owners.map(|owner| restate(owner, api_version, replicas));
    let mut owners: BTreeMap<_, _> = owners.map(|owner| (identity(&owner), owner)).collect();
    let path = FieldSet::of(replicas);
    parent.retain_mut(|entry| match owners.remove(&identity(entry)) {
        Some(_) => {
            entries::extend(entry, path.clone());
            true
        }
        None => entries::edit(entry, |held| held.subtract(&path)),
    });
    // Upstream gives no time to an entry that is made this way.
    parent.extend(owners.into_values().map(|owner| Entry { time: None, ..owner }));
    entries::sort(&mut parent);
    entries::cap_updaters(&mut parent);
    parent
}

fn holds(entry: &Entry, path: &str) -> bool {
    entries::fields(entry).take(path).member
}

fn restate(owner: &Entry, api_version: &str, path: &str) -> Entry {
    entries::with_fields(Entry { api_version: api_version.into(), ..owner.clone() }, &FieldSet::of(path))
}
