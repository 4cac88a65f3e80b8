//! The built-in load balancer. Each node that has a Service's ports free puts its own addresses in the Service's
//! status, and the proxy serves those as it would any load balancer's.

mod ports;
mod status;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use coracle_api::{ApiError, core};
use coracle_client::{Backoff, Cache, Client, Informers, Key, Recorder, Selection, WorkQueue, reference_to};
use parking_lot::Mutex;

use self::ports::{Place, Ports};
use self::status::{Claim, PORT_TAKEN};
use crate::catalog::{Catalog, Scope, Service, Slice};
use crate::config::{Config, Part};
use crate::family::Family;
use crate::frontend::{Clients, Frontend, Host, Protocol};
use crate::overlay;

/// Nothing tells when a program gives up a port, so a taken one is tried again like a failed write.
const RETRY: Backoff = Backoff { first: Duration::from_millis(50), longest: Duration::from_secs(10) };

pub struct Balancer<'a> {
    pub config: &'a Config,
    pub client: &'a Client,
    pub informers: &'a Informers,
    pub recorder: &'a Recorder,
    /// It must be fed by earlier handlers of the two caches.
    pub catalog: &'a Arc<Mutex<Catalog>>,
    pub services: &'a Cache<Arc<Service>>,
    pub slices: &'a Cache<Arc<Slice>>,
}

#[derive(Default)]
struct State {
    ports: Ports,
    /// The Services that wait for a port, with what they were told.
    waiting: BTreeMap<Key, Vec<String>>,
}

impl Balancer<'_> {
    /// One that is left out still runs, to take back what an earlier run has published.
    pub async fn run(self) -> Infallible {
        let (queue, mut state) = (self.follow_services(), State::default());
        let mut work = queue.next().await;
        let nodes = self.follow_nodes(&queue);
        nodes.synced().await;
        loop {
            match self.settle(work.key(), &nodes, &mut state, &queue).await {
                Ok(()) if !state.waiting.contains_key(work.key()) => drop(work),
                Err(error) if !error.is_conflict() && !error.is_not_found() => {
                    tracing::warn!(service = work.key().name(), "cannot publish a load balancer's address: {error}");
                    work.retry();
                }
                _ => work.retry(),
            }
            work = queue.next().await;
        }
    }

    fn follow_services(&self) -> WorkQueue<Key> {
        let queue = WorkQueue::with_backoff(RETRY);
        // After a restart, those that had their ports get them again before any that waited.
        let served =
            self.services.list().into_iter().filter(|it| it.summary.wants_load_balancer && it.summary.has_balancer());
        served.for_each(|service| queue.add(service.key.clone()));
        let woken = queue.clone();
        self.services.on_change(move |old, new| {
            old.into_iter()
                .chain(new)
                .filter(|it| it.summary.wants_load_balancer)
                .for_each(|it| woken.add(it.key.clone()));
        });
        let (woken, catalog) = (queue.clone(), self.catalog.clone());
        self.slices.on_change(move |old, new| {
            for key in old.into_iter().chain(new).map(|slice| &slice.summary.service) {
                let is_local =
                    |service: &Service| service.wants_load_balancer && service.external_scope == Scope::ThisNode;
                if catalog.lock().service(key).is_some_and(is_local) {
                    woken.add(key.clone());
                }
            }
        });
        queue
    }

    fn follow_nodes(&self, queue: &WorkQueue<Key>) -> Cache<Vec<IpAddr>> {
        let nodes = self.informers.cache(Selection::all(), status::usable_addresses);
        let (woken, balanced) = (queue.clone(), self.services.index(|it| it.summary.wants_load_balancer.then_some(())));
        nodes.on_change(move |old, new| {
            if old.map(|it| &it.summary) != new.map(|it| &it.summary) {
                balanced.get(&()).iter().for_each(|service| woken.add(service.key.clone()));
            }
        });
        nodes
    }

    async fn settle(
        &self,
        key: &Key,
        nodes: &Cache<Vec<IpAddr>>,
        state: &mut State,
        queue: &WorkQueue<Key>,
    ) -> Result<(), ApiError> {
        let entry = self.services.get(key).filter(|entry| entry.summary.wants_load_balancer);
        let service = entry.as_ref().map(|entry| entry.object.decode::<core::Service>()).transpose()?;
        let ours = entry.zip(service).filter(|(_, service)| !status::is_foreign(service));
        let takes_traffic =
            self.config.runs(Part::LoadBalancer) && nodes.get(&Key::new("", &self.config.node_name)).is_some();
        let places =
            ours.as_ref().filter(|_| takes_traffic).map(|(it, _)| self.places(&it.summary)).unwrap_or_default();
        let told = state.waiting.remove(key).unwrap_or_default();
        if state.ports.keep_only(key, &places) {
            state.waiting.keys().for_each(|other| queue.add(other.clone()));
        }
        let Some((entry, mut service)) = ours else { return Ok(()) };

        let mut claim = |place| self.check_rivals(key, place).and_then(|()| state.ports.hold(key, place));
        let mut claims = Vec::from_iter(places.into_iter().map(|place| (place, claim(place))));
        let complaints = Vec::from_iter(claims.iter().filter_map(complaint));
        for complaint in complaints.iter().filter(|complaint| !told.contains(complaint)) {
            self.recorder.warning(reference_to(&service), PORT_TAKEN, complaint);
        }
        state.waiting.extend((!complaints.is_empty()).then(|| (key.clone(), complaints)));
        if self.is_served_only_elsewhere(&entry.summary) {
            claims.clear();
        }

        let usable = nodes.list().iter().flat_map(|node| node.summary.clone()).collect();
        let ingress = status::ingress(&service, &self.config.node_addresses, &usable, &claims);
        if ingress != service.status.load_balancer.ingress {
            service.status.load_balancer.ingress = ingress;
            self.client.api(key.namespace()).update_status(&service).await?;
        }
        Ok(())
    }

    /// Each port of the Service at each of this node's addresses that is of one of its families.
    fn places(&self, service: &Service) -> Vec<Place> {
        let is_served = |address: IpAddr| service.cluster_ips().iter().any(|&it| Family::of(it) == Family::of(address));
        let addresses =
            self.config.node_addresses.iter().filter(|&&address| is_served(address) && !address.is_loopback());
        let at =
            |&address| service.ports.iter().map(move |it| (SocketAddr::new(address, it.port.number), it.port.protocol));
        addresses.flat_map(at).collect()
    }

    /// Node ports, host ports and external IPs bind no socket.
    fn check_rivals(&self, service: &Key, (address, protocol): Place) -> Result<(), String> {
        // It is bound only once there is a second machine, whose pods' packets would then go to this Service.
        if (protocol, address.port()) == (Protocol::Udp, overlay::PORT) && self.config.connects_pods() {
            return Err("the network between machines has it".into());
        }
        let catalog = self.catalog.lock();
        let named = |kind, key: &Key| format!("the {kind} {}/{} has it", key.namespace(), key.name());
        for host in [Host::Address(address.ip()), Host::Node(Family::of(address.ip()))] {
            let frontend = Frontend { host, protocol, port: address.port(), clients: Clients::Anyone };
            // Between load balancers, it is who holds the port that counts.
            let is_rival = |other: &&Service| other.key != *service && other.has_in_spec(frontend);
            if let Some(rival) = catalog.services_at(frontend).find(is_rival) {
                return Err(named("Service", &rival.key));
            } else if let Some(pod) = catalog.pod_at(frontend) {
                return Err(named("pod", &pod.key));
            }
        }
        Ok(())
    }

    /// While no node has endpoints all stay listed, so that a Service has an address before its pods are ready.
    fn is_served_only_elsewhere(&self, service: &Service) -> bool {
        let catalog = self.catalog.lock();
        service.external_scope == Scope::ThisNode
            && catalog.count_local_endpoints(service) == 0
            && catalog.slices_of(service).flat_map(Slice::ready_endpoints).next().is_some()
    }
}

fn complaint(((address, protocol), held): &Claim) -> Option<String> {
    let (protocol, reason) = (protocol.name().to_uppercase(), held.as_ref().err()?);
    Some(format!("The load balancer cannot use {protocol} port {} of {}: {reason}", address.port(), address.ip()))
}
