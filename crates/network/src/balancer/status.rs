//! What a Service's status should say of its load balancer.

use std::collections::BTreeSet;
use std::net::IpAddr;

use coracle_api::core::{LoadBalancerIngress, Node, PortStatus, Service};
use coracle_rules::is_node_ready;

use super::ports::Place;

/// The field manager of the network's client.
const MANAGER: &str = "coracle";
const EXCLUDED_LABEL: &str = "node.kubernetes.io/exclude-from-external-load-balancers";
/// The reason of the event, and the error in the status.
pub const PORT_TAKEN: &str = "PortTaken";

/// A port that this node was asked for, and why it cannot be had if it cannot.
pub type Claim = (Place, Result<(), String>);

/// Whether somebody else, such as a cloud provider's controller, has written the addresses.
pub fn is_foreign(service: &Service) -> bool {
    let by_others = service.metadata.managed_fields.iter().filter(|entry| entry.manager != MANAGER);
    let mut fields =
        by_others.filter(|entry| entry.subresource == "status").filter_map(|entry| entry.fields_v1.as_ref());
    !service.status.load_balancer.ingress.is_empty()
        && fields.any(|fields| String::from_utf8_lossy(&fields.0).contains("\"f:ingress\""))
}

/// The addresses of a node that can take traffic.
pub fn usable_addresses(node: &Node) -> Option<Vec<IpAddr>> {
    let addresses = node.status.addresses.iter().filter_map(|it| it.address.parse().ok());
    (is_node_ready(node) && !node.metadata.labels.contains_key(EXCLUDED_LABEL)).then(|| addresses.collect())
}

/// Each node speaks for its `own` addresses, and for those that are no longer `usable`, whose node cannot.
pub fn ingress(
    service: &Service,
    own: &[IpAddr],
    usable: &BTreeSet<IpAddr>,
    claims: &[Claim],
) -> Vec<LoadBalancerIngress> {
    let stays = |it: &&LoadBalancerIngress| it.ip.parse().is_ok_and(|it| usable.contains(&it) && !own.contains(&it));
    let mut all = Vec::from_iter(service.status.load_balancer.ingress.iter().filter(stays).cloned());
    for address in own {
        let here = claims.iter().filter(|((place, _), _)| place.ip() == *address);
        let ports = Vec::from_iter(here.map(|((place, protocol), held)| PortStatus {
            port: place.port().into(),
            protocol: protocol.name().to_uppercase(),
            error: held.is_err().then(|| PORT_TAKEN.into()),
        }));
        if ports.iter().any(|port| port.error.is_none()) {
            all.push(LoadBalancerIngress {
                ip: address.to_string(),
                ip_mode: Some("VIP".into()),
                ports,
                ..Default::default()
            });
        }
    }
    // Every node must arrive at the same order, in which the Service's first family comes first.
    let starts_with_ipv6 = service.spec.ip_families.first().is_some_and(|family| family == "IPv6");
    all.sort_by_key(|it| it.ip.parse().ok().map(|address: IpAddr| (address.is_ipv6() != starts_with_ipv6, address)));
    all
}
