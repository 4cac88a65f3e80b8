//! What the cluster's network does to the host, and what it leaves alone.

use std::fs;

use coracle_testkit::isolated;

use super::*;
use crate::netlink::Socket;
use crate::netlink::route::{Routing, VethPair};
use crate::{Error, Family, firewall, nftables, preflight, table, tear_down};

const IP_FORWARD: &str = "/proc/sys/net/ipv4/ip_forward";
const OTHER_GATEWAY: IpAddr = ipv4(172, 17, 0, 1);

/// A server on a second network of the machine, as a container of Docker's would be.
fn other_network(address: IpAddr) -> SocketAddr {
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

fn container() -> SocketAddr {
    other_network(ipv4(172, 17, 0, 2))
}

fn lan_reaches(machine: &Machine, server: SocketAddr) -> bool {
    call_by_udp(&machine.neighbour().enter(|| udp_client(server))).is_ok()
}

fn table_exists() -> bool {
    nftables::table_exists(&Socket::netfilter().unwrap(), table::id(Family::V4)).unwrap()
}

#[test]
fn the_host_does_not_become_a_router_for_its_lan() {
    isolated(|machine| {
        drop(Node::start());
        let pod = Node::start().pod("pod");
        let on_host = serve(GATEWAY, 80);
        for server in [container(), pod.serve(80), on_host] {
            pod.call(server).unwrap();
            assert!(!lan_reaches(machine, server), "{server}");
        }
    });
}

#[test]
fn the_hosts_bridges_go_on_switching_and_are_not_joined() {
    isolated(|_| {
        // It is missing without `br_netfilter`, and then a bridge's frames meet no rule.
        _ = fs::write("/proc/sys/net/bridge/bridge-nf-call-iptables", "1");
        for net in [1, 2] {
            shell(&format!("ip link add br{net} up type bridge; ip address add 172.18.{net}.1/24 dev br{net}"));
        }
        let [(first, _), (_second, same), (_third, other)] = [(1, 2), (1, 3), (2, 4)].map(|(net, last)| {
            let (guest, address) = (NetworkNamespace::empty(), ipv4(172, 18, net, last));
            let (name, mac, peer_namespace) = (&format!("port{last}"), [2, 0, 0, 0, 0, last], Some(guest.as_fd()));
            let pair = VethPair { name, mac, mtu: 1500, peer_name: "eth0", peer_namespace };
            Routing::open().unwrap().create_veth(&pair).unwrap();
            shell(&format!("ip link set {name} up master br{net}"));
            let server = guest.enter(|| {
                shell(&format!("ip link set eth0 up; ip address add {address}/24 dev eth0"));
                shell(&format!("ip route add default via 172.18.{net}.1"));
                serve(address, 80)
            });
            (guest, server)
        });
        let _node = Node::start();
        eventually(|| first.enter(|| call(same)).is_ok());
        call_by_udp(&first.enter(|| udp_client(other))).unwrap_err();
        shell("nft list ruleset");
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
fn rules_links_and_routes_that_another_program_removes_are_restored() {
    isolated(|_| {
        let (node, api) = services::node_with_web();
        let pod = node.pod("pod");
        services::point_web_at(&api, pod.serve(80));
        for damage in [
            "nft flush ruleset",
            "nft flush table ip coracle",
            "nft flush map ip coracle cluster-ip-endpoints",
            "ip link delete coracle0",
            "ip link set coracle0 down",
            "ip route flush root 10.244.0.0/16",
        ] {
            shell(damage);
            eventually(|| call_by_udp(&udp_client(services::WEB)).is_ok_and(|call| call.client == GATEWAY));
        }
    });
}

#[test]
fn the_commands_that_are_advised_for_a_closed_forward_chain_open_it() {
    isolated(|_| {
        let node = Node::start();
        let (client, server) = (node.pod("client"), node.pod("server"));
        let server = server.serve(80);
        let is_open = || call_by_udp(&client.namespace.enter(|| udp_client(server))).is_ok();
        for closing in [
            "iptables -P FORWARD DROP",
            "iptables-legacy -P FORWARD DROP",
            "nft 'add table inet f; add chain inet f c { type filter hook forward priority 5; }; add rule inet f c reject'",
        ] {
            assert_eq!(firewall::obstacles(&Family::ALL).unwrap(), [""; 0]);
            shell(closing);
            assert!(!is_open());
            let [advice] = firewall::obstacles(&Family::ALL).unwrap().try_into().unwrap();
            shell(advice.split_once("run: ").unwrap().1);
            eventually(is_open);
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
        other_network(ipv4(10, 244, 7, 7));
        assert!(matches!(preflight(&config()), Err(Error::RangeInUse { link, .. }) if link == "other0"));
    });
}
