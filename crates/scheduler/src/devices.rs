//! Dynamic resource allocation: the claims of pods, the classes of devices, and the slices in which drivers list them.

mod allocator;
mod inventory;
mod result;

use std::collections::HashMap;
use std::sync::Arc;

use coracle_api::Object;
use coracle_api::core::Pod;
use coracle_api::resource::{AllocationResult, DeviceClass, DeviceClassConfiguration, DeviceSelector, ResourceClaim};
use coracle_cel::device::Selector;
use coracle_client::Key;

use self::allocator::{Want, Wants};
use self::inventory::Inventory;
pub use self::inventory::Slice;
use crate::case::Case;
use crate::cluster::Host;

/// How many pods may share a claim.
const MOST_CONSUMERS: usize = 256;

/// How a pod names a claim.
#[derive(Debug, PartialEq)]
pub enum ClaimName {
    Shared(String),
    /// Made from a template, so the pod must own it.
    Own(String),
    /// The name in the pod's spec of one that has not been made yet.
    Awaited(String),
}

impl ClaimName {
    pub fn of(pod: &Pod) -> Vec<Self> {
        let named = pod.spec.resource_claims.iter().filter_map(|claim| {
            let status = pod.status.resource_claim_statuses.iter().find(|status| status.name == claim.name);
            match (&claim.resource_claim_name, status) {
                (Some(name), _) => Some(Self::Shared(name.clone())),
                (None, Some(status)) => status.resource_claim_name.clone().map(Self::Own),
                (None, None) => Some(Self::Awaited(claim.name.clone())),
            }
        });
        named.collect()
    }
}

/// Compiled selectors, or why one does not compile.
type Selectors = Result<Vec<Selector>, String>;

fn compile(selectors: &[DeviceSelector]) -> Selectors {
    let expressions = selectors.iter().flat_map(|selector| &selector.cel).map(|cel| &cel.expression);
    expressions.map(|text| Selector::compile(text).map_err(|error| error.to_string())).collect()
}

pub struct Class {
    selectors: Selectors,
    config: Vec<DeviceClassConfiguration>,
}

impl Class {
    pub fn of(class: &DeviceClass) -> Arc<Self> {
        Arc::new(Self { selectors: compile(&class.spec.selectors), config: class.spec.config.clone() })
    }
}

/// What must be written to a claim before its pod is bound.
#[derive(Clone, Debug, PartialEq)]
pub struct Reservation {
    pub claim: Object,
    /// There is none if the claim has one already.
    pub allocation: Option<AllocationResult>,
}

#[derive(Default)]
pub struct Devices {
    claims: HashMap<Key, Object>,
    classes: HashMap<String, Arc<Class>>,
    inventory: Inventory,
    /// The claims whose allocation is being written.
    promised: HashMap<Key, AllocationResult>,
}

impl Devices {
    pub fn set_claim(&mut self, key: &Key, claim: Option<&Object>) {
        let before = match claim {
            Some(claim) => self.claims.insert(key.clone(), claim.clone()),
            None => self.claims.remove(key),
        };
        for (claim, step) in [(claim, 1), (before.as_ref(), -1)] {
            let allocation = claim.and_then(|claim| claim.decode::<ResourceClaim>().ok()?.status.allocation);
            allocation.inspect(|allocation| self.inventory.count(allocation, step));
        }
    }

    pub fn set_class(&mut self, name: &str, class: Option<&Arc<Class>>) {
        match class {
            Some(class) => self.classes.insert(name.into(), class.clone()),
            None => self.classes.remove(name),
        };
    }

    pub fn set_slice(&mut self, name: &str, slice: Option<&Arc<Slice>>) {
        self.inventory.set_slice(name, slice);
    }

    /// Keeps the devices from other claims until [`Devices::settle`].
    pub fn promise(&mut self, reservations: &[Reservation]) {
        for Reservation { claim, allocation } in reservations {
            if let Some(allocation) = allocation {
                self.inventory.count(allocation, 1);
                self.promised.insert(Key::of(claim), allocation.clone());
            }
        }
    }

    /// For when whatever was written to the claims has been observed.
    pub fn settle(&mut self, reservations: &[Reservation]) {
        for reservation in reservations.iter().filter(|reservation| reservation.allocation.is_some()) {
            if let Some(allocation) = self.promised.remove(&Key::of(&reservation.claim)) {
                self.inventory.count(&allocation, -1);
            }
        }
    }

    /// What the pod's claims ask for, or why no node can give it.
    pub fn wants(&self, case: &Case) -> Result<Wants<'_>, String> {
        let mut wants = Wants { inventory: &self.inventory, claims: Vec::new(), requests: Vec::new() };
        for name in &case.pod.claims {
            let (object, claim) = self.claim(case, name)?;
            if wants.claims.iter().any(|(known, _)| *known == object) {
                continue;
            }
            for request in claim.spec.devices.requests.iter().filter(|_| claim.status.allocation.is_none()) {
                wants.requests.push(Want::alternatives(wants.claims.len(), request, &self.classes)?);
            }
            wants.claims.push((object, claim));
        }
        Ok(wants)
    }

    fn claim(&self, case: &Case, name: &ClaimName) -> Result<(&Object, ResourceClaim), String> {
        let (name, must_own) = match name {
            ClaimName::Shared(name) => (name, false),
            ClaimName::Own(name) => (name, true),
            ClaimName::Awaited(name) => return Err(format!("the resourceclaim for {name:?} is not created yet")),
        };
        let (key, pod) = (Key::new(case.key.namespace(), name), case.object.meta().uid());
        let refuse = |why: &str| format!("resourceclaim {name:?} {why}");
        let object = self.claims.get(&key).ok_or_else(|| refuse("not found"))?;
        let claim: ResourceClaim = object.decode().map_err(|error| refuse(&format!("cannot be read: {error}")))?;
        let users = &claim.status.reserved_for;
        if claim.metadata.deletion_timestamp.is_some() {
            Err(refuse("is being deleted"))
        } else if must_own && object.meta().controller().is_none_or(|owner| owner.uid != pod) {
            Err(refuse("was not created for this pod"))
        } else if claim.status.allocation.is_none() && self.promised.contains_key(&key) {
            Err(refuse("is in the process of being allocated"))
        } else if users.len() >= MOST_CONSUMERS && users.iter().all(|user| user.uid != pod) {
            Err(refuse("is in use by as many pods as it can be"))
        } else {
            Ok((object, claim))
        }
    }

    /// For a host that the pod fits.
    pub fn reserve(&self, case: &Case, host: &Host) -> Vec<Reservation> {
        let wants = self.wants(case).ok().filter(|wants| !wants.claims.is_empty());
        wants
            .and_then(|wants| Some(result::reservations(&wants, &wants.allocate(&host.offer).ok()?, &host.offer.name)))
            .unwrap_or_default()
    }

    /// A claim whose allocation keeps the pod off some node, and that no other pod uses.
    pub fn idle_claim(&self, case: &Case) -> Option<Object> {
        let is_idle =
            |claim: &ResourceClaim| claim.status.reserved_for.iter().all(|user| user.uid == case.object.meta().uid());
        let confines = |claim| case.cluster.hosts().iter().any(|host| !allocator::is_usable_from(claim, &host.offer));
        let wants = self.wants(case).ok()?;
        wants.claims.iter().find(|(_, claim)| is_idle(claim) && confines(claim)).map(|(object, _)| (*object).clone())
    }
}
