//! Lists the pods that each Service selects in Endpoints too, for clients that do not read slices.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use coracle_api::core::{EndpointAddress, EndpointPort, EndpointSubset, Endpoints, Service};
use coracle_api::discovery::{self, Endpoint};
use coracle_api::meta::ObjectMeta;
use coracle_api::{ApiError, Kind, Message, Object};
use coracle_client::{Cache, Key, Selection, WorkQueue, reference_to};

use super::endpoints::Group;
use super::plan::service_labels;
use super::{Backends, MOST_ADDRESSES};
use crate::executor::{Controller, Executor};
use crate::plan::{Action, Plan};

const MANAGED_BY: (&str, &str) = ("endpoints.kubernetes.io/managed-by", "endpoint-controller");
const OVER_CAPACITY: &str = "endpoints.kubernetes.io/over-capacity";

pub async fn run(executor: Executor, backends: Arc<Backends>) {
    let services = executor.informers.cache_objects(Service::RESOURCE, Selection::all(), |_| Some(()));
    let endpoints = executor.informers.cache_objects(Endpoints::RESOURCE, Selection::all(), |_| Some(()));
    let queue = WorkQueue::default();
    let woken = queue.clone();
    backends.on_change(move |key| woken.add(Chore::Follow(key)));
    let woken = queue.clone();
    endpoints
        .on_change(move |old, new| new.or(old).into_iter().for_each(|it| woken.add(Chore::Follow(it.key.clone()))));
    let woken = queue.clone();
    services.on_change(move |old, new| {
        old.filter(|_| new.is_none()).into_iter().for_each(|it| woken.add(Chore::Bury(it.key.clone())));
    });
    tokio::join!(services.synced(), endpoints.synced(), backends.synced());
    executor.run(Legacy { backends, services, endpoints }, queue).await;
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Chore {
    Follow(Key),
    /// The Service was deleted, and takes even hand-written Endpoints with it.
    Bury(Key),
}

struct Legacy {
    backends: Arc<Backends>,
    services: Cache<()>,
    endpoints: Cache<()>,
}

impl Controller for Legacy {
    type Key = Chore;

    async fn plan(&self, chore: &Chore) -> Result<Plan, ApiError> {
        let (Chore::Follow(key) | Chore::Bury(key)) = chore;
        let present = self.endpoints.get(key).map(|entry| entry.object.clone());
        if self.services.get(key).is_none() {
            let is_doomed =
                |it: &Object| matches!(chore, Chore::Bury(_)) || it.meta().label(MANAGED_BY.0) == Some(MANAGED_BY.1);
            return Ok(Plan::default()
                .then(present.filter(is_doomed).map(|it| Action::delete_object(Endpoints::RESOURCE, &it))));
        }
        let selected = if let Chore::Follow(_) = chore { self.backends.of(key)? } else { None };
        let Some((service, groups)) = selected else { return Ok(Plan::default()) };
        Ok(plan(&service, groups, present.map(|it| it.decode()).transpose()?))
    }
}

pub(super) fn plan(service: &Service, groups: Vec<Group>, present: Option<Endpoints>) -> Plan {
    let (name, namespace) = (service.metadata.name.clone(), service.metadata.namespace.clone());
    let blank = || Endpoints { metadata: ObjectMeta { name, namespace, ..Default::default() }, subsets: Vec::new() };
    let mut next = present.clone().unwrap_or_else(blank);
    next.metadata.labels = service_labels(service, [MANAGED_BY]);
    next.subsets = subsets(service, groups);
    if truncate(&mut next.subsets) {
        next.metadata.annotations.insert(OVER_CAPACITY.into(), "truncated".into());
    } else {
        next.metadata.annotations.remove(OVER_CAPACITY);
    }
    let context =
        |verb| format!("Failed to {verb} endpoint {}/{}: ", service.metadata.namespace, service.metadata.name);
    Plan::about(reference_to(service)).then(match present {
        Some(present) if present.metadata == next.metadata && facts(&present) == facts(&next) => None,
        Some(_) => Some(Action::update(next).on_failure("FailedToUpdateEndpoint", context("update"))),
        None => Some(Action::create(next).on_failure("FailedToCreateEndpoint", context("create"))),
    })
}

/// Endpoints have room for one address family, and cannot say that a pod is terminating.
fn subsets(service: &Service, groups: Vec<Group>) -> Vec<EndpointSubset> {
    let is_listed = |it: &Endpoint| service.spec.publish_not_ready_addresses || it.conditions.terminating != Some(true);
    let of_first_family =
        groups.into_iter().filter(|group| service.spec.ip_families.first() == Some(&group.address_type));
    let reachable = of_first_family.filter(|group| !group.ports.is_empty() || service.spec.ports.is_empty());
    let subsets = reachable.map(|Group { ports, endpoints, .. }| {
        let (ready, unready): (Vec<_>, Vec<_>) =
            endpoints.into_values().filter(is_listed).partition(|it| it.conditions.ready == Some(true));
        let [addresses, not_ready_addresses] = [ready, unready].map(|all| all.into_iter().map(address).collect());
        EndpointSubset { addresses, not_ready_addresses, ports: ports.into_iter().map(port).collect() }
    });
    subsets.collect()
}

fn address(Endpoint { addresses, hostname, node_name, target_ref, .. }: Endpoint) -> EndpointAddress {
    EndpointAddress { ip: addresses.concat(), hostname: hostname.unwrap_or_default(), node_name, target_ref }
}

fn port(discovery::EndpointPort { name, protocol, port, app_protocol }: discovery::EndpointPort) -> EndpointPort {
    EndpointPort {
        name: name.unwrap_or_default(),
        port: port.unwrap_or(0),
        protocol: protocol.unwrap_or_default(),
        app_protocol,
    }
}

/// Keeps to the limit, with ready addresses first, and drops empty subsets. Returns whether an address had to go.
fn truncate(subsets: &mut Vec<EndpointSubset>) -> bool {
    let (ready, unready): (Vec<_>, Vec<_>) =
        subsets.iter_mut().map(|it| (&mut it.addresses, &mut it.not_ready_addresses)).unzip();
    let (mut room, mut is_cut) = (MOST_ADDRESSES, false);
    for addresses in ready.into_iter().chain(unready) {
        is_cut |= addresses.len() > room;
        addresses.truncate(room);
        room -= addresses.len();
    }
    subsets.retain(|it| !it.addresses.is_empty() || !it.not_ready_addresses.is_empty());
    is_cut
}

/// What Endpoints say, whatever order and grouping a server has given them.
fn facts(endpoints: &Endpoints) -> BTreeMap<(Vec<u8>, bool), BTreeSet<Vec<u8>>> {
    let mut facts = BTreeMap::<_, BTreeSet<_>>::new();
    for EndpointSubset { addresses, not_ready_addresses, ports } in &endpoints.subsets {
        for (address, is_ready) in
            addresses.iter().map(|it| (it, true)).chain(not_ready_addresses.iter().map(|it| (it, false)))
        {
            facts.entry((address.encode(), is_ready)).or_default().extend(ports.iter().map(|port| port.encode()));
        }
    }
    facts
}
