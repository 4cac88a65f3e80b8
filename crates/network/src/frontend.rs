//! What the service proxy works with: places that clients connect to, and where they lead.

use std::fmt;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::time::Duration;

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

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Host {
    ClusterIp(Ipv4Addr),
    /// Any address of this node except loopback, as for a node port.
    Node,
}

/// One port of a Service, at one of the places where it can be reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Frontend {
    pub host: Host,
    pub protocol: Protocol,
    pub port: u16,
}

impl fmt::Display for Frontend {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.host {
            Host::ClusterIp(address) => write!(f, "{address}/{}/{}", self.protocol.name(), self.port),
            Host::Node => write!(f, "node/{}/{}", self.protocol.name(), self.port),
        }
    }
}

/// Where new connections to a frontend go. Without endpoints, they are refused.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Backends {
    /// Sorted, and without duplicates.
    pub endpoints: Vec<SocketAddrV4>,
    /// How long a client keeps its endpoint after its latest connection.
    pub affinity: Option<Duration>,
}

impl Backends {
    pub fn contains(&self, endpoint: SocketAddrV4) -> bool {
        self.endpoints.binary_search(&endpoint).is_ok()
    }
}
