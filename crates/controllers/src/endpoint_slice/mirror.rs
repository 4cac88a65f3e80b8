//! Copies hand-written Endpoints into slices, which are all that the service proxy and DNS read.

use std::collections::BTreeMap;
use std::net::IpAddr;

use coracle_api::core::{self, EndpointAddress, Endpoints, Service};
use coracle_api::discovery::{Endpoint, EndpointConditions, EndpointPort, EndpointSlice};
use coracle_api::{ApiError, Kind, Object};
use coracle_client::{Cache, Index, Key, Selection, reference_to};
use coracle_rules::SERVICE_NAME_LABEL;

use super::endpoints::Group;
use super::plan::{Blueprint, MANAGED_BY, arrange};
use super::{MOST_ADDRESSES, service_of};
use crate::executor::{Controller, Executor};
use crate::plan::{Action, Note, Plan};
use crate::templates::metadata_from;

const MANAGER: &str = "endpointslicemirroring-controller.k8s.io";
const SKIP_LABEL: &str = "endpointslice.kubernetes.io/skip-mirror";
/// Endpoints with this annotation are a lock, and change every few seconds.
const LEADER: &str = "control-plane.alpha.kubernetes.io/leader";
const NOT_COPIED: [&str; 2] =
    ["kubectl.kubernetes.io/last-applied-configuration", "endpoints.kubernetes.io/last-change-trigger-time"];

pub async fn run(executor: Executor) {
    let informers = &executor.informers;
    let services = informers.cache(Selection::all(), |it: &Service| it.spec.selector.is_empty().then_some(()));
    let endpoints = informers.cache_objects(Endpoints::RESOURCE, Selection::all(), |it: &Object| {
        (it.meta().label(SKIP_LABEL) != Some("true") && it.meta().annotation(LEADER).is_none()).then_some(())
    });
    let slices = informers.cache_objects(EndpointSlice::RESOURCE, Selection::all(), |slice| service_of(slice, MANAGER));
    let (by_service, queue) = (slices.index(|slice| [slice.summary.clone()]), crate::queue_of(&services));
    crate::wake(&queue, &endpoints, |it| [it.key.clone()]);
    crate::wake(&queue, &slices, |slice| [slice.summary.clone()]);
    tokio::join!(services.synced(), endpoints.synced(), slices.synced());
    executor.run(Mirrors { services, endpoints, by_service }, queue).await;
}

struct Mirrors {
    /// Those without a selector.
    services: Cache<()>,
    endpoints: Cache<()>,
    by_service: Index<Key, Key>,
}

impl Controller for Mirrors {
    type Key = Key;

    async fn plan(&self, key: &Key) -> Result<Plan, ApiError> {
        let original = self.services.get(key).and_then(|_| self.endpoints.get(key)).map(|it| it.object.decode());
        let slices = self.by_service.get(key).iter().map(|slice| slice.object.decode()).collect::<Result<_, _>>()?;
        Ok(plan(original.transpose()?.as_ref(), slices))
    }
}

pub(super) fn plan(original: Option<&Endpoints>, slices: Vec<EndpointSlice>) -> Plan {
    let Some(original) = original else { return Plan::default().then(slices.iter().map(Action::delete)) };
    let mut metadata = metadata_from(&original.metadata, original);
    metadata.generate_name = format!("{}-", original.metadata.name);
    metadata
        .labels
        .extend([(SERVICE_NAME_LABEL.into(), original.metadata.name.clone()), (MANAGED_BY.into(), MANAGER.into())]);
    metadata.annotations.retain(|key, _| !NOT_COPIED.contains(&key.as_str()));
    let blueprint = Blueprint {
        owner: reference_to(original),
        metadata,
        may_create: original.metadata.deletion_timestamp.is_none(),
        has_annotations: true,
        size: MOST_ADDRESSES,
        identity: |endpoint| endpoint.addresses.first(),
    };
    let is_cut = original.subsets.iter().any(|it| it.addresses.len() + it.not_ready_addresses.len() > MOST_ADDRESSES);
    let message = format!("A max of {MOST_ADDRESSES} addresses can be mirrored to EndpointSlices per Endpoints subset");
    Plan {
        warning: is_cut.then(|| Note::new("TooManyAddressesToMirror", message)),
        ..arrange(&blueprint, groups(original), slices)
    }
}

fn groups(original: &Endpoints) -> Vec<Group> {
    let mut groups: Vec<Group> = Vec::new();
    for subset in &original.subsets {
        let mut ports: Vec<_> = subset.ports.iter().map(port).collect();
        ports.sort_by(|a, b| a.name.cmp(&b.name));
        let ready = subset.addresses.iter().map(|it| (it, true));
        for (address, is_ready) in
            ready.chain(subset.not_ready_addresses.iter().map(|it| (it, false))).take(MOST_ADDRESSES)
        {
            let Ok(ip) = address.ip.parse::<IpAddr>() else { continue };
            let address_type = if ip.is_ipv4() { "IPv4" } else { "IPv6" };
            let at = groups.iter().position(|it| it.address_type == address_type && it.ports == ports).unwrap_or_else(
                || {
                    groups.push(Group {
                        address_type: address_type.into(),
                        ports: ports.clone(),
                        endpoints: BTreeMap::new(),
                    });
                    groups.len() - 1
                },
            );
            groups[at].endpoints.entry(ip.to_string()).or_insert_with(|| endpoint(address, ip, is_ready));
        }
    }
    groups
}

fn port(port: &core::EndpointPort) -> EndpointPort {
    let core::EndpointPort { name, port, protocol, app_protocol } = port.clone();
    EndpointPort { name: Some(name), port: Some(port), protocol: Some(protocol), app_protocol }
}

fn endpoint(address: &EndpointAddress, ip: IpAddr, is_ready: bool) -> Endpoint {
    Endpoint {
        addresses: vec![ip.to_string()],
        conditions: EndpointConditions { ready: Some(is_ready), ..Default::default() },
        hostname: Some(address.hostname.clone()).filter(|name| !name.is_empty()),
        node_name: address.node_name.clone(),
        target_ref: address.target_ref.clone(),
        ..Default::default()
    }
}
