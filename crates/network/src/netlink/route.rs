//! Links, addresses, routes and neighbours.

use std::io;
use std::net::IpAddr;
use std::os::fd::{AsRawFd, BorrowedFd};

use ipnet::IpNet;
use rustix::io::Errno;

use super::{Attributes, Message, Socket, Writer, tolerate};
use crate::family::{Family, from_octets, octets};

const VETH_INFO_PEER: u16 = 1;
const IFLA_VXLAN_ID: u16 = 1;
const IFLA_VXLAN_LOCAL: u16 = 4;
const IFLA_VXLAN_LEARNING: u16 = 7;
const IFLA_VXLAN_PORT: u16 = 15;
const IFLA_VXLAN_LOCAL6: u16 = 17;
const RTNH_F_ONLINK: u32 = 4;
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
    pub mac: Option<MacAddress>,
    flags: u32,
}

impl Link {
    /// The link that a notification says is down, if it says so.
    pub fn down_in(message: &Message) -> Option<Self> {
        let link = (message.kind == libc::RTM_NEWLINK).then(|| parse_link(message.body)).flatten();
        link.filter(|link| link.flags & libc::IFF_UP as u32 == 0)
    }

    /// Whether the kernel has noticed that it has a carrier.
    pub fn is_running(&self) -> bool {
        self.flags & libc::IFF_RUNNING as u32 != 0
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Route {
    pub destination: IpNet,
    pub link: LinkIndex,
    /// The address that the host's own packets come from.
    pub source: Option<IpAddr>,
}

pub struct VethPair<'a> {
    pub name: &'a str,
    pub mac: MacAddress,
    pub mtu: u32,
    pub peer_name: &'a str,
    /// Creating the peer in its namespace is twenty times as fast as moving it there.
    pub peer_namespace: Option<BorrowedFd<'a>>,
}

pub struct Vxlan<'a> {
    pub name: &'a str,
    pub mac: MacAddress,
    pub mtu: u32,
    pub id: u32,
    pub port: u16,
    /// What its packets are sent from.
    pub local: IpAddr,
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

    /// The routes of the main table that lead to one link.
    pub fn routes(&self) -> io::Result<Vec<Route>> {
        self.ask(libc::RTM_GETROUTE, libc::NLM_F_DUMP, &[0; ROUTE_HEADER], parse_route)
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

    pub fn create_vxlan(&self, link: &Vxlan) -> io::Result<()> {
        let local = if link.local.is_ipv4() { IFLA_VXLAN_LOCAL } else { IFLA_VXLAN_LOCAL6 };
        self.change(libc::RTM_NEWLINK, libc::NLM_F_CREATE | libc::NLM_F_EXCL, |body| {
            body.raw(&link_header(LinkIndex::UNSPECIFIED, 0)).string(libc::IFLA_IFNAME, link.name);
            body.u32(libc::IFLA_MTU, link.mtu).bytes(libc::IFLA_ADDRESS, &link.mac);
            body.nested(libc::IFLA_LINKINFO, |info| {
                info.string(libc::IFLA_INFO_KIND, "vxlan").nested(libc::IFLA_INFO_DATA, |data| {
                    data.u32(IFLA_VXLAN_ID, link.id).bytes(IFLA_VXLAN_PORT, &link.port.to_be_bytes());
                    data.bytes(local, &octets(link.local)).bytes(IFLA_VXLAN_LEARNING, &[0])
                })
            })
        })
    }

    /// Has a VXLAN link send the frames for `mac` to the machine at `address`.
    pub fn add_tunnel_end(&self, link: LinkIndex, mac: MacAddress, address: IpAddr) -> io::Result<()> {
        self.add_neighbour(libc::AF_BRIDGE as u8, libc::NTF_SELF, link, address, mac)
    }

    pub fn set_mtu(&self, link: LinkIndex, mtu: u32) -> io::Result<()> {
        self.change(libc::RTM_SETLINK, 0, |body| body.raw(&link_header(link, 0)).u32(libc::IFLA_MTU, mtu))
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

    /// Since Linux 6.8, asking also makes the kernel notice the link's carrier.
    pub fn link(&self, link: LinkIndex) -> io::Result<Link> {
        self.ask(libc::RTM_GETLINK, 0, &link_header(link, 0), parse_link)?.pop().ok_or(Errno::NODEV.into())
    }

    pub fn set_alias(&self, link: LinkIndex, alias: &str) -> io::Result<()> {
        self.change(libc::RTM_SETLINK, 0, |body| {
            body.raw(&link_header(link, 0)).bytes(libc::IFLA_IFALIAS, alias.as_bytes())
        })
    }

    /// Gives a link a /32 or a /128, which it can use at once.
    pub fn add_address(&self, link: LinkIndex, address: IpAddr) -> io::Result<()> {
        let (family, length) = (Family::of(address).number(), IpNet::from(address).prefix_len());
        let flags = if address.is_ipv6() { libc::IFA_F_NODAD as u8 } else { 0 };
        self.change(libc::RTM_NEWADDR, CREATE_OR_REPLACE, |body| {
            body.raw(&[family, length, flags, libc::RT_SCOPE_UNIVERSE]).raw(&link.0.to_ne_bytes());
            body.bytes(libc::IFA_LOCAL, &octets(address))
        })
    }

    /// Routes `destination` straight to a link. The host's own packets there come from `source`.
    pub fn add_route(&self, link: LinkIndex, destination: IpNet, source: IpAddr) -> io::Result<()> {
        self.change(libc::RTM_NEWROUTE, CREATE_OR_REPLACE, |body| {
            direct_route(body, link, destination).bytes(libc::RTA_PREFSRC, &octets(source))
        })
    }

    pub fn delete_route(&self, route: &Route) -> io::Result<()> {
        tolerate(
            Errno::SRCH,
            self.change(libc::RTM_DELROUTE, 0, |body| direct_route(body, route.link, route.destination)),
        )
    }

    /// Routes everything to a gateway on `link`, which need not be in any subnet of that link.
    pub fn add_default_route(&self, link: LinkIndex, gateway: IpAddr) -> io::Result<()> {
        self.change(libc::RTM_NEWROUTE, CREATE_OR_REPLACE, |body| {
            route_through(body, link, IpNet::new_assert(gateway, 0), gateway)
        })
    }

    /// The same for one range. The host's own packets there come from `source`.
    pub fn add_route_through(&self, link: LinkIndex, range: IpNet, gateway: IpAddr, source: IpAddr) -> io::Result<()> {
        self.change(libc::RTM_NEWROUTE, CREATE_OR_REPLACE, |body| {
            route_through(body, link, range, gateway).bytes(libc::RTA_PREFSRC, &octets(source))
        })
    }

    pub fn delete_route_through(&self, link: LinkIndex, range: IpNet) -> io::Result<()> {
        let deleted = self.change(libc::RTM_DELROUTE, 0, |body| {
            body.raw(&route_header(range, libc::RT_SCOPE_UNIVERSE, 0)).u32(libc::RTA_OIF, link.0);
            body.bytes(libc::RTA_DST, &octets(range.network()))
        });
        tolerate(Errno::SRCH, deleted)
    }

    pub fn add_permanent_neighbour(&self, link: LinkIndex, address: IpAddr, mac: MacAddress) -> io::Result<()> {
        self.add_neighbour(Family::of(address).number(), 0, link, address, mac)
    }

    fn add_neighbour(
        &self,
        family: u8,
        flags: u8,
        link: LinkIndex,
        address: IpAddr,
        mac: MacAddress,
    ) -> io::Result<()> {
        self.change(libc::RTM_NEWNEIGH, CREATE_OR_REPLACE, |body| {
            body.raw(&[family, 0, 0, 0]).raw(&link.0.to_ne_bytes());
            body.raw(&libc::NUD_PERMANENT.to_ne_bytes()).raw(&[flags, 0]);
            body.bytes(libc::NDA_DST, &octets(address)).bytes(libc::NDA_LLADDR, &mac)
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
fn route_header(destination: IpNet, scope: u8, flags: u32) -> Vec<u8> {
    let kind = [libc::RT_TABLE_MAIN, libc::RTPROT_STATIC, scope, libc::RTN_UNICAST];
    [[Family::of_range(destination).number(), destination.prefix_len(), 0, 0], kind, flags.to_ne_bytes()].concat()
}

fn direct_route(body: &mut Writer, link: LinkIndex, destination: IpNet) -> &mut Writer {
    body.raw(&route_header(destination, libc::RT_SCOPE_LINK, 0)).u32(libc::RTA_OIF, link.0);
    body.bytes(libc::RTA_DST, &octets(destination.network()))
}

fn route_through(body: &mut Writer, link: LinkIndex, destination: IpNet, gateway: IpAddr) -> &mut Writer {
    let is_link_local = matches!(gateway, IpAddr::V6(gateway) if gateway.is_unicast_link_local());
    body.raw(&route_header(destination, libc::RT_SCOPE_UNIVERSE, if is_link_local { 0 } else { RTNH_F_ONLINK }));
    body.u32(libc::RTA_OIF, link.0).bytes(libc::RTA_GATEWAY, &octets(gateway));
    body.bytes(libc::RTA_DST, &octets(destination.network()))
}

fn parse_link(reply: &[u8]) -> Option<Link> {
    let (header, attributes) = reply.split_at_checked(LINK_HEADER)?;
    let attributes = Attributes(attributes);
    Some(Link {
        index: LinkIndex(u32::from_ne_bytes(*header[4..].first_chunk()?)),
        flags: u32::from_ne_bytes(*header[8..].first_chunk()?),
        name: attributes.string(libc::IFLA_IFNAME)?,
        mac: attributes.array(libc::IFLA_ADDRESS),
        alias: attributes.string(libc::IFLA_IFALIAS),
        mtu: u32::from_ne_bytes(attributes.array(libc::IFLA_MTU)?),
    })
}

fn parse_route(reply: &[u8]) -> Option<Route> {
    let (&[family, prefix_length, _, _, table, ..], attributes) = reply.split_first_chunk::<ROUTE_HEADER>()?;
    let attributes = Attributes(attributes);
    let address = |kind| attributes.get(kind).and_then(from_octets);
    let network = address(libc::RTA_DST).unwrap_or(Family::from_number(family)?.unspecified());
    let destination = IpNet::new(network, prefix_length).ok()?;
    let link = LinkIndex(u32::from_ne_bytes(attributes.array(libc::RTA_OIF)?));
    (table == libc::RT_TABLE_MAIN).then_some(Route { destination, link, source: address(libc::RTA_PREFSRC) })
}
