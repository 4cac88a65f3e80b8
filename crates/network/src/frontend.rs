//! What the service proxy works with: places that clients connect to, and where they lead.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use ipnet::IpNet;

use crate::family::Family;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Protocol {
    Tcp,
    Udp,
    Sctp,
}

impl Protocol {
    pub fn parse(name: &str) -> Option<Self> {
        [Self::Tcp, Self::Udp, Self::Sctp].into_iter().find(|protocol| protocol.name().eq_ignore_ascii_case(name))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Tcp => "tcp",
            Self::Udp => "udp",
            Self::Sctp => "sctp",
        }
    }

    pub fn number(self) -> u8 {
        (match self {
            Self::Tcp => libc::IPPROTO_TCP,
            Self::Udp => libc::IPPROTO_UDP,
            Self::Sctp => libc::IPPROTO_SCTP,
        }) as u8
    }
}

/// Where a frontend is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Host {
    Address(IpAddr),
    /// Any address of this node except loopback, as for a node port.
    Node(Family),
}

/// Whom a frontend serves. Where both exist, a client in the cluster gets the one that is meant for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Clients {
    /// Pods, and this host.
    Cluster,
    Anyone,
}

/// One port of a Service or a pod, at one of the places where it can be reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Frontend {
    pub host: Host,
    pub protocol: Protocol,
    pub port: u16,
    pub clients: Clients,
}

impl Frontend {
    pub fn at_cluster_ip(address: IpAddr, protocol: Protocol, port: u16) -> Self {
        Self { host: Host::Address(address), protocol, port, clients: Clients::Cluster }
    }

    pub fn family(self) -> Family {
        match self.host {
            Host::Address(address) => Family::of(address),
            Host::Node(family) => family,
        }
    }
}

/// Where new connections to a frontend go. The default stands for a frontend that does not exist.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Backends {
    /// Sorted, and without duplicates.
    pub endpoints: Vec<SocketAddr>,
    /// How long a client keeps its endpoint after its latest connection.
    pub affinity: Option<Duration>,
    /// Whether some endpoint may be on another machine, whose replies have to be brought back through this one.
    pub leads_elsewhere: bool,
    /// What happens to connections if there are no endpoints.
    pub denial: Option<Denial>,
    /// The only ranges that clients may come from.
    pub sources: Option<Vec<IpNet>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Denial {
    Refuse,
    /// For a Service that other nodes serve. The client tries again, and a load balancer sends it to one of those.
    Drop,
}

impl Backends {
    pub fn only(endpoint: SocketAddr) -> Self {
        Self { endpoints: vec![endpoint], ..Self::default() }
    }

    pub fn contains(&self, endpoint: SocketAddr) -> bool {
        self.endpoints.binary_search(&endpoint).is_ok()
    }
}
