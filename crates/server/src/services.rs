//! Where the server finds what stands behind a Service.
//!
//! It dials an endpoint and not the cluster IP, so it needs no service proxy on its own machine.

use std::{fmt, net::IpAddr};

use coracle_api::{
    ApiError, Kind,
    core::{ObjectReference, Service},
    discovery::EndpointSlice,
};
use coracle_rules::SERVICE_NAME_LABEL;
use coracle_store::{Collection, Filter, Range, Start, Store, Watch};
use rand::seq::IteratorRandom;

#[derive(Clone)]
pub struct Services {
    services: Collection,
    slices: Collection,
}

/// One port of one Service.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ServicePort {
    pub namespace: String,
    pub name: String,
    pub port: Port,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Port {
    Number(i32),
    Name(String),
}

/// A host's name or address, and a port. It is shown as in a URL.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    pub host: String,
    pub port: i32,
}

#[derive(Debug, thiserror::Error)]
pub enum Unreachable {
    #[error("service {0:?} not found")]
    NoService(String),
    #[error("no service port {1} found for service {0:?}")]
    NoPort(String, Port),
    #[error("no endpoints available for service {0:?}")]
    NoSlices(String),
    #[error("no endpoints available for service {0:?}")]
    NoneReady(String),
}

/// Whether an endpoint may be used, by its address and what it claims to stand for.
type Vetting<'a> = &'a dyn Fn(&str, Option<&ObjectReference>) -> bool;

impl Services {
    pub fn new(store: &Store) -> Self {
        let [services, slices] =
            [Service::RESOURCE, EndpointSlice::RESOURCE].map(|it| store.collection(&it.to_string()));
        Self { services, slices }
    }

    /// A ready endpoint, chosen at random, or the host that an ExternalName Service stands for.
    pub fn resolve(&self, wanted: &ServicePort) -> Result<Address, Unreachable> {
        let service = self.service(wanted)?;
        match wanted.port {
            Port::Number(port) if service.spec.r#type == "ExternalName" => {
                Ok(Address { host: service.spec.external_name, port })
            }
            _ => self.choose(&service, wanted, &|_, _| true),
        }
    }

    /// A ready endpoint that passes `vetting`.
    pub fn resolve_vetted(&self, wanted: &ServicePort, vetting: Vetting) -> Result<Address, Unreachable> {
        self.choose(&self.service(wanted)?, wanted, vetting)
    }

    /// These have an event whenever `wanted` may resolve differently.
    pub fn watch(&self, ServicePort { namespace, name, .. }: &ServicePort) -> impl Iterator<Item = Watch> + use<> {
        let (here, owner) = (|| Filter::all().namespace(namespace), name.clone());
        let slices = here().matching(move |slice| slice.meta().label(SERVICE_NAME_LABEL) == Some(&owner));
        [self.services.watch(Start::Now, here().name(name)), self.slices.watch(Start::Now, slices)]
            .into_iter()
            .flatten()
    }

    fn service(&self, ServicePort { namespace, name, .. }: &ServicePort) -> Result<Service, Unreachable> {
        let service = self.services.get(namespace, name).and_then(|stored| stored.decode().ok());
        service.ok_or_else(|| Unreachable::NoService(name.clone()))
    }

    fn choose(&self, service: &Service, wanted: &ServicePort, vetting: Vetting) -> Result<Address, Unreachable> {
        let ServicePort { namespace, name, port } = wanted;
        let mut ports = service.spec.ports.iter().filter(|it| it.protocol == "TCP");
        let port_name = match port {
            Port::Name(port_name) => port_name,
            Port::Number(number) => {
                &ports
                    .find(|it| it.port == *number)
                    .ok_or_else(|| Unreachable::NoPort(name.clone(), port.clone()))?
                    .name
            }
        };
        let snapshot = self.slices.snapshot();
        let own =
            snapshot.iter(&Range::namespace(namespace)).filter(|it| it.meta().label(SERVICE_NAME_LABEL) == Some(name));
        let slices: Vec<EndpointSlice> = own.filter_map(|stored| stored.decode().ok()).collect();
        if slices.is_empty() {
            return Err(Unreachable::NoSlices(name.clone()));
        }
        let family = service.spec.ip_families.first();
        let routed = slices.iter().filter(|slice| family.is_none_or(|family| *family == slice.address_type));
        let chosen = routed.flat_map(|slice| ready(slice, port_name, vetting)).choose(&mut rand::rng());
        chosen.ok_or_else(|| Unreachable::NoneReady(name.clone()))
    }
}

fn ready<'a>(
    slice: &'a EndpointSlice,
    port_name: &str,
    vetting: Vetting<'a>,
) -> impl Iterator<Item = Address> + use<'a> {
    let port = slice.ports.iter().find(|it| it.name.as_deref().unwrap_or_default() == port_name).and_then(|it| it.port);
    slice.endpoints.iter().filter(|it| it.conditions.ready != Some(false)).filter_map(move |endpoint| {
        let host = endpoint.addresses.first().filter(|host| vetting(host, endpoint.target_ref.as_deref()))?;
        Some(Address { host: host.clone(), port: port? })
    })
}

impl ServicePort {
    /// As webhooks and APIServices name one.
    pub fn numbered(namespace: &str, name: &str, port: Option<i32>) -> Self {
        let port = Port::Number(port.unwrap_or(coracle_kinds::rules::webhook::DEFAULT_PORT));
        Self { namespace: namespace.into(), name: name.into(), port }
    }

    /// What the certificate of its server must say.
    pub fn server_name(&self) -> String {
        format!("{}.{}.svc", self.name, self.namespace)
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Name(name) => name.fmt(f),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.host.parse() {
            Ok(IpAddr::V6(host)) => write!(f, "[{host}]:{}", self.port),
            _ => write!(f, "{}:{}", self.host, self.port),
        }
    }
}

impl From<Unreachable> for ApiError {
    fn from(cause: Unreachable) -> Self {
        match cause {
            Unreachable::NoService(name) => Self::not_found(Service::RESOURCE, &name),
            other => Self::unavailable(other),
        }
    }
}
