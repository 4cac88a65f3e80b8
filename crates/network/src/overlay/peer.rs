//! Another machine in the overlay. All that is needed to reach it follows from its Node.

use std::net::{IpAddr, Ipv6Addr};

use coracle_api::core::Node;
use coracle_rules::membership::{OVERLAY_ADDRESS, ranges_of_node};
use ipnet::IpNet;

use crate::Config;
use crate::family::{Family, host_bits};
use crate::netlink::route::MacAddress;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Peer {
    pub address: IpAddr,
    /// In the order of the stacks.
    pub ranges: Vec<IpNet>,
}

impl Peer {
    /// `None` for this node itself, and for one that cannot be reached or whose ranges are not its to have.
    pub fn of(node: &Node, own: &Config) -> Option<Self> {
        let address: IpAddr = node.metadata.annotations.get(OVERLAY_ADDRESS)?.parse().ok()?;
        let cluster = Vec::from_iter(own.stacks.iter().map(|stack| stack.cluster_pod_range));
        let ranges = ranges_of_node(node, &cluster)?;
        let is_apart = |(range, stack): (&IpNet, &crate::Stack)| {
            stack.cluster_pod_range.contains(range) && !crate::family::overlap(*range, stack.pod_range)
        };
        let is_reachable = !address.is_loopback() && Family::of(address) == Family::of(own.node_addresses[0]);
        let is_other = node.metadata.name != own.node_name && !own.node_addresses.contains(&address);
        (is_other && is_reachable && ranges.iter().zip(&own.stacks).all(is_apart)).then_some(Self { address, ranges })
    }
}

/// The address from which the ingress of the machine with this range reaches the pods of others. No pod has it, and
/// unlike the gateway's it is given to nothing that is only passed on, so network policy can admit it.
pub fn ingress_source(range: IpNet) -> IpAddr {
    range.network()
}

/// That of the machine with these ranges: the last bits in which the ranges of machines differ.
pub fn mac(ranges: &[IpNet]) -> MacAddress {
    let range = ranges.iter().min().copied().unwrap_or_default();
    let bits = match range.network() {
        IpAddr::V4(network) => network.to_bits().into(),
        IpAddr::V6(network) => network.to_bits().checked_shr(host_bits(range).into()).unwrap_or(0),
    };
    let [.., a, b, c, d, e] = bits.to_be_bytes();
    [0x06, a, b, c, d, e]
}

/// An address that stands for the machine with this range in routes. No link has it.
pub fn next_hop(range: IpNet, mac: MacAddress) -> IpAddr {
    // The kernel refuses an IPv6 gateway that a route to another link covers, as the anchor's does.
    let link_local = mac.into_iter().fold(0, |bits, byte| bits << 8 | u128::from(byte)) | 0xfe80 << 112;
    if range.addr().is_ipv4() { range.network() } else { Ipv6Addr::from_bits(link_local).into() }
}
