//! Which addresses and ports are spoken for.

use std::{collections::BTreeSet, net::IpAddr};

use coracle_api::{
    ApiError, Object,
    core::{Service, ServiceSpec},
};
use coracle_kinds::rules::net::parse_ip;
use coracle_store::Collection;
use parking_lot::Mutex;

use crate::access::derived::{Derived, Index};

/// Something that only one Service may have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Asset {
    Address(IpAddr),
    Port(i32),
}

impl Asset {
    pub fn address(&self) -> Option<IpAddr> {
        match self {
            Self::Address(address) => Some(*address),
            Self::Port(_) => None,
        }
    }
}

pub fn assets(spec: &ServiceSpec) -> BTreeSet<Asset> {
    let addresses = spec.cluster_ips.iter().filter_map(|text| parse_ip(text)).map(Asset::Address);
    let ports = spec.ports.iter().map(|port| port.node_port).chain([spec.health_check_node_port]);
    addresses.chain(ports.filter(|number| *number != 0).map(Asset::Port)).collect()
}

#[derive(Default)]
struct Stored(BTreeSet<Asset>);

impl Index for Stored {
    fn insert(&mut self, service: &Object) {
        self.0.extend(service.decode().map(|it: Service| assets(&it.spec)).unwrap_or_default());
    }

    fn remove(&mut self, service: &Object) {
        for asset in service.decode().map(|it: Service| assets(&it.spec)).unwrap_or_default() {
            self.0.remove(&asset);
        }
    }
}

/// The assets of all stored Services, and of this server's writes that are under way.
pub struct Ledger {
    stored: Derived<Stored>,
    /// A write leaves this only after it shows in `stored`, which is therefore read under this lock.
    claimed: Mutex<BTreeSet<Asset>>,
}

impl Ledger {
    pub fn new(services: Collection) -> Self {
        Self { stored: Derived::new(services), claimed: Mutex::default() }
    }
}

/// What one write has claimed, until it is dropped.
pub struct Reservation<'a> {
    ledger: &'a Ledger,
    claimed: BTreeSet<Asset>,
    /// A dry run sees what others hold, and takes nothing from them.
    pub(super) is_dry: bool,
}

impl<'a> Reservation<'a> {
    pub fn new(ledger: &'a Ledger, is_dry: bool) -> Self {
        Self { ledger, claimed: BTreeSet::new(), is_dry }
    }

    /// False if the asset is taken, even by this write.
    pub(super) fn claim(&mut self, asset: Asset) -> bool {
        let mut claimed = self.ledger.claimed.lock();
        let is_free = !self.ledger.stored.read().0.contains(&asset)
            && if self.is_dry { !claimed.contains(&asset) } else { claimed.insert(asset) };
        is_free && self.claimed.insert(asset)
    }

    pub(super) fn assets(&self) -> &BTreeSet<Asset> {
        &self.claimed
    }

    pub fn is_empty(&self) -> bool {
        self.claimed.is_empty()
    }

    /// Fails if another server has meanwhile stored a Service with any of the assets.
    pub fn confirm(&self) -> Result<(), ApiError> {
        if self.is_empty() || self.ledger.stored.read().0.is_disjoint(&self.claimed) { Ok(()) } else { Err(outrun()) }
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        for asset in self.claimed.iter().filter(|_| !self.is_dry) {
            self.ledger.claimed.lock().remove(asset);
        }
    }
}

/// Clients try again by themselves, and then get another asset, or the usual refusal if they have asked for this one.
pub(super) fn outrun() -> ApiError {
    ApiError::unavailable("another server has just given out the same address or port; try again").retry_after(1)
}
