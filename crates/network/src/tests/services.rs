use std::collections::{BTreeMap, BTreeSet};

use coracle_api::core::Service;
use coracle_api::discovery::EndpointSlice;
use coracle_testkit::isolated;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::api::slice_to;
use super::*;
use crate::frontend::{Backends, Clients, Frontend, Host, Protocol};
use crate::table::Tables;

pub const WEB: SocketAddr = SocketAddr::new(ipv4(10, 96, 1, 1), 80);
const NODE_PORT: SocketAddr = SocketAddr::new(HOST, 30080);

/// A node that serves the Service `web` at [`WEB`] and [`NODE_PORT`], over TCP and UDP.
pub fn node_with_web() -> (Node, Arc<FakeApi>) {
    let api = Arc::<FakeApi>::default();
    let port = |name: &str| format!("{{name: {name}, protocol: {}, port: 80, nodePort: 30080}}", name.to_uppercase());
    api.put(&service("web", &format!("clusterIP: {}, ports: [{}, {}]", WEB.ip(), port("tcp"), port("udp"))));
    (Node::serving(&api), api)
}

/// Makes `endpoint` the only one of `web`, and waits until that is in force.
pub fn point_web_at(api: &FakeApi, endpoint: SocketAddr) {
    api.put(&slice_to("web-1", endpoint));
    eventually(|| call(WEB).is_ok_and(|call| call.server == endpoint));
}

#[test]
fn a_service_is_reached_from_pods_from_the_host_and_from_its_own_endpoint() {
    isolated(|_| {
        let (node, api) = node_with_web();
        let (client, server) = (node.pod("client"), node.pod("server"));
        point_web_at(&api, server.serve(8080));
        assert_eq!(client.call(WEB).unwrap().client, client.address);
        assert_eq!(server.call(WEB).unwrap().client, GATEWAY);
        let socket = client.namespace.enter(|| udp_client(WEB));
        eventually(|| call_by_udp(&socket).is_ok());
    });
}

#[test]
fn an_endpoint_can_be_on_the_host_or_outside_the_cluster() {
    isolated(|machine| {
        let (node, api) = node_with_web();
        let client = node.pod("client");
        point_web_at(&api, serve(HOST, 6443));
        assert_eq!(client.call(WEB).unwrap().client, client.address);
        point_web_at(&api, machine.neighbour().enter(|| serve(NEIGHBOUR, 8080)));
        assert_eq!(client.call(WEB).unwrap().client, HOST);
        assert_eq!(machine.neighbour().enter(|| call(NODE_PORT)).unwrap().client, HOST);
    });
}

#[test]
fn a_node_port_is_open_to_the_lan_and_a_cluster_ip_is_not() {
    isolated(|machine| {
        let (node, api) = node_with_web();
        let server = node.pod("server");
        point_web_at(&api, server.serve(8080));
        assert_eq!(machine.neighbour().enter(|| call(NODE_PORT)).unwrap().client, NEIGHBOUR);
        call(NODE_PORT).and(server.call(NODE_PORT)).unwrap();
        assert!(is_refused(call(at("127.0.0.1:30080"))));
        call_by_udp(&machine.neighbour().enter(|| udp_client(WEB))).unwrap_err();
    });
}

#[test]
fn an_address_without_endpoints_refuses_at_once() {
    isolated(|_| {
        let (node, api) = node_with_web();
        let pod = node.pod("pod");
        point_web_at(&api, pod.serve(8080));
        for nowhere in [at("10.96.1.1:81"), at("10.96.200.200:80")] {
            assert!(is_refused(call(nowhere)) && is_refused(pod.call(nowhere)));
        }
        api.delete::<EndpointSlice>("shop", "web-1");
        eventually(|| is_refused(pod.call(WEB)));
        assert!((0..50).all(|_| is_refused(pod.call(WEB)) && is_refused(call(NODE_PORT))));
        eventually(|| is_refused(call_by_udp(&pod.namespace.enter(|| udp_client(WEB)))));
    });
}

#[test]
fn a_pod_that_is_about_to_stop_gets_new_connections_only_while_no_other_can() {
    isolated(|_| {
        let (node, api) = node_with_web();
        let pods = ["old", "new"].map(|id| node.pod(id));
        let [old, new] = pods.each_ref().map(|pod| pod.serve(8080));
        point_web_at(&api, old);
        api.put(&slice_to("web-2", new));
        eventually(|| call(WEB).unwrap().server == new);
        node.runtime.block_on(node.network.drain("old"));
        assert_eq!(servers_behind(WEB), [new].into());
        api.delete::<EndpointSlice>("shop", "web-2");
        eventually(|| call(WEB).unwrap().server == old);
    });
}

#[test]
fn a_udp_flow_follows_its_service() {
    isolated(|machine| {
        let (node, api) = node_with_web();
        let pod = node.pod("pod");
        let flows = [udp_client(WEB), machine.neighbour().enter(|| udp_client(NODE_PORT))];
        assert!(flows.iter().all(|flow| call_by_udp(flow).is_err()));
        for endpoint in [pod.serve(1), pod.serve(2)] {
            point_web_at(&api, endpoint);
            eventually(|| flows.iter().all(|flow| call_by_udp(flow).is_ok_and(|call| call.server == endpoint)));
        }
        api.delete::<Service>("shop", "web");
        eventually(|| flows.iter().all(|flow| call_by_udp(flow).is_err()));
    });
}

#[test]
fn a_restart_loses_no_connection_and_catches_up_with_what_it_missed() {
    isolated(|_| {
        let (node, api) = node_with_web();
        let (client, server) = (node.pod("client"), node.pod("server"));
        let (old, new) = (server.serve(1), server.serve(2));
        point_web_at(&api, old);
        let (mut open, flow) = client.namespace.enter(|| (TcpStream::connect(WEB).unwrap(), udp_client(WEB)));
        eventually(|| call_by_udp(&flow).is_ok());
        drop(node);

        api.put(&slice_to("web-1", new));
        drop(Node::start());
        assert_eq!(client.call(WEB).unwrap().server, old);
        let _node = Node::serving(&api);
        eventually(|| client.call(WEB).unwrap().server == new);
        eventually(|| call_by_udp(&flow).is_ok_and(|call| call.server == new));
        assert_eq!(call_on(&mut open).unwrap().server, old);
    });
}

fn tcp_frontend(address: SocketAddr) -> Frontend {
    let inner = Frontend::at_cluster_ip(address.ip(), Protocol::Tcp, address.port());
    if address.ip() == HOST {
        Frontend { host: Host::Node(crate::Family::V4), clients: Clients::Anyone, ..inner }
    } else {
        inner
    }
}

/// The servers that answer at `address`. Of three, one is missed once in thirty million times.
fn servers_behind(address: SocketAddr) -> BTreeSet<SocketAddr> {
    (0..45).map(|_| call(address).unwrap().server).collect()
}

#[test]
fn any_sequence_of_changes_leaves_the_kernel_doing_what_the_last_one_said() {
    isolated(|_| {
        let pod = Node::start().pod("pod");
        let servers = [1, 2, 3].map(|port| pod.serve(port));
        let addresses = [WEB, at("10.96.1.1:81"), NODE_PORT];
        let (mut table, mut random) = (Tables::open(&config()).unwrap(), StdRng::seed_from_u64(7));
        table.replace(Vec::new()).unwrap();
        let mut model = BTreeMap::new();
        // More rounds would fill the table of tracked connections on a small machine.
        for _ in 0..35 {
            let mut changes = Vec::new();
            for address in addresses.into_iter().filter(|_| random.random::<bool>()).collect::<Vec<_>>() {
                let endpoints = servers.into_iter().filter(|_| random.random::<bool>()).collect();
                let affinity = random.random::<bool>().then_some(PATIENCE * 10);
                let backends = Backends { endpoints, affinity, ..Backends::default() };
                changes.push((tcp_frontend(address), backends.clone()));
                model.insert(address, backends);
            }
            table.update(changes).unwrap();
            for (&address, backends) in &model {
                if backends.endpoints.is_empty() {
                    assert!(is_refused(call(address)));
                    continue;
                }
                let (reached, all) = (servers_behind(address), backends.endpoints.len());
                assert!(reached.iter().all(|&server| backends.contains(server)), "{reached:?} for {backends:?}");
                assert_eq!(reached.len(), if backends.affinity.is_some() { 1 } else { all }, "{backends:?}");
            }
        }
    });
}

#[test]
fn a_client_keeps_its_endpoint_while_others_come_and_go_and_until_its_affinity_expires() {
    isolated(|_| {
        let pod = Node::start().pod("pod");
        let servers = [1, 2, 3].map(|port| pod.serve(port));
        let mut table = Tables::open(&config()).unwrap();
        let mut set = |endpoints: &[SocketAddr], lifetime| {
            let backends = Backends { endpoints: endpoints.into(), affinity: Some(lifetime), ..Backends::default() };
            table.update(vec![(tcp_frontend(WEB), backends)]).unwrap();
        };
        for endpoints in [&servers[1..2], &servers[..], &servers[1..]] {
            set(endpoints, PATIENCE * 10);
            assert_eq!(servers_behind(WEB), [servers[1]].into());
        }
        set(&servers, Duration::from_millis(1));
        eventually(|| call(WEB).unwrap().server != servers[1]);
    });
}

#[test]
fn a_table_too_large_for_the_socket_buffer_is_still_one_transaction() {
    isolated(|_| {
        let pod = Node::start().pod("pod");
        let backends = Backends::only(pod.serve(80));
        let port = |port| SocketAddr::new(WEB.ip(), port);
        let frontends = (1..=10_000).map(|number| (tcp_frontend(port(number)), backends.clone()));
        Tables::open(&config()).unwrap().replace(frontends.collect()).unwrap();
        call(port(1)).and(call(port(10_000))).unwrap();
    });
}
