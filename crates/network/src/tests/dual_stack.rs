use std::fs;

use coracle_testkit::isolated;

use super::api::slice_to;
use super::*;
use crate::{preflight, tear_down};

const WEB: &str = "[fd00:96::101]:80";
const NODE_PORT: &str = "[fd00:200::1]:30080";

fn give_the_lan_ipv6(machine: &Machine) {
    shell("ip address add fd00:200::1/64 dev uplink nodad");
    let commands = "ip address add fd00:200::53/64 dev uplink nodad; ip route add default via fd00:200::1";
    machine.neighbour().enter(|| shell(commands));
}

fn addresses_of(node: &Node, id: &str) -> Vec<IpAddr> {
    node.network.attached().into_iter().find(|(uid, _)| uid == id).unwrap().1
}

#[test]
fn pods_have_ipv6_among_themselves_and_to_the_outside_which_cannot_reach_them() {
    isolated(|machine| {
        give_the_lan_ipv6(machine);
        let settings = || fs::read_to_string("/proc/sys/net/ipv6/conf/uplink/forwarding").unwrap();
        fs::write("/proc/sys/net/ipv6/conf/all/forwarding", "0").unwrap();
        let old = Node::start().pod("old");
        preflight(&dual_stack()).unwrap();
        let client = Node::start_with(dual_stack()).pod("client");
        let node = Node::start_with(dual_stack());
        let server = node.pod("server");
        assert_eq!(addresses_of(&node, "old"), [old.address]);
        let [own, other] = ["client", "server"].map(|id| addresses_of(&node, id)[1]);

        let listening = server.namespace.enter(|| serve(other, 80));
        assert_eq!(client.call(listening).unwrap().client, own);
        call(listening).and(client.call(old.serve(80))).unwrap();
        let outside = machine.neighbour().enter(|| serve("fd00:200::53".parse().unwrap(), 80));
        assert_eq!(client.call(outside).unwrap().client, at(NODE_PORT).ip());
        call_by_udp(&machine.neighbour().enter(|| udp_client(listening))).unwrap_err();
        assert_eq!(shell("cat /proc/sys/net/ipv6/conf/uplink/accept_ra"), "2\n");
        tear_down().unwrap();
        assert_eq!((settings(), shell("nft list ruleset")), ("0\n".into(), String::new()));
    });
}

#[test]
fn a_service_works_where_ipv6_is_the_only_family() {
    isolated(|machine| {
        give_the_lan_ipv6(machine);
        let (api, stack) = (Arc::<FakeApi>::default(), dual_stack().stacks[1]);
        let ports =
            "ports: [{name: tcp, protocol: TCP, port: 80, nodePort: 30080}, {name: udp, protocol: UDP, port: 80}]";
        api.put(&service("web", &format!("clusterIP: 'fd00:96::101', {ports}, sessionAffinity: ClientIP")));
        let node =
            Node::serving_with(Config { stacks: vec![stack], dns_address: stack.dns_address(), ..config() }, &api);
        let (client, server) = (node.pod("client"), node.pod("server"));
        assert!(is_refused(client.call(at(WEB))) && is_refused(call(at(WEB))));

        let flow = client.namespace.enter(|| udp_client(at(WEB)));
        for endpoint in [server.serve(1), server.serve(2)] {
            api.put(&slice_to("web-1", endpoint));
            eventually(|| {
                call_by_udp(&flow).is_ok_and(|call| call == Call { client: client.address, server: endpoint })
            });
        }
        assert_eq!(server.call(at(WEB)).unwrap().client, stack.gateway());
        call(at(WEB)).unwrap();
        let from_outside = machine.neighbour().enter(|| call(at(NODE_PORT))).unwrap();
        assert_eq!(from_outside.client.to_string(), "fd00:200::53");
        client.namespace.enter(|| TcpStream::connect((stack.dns_address(), 53))).unwrap();
        shell("nft list ruleset");
    });
}
