//! An index of Services, their endpoints and host ports. It does no I/O, and notes which frontends each change touches.

mod choice;
mod host_ports;
mod summary;

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::net::IpAddr;
use std::sync::Arc;

use coracle_client::Key;

pub use self::host_ports::HostPorts;
pub use self::summary::{Endpoint, Port, Scope, Service, Slice, Target};
use crate::frontend::{Backends, Frontend};

#[derive(Default)]
pub struct Catalog {
    services: Shelf<Key, Service>,
    slices_by_service: Shelf<Key, Slice>,
    services_by_frontend: Shelf<Frontend, Service>,
    services_by_address: Shelf<IpAddr, Service>,
    slices_by_address: Shelf<IpAddr, Slice>,
    services_by_health_check: Shelf<u16, Service>,
    pods_by_frontend: Shelf<Frontend, HostPorts>,
    /// That of this node.
    zone: Option<String>,
    /// The addresses of this node's pods that are about to be stopped, which their slices may not say yet.
    leaving: BTreeSet<IpAddr>,
    touched: BTreeSet<Frontend>,
    /// How often `touched` has been taken.
    takes: u64,
}

impl Catalog {
    pub fn replace_service(&mut self, old: Option<&Arc<Service>>, new: Option<&Arc<Service>>) {
        for (service, filing) in filings(old, new) {
            self.services.file(filing, [service.key.clone()], &service.key, service);
            self.services_by_frontend.file(filing, service.frontends(), &service.key, service);
            self.services_by_address.file(filing, service.cluster_ips().iter().copied(), &service.key, service);
            self.services_by_health_check.file(filing, service.health_check_port, &service.key, service);
            self.touched.extend(service.frontends());
        }
    }

    pub fn replace_slice(&mut self, old: Option<&Arc<Slice>>, new: Option<&Arc<Slice>>) {
        for (slice, filing) in filings(old, new) {
            let addresses = slice.ready_endpoints().map(|endpoint| endpoint.address);
            self.slices_by_service.file(filing, [slice.service.clone()], &slice.key, slice);
            self.slices_by_address.file(filing, addresses, &slice.key, slice);
            let frontends = self.services.under(slice.service.clone()).flat_map(Service::frontends);
            self.touched.extend(frontends);
        }
    }

    pub fn replace_host_ports(&mut self, old: Option<&Arc<HostPorts>>, new: Option<&Arc<HostPorts>>) {
        for (pod, filing) in filings(old, new) {
            self.pods_by_frontend.file(filing, pod.frontends(), &pod.key, pod);
            self.touched.extend(pod.frontends());
        }
    }

    pub fn replace_zone(&mut self, _old: Option<&String>, new: Option<&String>) {
        if self.zone.as_ref() != new {
            self.zone = new.cloned();
            self.touched.extend(self.services_by_frontend.terms());
        }
    }

    /// Notes that the pod with this address is about to be stopped, or that it is gone.
    pub fn set_leaving(&mut self, address: IpAddr, is_leaving: bool) {
        let is_news = if is_leaving { self.leaving.insert(address) } else { self.leaving.remove(&address) };
        if is_news {
            let services = self.slices_by_address.under(address).flat_map(|it| self.services.under(it.service.clone()));
            self.touched.extend(services.flat_map(Service::frontends));
        }
    }

    pub fn service(&self, key: &Key) -> Option<&Service> {
        self.services.under(key.clone()).next()
    }

    pub fn has_services_in(&self, namespace: &str) -> bool {
        self.services.onwards(Key::new(namespace, "")).next().is_some_and(|(key, _)| key.namespace() == namespace)
    }

    pub fn slices_of(&self, service: &Service) -> impl Iterator<Item = &Slice> + use<'_> {
        self.slices_by_service.under(service.key.clone())
    }

    pub fn service_at(&self, address: IpAddr) -> Option<&Service> {
        self.services_by_address.under(address).next()
    }

    /// The ready endpoints with this address, each with its Service.
    pub fn endpoints_at(&self, address: IpAddr) -> impl Iterator<Item = (&Service, &Endpoint)> {
        self.slices_by_address.under(address).filter_map(move |slice| {
            self.service(&slice.service).zip(slice.ready_endpoints().find(|endpoint| endpoint.address == address))
        })
    }

    pub fn frontends(&self) -> impl Iterator<Item = Frontend> {
        self.services_by_frontend.terms().chain(self.pods_by_frontend.terms())
    }

    pub fn services_at(&self, frontend: Frontend) -> impl Iterator<Item = &Service> {
        self.services_by_frontend.under(frontend)
    }

    /// The pod that has this frontend as a host port.
    pub fn pod_at(&self, frontend: Frontend) -> Option<&HostPorts> {
        self.pods_by_frontend.under(frontend).next()
    }

    pub fn health_check_ports(&self) -> BTreeSet<u16> {
        self.services_by_health_check.terms().collect()
    }

    pub fn service_checked_at(&self, port: u16) -> Option<&Service> {
        self.services_by_health_check.under(port).next()
    }

    /// How many ready pods of a Service are on this node. One that has two addresses counts once.
    pub fn count_local_endpoints(&self, service: &Service) -> usize {
        let local = self.slices_of(service).flat_map(Slice::ready_endpoints).filter(|endpoint| endpoint.on_this_node);
        let (ipv4, ipv6): (BTreeSet<_>, _) = local.map(|endpoint| endpoint.address).partition(IpAddr::is_ipv4);
        ipv4.len().max(ipv6.len())
    }

    pub fn is_touched(&self) -> bool {
        !self.touched.is_empty()
    }

    /// The frontends whose backends may have changed since the last call.
    pub fn take_touched(&mut self) -> BTreeSet<Frontend> {
        self.takes += 1;
        mem::take(&mut self.touched)
    }

    pub fn takes(&self) -> u64 {
        self.takes
    }

    /// Where a frontend leads by the Service that has it, if any does.
    pub fn backends(&self, frontend: Frontend) -> Option<Backends> {
        let service = self.services_at(frontend).next()?;
        let entrance = service.entrances().into_iter().find(|entrance| entrance.frontend == frontend)?;
        Some(choice::backends(service, entrance, self.slices_of(service), self.zone.as_deref(), &self.leaving))
    }
}

#[derive(Clone, Copy)]
enum Filing {
    Remove,
    Insert,
}

/// The steps from `old` to `new`. There are none if nothing that matters here has changed.
fn filings<'a, T: PartialEq>(old: Option<&'a T>, new: Option<&'a T>) -> impl Iterator<Item = (&'a T, Filing)> {
    let steps = [old.zip(Some(Filing::Remove)), new.zip(Some(Filing::Insert))];
    (old != new).then_some(steps).into_iter().flatten().flatten()
}

/// Objects filed under terms. Several can share one: after a relist, a new Service may show up with
/// the address of one whose deletion is still to come.
struct Shelf<Term, T>(BTreeMap<(Term, Key), Arc<T>>);

impl<Term, T> Default for Shelf<Term, T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<Term: Clone + Ord, T> Shelf<Term, T> {
    fn file(&mut self, filing: Filing, terms: impl IntoIterator<Item = Term>, key: &Key, object: &Arc<T>) {
        for term in terms {
            match filing {
                Filing::Remove => self.0.remove(&(term, key.clone())),
                Filing::Insert => self.0.insert((term, key.clone()), object.clone()),
            };
        }
    }

    fn terms(&self) -> impl Iterator<Item = Term> {
        self.0.keys().map(|(term, _)| term.clone())
    }

    fn onwards(&self, term: Term) -> impl Iterator<Item = (&Term, &T)> {
        let lowest_key = Key::new("", "");
        self.0.range((term, lowest_key)..).map(|((term, _), object)| (term, &**object))
    }

    fn under(&self, term: Term) -> impl Iterator<Item = &T> {
        self.onwards(term.clone()).take_while(move |(other, _)| **other == term).map(|(_, object)| object)
    }
}

#[cfg(test)]
mod tests;
