//! Which container has which devices. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::protocol::Choice;
use super::{Request, Setup};

#[derive(Default, Serialize, Deserialize)]
pub struct Ledger {
    /// Every resource that a plugin has ever served, with the number of devices that it is expected to have. A name
    /// stays, so that a pod waits for an absent plugin and does not start without its devices.
    pub capacity: BTreeMap<String, usize>,
    pub grants: Vec<Grant>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Grant {
    pub request: Request,
    pub ids: Vec<String>,
    pub setup: Setup,
    pub needs_pre_start: bool,
}

impl Ledger {
    pub fn grant_for(&self, request: &Request) -> Option<&Grant> {
        self.grants.iter().find(|grant| grant.request == *request)
    }

    /// What `request` can choose from. It must first take what the pod's init containers have left behind, since the
    /// scheduler counted on that.
    pub fn choice<'a>(&self, request: &Request, healthy: impl Iterator<Item = &'a String>) -> Result<Choice, String> {
        let (mut taken, mut left_behind) = (BTreeSet::new(), BTreeSet::new());
        for grant in self.grants.iter().filter(|grant| grant.request.resource == request.resource) {
            let is_lent = grant.request.pod == request.pod && grant.request.runs_alone;
            if is_lent { &mut left_behind } else { &mut taken }.extend(&grant.ids);
        }
        let available: Vec<_> = healthy.filter(|id| !taken.contains(id)).cloned().collect();
        if available.len() < request.count {
            let Request { resource, count, .. } = request;
            return Err(format!(
                "too few healthy devices of {resource}: requested: {count}, free: {}",
                available.len()
            ));
        }
        let must_include =
            available.iter().filter(|id| left_behind.contains(id)).take(request.count).cloned().collect();
        Ok(Choice { available, must_include, size: request.count.try_into().unwrap_or(i32::MAX) })
    }
}

impl Choice {
    /// Follows the plugin's preference as far as it is allowed.
    pub(super) fn decide(&self, preferred: &[String]) -> Vec<String> {
        let available = BTreeSet::from_iter(&self.available);
        let preferred = preferred.iter().filter(|id| available.contains(id));
        let mut seen = BTreeSet::new();
        let ranked = self.must_include.iter().chain(preferred).chain(&self.available).filter(|id| seen.insert(*id));
        ranked.take(self.size.try_into().unwrap_or(0)).cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_init_containers_devices_are_given_out_again_and_only_within_its_pod() {
        let (mut ledger, healthy) = (Ledger::default(), ["a", "b", "c", "d", "e"].map(String::from));
        for (pod, container, count, preferred, expected) in [
            ("one", "init", 2, "c b", "c b"),
            ("two", "main", 1, "b nonsense e e", "e"),
            ("one", "sidecar", 1, "a", "b"),
            ("one", "main", 2, "", "c a"),
            ("three", "main", 2, "", "too few healthy devices of a.test/gpu: requested: 2, free: 1"),
        ] {
            let request = Request {
                pod: pod.into(),
                sandbox: String::new(),
                container: container.into(),
                runs_alone: container == "init",
                resource: "a.test/gpu".into(),
                count,
            };
            let preferred: Vec<_> = preferred.split(' ').map(String::from).collect();
            let ids = ledger.choice(&request, healthy.iter()).map(|choice| choice.decide(&preferred));
            assert_eq!(ids.as_ref().map_or_else(String::clone, |ids| ids.join(" ")), expected);
            let ids = ids.unwrap_or_default();
            ledger.grants.push(Grant { request, ids, setup: Setup::default(), needs_pre_start: false });
        }
    }
}
