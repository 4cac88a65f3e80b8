//! What the cluster's network does to the host, and what it leaves alone.

use std::fs;

use coracle_testkit::isolated;

use super::*;
use crate::netlink::Socket;
use crate::netlink::route::{Routing, VethPair};
use crate::{Error, nftables, preflight, table, tear_down};

const IP_FORWARD: &str = "/proc/sys/net/ipv4/ip_forward";
const OTHER_GATEWAY: Ipv4Addr = Ipv4Addr::new(172, 17, 0, 1);

/// A server on a second network of the machine, as a container of Docker's would be.
fn other_network(address: Ipv4Addr) -> SocketAddrV4 {
    let (host, namespace) = (Routing::open().unwrap(), NetworkNamespace::empty());
    let (mac, peer_namespace) = ([2, 0, 0, 0, 0, 1], Some(namespace.as_fd()));
    host.create_veth(&VethPair { name: "other0", mac, mtu: 1500, peer_name: "eth0", peer_namespace }).unwrap();
    let link = host.index_of("other0").unwrap();
    host.set_up(link).and_then(|()| host.add_address(link, OTHER_GATEWAY)).unwrap();
    host.add_route(link, address.into(), OTHER_GATEWAY).unwrap();
    namespace.enter(|| {
        let inside = Routing::open().unwrap();
        let link = inside.index_of("eth0").unwrap();
        inside.set_up(link).and_then(|()| inside.add_address(link, address)).unwrap();
        inside.add_default_route(link, OTHER_GATEWAY).unwrap();
        serve(address, 80)
    })
}

fn container() -> SocketAddrV4 {
    other_network(Ipv4Addr::new(172, 17, 0, 2))
}

fn lan_reaches(machine: &Machine, server: SocketAddrV4) -> bool {
    call_by_udp(&machine.neighbour().enter(|| udp_client(server))).is_ok()
}

fn table_exists() -> bool {
    nftables::table_exists(&Socket::netfilter().unwrap()).unwrap()
}

#[test]
fn the_host_does_not_become_a_router_for_its_lan() {
    isolated(|machine| {
        drop(Node::start());
        let pod = Node::start().pod("pod");
        let on_host = serve(config().gateway(), 80);
        for server in [container(), pod.serve(80), on_host] {
            pod.call(server).unwrap();
            assert!(!lan_reaches(machine, server), "{server}");
        }
    });
}

#[test]
fn a_host_that_forwarded_before_goes_on_doing_so() {
    check_forwarding_is_kept(&[IP_FORWARD]);
}

#[test]
fn links_that_forwarded_before_go_on_doing_so() {
    check_forwarding_is_kept(&[
        "/proc/sys/net/ipv4/conf/uplink/forwarding",
        "/proc/sys/net/ipv4/conf/other0/forwarding",
    ]);
}

fn check_forwarding_is_kept(settings: &[&str]) {
    isolated(|machine| {
        let container = container();
        settings.iter().for_each(|setting| fs::write(setting, "1").unwrap());
        let pod = Node::start().pod("pod");
        eventually(|| lan_reaches(machine, container));
        assert!(!lan_reaches(machine, pod.serve(80)));
        tear_down().unwrap();
        eventually(|| lan_reaches(machine, container));
    });
}

#[test]
fn forwarding_that_another_program_turns_on_and_off_is_followed() {
    isolated(|machine| {
        let node = Node::serving(&Arc::default());
        let (pod, container) = (node.pod("pod"), container());
        fs::write(IP_FORWARD, "1").unwrap();
        eventually(|| lan_reaches(machine, container));
        fs::write(IP_FORWARD, "0").unwrap();
        pod.call(container).unwrap();
        assert!(!lan_reaches(machine, container));
    });
}

#[test]
fn a_table_that_another_program_deletes_is_restored() {
    isolated(|_| {
        let _node = Node::serving(&Arc::default());
        for _ in 0..2 {
            table::delete().unwrap();
            eventually(table_exists);
        }
    });
}

#[test]
fn tearing_down_leaves_the_host_as_it_was() {
    isolated(|_| {
        let state = || {
            let host = Routing::open().unwrap();
            let forwarding = |link: &str| fs::read(format!("/proc/sys/net/ipv4/conf/{link}/forwarding")).unwrap();
            let links =
                Vec::from_iter(host.links().unwrap().into_iter().map(|link| (forwarding(&link.name), link.name)));
            (links, forwarding("default"), host.routes().unwrap().len(), table_exists())
        };
        let before = state();
        preflight(&config()).unwrap();
        assert_eq!(state(), before);
        let _pod = Node::start().pod("pod");
        preflight(&config()).unwrap();
        for _ in 0..2 {
            tear_down().unwrap();
            assert_eq!(state(), before);
        }
    });
}

#[test]
fn preflight_names_a_route_that_the_cluster_would_hide() {
    isolated(|_| {
        other_network(Ipv4Addr::new(10, 244, 7, 7));
        assert!(matches!(preflight(&config()), Err(Error::RangeInUse { link, .. }) if link == "other0"));
    });
}
