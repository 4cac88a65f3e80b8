//! Keeps the anchor and the host's routes into the cluster, whatever ServiceCIDRs come and other programs delete.

use std::io;

use ipnet::IpNet;

use crate::config::Config;
use crate::family::{self, Family};
use crate::links::{self, ANCHOR, ANCHOR_PEER, PREFIX};
use crate::netlink::route::{Link, Route, Routing};
use crate::netlink::{Message, Monitor, Socket};
use crate::pods::PodNetwork;

const GROUPS: [u32; 4] =
    [libc::RTNLGRP_LINK, libc::RTNLGRP_IPV4_ROUTE, libc::RTNLGRP_IPV6_ROUTE, libc::RTNLGRP_IPV6_IFADDR];

pub fn monitor() -> io::Result<Monitor> {
    Socket::route()?.monitor(&GROUPS)
}

/// Whether a notification may mean that something of ours is gone.
pub fn is_loss(message: &Message) -> bool {
    [libc::RTM_DELLINK, libc::RTM_DELROUTE, libc::RTM_DELADDR].contains(&message.kind)
        || Link::down_in(message).is_some_and(|link| link.name == ANCHOR || link.name == ANCHOR_PEER)
}

/// The configured service ranges, and those of `further` that would hide neither pods nor a network of the host's.
pub fn service_ranges(config: &Config, further: impl IntoIterator<Item = IpNet>) -> io::Result<Vec<IpNet>> {
    let mut ranges = Vec::from_iter(config.stacks.iter().map(|stack| stack.service_range));
    for range in further {
        let Some(stack) = config.stack(Family::of_range(range)).filter(|_| !ranges.contains(&range)) else { continue };
        if family::overlap(range, stack.cluster_pod_range) || hidden_route(&[range])?.is_some() {
            tracing::warn!("the ServiceCIDR {range} overlaps other addresses that this host uses, so it gets no route");
        } else {
            ranges.push(range);
        }
    }
    Ok(ranges)
}

/// A route of the host's that one of `ranges` would hide: that range, the route's and the name of its link.
///
/// A route that is wider than the range, such as a VPN's 10.0.0.0/8, is no obstacle.
pub fn hidden_route(ranges: &[IpNet]) -> io::Result<Option<(IpNet, IpNet, String)>> {
    let host = Routing::open()?;
    let host_links = host.links()?;
    Ok(host.routes()?.into_iter().find_map(|route| {
        let range = ranges.iter().find(|range| range.contains(&route.destination))?;
        let link = host_links.iter().find(|link| link.index == route.link && !link.name.starts_with(PREFIX))?;
        Some((*range, route.destination, link.name.clone()))
    }))
}

/// Adds what is missing, and removes the routes of service ranges that are no more.
pub fn restore(config: &Config, service_ranges: &[IpNet], pods: Option<&PodNetwork>) -> io::Result<()> {
    let (host, wanted) = (Routing::open()?, [&links::anchored_ranges(config), service_ranges].concat());
    let (routes, anchor) = (host.routes()?, host.index_of(ANCHOR).ok());
    let anchored = || routes.iter().filter(|route| Some(route.link) == anchor);
    let is_right = |route: &Route| route.source == Some(config.gateway(Family::of_range(route.destination)));
    if !wanted.iter().all(|&range| anchored().any(|route| route.destination == range && is_right(route))) {
        links::set_up_anchor(&host, config, &wanted)?;
    }
    // Those without a source are the kernel's own.
    let mut unwanted = anchored().filter(|route| route.source.is_some() && !wanted.contains(&route.destination));
    unwanted.try_for_each(|route| host.delete_route(route))?;
    pods.inspect(|pods| pods.restore_routes(&host, &routes));
    Ok(())
}
