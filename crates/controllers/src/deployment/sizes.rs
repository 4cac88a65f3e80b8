//! How many replicas each ReplicaSet of a Deployment should have next.
//!
//! Sums are 64 bits wide, since each term may be as large as the API allows.

use coracle_api::IntOrString;
use coracle_api::apps::{Deployment, ReplicaSet};

/// The Deployment's replicas, and those plus its surge, when the set was last sized.
pub const DESIRED: &str = "deployment.kubernetes.io/desired-replicas";
pub const CEILING: &str = "deployment.kubernetes.io/max-replicas";

/// The bounds that a Deployment's strategy sets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounds {
    pub desired: i64,
    /// The fewest available pods and the most pods that there may be during a rollout.
    pub floor: i64,
    pub ceiling: i64,
}

impl Bounds {
    pub fn of(deployment: &Deployment) -> Self {
        let desired = i64::from(deployment.spec.replicas.unwrap_or(1));
        let rolling = deployment.spec.strategy.rolling_update.as_deref().filter(|_| !recreates(deployment));
        let Some(rolling) = rolling else { return Self { desired, floor: desired, ceiling: desired } };
        let resolve = |value: &Option<IntOrString>, rounding: i64| match value {
            Some(IntOrString::Int(count)) => i64::from(*count),
            other => (i64::from(other.as_ref().and_then(IntOrString::percent).unwrap_or(0)) * desired + rounding) / 100,
        };
        let surge = resolve(&rolling.max_surge, 99);
        // If rounding took both to zero, nothing could ever move.
        let unavailable = resolve(&rolling.max_unavailable, 0).max(i64::from(surge == 0));
        Self { desired, floor: (desired - unavailable).max(0), ceiling: desired + surge }
    }

    /// Sets the size, and notes what it was chosen for, so that scaling can later be told from rolling out.
    pub fn assign(self, set: &mut ReplicaSet, size: i64) {
        set.spec.replicas = Some(size.max(0).try_into().unwrap_or(i32::MAX));
        let notes = [(DESIRED, self.desired), (CEILING, self.ceiling)];
        set.metadata.annotations.extend(notes.map(|(key, count)| (key.into(), count.to_string())));
    }

    fn resize(self, set: &mut ReplicaSet, to: i64) -> bool {
        let changes = size(set) != to;
        if changes {
            self.assign(set, to);
        }
        changes
    }
}

pub fn recreates(deployment: &Deployment) -> bool {
    deployment.spec.strategy.r#type == "Recreate"
}

pub fn size(set: &ReplicaSet) -> i64 {
    set.spec.replicas.unwrap_or(1).into()
}

/// Whether the set's own controller has confirmed that it has no active pods.
pub fn is_drained(set: &ReplicaSet) -> bool {
    size(set) == 0 && set.status.replicas == 0 && set.status.observed_generation >= set.metadata.generation
}

/// A set that has just shrunk still counts pods that are about to go.
fn available(set: &ReplicaSet) -> i64 {
    size(set).min(set.status.available_replicas.into())
}

fn noted(set: &ReplicaSet, key: &str) -> Option<i64> {
    set.metadata.annotations.get(key)?.parse::<u32>().ok().map(i64::from)
}

/// Whether the Deployment has been scaled since this set was sized.
pub fn was_sized_for_another_scale(set: &ReplicaSet, bounds: Bounds) -> bool {
    size(set) > 0 && noted(set, DESIRED).is_some_and(|desired| desired != bounds.desired)
}

/// Gives the new set all the room that there is under the ceiling. Returns whether that changed it.
pub fn grow_new(new: &mut ReplicaSet, old: &[ReplicaSet], bounds: Bounds) -> bool {
    let room = bounds.ceiling - old.iter().map(size).sum::<i64>();
    bounds.resize(new, room.max(size(new)).min(bounds.desired))
}

/// Shrinks the old sets, oldest first, as far as the floor allows. Unavailable pods go before available ones.
pub fn shrink_old(new: &ReplicaSet, old: &mut [ReplicaSet], bounds: Bounds) {
    // Old pods that are unavailable may recover, so they too stay until new ones are available in their place.
    let mut spare = old.iter().map(size).sum::<i64>() + available(new) - bounds.floor;
    for kept in [available, |_: &ReplicaSet| 0] {
        for set in old.iter_mut() {
            let cut = (size(set) - kept(set)).min(spare).max(0);
            bounds.resize(set, size(set) - cut);
            spare -= cut;
        }
    }
}

pub fn empty(sets: &mut [ReplicaSet], bounds: Bounds) {
    for set in sets {
        bounds.resize(set, 0);
    }
}

/// Follows a change of scale without taking the rollout further.
pub fn scale(new: Option<&mut ReplicaSet>, old: &mut [ReplicaSet], bounds: Bounds) {
    let is_finished = |new: &&mut ReplicaSet| {
        [size(new), available(new), noted(new, DESIRED).unwrap_or(-1)] == [bounds.desired; 3] && bounds.desired > 0
    };
    if new.as_ref().is_some_and(is_finished) {
        return empty(old, bounds);
    }
    let (mut active, mut idle): (Vec<_>, Vec<_>) = old.iter_mut().chain(new).partition(|set| size(set) > 0);
    match (&mut active[..], idle.last_mut()) {
        ([], None) => {}
        ([], Some(latest)) => drop(bounds.resize(latest, bounds.desired)),
        ([only], _) => bounds.assign(only, bounds.desired),
        (several, _) => share(several, bounds),
    }
}

/// Shares a change of the total among sets, given oldest first, in proportion to their sizes.
fn share(sets: &mut [&mut ReplicaSet], bounds: Bounds) {
    let total: i64 = sets.iter().map(|set| size(set)).sum();
    let mut remaining = if bounds.desired == 0 { 0 } else { bounds.ceiling } - total;
    // The largest comes first. Among equals, the newest gains and the oldest loses.
    if remaining > 0 {
        sets.reverse();
    }
    sets.sort_by_key(|set| -size(set));
    let mut sizes = Vec::new();
    for set in sets.iter() {
        let former_ceiling = noted(set, CEILING).filter(|&ceiling| ceiling > 0).unwrap_or(total);
        let in_proportion = (size(set) as f64 * bounds.ceiling as f64 / former_ceiling as f64).round() as i64;
        let change = (in_proportion - size(set)).clamp(remaining.min(0), remaining.max(0));
        remaining -= change;
        sizes.push(size(set) + change);
    }
    for (set, size) in sets.iter_mut().zip(sizes) {
        let left_over = remaining.max(-size);
        remaining -= left_over;
        bounds.assign(set, size + left_over);
    }
}
