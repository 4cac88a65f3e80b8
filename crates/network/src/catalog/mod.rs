//! An index of Services and their endpoints. It does no I/O, and notes which frontends each change touches.

mod summary;

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::net::{IpAddr, SocketAddrV4};
use std::sync::Arc;

use coracle_client::Key;

pub use self::summary::{Endpoint, Port, Service, Slice, Target};
use self::summary::{Readiness, Scope};
use crate::frontend::{Backends, Frontend, Host};

#[derive(Default)]
pub struct Catalog {
    services: Shelf<Key, Service>,
    slices_by_service: Shelf<Key, Slice>,
    services_by_frontend: Shelf<Frontend, Service>,
    services_by_address: Shelf<IpAddr, Service>,
    slices_by_address: Shelf<IpAddr, Slice>,
    touched: BTreeSet<Frontend>,
}

impl Catalog {
    pub fn replace_service(&mut self, old: Option<&Arc<Service>>, new: Option<&Arc<Service>>) {
        for (service, filing) in filings(old, new) {
            let frontends = || service.frontends().map(|(frontend, _)| frontend);
            self.services.file(filing, [service.key.clone()], &service.key, service);
            self.services_by_frontend.file(filing, frontends(), &service.key, service);
            self.services_by_address.file(filing, service.cluster_ips().iter().copied(), &service.key, service);
            self.touched.extend(frontends());
        }
    }

    pub fn replace_slice(&mut self, old: Option<&Arc<Slice>>, new: Option<&Arc<Slice>>) {
        for (slice, filing) in filings(old, new) {
            let addresses = slice.ready_endpoints().map(|endpoint| endpoint.address);
            self.slices_by_service.file(filing, [slice.service.clone()], &slice.key, slice);
            self.slices_by_address.file(filing, addresses, &slice.key, slice);
            let frontends = self.services.under(slice.service.clone()).flat_map(Service::frontends);
            self.touched.extend(frontends.map(|(frontend, _)| frontend));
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
        self.services_by_frontend.0.keys().map(|(frontend, _)| *frontend)
    }

    /// The frontends whose backends may have changed since the last call.
    pub fn take_touched(&mut self) -> BTreeSet<Frontend> {
        mem::take(&mut self.touched)
    }

    pub fn backends(&self, frontend: Frontend) -> Backends {
        let Some(service) = self.services_by_frontend.under(frontend).next() else { return Backends::default() };
        let scope = if frontend.host == Host::Node { service.external_scope } else { service.internal_scope };
        let ports = || service.frontends().filter(|(other, _)| *other == frontend).map(|(_, port)| port);
        let those = |readiness| -> BTreeSet<_> {
            let wanted = move |it: &Endpoint| it.readiness == readiness && (scope == Scope::Cluster || it.on_this_node);
            ports().flat_map(|port| self.slices_of(service).flat_map(move |it| targets(it, port, wanted))).collect()
        };
        let ready = those(Readiness::Ready);
        let endpoints = if ready.is_empty() { those(Readiness::Draining) } else { ready };
        Backends { endpoints: endpoints.into_iter().collect(), affinity: service.affinity }
    }
}

/// Where a slice's endpoints serve a port of their Service.
fn targets(slice: &Slice, port: &Port, wanted: impl Fn(&Endpoint) -> bool) -> impl Iterator<Item = SocketAddrV4> {
    let target = slice.ports.iter().find(|target| target.name == port.name && target.protocol == port.protocol);
    let endpoints = slice.endpoints.iter().filter(move |endpoint| wanted(endpoint));
    endpoints.filter_map(move |endpoint| Some(SocketAddrV4::new(summary::ipv4(endpoint.address)?, target?.number)))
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
