//! The kinds of the `networking` group.

mod ingress;
mod ingress_class;
mod ip_address;
mod network_policy;
mod service_cidr;

use coracle_api::networking as api;

use crate::AnyStrategy;

pub(crate) static KINDS: &[AnyStrategy] = &[
    AnyStrategy::of::<api::Ingress>(),
    AnyStrategy::of::<api::IngressClass>(),
    AnyStrategy::of::<api::IPAddress>(),
    AnyStrategy::of::<api::NetworkPolicy>(),
    AnyStrategy::of::<api::ServiceCIDR>(),
];
