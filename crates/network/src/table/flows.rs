//! Clears UDP flows that lead to the wrong place.
//!
//! Only the first packet of a flow is translated by the rules. A TCP client notices when its
//! endpoint has gone, but a UDP client that keeps sending keeps its flow alive for ever.

use std::io;
use std::net::{Ipv4Addr, UdpSocket};

use super::services::Services;
use crate::config::Config;
use crate::frontend::{Backends, Frontend, Host, Protocol};
use crate::netlink::Socket;
use crate::netlink::conntrack::{self, UdpFlow};

/// Whether changing `frontend` from `old` to `new` can leave such flows behind.
pub fn would_strand(frontend: Frontend, old: Option<&Backends>, new: &Backends) -> bool {
    frontend.protocol == Protocol::Udp
        && match old {
            Some(old) => old.endpoints.iter().any(|&endpoint| !new.contains(endpoint)),
            // A packet that was refused at a cluster IP left no flow, but one sent to a node port did.
            None => frontend.host == Host::Node && !new.endpoints.is_empty(),
        }
}

/// `changed` is needed for node ports that have lost their last endpoint, which `services` omits.
pub fn clear_stale(socket: &Socket, config: &Config, services: &Services, changed: &[Frontend]) -> io::Result<()> {
    conntrack::delete_udp_flows(socket, |&UdpFlow { requested, actual }| {
        let at = |host| Frontend { host, protocol: Protocol::Udp, port: requested.port() };
        if config.service_range.contains(requested.ip()) {
            return services.get(at(Host::ClusterIp(*requested.ip()))).is_none_or(|current| !current.contains(actual));
        }
        let node_port = at(Host::Node);
        services.get(node_port).map_or(changed.contains(&node_port), |current| !current.contains(actual))
            && is_local(*requested.ip())
    })
}

fn is_local(address: Ipv4Addr) -> bool {
    UdpSocket::bind((address, 0)).is_ok()
}
