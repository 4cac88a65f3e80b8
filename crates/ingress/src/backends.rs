//! From a backend of an Ingress to the addresses of its pods. Requests go straight there, and not through the
//! Service's address, so that one which cannot connect can try another pod.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use coracle_api::core::{self, ServicePort};
use coracle_api::discovery::EndpointSlice;
use coracle_api::networking::IngressBackend;
use coracle_client::{Cache, Index, Informers, Key, Selection};
use coracle_rules::SERVICE_NAME_LABEL;
use tokio::sync::Notify;

use crate::notify_of;

/// What a backend speaks, by the `appProtocol` of its port.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protocol {
    Http,
    Https,
    /// HTTP/2 without TLS.
    H2c,
}

/// One port of a Service.
pub struct Backend {
    pub protocol: Protocol,
    service: Key,
    port_name: String,
    /// A pod of a dual-stack Service is in two slices, and only those of the first family count.
    family: Option<String>,
    turn: AtomicUsize,
    slices: Index<Slice, Key>,
}

impl Backend {
    /// The endpoints to try for a request, in turn. Terminating ones serve while none is ready.
    pub fn next_endpoints(&self, most: usize) -> Vec<SocketAddr> {
        let slices = self.slices.get(&self.service);
        let slices = slices.iter().map(|entry| &entry.summary);
        let slices = slices.filter(|slice| self.family.as_ref().is_none_or(|family| *family == slice.family));
        let ports = || slices.clone().filter_map(|slice| slice.ports.iter().find(|port| port.name == self.port_name));
        let any_ready = ports().any(|port| !port.ready.is_empty());
        let lists = Vec::from_iter(ports().map(|port| if any_ready { &port.ready } else { &port.draining }));
        let count: usize = lists.iter().map(|list| list.len()).sum();
        let first = self.turn.fetch_add(1, Ordering::Relaxed).checked_rem(count).unwrap_or_default();
        lists.iter().copied().flatten().cycle().skip(first).take(most.min(count)).copied().collect()
    }
}

pub struct Backends {
    services: Cache<Service>,
    slices: Cache<Slice>,
    slices_by_service: Index<Slice, Key>,
}

impl Backends {
    /// `changed` is woken for Services. Endpoints need no more than their index.
    pub async fn follow(informers: &Informers, changed: &Arc<Notify>) -> Self {
        let services = informers.cache(Selection::all(), |service| Some(Service::of(service)));
        let slices = informers.cache(Selection::all(), Slice::of);
        let slices_by_service = slices.index(|slice| [slice.summary.service.clone()]);
        notify_of(&services, changed);
        let backends = Self { services, slices, slices_by_service };
        tokio::join!(backends.services.synced(), backends.slices.synced());
        backends
    }

    /// An error is the text for an event.
    pub fn resolve(&self, namespace: &str, backend: &IngressBackend) -> Result<Backend, String> {
        let wanted = backend.service.as_ref().ok_or("Only a Service can be a backend, not a resource")?;
        let (name, key) = (&wanted.name, Key::new(namespace, &wanted.name));
        let service = self.services.get(&key).ok_or_else(|| format!("The Service {name} does not exist"))?;
        let Service { is_external_name, family, ports } = &service.summary;
        if *is_external_name {
            // It would let whoever can write an Ingress publish anything that the node can reach.
            return Err(format!("The Service {name} is of type ExternalName, which cannot be a backend"));
        }
        let (port, shown) = match &*wanted.port.name {
            "" => (ports.iter().find(|port| port.port == wanted.port.number), wanted.port.number.to_string()),
            named => (ports.iter().find(|port| port.name == named), named.into()),
        };
        let port = port.ok_or_else(|| format!("The Service {name} has no TCP port {shown}"))?;
        let protocol = match port.app_protocol.as_deref().unwrap_or_default().to_ascii_lowercase().as_str() {
            "kubernetes.io/h2c" | "h2c" | "grpc" => Protocol::H2c,
            "kubernetes.io/wss" | "https" => Protocol::Https,
            _ => Protocol::Http,
        };
        let (port_name, slices) = (port.name.clone(), self.slices_by_service.clone());
        Ok(Backend { protocol, service: key, port_name, family: family.clone(), turn: AtomicUsize::new(0), slices })
    }
}

#[derive(PartialEq)]
struct Service {
    is_external_name: bool,
    family: Option<String>,
    /// Those of TCP.
    ports: Vec<ServicePort>,
}

impl Service {
    fn of(core::Service { spec, .. }: &core::Service) -> Self {
        Self {
            is_external_name: spec.r#type == "ExternalName",
            // Without a selector the slices are a user's, of whichever family.
            family: spec.ip_families.first().filter(|_| !spec.selector.is_empty()).cloned(),
            ports: spec.ports.iter().filter(|port| port.protocol == "TCP").cloned().collect(),
        }
    }
}

struct Slice {
    service: Key,
    family: String,
    ports: Vec<Port>,
}

struct Port {
    name: String,
    ready: Vec<SocketAddr>,
    draining: Vec<SocketAddr>,
}

impl Slice {
    fn of(slice: &EndpointSlice) -> Option<Self> {
        // The API checks that addresses are not loopback or link-local, but not that a name is no such address.
        if slice.address_type == "FQDN" {
            return None;
        }
        let ports = slice.ports.iter().filter_map(|port| {
            let (number, mut ready, mut draining) = (u16::try_from(port.port?).ok()?, Vec::new(), Vec::new());
            for endpoint in &slice.endpoints {
                let address = endpoint.addresses.first().and_then(|address| address.parse().ok());
                let address = address.map(|address| SocketAddr::new(address, number));
                match (endpoint.conditions.ready, endpoint.conditions.serving, endpoint.conditions.terminating) {
                    (None | Some(true), ..) => ready.extend(address),
                    (Some(false), None | Some(true), Some(true)) => draining.extend(address),
                    _ => {}
                }
            }
            Some(Port { name: port.name.clone().unwrap_or_default(), ready, draining })
        });
        let service = Key::new(&slice.metadata.namespace, slice.metadata.labels.get(SERVICE_NAME_LABEL)?);
        Some(Self { service, family: slice.address_type.clone(), ports: ports.collect() })
    }
}
