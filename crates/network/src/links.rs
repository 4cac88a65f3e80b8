//! Coracle's links on the host.
//!
//! Each pod has a veth that is named after its first address and has the pod's id as its alias. One more,
//! the anchor, holds the gateway's address and the routes for the cluster's ranges. Those routes keep
//! stray packets from leaving by the default route, and let the host's own packets to a Service get
//! as far as translation, which an unreachable route would not.

use std::net::IpAddr;
use std::time::Duration;
use std::{io, thread};

use ipnet::IpNet;
use rustix::io::Errno;

use crate::config::Config;
use crate::family::{Family, low_bits};
use crate::forwarding::Setting;
use crate::netlink::route::{LinkIndex, MacAddress, Routing, VethPair};
use crate::netlink::tolerate;

/// Starts the name of every link of ours, which is how rules tell the cluster from the rest.
pub const PREFIX: &str = "coracle";
/// A veth pair with both ends on the host, since not every kernel has dummy links.
pub const ANCHOR: &str = "coracle0";
pub const ANCHOR_PEER: &str = "coracle1";
pub const ETHERNET_MTU: u32 = 1500;

/// Locally administered. The links are not bridged, so they can all have the same one. Choosing it
/// also stops udev from replacing it after a pod has learnt it.
pub const GATEWAY_MAC: MacAddress = [0x02, 0xc0, 0x4a, 0xc1, 0xe0, 0x01];

pub const IPV6_DISABLED: Setting = Setting { family: Family::V6, name: "disable_ipv6" };

/// `address` is the pod's first.
pub fn pod_link_name(address: IpAddr) -> String {
    format!("{PREFIX}{:08x}", low_bits(address))
}

/// The last four bytes of the address that a pod's link is named after.
pub fn low_bits_in(link_name: &str) -> Option<u32> {
    let digits = link_name.strip_prefix(PREFIX).filter(|digits| digits.len() == 8)?;
    u32::from_str_radix(digits, 16).ok()
}

pub fn create_anchor(host: &Routing) -> io::Result<()> {
    let pair =
        VethPair { name: ANCHOR, mac: GATEWAY_MAC, mtu: ETHERNET_MTU, peer_name: ANCHOR_PEER, peer_namespace: None };
    tolerate(Errno::EXIST, host.create_veth(&pair))
}

/// What is routed to the anchor whatever ServiceCIDRs there are. With CNI, the routes to pods are the plugin's.
pub fn anchored_ranges(config: &Config) -> Vec<IpNet> {
    if config.connects_pods() {
        config.cluster_ranges()
    } else {
        config.stacks.iter().map(|stack| stack.service_range).collect()
    }
}

pub fn set_up_anchor(host: &Routing, config: &Config, ranges: &[IpNet]) -> io::Result<()> {
    create_anchor(host)?;
    bring_up(host, ANCHOR_PEER, false)?;
    let anchor = bring_up(host, ANCHOR, config.stack(Family::V6).is_some())?;
    if config.connects_pods() {
        config.families().try_for_each(|family| host.add_address(anchor, config.gateway(family)))?;
    }
    ranges.iter().try_for_each(|&range| host.add_route(anchor, range, config.gateway(Family::of_range(range))))
}

/// Brings a link up, in a way that lets no pod pose as an IPv6 router to the host.
pub fn bring_up(host: &Routing, name: &str, with_ipv6: bool) -> io::Result<LinkIndex> {
    if with_ipv6 {
        let no_link_local_address = ("addr_gen_mode", "1");
        for (setting, value) in [("accept_ra", "0"), no_link_local_address] {
            Setting { family: Family::V6, name: setting }.write(name, value)?;
        }
    }
    tolerate(Errno::NOENT, IPV6_DISABLED.write(name, if with_ipv6 { "0" } else { "1" }))?;
    let index = host.index_of(name)?;
    host.set_up(index)?;
    Ok(index)
}

/// Lets the host's packets from 127.0.0.1 go to a pod, for its host ports. The table keeps the pod from using it.
pub fn admit_loopback(pod: IpAddr) -> io::Result<()> {
    tolerate(Errno::NOENT, Setting { family: Family::V4, name: "route_localnet" }.write(pod_link_name(pod), "1"))
}

/// The end of a veth that came up first drops what it is given to send, until a worker in the kernel
/// has noticed the carrier. That usually takes microseconds, and at most a second.
pub fn await_carrier(routing: &Routing, link: LinkIndex) -> io::Result<()> {
    for pause_ms in (0..12).map(|attempt| 1 << attempt) {
        if routing.link(link)?.is_running() {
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
    let ours = |name: &String| name == ANCHOR || name == crate::overlay::LINK || low_bits_in(name).is_some();
    host.links()?.into_iter().map(|link| link.name).filter(ours).try_for_each(|name| host.delete_link(&name))
}
