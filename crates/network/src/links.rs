//! Coracle's links on the host.
//!
//! Each pod has a veth that is named after its address and has the pod's id as its alias. One more,
//! the anchor, holds the gateway's address and the routes for the cluster's ranges. Those routes keep
//! stray packets from leaving by the default route, and let the host's own packets to a Service get
//! as far as translation, which an unreachable route would not.

use std::net::Ipv4Addr;
use std::time::Duration;
use std::{fs, io, thread};

use rustix::io::Errno;

use crate::config::Config;
use crate::netlink::route::{LinkIndex, MacAddress, Routing, VethPair};
use crate::netlink::tolerate;

/// Starts the name of every link of ours, which is how rules tell the cluster from the rest.
pub const PREFIX: &str = "coracle";
/// A veth pair with both ends on the host, since not every kernel has dummy links.
pub const ANCHOR: &str = "coracle0";
const ANCHOR_PEER: &str = "coracle1";
pub const ETHERNET_MTU: u32 = 1500;

/// Locally administered. The links are not bridged, so they can all have the same one. Choosing it
/// also stops udev from replacing it after a pod has learnt it.
pub const GATEWAY_MAC: MacAddress = [0x02, 0xc0, 0x4a, 0xc1, 0xe0, 0x01];

pub fn pod_link_name(address: Ipv4Addr) -> String {
    format!("{PREFIX}{:08x}", address.to_bits())
}

pub fn pod_address_in(link_name: &str) -> Option<Ipv4Addr> {
    let digits = link_name.strip_prefix(PREFIX).filter(|digits| digits.len() == 8)?;
    u32::from_str_radix(digits, 16).ok().map(Ipv4Addr::from_bits)
}

pub fn create_anchor(host: &Routing) -> io::Result<()> {
    let pair =
        VethPair { name: ANCHOR, mac: GATEWAY_MAC, mtu: ETHERNET_MTU, peer_name: ANCHOR_PEER, peer_namespace: None };
    tolerate(Errno::EXIST, host.create_veth(&pair))
}

pub fn set_up_anchor(host: &Routing, config: &Config) -> io::Result<LinkIndex> {
    create_anchor(host)?;
    bring_up(host, ANCHOR_PEER)?;
    let anchor = bring_up(host, ANCHOR)?;
    host.add_address(anchor, config.gateway())?;
    for range in config.cluster_ranges() {
        host.add_route(anchor, range, config.gateway())?;
    }
    Ok(anchor)
}

/// Brings a link up without IPv6, over which a pod could pose as a router to the host.
pub fn bring_up(host: &Routing, name: &str) -> io::Result<LinkIndex> {
    tolerate(Errno::NOENT, fs::write(format!("/proc/sys/net/ipv6/conf/{name}/disable_ipv6"), "1"))?;
    let index = host.index_of(name)?;
    host.set_up(index)?;
    Ok(index)
}

/// The end of a veth that came up first drops what it is given to send, until a worker in the kernel
/// has noticed the carrier. That usually takes microseconds, and at most a second.
pub fn await_carrier(routing: &Routing, link: LinkIndex) -> io::Result<()> {
    for pause_ms in (0..12).map(|attempt| 1 << attempt) {
        if routing.is_running(link)? {
            return Ok(());
        }
        thread::sleep(Duration::from_millis(pause_ms));
    }
    Err(io::Error::other("its link got no carrier"))
}

/// The MTU of the link with the default route, so that what a pod sends fits through it.
pub fn uplink_mtu(host: &Routing) -> io::Result<u32> {
    let uplink = host.routes()?.into_iter().find(|route| route.destination.prefix_len() == 0).map(|route| route.link);
    let mtu = host.links()?.into_iter().find(|link| Some(link.index) == uplink).map(|link| link.mtu);
    Ok(mtu.unwrap_or(ETHERNET_MTU).min(u16::MAX.into()))
}

pub fn delete_all(host: &Routing) -> io::Result<()> {
    let ours = |name: &String| name == ANCHOR || pod_address_in(name).is_some();
    host.links()?.into_iter().map(|link| link.name).filter(ours).try_for_each(|name| host.delete_link(&name))
}
