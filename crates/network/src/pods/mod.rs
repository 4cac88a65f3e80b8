//! Connects pods: a routed veth with a /32 or a /128 or both for each, and no bridge.
//!
//! The links are the only record of who has which address. So the record outlives this process, and
//! ends with the pod's namespace or with the machine.

mod leases;

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::net::{IpAddr, Ipv6Addr};
use std::os::fd::BorrowedFd;

use parking_lot::{Condvar, Mutex};

use self::leases::{Lease, Leases};
use crate::config::Config;
use crate::error::{Error, Result, failed_to};
use crate::family::{Family, low_bits, nth};
use crate::links::{self, ANCHOR, GATEWAY_MAC, pod_link_name};
use crate::namespace;
use crate::netlink::route::{LinkIndex, Route, Routing, VethPair};

pub const LINK_IN_POD: &str = "eth0";
/// IPv6 routers go by link-local addresses. No link has this one: the pod is told its MAC address.
const IPV6_ROUTER: Ipv6Addr = Ipv6Addr::new(0xfe80, 0, 0, 0, 0, 0, 0, 1);
/// The kernel's limit on an alias.
const LONGEST_ID: usize = 255;

pub struct PodNetwork {
    config: Config,
    mtu: u32,
    leases: Mutex<Leases>,
    /// The pods whose link is being changed. A caller that gave up waiting may already be back.
    busy: Mutex<HashSet<String>>,
    less_busy: Condvar,
}

impl PodNetwork {
    /// Adopts the links of pods that are running.
    pub fn open(config: &Config) -> io::Result<Self> {
        let host = Routing::open()?;
        Ok(Self {
            config: config.clone(),
            mtu: crate::overlay::inner_mtu(links::uplink_mtu(&host)?, config),
            leases: Mutex::new(recover_leases(&host, config)?),
            busy: Mutex::default(),
            less_busy: Condvar::new(),
        })
    }

    pub fn attached(&self) -> Vec<(String, Vec<IpAddr>)> {
        self.leases.lock().all()
    }

    pub fn attach(&self, pod: &str, namespace: BorrowedFd) -> Result<Vec<IpAddr>> {
        self.exclusively(pod, || {
            let previous = self.leases.lock().get(pod);
            let lease = self.leases.lock().allocate(pod, |offset| addresses_at(&self.config, offset));
            let lease = lease.ok_or(Error::AddressesExhausted(self.config.stacks[0].pod_range))?;
            let unplugged = previous.as_ref().map_or(Ok(()), unplug);
            let connected = unplugged.and_then(|()| self.connect(pod, &lease.addresses, namespace));
            if connected.is_err() && unplug(&lease).is_ok() {
                self.leases.lock().release(pod);
            }
            connected.map(|()| lease.addresses).map_err(failed_to("connect the pod to the network"))
        })
    }

    pub fn detach(&self, pod: &str) -> Result<()> {
        self.exclusively(pod, || {
            let Some(lease) = self.leases.lock().get(pod) else { return Ok(()) };
            unplug(&lease).map_err(failed_to("remove the pod's link"))?;
            self.leases.lock().release(pod);
            Ok(())
        })
    }

    /// Puts back the host's routes to pods that are not among `present`.
    pub fn restore_routes(&self, host: &Routing, present: &[Route]) {
        let is_routed = |&address: &IpAddr| {
            let source = Some(self.config.gateway(Family::of(address)));
            present.iter().any(|route| route.destination == address.into() && route.source == source)
        };
        for (pod, _) in self.attached().into_iter().filter(|(_, addresses)| !addresses.iter().all(is_routed)) {
            self.exclusively(&pod, || {
                let Some(Lease { addresses, .. }) = self.leases.lock().get(&pod) else { return };
                // The link goes with the pod's namespace, some time before the pod is detached.
                let Ok(link) = host.index_of(&pod_link_name(addresses[0])) else { return };
                if let Err(error) = self.route_to(host, link, &addresses) {
                    tracing::debug!(pod, "cannot restore the route to a pod: {error}");
                }
            });
        }
    }

    fn route_to(&self, host: &Routing, link: LinkIndex, addresses: &[IpAddr]) -> io::Result<()> {
        addresses.iter().try_for_each(|&to| host.add_route(link, to.into(), self.config.gateway(Family::of(to))))
    }

    fn connect(&self, pod: &str, addresses: &[IpAddr], namespace: BorrowedFd) -> io::Result<()> {
        if !(1..=LONGEST_ID).contains(&pod.len()) {
            return Err(io::Error::other(format!("its id must have 1 to {LONGEST_ID} bytes")));
        }
        let (host, inside) = (Routing::open()?, namespace::run_in(namespace, Routing::open)?);
        let name = pod_link_name(addresses[0]);
        host.create_veth(&VethPair {
            name: &name,
            mac: GATEWAY_MAC,
            mtu: self.mtu,
            peer_name: LINK_IN_POD,
            peer_namespace: Some(namespace),
        })?;

        let inner = inside.index_of(LINK_IN_POD)?;
        inside.set_up(LinkIndex::LOOPBACK)?;
        inside.set_up(inner)?;
        let outer = links::bring_up(&host, &name, addresses.iter().any(IpAddr::is_ipv6))?;
        // IPv6 is set up on a link only once it has a carrier.
        links::await_carrier(&inside, inner)?;
        for &address in addresses {
            let gateway = if address.is_ipv4() { self.config.gateway(Family::V4) } else { IPV6_ROUTER.into() };
            inside.add_address(inner, address)?;
            inside.add_default_route(inner, gateway)?;
            // A host with `arp_ignore` set does not answer for an address that is on another link.
            inside.add_permanent_neighbour(inner, gateway, GATEWAY_MAC)?;
            if address.is_ipv6() {
                // The host has no address on this link from which to ask.
                host.add_permanent_neighbour(outer, address, inside.link(inner)?.mac.unwrap_or_default())?;
            }
        }
        self.route_to(&host, outer, addresses)?;

        host.set_alias(host.index_of(ANCHOR)?, &addresses[0].to_string())?;
        // Last, because it marks the link as complete.
        host.set_alias(outer, pod)
    }

    fn exclusively<T>(&self, pod: &str, work: impl FnOnce() -> T) -> T {
        self.less_busy.wait_while(&mut self.busy.lock(), |busy| !busy.insert(pod.to_owned()));
        let outcome = work();
        self.busy.lock().remove(pod);
        self.less_busy.notify_all();
        outcome
    }
}

fn addresses_at(config: &Config, offset: u32) -> Vec<IpAddr> {
    config.stacks.iter().map(|stack| nth(stack.pod_range, offset)).collect()
}

fn unplug(lease: &Lease) -> io::Result<()> {
    Routing::open()?.delete_link(&pod_link_name(lease.addresses[0]))
}

/// The anchor's alias is the address that was given out last.
fn recover_leases(host: &Routing, config: &Config) -> io::Result<Leases> {
    let (pool, routes) = (config.pod_offsets(), host.routes()?);
    let start = low_bits(config.stacks[0].pod_range.network());
    let offset_of = |bits: u32| bits.checked_sub(start).filter(|offset| pool.contains(offset));
    let is_routed = |&address: &IpAddr| routes.iter().any(|route| route.destination == address.into());
    let (mut by_pod, mut latest) = (BTreeMap::new(), None);
    for link in host.links()? {
        match (links::low_bits_in(&link.name).map(offset_of), link.alias) {
            (Some(Some(offset)), Some(pod)) => {
                let mut addresses = addresses_at(config, offset);
                addresses.truncate(if addresses.last().is_some_and(is_routed) { 2 } else { 1 });
                by_pod.insert(pod, Lease { offset, addresses });
            }
            // Half made at a crash, or from a range that is not this node's any more.
            (Some(_), _) => host.delete_link(&link.name)?,
            (None, Some(alias)) if link.name == ANCHOR => latest = alias.parse().ok().map(low_bits).and_then(offset_of),
            (None, _) => {}
        }
    }
    Ok(Leases::new(pool, by_pod, latest))
}
