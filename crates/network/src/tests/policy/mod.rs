mod model;
mod probes;

use std::collections::BTreeSet;

use coracle_api::core::{self, PodIP};
use coracle_api::networking::NetworkPolicy;
use coracle_testkit::isolated;
use hickory_proto::op::Message;
use rand::SeedableRng;
use rand::rngs::StdRng;

use self::model::{Cluster, Dice, NAMESPACES};
use self::probes::Station;
use super::api::{parse, slice_to};
use super::*;
use crate::{Family, Part, tear_down};

const DNS: SocketAddr = SocketAddr::new(ipv4(10, 96, 0, 10), 53);

/// A pod of this node whose uid is its name. Its status has no address.
fn pod_object(namespace: &str, name: &str) -> core::Pod {
    let metadata = format!("{{namespace: {namespace}, name: {name}, uid: {name}, labels: {{app: {name}}}}}");
    parse(&format!("{{metadata: {metadata}, spec: {{nodeName: {}}}}}", Machine::HOST_NAME))
}

fn policy(spec: &str) -> NetworkPolicy {
    parse(&format!("{{metadata: {{namespace: shop, name: fence}}, spec: {{{spec}}}}}"))
}

fn fence(node: &Node, pod: &core::Pod) {
    node.runtime.block_on(node.network.fence(pod)).unwrap();
}

/// Starts a pod as the node does. The API has not heard of it.
fn start(node: &Node, name: &str) -> Pod {
    let pod = node.pod(name);
    fence(node, &pod_object("shop", name));
    pod
}

fn is_silent(from: &Pod, to: SocketAddr) -> bool {
    call_by_udp(&from.namespace.enter(|| udp_client(to))).is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
}

fn has_tables() -> bool {
    shell("nft list tables").contains("coracle-policy")
}

#[test]
fn packets_pass_as_a_naive_model_says_under_random_policies() {
    isolated(|_| {
        let (api, mut cluster) = (Arc::<FakeApi>::default(), Cluster::default());
        let node = Node::serving_with(dual_stack(), &api);
        let pods = Vec::from_iter((0..6).map(|number| node.pod(&format!("p{number}"))));
        let gateways = Family::ALL.map(|family| dual_stack().gateway(family));
        let mut dice = Dice { random: StdRng::seed_from_u64(0), addresses: gateways.into() };
        let mut stations = vec![Station::new(None, &gateways)];
        for (number, (name, addresses)) in node.network.attached().into_iter().enumerate() {
            let mut object = pod_object(NAMESPACES[number % 2], &name);
            object.status.pod_ips = addresses.iter().map(|address| PodIP { ip: address.to_string() }).collect();
            // To policy, this one's addresses are those of a pod elsewhere.
            if number == 0 {
                (object.metadata.uid, object.spec.node_name) = ("remote".into(), "node-2".into());
            }
            cluster.pods.push(object);
            stations.push(Station::new(Some(&pods[number].namespace), &addresses));
            dice.addresses.extend(addresses);
        }

        let (mut allowed, mut dropped) = (0, 0);
        for seed in 0..60 {
            dice.random = StdRng::seed_from_u64(seed);
            // Some rounds change only pods and some only policies, which take different ways into the kernel.
            if seed % 3 != 1 {
                cluster.namespaces = NAMESPACES.map(|name| dice.namespace(name)).into();
                cluster.namespaces.iter().for_each(|namespace| api.put(namespace));
                cluster.pods.iter_mut().for_each(|pod| dice.relabel(pod));
                cluster.pods.iter().for_each(|pod| api.put(pod));
            }
            // The first round has no policy, and lets every neighbour be discovered.
            if seed % 3 != 2 && seed > 0 {
                for old in cluster.policies.split_off(dice.pick(&[0, 1, 2]).min(cluster.policies.len())) {
                    api.delete::<NetworkPolicy>(&old.metadata.namespace, &old.metadata.name);
                }
                let count = dice.pick(&[2, 3, 4, 5]);
                cluster.policies = (0..count).map(|it| dice.policy(&format!("n{it}"), NAMESPACES[it % 2])).collect();
                cluster.policies.iter().for_each(|policy| api.put(policy));
            }
            fence(&node, &cluster.pods[1]);

            for station in &stations {
                let all = station.connections(&stations);
                let expected =
                    BTreeSet::from_iter(all.iter().copied().filter(|&it| cluster.allows(Machine::HOST_NAME, it)));
                let deadline = Instant::now() + PATIENCE;
                while let through = station.probe(&stations, &expected)
                    && through != expected
                {
                    let (leaked, lost) = (&through - &expected, &expected - &through);
                    assert!(Instant::now() < deadline, "seed {seed}: leaked {leaked:?}, lost {lost:?}");
                }
                (allowed, dropped) = (allowed + expected.len(), dropped + all.len() - expected.len());
            }
        }
        assert!(allowed > 5000 && dropped > 5000, "only {allowed} were allowed and {dropped} dropped");
    });
}

#[test]
fn a_new_pod_is_fenced_and_known_as_a_peer_before_its_first_packet() {
    isolated(|machine| {
        let api = Arc::<FakeApi>::default();
        let node = Node::serving(&api);
        let outside = machine.neighbour().enter(|| serve(NEIGHBOUR, 80));
        start(&node, "early").call(outside).unwrap();
        assert!(!has_tables());

        let friend = "{podSelector: {matchLabels: {app: friend}}}";
        api.put(&policy(&format!(
            "policyTypes: [Ingress, Egress], ingress: [{{from: [{friend}]}}], egress: [{{to: [{{podSelector: {{}}}}]}}]"
        )));
        let web = start(&node, "web");
        assert!(is_silent(&web, outside));
        let server = web.serve(80);
        assert!(is_silent(&start(&node, "stranger"), server));
        call_by_udp(&start(&node, "friend").namespace.enter(|| {
            let socket = udp_client(server);
            socket.set_read_timeout(Some(PATIENCE)).map(|()| socket).unwrap()
        }))
        .unwrap();
        call(server).unwrap();

        api.delete::<NetworkPolicy>("shop", "fence");
        eventually(|| !has_tables());
    });
}

#[test]
fn a_new_pod_does_not_inherit_the_connections_of_its_address() {
    isolated(|_| {
        let (api, mut config) = (Arc::<FakeApi>::default(), config());
        config.stacks[0].pod_range = "10.244.0.0/29".parse().unwrap();
        api.put(&policy("podSelector: {matchLabels: {app: heir}}, policyTypes: [Ingress]"));
        let node = Node::serving_with(config, &api);
        let [client, old, _others @ ..] = ["client", "old", "a", "b", "c"].map(|name| start(&node, name));
        let server = old.serve(80);
        let flow = client.namespace.enter(|| udp_client(server));
        eventually(|| call_by_udp(&flow).is_ok());

        node.detach("old");
        let heir = start(&node, "heir");
        assert_eq!(heir.serve(80), server);
        assert!(call_by_udp(&flow).is_err());
    });
}

#[test]
fn a_service_is_no_way_around_a_policy_but_leads_a_pod_to_itself() {
    isolated(|machine| {
        let api = Arc::<FakeApi>::default();
        let node = Node::serving(&api);
        let (web, stranger) = (start(&node, "web"), start(&node, "stranger"));
        let ports = "ports: [{name: udp, protocol: UDP, port: 80, nodePort: 30080}]";
        api.put(&service("web", &format!("type: NodePort, clusterIP: 10.96.1.1, {ports}")));
        api.put(&slice_to("web-1", web.serve(8080)));
        let answers = |from: &NetworkNamespace, to| call_by_udp(&from.enter(|| udp_client(at(to)))).is_ok();
        let (cluster_ip, node_port) = ("10.96.1.1:80", "10.200.0.1:30080");
        eventually(|| answers(&stranger.namespace, cluster_ip) && answers(&machine.neighbour(), node_port));

        let only = |range| {
            let rule = format!("{{from: [{{ipBlock: {{cidr: {range}}}}}], ports: [{{protocol: UDP, port: 8080}}]}}");
            api.put(&policy(&format!("policyTypes: [Ingress], ingress: [{rule}]")));
            fence(&node, &pod_object("shop", "web"));
        };
        only("192.0.2.0/24");
        assert!(!answers(&stranger.namespace, cluster_ip) && !answers(&machine.neighbour(), node_port));
        eventually(|| answers(&web.namespace, cluster_ip));
        only("10.200.0.53/32");
        eventually(|| answers(&machine.neighbour(), node_port));
    });
}

#[test]
fn the_usual_rules_for_dns_admit_the_built_in_server_and_no_more_of_the_node() {
    isolated(|_| {
        let api = Arc::<FakeApi>::default();
        api.put::<core::Namespace>(&parse("{metadata: {name: kube-system, labels: {name: system}}}"));
        let node = Node::serving(&api);
        let (client, other) = (start(&node, "client"), serve(GATEWAY, 54));
        let resolves = || {
            let socket = client.namespace.enter(|| udp_client(DNS));
            socket.send(&Message::query().to_vec().unwrap()).and_then(|_| socket.recv(&mut [0; 64])).is_ok()
        };
        eventually(resolves);
        let (system, udp) = ("namespaceSelector: {matchLabels: {name: system}}", "{protocol: UDP, port: 53}");
        let pods = |app| format!("podSelector: {{matchLabels: {{k8s-app: {app}}}}}");
        let cases = [
            (format!("to: [{{{system}, {}}}], ports: [{udp}]", pods("kube-dns")), true),
            (format!("to: [{{{system}, {}}}], ports: [{udp}]", pods("other")), false),
            (format!("to: [{{{system}}}]"), true),
            (format!("to: [{{{}}}]", pods("kube-dns")), false),
            (format!("ports: [{udp}]"), true),
            ("ports: [{protocol: TCP, port: 53}]".into(), false),
            ("to: [{namespaceSelector: {}}], ports: [{protocol: UDP, port: dns}]".into(), true),
            ("to: [{ipBlock: {cidr: 0.0.0.0/0, except: [10.0.0.0/8]}}]".into(), false),
            ("to: [{ipBlock: {cidr: 10.96.0.10/32}}]".into(), true),
        ];
        for (rule, is_allowed) in cases {
            api.put(&policy(&format!("policyTypes: [Egress], egress: [{{{rule}}}]")));
            fence(&node, &pod_object("shop", "client"));
            if is_allowed {
                eventually(resolves);
            }
            assert!(if is_allowed { is_silent(&client, other) } else { !resolves() }, "{rule}");
        }
    });
}

#[test]
fn a_link_local_address_is_no_way_out_of_a_fence() {
    isolated(|_| {
        let api = Arc::<FakeApi>::default();
        api.put(&policy("policyTypes: [Egress]"));
        let node = Node::serving_with(dual_stack(), &api);
        let (pod, gateway) = (start(&node, "pod"), dual_stack().gateway(Family::V6));
        let server = UdpSocket::bind((gateway, 80)).unwrap();
        server.set_read_timeout(Some(SILENCE)).unwrap();
        let client = pod.namespace.enter(|| {
            shell("ip address add fe80::7/64 dev eth0 nodad");
            let link = rustix::net::netdevice::name_to_index(UdpSocket::bind("[::]:0").unwrap(), "eth0").unwrap();
            UdpSocket::bind(at(&format!("[fe80::7%{link}]:0"))).unwrap()
        });
        client.send_to(b"?", (gateway, 80)).unwrap();
        assert!(server.recv(&mut [0]).is_err());
    });
}

#[test]
fn policies_outlast_a_crash_and_a_flush_and_go_with_the_part() {
    isolated(|_| {
        let api = Arc::<FakeApi>::default();
        api.put(&policy("policyTypes: [Ingress]"));
        api.put(&pod_object("shop", "web"));
        let node = Node::serving(&api);
        let (web, client) = (start(&node, "web"), start(&node, "client"));
        let server = web.serve(80);
        drop(node);
        assert!(is_silent(&client, server));

        let node = Node::serving(&api);
        fence(&node, &pod_object("shop", "client"));
        for damage in ["flush ruleset", "flush set ip coracle-policy ingress-isolated", "flush table ip coracle-policy"]
        {
            let listing = || shell("nft list table ip coracle-policy || true");
            let before = listing();
            shell(&format!("nft {damage}"));
            eventually(|| listing() == before);
            assert!(is_silent(&client, server), "{damage}");
        }
        drop(node);

        let options = Options { without: vec![Part::NetworkPolicy], ..Options::default() };
        let node = Node::serving_with(Config { options, ..config() }, &api);
        fence(&node, &pod_object("shop", "web"));
        client.call(server).unwrap();
        drop(node);
        fence(&Node::serving(&api), &pod_object("shop", "web"));
        assert!(has_tables());
        tear_down().unwrap();
        assert!(!has_tables());
    });
}
