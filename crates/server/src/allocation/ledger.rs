//! Which addresses and ports are spoken for.

use std::{collections::BTreeSet, mem, net::IpAddr};

use coracle_api::core::{Service, ServiceSpec};
use coracle_kinds::rules::net::parse_ip;
use parking_lot::Mutex;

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

/// The assets of all stored Services, and of the writes that are under way.
pub struct Ledger(Mutex<BTreeSet<Asset>>);

impl Ledger {
    pub fn new(services: &[Service]) -> Self {
        Self(Mutex::new(services.iter().flat_map(|service| assets(&service.spec)).collect()))
    }

    pub(super) fn free(&self, assets: &BTreeSet<Asset>) {
        for asset in assets {
            self.0.lock().remove(asset);
        }
    }
}

/// What one write has claimed. Dropping it frees that again.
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
        let mut taken = self.ledger.0.lock();
        let is_free = if self.is_dry { !taken.contains(&asset) } else { taken.insert(asset) };
        is_free && self.claimed.insert(asset)
    }

    pub(super) fn assets(&self) -> &BTreeSet<Asset> {
        &self.claimed
    }

    /// Leaves it to the caller to free what was claimed.
    pub(super) fn keep(&mut self) -> BTreeSet<Asset> {
        mem::take(&mut self.claimed)
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        if !self.is_dry {
            self.ledger.free(&self.claimed);
        }
    }
}
