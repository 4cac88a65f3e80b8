//! Links, addresses, routes and neighbours.

use std::io;
use std::net::Ipv4Addr;
use std::os::fd::{AsRawFd, BorrowedFd};

use ipnet::Ipv4Net;
use rustix::io::Errno;

use super::{Attributes, Socket, Writer, tolerate};

const VETH_INFO_PEER: u16 = 1;
const RTNH_F_ONLINK: u32 = 4;
const IPV4: u8 = libc::AF_INET as u8;
const LINK_HEADER: usize = 16;
const ROUTE_HEADER: usize = 12;
const CREATE_OR_REPLACE: i32 = libc::NLM_F_CREATE | libc::NLM_F_REPLACE;

pub type MacAddress = [u8; 6];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LinkIndex(u32);

impl LinkIndex {
    pub const LOOPBACK: Self = Self(1);
    /// In a request that names its link instead.
    const UNSPECIFIED: Self = Self(0);
}

pub struct Link {
    pub index: LinkIndex,
    pub name: String,
    /// Free text that the kernel keeps for as long as the link exists.
    pub alias: Option<String>,
    pub mtu: u32,
    flags: u32,
}

pub struct Route {
    pub destination: Ipv4Net,
    pub link: LinkIndex,
}

pub struct VethPair<'a> {
    pub name: &'a str,
    pub mac: MacAddress,
    pub mtu: u32,
    pub peer_name: &'a str,
    /// Creating the peer in its namespace is twenty times as fast as moving it there.
    pub peer_namespace: Option<BorrowedFd<'a>>,
}

/// The links and routes of one network namespace.
pub struct Routing(Socket);

impl Routing {
    /// Opens those of the calling thread.
    pub fn open() -> io::Result<Self> {
        Socket::route().map(Self)
    }

    pub fn links(&self) -> io::Result<Vec<Link>> {
        self.ask(libc::RTM_GETLINK, libc::NLM_F_DUMP, &link_header(LinkIndex::UNSPECIFIED, 0), parse_link)
    }

    /// The IPv4 routes of the main table that lead to one link.
    pub fn routes(&self) -> io::Result<Vec<Route>> {
        self.ask(libc::RTM_GETROUTE, libc::NLM_F_DUMP, &[[IPV4, 0, 0, 0], [0; 4], [0; 4]].concat(), parse_route)
    }

    pub fn index_of(&self, name: &str) -> io::Result<LinkIndex> {
        Ok(LinkIndex(rustix::net::netdevice::name_to_index(&self.0.0, name)?))
    }

    pub fn create_veth(&self, pair: &VethPair) -> io::Result<()> {
        // By default each end gets a queue for every CPU.
        let end = |name| {
            let mut end = Writer::default();
            end.raw(&link_header(LinkIndex::UNSPECIFIED, 0)).string(libc::IFLA_IFNAME, name);
            end.u32(libc::IFLA_MTU, pair.mtu).u32(libc::IFLA_NUM_TX_QUEUES, 1).u32(libc::IFLA_NUM_RX_QUEUES, 1);
            end
        };
        let mut peer = end(pair.peer_name);
        if let Some(namespace) = pair.peer_namespace {
            peer.bytes(libc::IFLA_NET_NS_FD, &namespace.as_raw_fd().to_ne_bytes());
        }
        self.change(libc::RTM_NEWLINK, libc::NLM_F_CREATE | libc::NLM_F_EXCL, |body| {
            body.raw(end(pair.name).as_bytes()).bytes(libc::IFLA_ADDRESS, &pair.mac);
            body.nested(libc::IFLA_LINKINFO, |info| {
                info.string(libc::IFLA_INFO_KIND, "veth");
                info.nested(libc::IFLA_INFO_DATA, |data| data.bytes(VETH_INFO_PEER, peer.as_bytes()))
            })
        })
    }

    /// Removes a link, if it exists, with its peer, addresses and routes.
    pub fn delete_link(&self, name: &str) -> io::Result<()> {
        let deleted = self.change(libc::RTM_DELLINK, 0, |body| {
            body.raw(&link_header(LinkIndex::UNSPECIFIED, 0)).string(libc::IFLA_IFNAME, name)
        });
        tolerate(Errno::NODEV, deleted)
    }

    pub fn set_up(&self, link: LinkIndex) -> io::Result<()> {
        self.change(libc::RTM_SETLINK, 0, |body| body.raw(&link_header(link, libc::IFF_UP as u32)))
    }

    /// Whether the kernel has noticed that a link has a carrier. Since Linux 6.8, asking makes it notice.
    pub fn is_running(&self, link: LinkIndex) -> io::Result<bool> {
        let found = self.ask(libc::RTM_GETLINK, 0, &link_header(link, 0), parse_link)?;
        Ok(found.iter().any(|link| link.flags & libc::IFF_RUNNING as u32 != 0))
    }

    pub fn set_alias(&self, link: LinkIndex, alias: &str) -> io::Result<()> {
        self.change(libc::RTM_SETLINK, 0, |body| {
            body.raw(&link_header(link, 0)).bytes(libc::IFLA_IFALIAS, alias.as_bytes())
        })
    }

    /// Gives a link a /32.
    pub fn add_address(&self, link: LinkIndex, address: Ipv4Addr) -> io::Result<()> {
        self.change(libc::RTM_NEWADDR, CREATE_OR_REPLACE, |body| {
            body.raw(&[IPV4, 32, 0, libc::RT_SCOPE_UNIVERSE]).raw(&link.0.to_ne_bytes());
            body.bytes(libc::IFA_LOCAL, &address.octets())
        })
    }

    /// Routes `destination` straight to a link. The host's own packets there come from `source`.
    pub fn add_route(&self, link: LinkIndex, destination: Ipv4Net, source: Ipv4Addr) -> io::Result<()> {
        self.change(libc::RTM_NEWROUTE, CREATE_OR_REPLACE, |body| {
            body.raw(&route_header(destination.prefix_len(), libc::RT_SCOPE_LINK, 0)).u32(libc::RTA_OIF, link.0);
            body.bytes(libc::RTA_DST, &destination.network().octets()).bytes(libc::RTA_PREFSRC, &source.octets())
        })
    }

    /// Routes everything to a gateway on `link`, which need not be in any subnet of that link.
    pub fn add_default_route(&self, link: LinkIndex, gateway: Ipv4Addr) -> io::Result<()> {
        self.change(libc::RTM_NEWROUTE, CREATE_OR_REPLACE, |body| {
            body.raw(&route_header(0, libc::RT_SCOPE_UNIVERSE, RTNH_F_ONLINK));
            body.u32(libc::RTA_OIF, link.0).bytes(libc::RTA_GATEWAY, &gateway.octets())
        })
    }

    pub fn add_permanent_neighbour(&self, link: LinkIndex, address: Ipv4Addr, mac: MacAddress) -> io::Result<()> {
        self.change(libc::RTM_NEWNEIGH, CREATE_OR_REPLACE, |body| {
            body.raw(&[IPV4, 0, 0, 0]).raw(&link.0.to_ne_bytes()).raw(&libc::NUD_PERMANENT.to_ne_bytes()).raw(&[0; 2]);
            body.bytes(libc::NDA_DST, &address.octets()).bytes(libc::NDA_LLADDR, &mac)
        })
    }

    fn change(&self, kind: u16, flags: i32, body: impl FnOnce(&mut Writer) -> &mut Writer) -> io::Result<()> {
        self.0.execute(Writer::default().request(kind, flags, body))
    }

    fn ask<T>(&self, kind: u16, flags: i32, header: &[u8], parse: fn(&[u8]) -> Option<T>) -> io::Result<Vec<T>> {
        let mut found = Vec::new();
        let mut request = Writer::default();
        request.request(kind, flags, |body| body.raw(header));
        self.0.query(&request, |reply| found.extend(parse(reply)))?;
        Ok(found)
    }
}

/// A `struct ifinfomsg` that sets `flags` and leaves the others alone.
fn link_header(link: LinkIndex, flags: u32) -> Vec<u8> {
    [0, link.0, flags, flags].map(u32::to_ne_bytes).concat()
}

/// A `struct rtmsg`.
fn route_header(prefix_length: u8, scope: u8, flags: u32) -> Vec<u8> {
    let kind = [libc::RT_TABLE_MAIN, libc::RTPROT_STATIC, scope, libc::RTN_UNICAST];
    [[IPV4, prefix_length, 0, 0], kind, flags.to_ne_bytes()].concat()
}

fn parse_link(reply: &[u8]) -> Option<Link> {
    let (header, attributes) = reply.split_at_checked(LINK_HEADER)?;
    let attributes = Attributes(attributes);
    Some(Link {
        index: LinkIndex(u32::from_ne_bytes(*header[4..].first_chunk()?)),
        flags: u32::from_ne_bytes(*header[8..].first_chunk()?),
        name: attributes.string(libc::IFLA_IFNAME)?,
        alias: attributes.string(libc::IFLA_IFALIAS),
        mtu: u32::from_ne_bytes(attributes.array(libc::IFLA_MTU)?),
    })
}

fn parse_route(reply: &[u8]) -> Option<Route> {
    let (&[_, prefix_length, _, _, table, ..], attributes) = reply.split_first_chunk::<ROUTE_HEADER>()?;
    let attributes = Attributes(attributes);
    let network = attributes.array::<4>(libc::RTA_DST).map_or(Ipv4Addr::UNSPECIFIED, Ipv4Addr::from);
    let destination = Ipv4Net::new(network, prefix_length).ok()?;
    let link = LinkIndex(u32::from_ne_bytes(attributes.array(libc::RTA_OIF)?));
    (table == libc::RT_TABLE_MAIN).then_some(Route { destination, link })
}
