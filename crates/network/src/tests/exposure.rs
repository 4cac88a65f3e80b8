//! The ways in from outside: external IPs, load balancers, health checks and host ports.

use std::collections::BTreeSet;
use std::os::fd::AsRawFd;

use coracle_api::core::{self, Event, Service};
use coracle_api::networking::ServiceCIDR;
use coracle_testkit::isolated;

use super::api::{parse, slice_to};
use super::services::{WEB, node_with_web, point_web_at};
use super::*;
use crate::Part;

const BALANCED: SocketAddr = SocketAddr::new(HOST, 80);
const PORTS: &str =
    "ports: [{name: tcp, protocol: TCP, port: 80, nodePort: 30080}, {name: udp, protocol: UDP, port: 80}]";

fn web(spec: &str) -> Service {
    service("web", &format!("clusterIP: {}, {PORTS}, {spec}", WEB.ip()))
}

fn slice_on(node: &str, endpoint: SocketAddr) -> coracle_api::discovery::EndpointSlice {
    let mut slice = slice_to("web-1", endpoint);
    slice.endpoints[0].node_name = Some(node.into());
    slice
}

fn api_with_node() -> Arc<FakeApi> {
    let api = Arc::<FakeApi>::default();
    let status = format!("{{conditions: [{{type: Ready, status: 'True'}}], addresses: [{{address: {HOST}}}]}}");
    api.put(&parse::<core::Node>(&format!("{{metadata: {{name: {}}}, status: {status}}}", Machine::HOST_NAME)));
    api
}

fn published(api: &FakeApi, name: &str) -> Vec<String> {
    api.get::<Service>("shop", name).unwrap().status.load_balancer.ingress.into_iter().map(|it| it.ip).collect()
}

fn is_reset(server: SocketAddr) -> bool {
    TcpStream::connect_timeout(&server, SILENCE).is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused)
}

fn is_silent(server: SocketAddr) -> bool {
    TcpStream::connect_timeout(&server, SILENCE).is_err_and(|error| error.kind() == io::ErrorKind::TimedOut)
}

#[test]
fn an_external_ip_answers_everyone_and_refuses_while_it_has_no_endpoints() {
    isolated(|machine| {
        let (api, external) = (api_with_node(), at("10.200.1.1:80"));
        api.put(&web("externalIPs: [10.200.1.1]"));
        let node = Node::serving(&api);
        let pod = node.pod("pod");
        eventually(|| is_reset(external));
        assert!(is_refused(machine.neighbour().enter(|| call(external))) && is_refused(pod.call(external)));
        point_web_at(&api, pod.serve(8080));
        assert_eq!(machine.neighbour().enter(|| call(external)).unwrap().client, NEIGHBOUR);
        call(external).and(pod.call(external)).unwrap();
        point_web_at(&api, machine.neighbour().enter(|| serve(NEIGHBOUR, 8080)));
        assert_eq!(machine.neighbour().enter(|| call(external)).unwrap().client, HOST);
    });
}

#[test]
fn a_pod_of_another_node_sees_outside_clients_at_this_nodes_gateway_and_pods_as_they_are() {
    isolated(|machine| {
        let (node, api) = node_with_web();
        let (client, other_node) = (node.pod("client"), NetworkNamespace::empty());
        let place = format!("/proc/{}/fd/{}", std::process::id(), other_node.as_fd().as_raw_fd());
        shell(&format!("ip link add coracle-far up type veth peer name eth0 netns {place}"));
        shell("ip route add 10.244.1.0/24 dev coracle-far");
        let remote = other_node.enter(|| {
            shell("ip link set eth0 up; ip address add 10.244.1.2 dev eth0");
            shell("ip route add 10.244.0.0/24 via 10.244.0.1 dev eth0 onlink");
            serve(ipv4(10, 244, 1, 2), 8080)
        });
        point_web_at(&api, remote);
        assert_eq!(client.call(WEB).unwrap().client, client.address);
        let node_port = at("10.200.0.1:30080");
        for call in [call(node_port), machine.neighbour().enter(|| call(node_port))] {
            assert_eq!(call.unwrap().client, GATEWAY);
        }
    });
}

#[test]
fn with_the_policy_local_only_a_node_with_endpoints_answers_and_passes_its_health_check() {
    isolated(|machine| {
        let (api, node_port) = (api_with_node(), at("10.200.0.1:30080"));
        api.put(&web("type: LoadBalancer, externalTrafficPolicy: Local, healthCheckNodePort: 30099"));
        let node = Node::serving(&api);
        let health = || {
            let (mut stream, mut answer) = (TcpStream::connect((HOST, 30099))?, String::new());
            stream.write_all(b"GET /healthz HTTP/1.1\r\nHost: node\r\n\r\n")?;
            stream.read_to_string(&mut answer).map(|_| answer)
        };
        let pod = node.pod("pod");
        api.put(&slice_on(Machine::HOST_NAME, pod.serve(8080)));
        eventually(|| health().is_ok_and(|it| it.starts_with("HTTP/1.1 200") && it.contains("\"localEndpoints\": 1")));
        for entrance in [BALANCED, node_port] {
            eventually(|| machine.neighbour().enter(|| call(entrance)).is_ok_and(|call| call.client == NEIGHBOUR));
        }

        let remote = machine.neighbour().enter(|| serve(NEIGHBOUR, 8080));
        api.put(&slice_on("other", remote));
        eventually(|| published(&api, "web").is_empty() && machine.neighbour().enter(|| is_silent(node_port)));
        assert!(health().unwrap().starts_with("HTTP/1.1 503"));
        assert_eq!([call(node_port), pod.call(node_port)].map(|call| call.unwrap().server), [remote; 2]);
        api.delete::<Service>("shop", "web");
        eventually(|| health().is_err());
    });
}

#[test]
fn a_load_balancer_admits_only_its_source_ranges() {
    isolated(|machine| {
        let api = api_with_node();
        let node = Node::serving(&api);
        let pod = node.pod("pod");
        api.put(&slice_to("web-1", pod.serve(8080)));
        api.put(&web("type: LoadBalancer, loadBalancerSourceRanges: ['10.200.0.48/28']"));
        eventually(|| machine.neighbour().enter(|| call(BALANCED)).is_ok());
        assert!(is_silent(BALANCED) && pod.namespace.enter(|| is_silent(BALANCED)));
        api.put(&web("type: LoadBalancer, loadBalancerSourceRanges: ['10.244.0.0/16', 'fd00::/8']"));
        eventually(|| machine.neighbour().enter(|| is_silent(BALANCED)));
        pod.call(BALANCED).unwrap();
        api.put(&web("type: LoadBalancer"));
        eventually(|| call_by_udp(&machine.neighbour().enter(|| udp_client(BALANCED))).is_ok());
        shell("nft list ruleset");
    });
}

#[test]
fn a_load_balancer_waits_with_an_event_for_a_port_that_is_taken() {
    isolated(|_| {
        let (api, program) = (api_with_node(), TcpListener::bind("0.0.0.0:80").unwrap());
        let wanting = |name, last, more| {
            let ports = "ports: [{protocol: TCP, port: 80}]";
            api.put(&service(name, &format!("type: LoadBalancer, clusterIP: 10.96.1.{last}, {ports}, {more}")));
        };
        let is_told = |text: &str| api.all::<Event>().iter().any(|event| event.message.ends_with(text));
        let node = Node::serving(&api);
        wanting("classy", 1, "loadBalancerClass: example.com/other");
        wanting("first", 2, "");
        eventually(|| is_told("TCP port 80 of 10.200.0.1: a program on the node has it"));
        assert!(published(&api, "first").is_empty());
        drop(program);
        eventually(|| published(&api, "first") == [HOST.to_string()]);
        TcpListener::bind("0.0.0.0:80").unwrap_err();
        wanting("early", 3, "");
        eventually(|| is_told("the Service shop/first has it"));
        api.delete::<Service>("shop", "first");
        eventually(|| !published(&api, "early").is_empty());
        assert!(published(&api, "classy").is_empty());
        api.put(&service("tap", "type: LoadBalancer, clusterIP: 10.96.1.4, ports: [{protocol: UDP, port: 8472}]"));
        eventually(|| is_told("the network between machines has it"));

        drop(node);
        let options = Options { without: vec![Part::LoadBalancer], cni: None };
        let _node = Node::serving_with(Config { options, ..config() }, &api);
        eventually(|| published(&api, "early").is_empty());
    });
}

#[test]
fn a_host_port_answers_at_its_address_until_its_pod_ends() {
    isolated(|machine| {
        let api = Arc::<FakeApi>::default();
        let options = Options { without: vec![Part::ServiceProxy, Part::Dns], cni: None };
        let node = Node::serving_with(Config { options, ..config() }, &api);
        let pod = node.pod("pod");
        let (server, _) = (pod.serve(8080), serve(LOOPBACK, 9));
        let port = |more| format!("{{containerPort: 8080, protocol: TCP, {more}}}");
        let ports = ["hostPort: 81", "hostPort: 82, hostIP: 127.0.0.1", "hostPort: 83, hostIP: 10.200.0.1"].map(port);
        let put = |phase| {
            let spec = format!("{{containers: [{{ports: [{}]}}]}}", ports.join(", "));
            let status = format!("{{phase: {phase}, podIPs: [{{ip: {}}}]}}", pod.address);
            api.put(&parse::<core::Pod>(&format!("{{metadata: {{name: pod}}, spec: {spec}, status: {status}}}")));
        };
        let open = |address| Vec::from_iter((81..=83).filter(|&port| call(SocketAddr::new(address, port)).is_ok()));
        put("Running");
        eventually(|| open(HOST) == [81, 83]);
        assert_eq!(open(LOOPBACK), [81, 82]);
        assert_eq!(
            machine.neighbour().enter(|| call(at("10.200.0.1:81"))).unwrap(),
            Call { client: NEIGHBOUR, server }
        );
        assert_eq!(pod.namespace.enter(|| open(HOST)), [81, 83]);

        // The pod's link passes loopback addresses now, which must not open the host's own to it.
        pod.namespace.enter(|| {
            shell("echo 1 >/proc/sys/net/ipv4/conf/eth0/route_localnet; ip link set lo down; ip address flush lo");
            call_by_udp(&udp_client(at("127.0.0.1:9"))).unwrap_err();
        });
        put("Succeeded");
        eventually(|| open(HOST).is_empty());
    });
}

#[test]
fn a_further_service_range_refuses_too_unless_it_would_hide_the_lan() {
    isolated(|machine| {
        let (_node, api) = node_with_web();
        let is_routed = || shell("ip route show dev coracle0").contains("10.97.0.0/24");
        for (name, range) in [("lan", "10.200.0.0/16"), ("more", "10.97.0.0/24")] {
            api.put(&parse::<ServiceCIDR>(&format!("{{metadata: {{name: {name}}}, spec: {{cidrs: [{range}]}}}}")));
        }
        eventually(|| is_routed() && is_reset(at("10.97.0.7:80")));
        call(machine.neighbour().enter(|| serve(NEIGHBOUR, 80))).unwrap();
        api.delete::<ServiceCIDR>("", "more");
        eventually(|| !is_routed());
    });
}

#[test]
fn connections_are_spread_over_every_endpoint_whatever_their_number() {
    isolated(|_| {
        let (node, api) = node_with_web();
        let pod = node.pod("pod");
        let servers = Vec::from_iter((1..=9).map(|port| pod.serve(port)));
        for (number, &server) in servers.iter().enumerate() {
            api.put(&slice_to(&format!("web-{number}"), server));
            let mut reached = BTreeSet::new();
            eventually(|| {
                reached.extend(call(WEB).map(|call| call.server));
                reached.len() == number + 1
            });
        }
    });
}

/// The kernel translates SCTP whether or not it has sockets for it, so this sends a bare first packet.
#[test]
fn sctp_is_translated() {
    use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketType, ipproto, sockopt};
    isolated(|_| {
        shell("echo 0 >/proc/sys/net/netfilter/nf_conntrack_checksum");
        let api = Arc::<FakeApi>::default();
        api.put(&service("web", &format!("clusterIP: {}, ports: [{{protocol: SCTP, port: 80}}]", WEB.ip())));
        let node = Node::serving(&api);
        let pod = node.pod("pod");
        let endpoints = format!("endpoints: [{{addresses: [{}]}}]", pod.address);
        api.put(&slice("web-1", &format!("ports: [{{protocol: SCTP, port: 5000}}], {endpoints}")));
        let open = || rustix::net::socket(AddressFamily::INET, SocketType::RAW, Some(ipproto::SCTP)).unwrap();
        let (sender, receiver) = (open(), pod.namespace.enter(open));
        sockopt::set_socket_timeout(&receiver, sockopt::Timeout::Recv, Some(SILENCE)).unwrap();
        let (header, init) =
            ([[4, 0, 0, 80], [0; 4], [0; 4]], [[1, 0, 0, 20], [1; 4], [0, 1, 0, 0], [0, 1, 0, 1], [1; 4]]);
        let (packet, mut received) = ([header.concat(), init.concat()].concat(), [0; 64]);
        eventually(|| {
            rustix::net::sendto(&sender, &packet, SendFlags::empty(), &WEB).is_ok()
                && rustix::net::recv(&receiver, &mut received[..], RecvFlags::empty()).is_ok()
        });
        assert_eq!(received[22..24], 5000u16.to_be_bytes());
    });
}
