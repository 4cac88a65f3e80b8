use std::collections::BTreeSet;
use std::fs::{self, File};

use coracle_testkit::isolated;

use super::*;
use crate::netlink::route::Routing;
use crate::{Error, links};

fn link_names() -> Vec<String> {
    Routing::open().unwrap().links().unwrap().into_iter().map(|link| link.name).collect()
}

#[test]
fn pods_and_the_host_reach_each_other_without_translation() {
    isolated(|_| {
        fs::write("/proc/sys/net/ipv4/conf/all/arp_ignore", "2").unwrap();
        fs::write("/proc/sys/net/ipv4/conf/all/rp_filter", "1").unwrap();
        let node = Node::start();
        let (first, second) = (node.pod("first"), node.pod("second"));
        let server = second.serve(80);
        assert_eq!(first.call(server).unwrap().client, first.address);
        assert_eq!(call(server).unwrap().client, GATEWAY);
        assert_eq!(first.call(serve(HOST, 80)).unwrap().client, first.address);
        first.namespace.enter(|| call(serve(LOOPBACK, 80))).unwrap();
    });
}

#[test]
fn traffic_that_leaves_the_cluster_comes_from_the_host() {
    isolated(|machine| {
        let outside = machine.neighbour().enter(|| serve(NEIGHBOUR, 80));
        assert_eq!(Node::start().pod("client").call(outside).unwrap().client, HOST);
    });
}

#[test]
fn a_pod_cannot_send_from_the_address_of_another() {
    isolated(|_| {
        for link in ["all", "default"] {
            fs::write(format!("/proc/sys/net/ipv4/conf/{link}/rp_filter"), "0").unwrap();
        }
        let node = Node::start();
        let (sender, other) = (node.pod("sender"), node.pod("other"));
        let receiver = UdpSocket::bind((HOST, 9)).unwrap();
        sender.namespace.enter(|| {
            let inside = Routing::open().unwrap();
            inside.add_address(inside.index_of("eth0").unwrap(), other.address).unwrap();
            for source in [other.address, sender.address] {
                UdpSocket::bind((source, 0)).unwrap().send_to(b"?", (HOST, 9)).unwrap();
            }
        });
        assert_eq!(receiver.recv_from(&mut [0]).unwrap().1.ip(), sender.address);
    });
}

#[test]
fn addresses_outlive_a_crash_and_a_freed_one_is_not_reused_at_once() {
    isolated(|_| {
        let node = Node::start();
        let (kept, gone) = (node.pod("kept"), node.pod("gone"));
        node.detach("gone");
        node.detach("gone");
        drop(node);

        let node = Node::start();
        assert_eq!(node.network.attached(), [("kept".into(), vec![kept.address])]);
        let new = node.pod("new");
        assert!(new.address > gone.address);
        new.call(kept.serve(80)).unwrap();
    });
}

#[test]
fn a_link_that_was_half_made_at_a_crash_is_removed() {
    isolated(|_| {
        let pod = Node::start().pod("unfinished");
        let (host, name) = (Routing::open().unwrap(), links::pod_link_name(pod.address));
        host.set_alias(host.index_of(&name).unwrap(), "").unwrap();
        assert_eq!(Node::start().network.attached(), []);
        assert!(!link_names().contains(&name));
    });
}

#[test]
fn a_pod_that_is_attached_again_keeps_its_address() {
    isolated(|_| {
        let node = Node::start();
        let old = node.pod("pod");
        assert_eq!(node.try_attach("pod", &old.namespace).unwrap(), old.address);
        let new = node.pod("pod");
        assert_eq!(new.address, old.address);
        call(new.serve(80)).unwrap();
    });
}

#[test]
fn a_failed_attachment_holds_no_address_and_a_full_range_is_named() {
    isolated(|_| {
        let node = Node::start_with(Config { stacks: vec![stack("10.244.0.0/30", "10.96.0.0/16")], ..config() });
        node.try_attach("broken", &File::open("/dev/null").unwrap()).unwrap_err();
        let _only = node.pod("only");
        assert!(matches!(node.try_attach("extra", &NetworkNamespace::empty()), Err(Error::AddressesExhausted(_))));
        node.detach("only");
        node.pod("extra");
    });
}

#[test]
fn pods_that_come_at_once_get_different_addresses() {
    isolated(|_| {
        let node = &Node::start();
        let pods: Vec<Pod> = thread::scope(|scope| {
            let threads = Vec::from_iter((0..20).map(|number| scope.spawn(move || node.pod(&number.to_string()))));
            threads.into_iter().map(|thread| thread.join().unwrap()).collect()
        });
        assert_eq!(pods.iter().map(|pod| call(pod.serve(80)).unwrap().server).collect::<BTreeSet<_>>().len(), 20);
    });
}

#[test]
fn the_very_first_packet_of_a_pod_arrives() {
    isolated(|_| {
        let (node, server) = (&Node::start(), serve(HOST, 80));
        let start_pod = |id: String| {
            let namespace = NetworkNamespace::empty();
            let socket = namespace.enter(|| UdpSocket::bind("0.0.0.0:0").unwrap());
            node.try_attach(&id, &namespace).unwrap();
            socket.connect(server).and_then(|()| socket.set_read_timeout(Some(PATIENCE))).unwrap();
            call_by_udp(&socket).unwrap();
        };
        // The kernel is slowest to open a link for sending while it is busy with others.
        thread::scope(|scope| {
            for thread in 0..4 {
                scope.spawn(move || (0..25).for_each(|number| start_pod(format!("{thread}-{number}"))));
            }
        });
    });
}
