//! The VXLAN link, and a route over it for each range of each peer. Nothing is learnt or flooded.

use std::collections::BTreeSet;
use std::io;
use std::net::{IpAddr, UdpSocket};

use rustix::net::sockopt;

use super::peer::{self, Peer};
use crate::family::Family;
use crate::netlink::route::{LinkIndex, Routing, Vxlan};
use crate::{Config, links};

pub const LINK: &str = "coracle-vxlan";
/// Linux's own port for VXLAN, which firewalls know from flannel.
pub const PORT: u16 = 8472;
const NETWORK_ID: u32 = 0xc0;
const LEAST_IPV6_MTU: u32 = 1280;

/// What is left of a packet of `outer` bytes after the headers of IP, UDP, VXLAN and Ethernet.
pub fn inner_mtu(outer: u32, config: &Config) -> u32 {
    let headers = if config.node_addresses.first().is_some_and(IpAddr::is_ipv6) { 70 } else { 50 };
    outer.saturating_sub(headers).max(if config.stack(Family::V6).is_some() { LEAST_IPV6_MTU } else { 0 })
}

/// `before` are peers that an earlier call has connected, and which need nothing unless their routes are gone.
pub fn connect(host: &Routing, config: &Config, peers: &BTreeSet<Peer>, before: &BTreeSet<Peer>) -> io::Result<()> {
    let link = open(host, config, peers)?;
    let routes = Vec::from_iter(host.routes()?.into_iter().filter(|route| route.link == link));
    let routed = BTreeSet::from_iter(routes.iter().map(|route| route.destination));
    let wanted = BTreeSet::from_iter(peers.iter().flat_map(|peer| &peer.ranges));
    let is_pod_range =
        |range| config.stacks.iter().any(|it| it.cluster_pod_range.contains(range) && !it.pod_range.contains(range));
    for stale in routed.iter().filter(|range| is_pod_range(*range) && !wanted.contains(range)) {
        host.delete_route_through(link, *stale)?;
    }
    for peer in peers.iter().filter(|peer| !before.contains(peer) || !peer.ranges.iter().all(|it| routed.contains(it)))
    {
        let mac = peer::mac(&peer.ranges);
        host.add_tunnel_end(link, mac, peer.address)?;
        for &range in &peer.ranges {
            let hop = peer::next_hop(range, mac);
            host.add_permanent_neighbour(link, hop, mac)?;
            host.add_route_through(link, range, hop, config.gateway(Family::of_range(range)))?;
        }
    }
    Ok(())
}

/// Keeps the link of an earlier run if it is still right, so that a restart drops no packet.
fn open(host: &Routing, config: &Config, peers: &BTreeSet<Peer>) -> io::Result<LinkIndex> {
    let (local, ranges) = (config.node_addresses[0], Vec::from_iter(config.stacks.iter().map(|stack| stack.pod_range)));
    let (mac, alias) = (peer::mac(&ranges), local.to_string());
    let narrowest = peers.iter().filter_map(|peer| path_mtu(local, peer.address).ok()).min();
    let mtu = inner_mtu(narrowest.unwrap_or(links::ETHERNET_MTU).min(u16::MAX.into()), config);
    let existing = host.index_of(LINK).and_then(|index| host.link(index));
    match existing.ok().filter(|link| link.mac == Some(mac) && link.alias.as_ref() == Some(&alias)) {
        Some(link) if link.mtu == mtu => {}
        Some(link) => host.set_mtu(link.index, mtu)?,
        None => {
            host.delete_link(LINK)?;
            host.create_vxlan(&Vxlan { name: LINK, mac, mtu, id: NETWORK_ID, port: PORT, local })?;
            host.set_alias(host.index_of(LINK)?, &alias)?;
        }
    }
    let link = links::bring_up(host, LINK, config.stack(Family::V6).is_some())?;
    // What is masqueraded on its way out takes the link's address, and the reply must come back through the overlay.
    config.families().try_for_each(|family| host.add_address(link, config.gateway(family)))?;
    Ok(link)
}

/// Connecting a datagram socket only picks a route.
fn path_mtu(from: IpAddr, to: IpAddr) -> io::Result<u32> {
    let socket = UdpSocket::bind((from, 0))?;
    socket.connect((to, PORT))?;
    Ok(if to.is_ipv4() { sockopt::ip_mtu(&socket) } else { sockopt::ipv6_mtu(&socket) }?)
}
