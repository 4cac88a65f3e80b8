//! What a ResourceQuota counts.
//!
//! A [`Meter`] is one quota's view of one resource, and says what an object is charged. A [`Tally`] sums that over the
//! objects of a namespace.

mod pods;
mod scopes;
mod tally;
#[cfg(test)]
mod tests;
mod usage;

use std::collections::BTreeMap;

use coracle_api::core::{Pod, ResourceQuotaSpec};
use coracle_api::request::ResourceName;
use coracle_api::{AnyKind, Quantity, Time};

use self::scopes::Scopes;
pub use self::tally::Tally;
pub use self::usage::Counted;

/// Quantities by the names that quotas use, such as `requests.cpu` or `count/jobs.batch`.
pub type Amounts = BTreeMap<String, Quantity>;

#[derive(Clone, Debug, PartialEq)]
pub struct Meter {
    counted: Counted,
    /// Those of the quota's limits that objects of this resource count against.
    names: Vec<String>,
    scopes: Scopes,
}

impl Meter {
    /// `None` if no limit in `hard` concerns the resource.
    pub fn new(resource: &ResourceName, hard: &Amounts, spec: &ResourceQuotaSpec) -> Option<Self> {
        let counted = Counted::of(resource)?;
        let names = Vec::from_iter(hard.keys().filter(|name| counted.counts_against(name)).cloned());
        (!names.is_empty()).then(|| Self { counted, names, scopes: Scopes::of(spec) })
    }

    /// What replacing `old` by `new` adds to the usage. Names to which it adds nothing are left out.
    pub fn increase(&self, old: Option<&dyn AnyKind>, new: &dyn AnyKind, now: Time) -> Amounts {
        let before = old.map_or_else(|| self.nothing(), |old| self.charge(old, now));
        let changes = self.names.iter().zip(self.charge(new, now).into_iter().zip(before));
        let increases = changes.filter(|(_, (after, before))| after > before);
        increases.map(|(name, (after, before))| (name.clone(), after - before)).collect()
    }

    /// A pod cannot be held to a limit on CPU or memory unless it says what it needs. This tells what it leaves out.
    pub fn unstated(&self, object: &dyn AnyKind) -> Option<String> {
        pods::unstated(object.downcast_ref::<Pod>().filter(|_| self.scopes.cover(object))?, &self.names)
    }

    /// One amount for each of the names.
    fn charge(&self, object: &dyn AnyKind, now: Time) -> Vec<Quantity> {
        if !self.scopes.cover(object) {
            return self.nothing();
        }
        let usage = self.counted.usage(object, now);
        self.names.iter().map(|name| usage.get(name).copied().unwrap_or(Quantity::ZERO)).collect()
    }

    fn nothing(&self) -> Vec<Quantity> {
        vec![Quantity::ZERO; self.names.len()]
    }
}
