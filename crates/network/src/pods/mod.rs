//! Connects pods: a routed veth with a /32 for each, and no bridge.
//!
//! The links are the only record of who has which address. So the record outlives this process, and
//! ends with the pod's namespace or with the machine.

mod leases;

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::net::Ipv4Addr;
use std::os::fd::BorrowedFd;

use parking_lot::{Condvar, Mutex};

use self::leases::Leases;
use crate::config::Config;
use crate::error::{Error, Result, failed_to};
use crate::links::{self, ANCHOR, GATEWAY_MAC, pod_link_name};
use crate::namespace;
use crate::netlink::route::{LinkIndex, Routing, VethPair};

const LINK_IN_POD: &str = "eth0";
/// The kernel's limit on an alias.
const LONGEST_ID: usize = 255;

pub struct PodNetwork {
    config: Config,
    anchor: LinkIndex,
    mtu: u32,
    leases: Mutex<Leases>,
    /// The pods whose link is being changed. A caller that gave up waiting may already be back.
    busy: Mutex<HashSet<String>>,
    less_busy: Condvar,
}

impl PodNetwork {
    /// Sets up the host's side, and adopts the links of pods that are running.
    pub fn open(config: &Config) -> io::Result<Self> {
        let host = Routing::open()?;
        let anchor = links::set_up_anchor(&host, config)?;
        Ok(Self {
            config: config.clone(),
            anchor,
            mtu: links::uplink_mtu(&host)?,
            leases: Mutex::new(recover_leases(&host, config)?),
            busy: Mutex::default(),
            less_busy: Condvar::new(),
        })
    }

    pub fn attached(&self) -> Vec<(String, Ipv4Addr)> {
        self.leases.lock().all()
    }

    pub fn attach(&self, pod: &str, namespace: BorrowedFd) -> Result<Ipv4Addr> {
        self.exclusively(pod, || {
            let previous = self.leases.lock().get(pod);
            let address = previous.or_else(|| self.leases.lock().allocate(pod));
            let address = address.ok_or(Error::AddressesExhausted(self.config.pod_range))?;
            let connected = previous.map_or(Ok(()), unplug).and_then(|()| self.connect(pod, address, namespace));
            if connected.is_err() && unplug(address).is_ok() {
                self.leases.lock().release(pod);
            }
            connected.map(|()| address).map_err(failed_to("connect the pod to the network"))
        })
    }

    pub fn detach(&self, pod: &str) -> Result<()> {
        self.exclusively(pod, || {
            let Some(address) = self.leases.lock().get(pod) else { return Ok(()) };
            unplug(address).map_err(failed_to("remove the pod's link"))?;
            self.leases.lock().release(pod);
            Ok(())
        })
    }

    fn connect(&self, pod: &str, address: Ipv4Addr, namespace: BorrowedFd) -> io::Result<()> {
        if !(1..=LONGEST_ID).contains(&pod.len()) {
            return Err(io::Error::other(format!("its id must have 1 to {LONGEST_ID} bytes")));
        }
        let (host, inside) = (Routing::open()?, namespace::run_in(namespace, Routing::open)?);
        let (name, gateway) = (pod_link_name(address), self.config.gateway());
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
        let outer = links::bring_up(&host, &name)?;
        inside.add_address(inner, address)?;
        inside.add_default_route(inner, gateway)?;
        // A host with `arp_ignore` set does not answer for an address that is on another link.
        inside.add_permanent_neighbour(inner, gateway, GATEWAY_MAC)?;
        host.add_route(outer, address.into(), gateway)?;
        links::await_carrier(&inside, inner)?;

        host.set_alias(self.anchor, &address.to_string())?;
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

fn unplug(address: Ipv4Addr) -> io::Result<()> {
    Routing::open()?.delete_link(&pod_link_name(address))
}

/// The anchor's alias is the address that was given out last.
fn recover_leases(host: &Routing, config: &Config) -> io::Result<Leases> {
    let (mut by_pod, mut latest) = (BTreeMap::new(), None);
    for link in host.links()? {
        match (links::pod_address_in(&link.name), link.alias) {
            (Some(address), Some(pod)) if config.pod_range.contains(&address) => drop(by_pod.insert(pod, address)),
            // Half made at a crash, or from a range that is not this node's any more.
            (Some(_), _) => host.delete_link(&link.name)?,
            (None, Some(alias)) if link.name == ANCHOR => latest = alias.parse().ok(),
            (None, _) => {}
        }
    }
    Ok(Leases::new(config.pod_addresses(), by_pod, latest))
}
