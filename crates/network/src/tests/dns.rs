use std::fs;

use coracle_api::core::Service;
use coracle_testkit::isolated;
use hickory_proto::op::{Edns, Message, Query, ResponseCode};
use hickory_proto::rr::RecordType::{self, A, AAAA, CNAME, PTR, SOA, SRV, TXT};
use hickory_proto::rr::{Name, RData, Record};

use super::*;

const DNS: SocketAddr = SocketAddr::new(ipv4(10, 96, 0, 10), 53);

fn query(name: &str, kind: RecordType) -> Message {
    let mut query = Message::query();
    query.add_query(Query::query(Name::from_ascii(name).unwrap(), kind));
    query
}

fn exchange(socket: &UdpSocket, query: &[u8]) -> io::Result<Message> {
    let mut reply = [0; 4096];
    let length = socket.send(query).and_then(|_| socket.recv(&mut reply))?;
    Ok(Message::from_vec(&reply[..length]).unwrap())
}

fn ask_by_udp(query: &[u8]) -> Message {
    let socket = udp_client(DNS);
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    exchange(&socket, query).unwrap()
}

fn ask(name: &str, kind: RecordType) -> Message {
    ask_by_udp(&query(name, kind).to_vec().unwrap())
}

fn ask_by_tcp(name: &str, kind: RecordType) -> Message {
    let mut stream = TcpStream::connect(DNS).unwrap();
    write_framed(&mut stream, &query(name, kind).to_vec().unwrap());
    Message::from_vec(&read_framed(&mut stream)).unwrap()
}

fn write_framed(stream: &mut TcpStream, message: &[u8]) {
    stream.write_all(&[&(message.len() as u16).to_be_bytes(), message].concat()).unwrap();
}

fn read_framed(stream: &mut TcpStream) -> Vec<u8> {
    let mut length = [0; 2];
    stream.read_exact(&mut length).unwrap();
    let mut message = vec![0; u16::from_be_bytes(length).into()];
    stream.read_exact(&mut message).unwrap();
    message
}

/// The sorted answers, or else why there are none.
fn outcome(reply: &Message) -> String {
    let mut answers: Vec<_> = reply.answers.iter().map(|record| record.data.to_string()).collect();
    answers.sort();
    match reply.metadata.response_code {
        ResponseCode::NoError if answers.is_empty() => "NoData".into(),
        ResponseCode::NoError => answers.join(", "),
        code => format!("{code:?}"),
    }
}

/// A resolver that answers 192.0.2.1 to everything over UDP, and 192.0.2.2 over TCP.
fn host_resolver(address: IpAddr) {
    let answer = |query: &[u8], last| {
        let mut reply = Message::from_vec(query).unwrap().into_response();
        reply.add_answer(Record::from_rdata(reply.queries[0].name.clone(), 60, RData::from(ipv4(192, 0, 2, last))));
        reply.to_vec().unwrap()
    };
    let (socket, listener) = (UdpSocket::bind((address, 53)).unwrap(), TcpListener::bind((address, 53)).unwrap());
    thread::spawn(move || {
        let mut query = [0; 512];
        while let Ok((length, client)) = socket.recv_from(&mut query) {
            socket.send_to(&answer(&query[..length], 1), client).unwrap();
        }
    });
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let query = read_framed(&mut stream);
            write_framed(&mut stream, &answer(&query, 2));
        }
    });
}

fn node_with_dns(api: &Arc<FakeApi>) -> Node {
    let node = Node::serving(api);
    eventually(|| TcpStream::connect(DNS).is_ok());
    node
}

fn shop() -> Arc<FakeApi> {
    let api = Arc::<FakeApi>::default();
    let alias = |name, target| api.put(&service(name, &format!("type: ExternalName, externalName: {target}")));
    alias("outside", "example.test");
    alias("inside", "web.shop.svc.cluster.local.");
    alias("circle", "circle.shop.svc.cluster.local");
    api.put(&service("web", "clusterIP: 10.96.1.1, ports: [{name: http, protocol: TCP, port: 80}]"));
    api.put(&service("empty", "clusterIP: None"));
    api.put(&service("db", "clusterIP: None, ports: [{name: sql, protocol: TCP, port: 1}]"));
    let endpoints = "{addresses: [10.244.0.7], hostname: db-0}, {addresses: [10.244.0.8]}, \
                     {addresses: [10.244.0.9], hostname: db-2, conditions: {ready: false}}";
    api.put(&slice("db-1", &format!("ports: [{{name: sql, port: 5432}}], endpoints: [{endpoints}]")));
    api.put(&slice("db-2", "endpoints: [{addresses: ['fd00::7'], hostname: db-0}]"));
    api.put(&slice("web-1", "endpoints: [{addresses: [10.244.0.7]}]"));
    api
}

/// `~` stands for `.shop.svc.cluster.local.`.
const CASES: &[(&str, RecordType, &str)] = &[
    ("web~", A, "10.96.1.1"),
    ("WeB.SHOP.svc.Cluster.Local.", A, "10.96.1.1"),
    ("web~", AAAA, "NoData"),
    ("web~", SRV, "0 100 80 web~"),
    ("_http._tcp.web~", SRV, "0 100 80 web~"),
    ("_http._tcp.web~", A, "NoData"),
    ("_http._udp.web~", SRV, "NXDomain"),
    ("_tcp.web~", SRV, "NoData"),
    ("missing~", A, "NXDomain"),
    ("web.shop~", A, "NXDomain"),
    ("example.com~", A, "NXDomain"),
    ("empty~", A, "NXDomain"),
    ("db~", A, "10.244.0.7, 10.244.0.8"),
    ("db~", AAAA, "fd00::7"),
    ("db-0.db~", A, "10.244.0.7"),
    ("10-244-0-8.db~", A, "10.244.0.8"),
    ("db-2.db~", A, "NXDomain"),
    ("_sql._tcp.db~", SRV, "0 50 5432 10-244-0-8.db~, 0 50 5432 db-0.db~"),
    ("outside~", CNAME, "example.test."),
    ("outside~", A, "192.0.2.1, example.test."),
    ("inside~", A, "10.96.1.1, web~"),
    ("circle~", A, "ServFail"),
    ("10-244-3-4.shop.pod.cluster.local.", A, "10.244.3.4"),
    ("nonsense.shop.pod.cluster.local.", A, "NXDomain"),
    ("shop.svc.cluster.local.", A, "NoData"),
    ("sho.svc.cluster.local.", A, "NXDomain"),
    ("svc.cluster.local.", A, "NoData"),
    ("cluster.local.", A, "NoData"),
    ("web.cluster.local.", A, "NXDomain"),
    ("dns-version.cluster.local.", TXT, "1.1.0"),
    ("1.1.96.10.in-addr.arpa.", PTR, "web~"),
    ("7.0.244.10.in-addr.arpa.", PTR, "db-0.db~"),
    ("8.0.244.10.in-addr.arpa.", PTR, "10-244-0-8.db~"),
    ("9.0.244.10.in-addr.arpa.", PTR, "NXDomain"),
    ("9.2.0.192.in-addr.arpa.", PTR, "192.0.2.1"),
    ("example.test.", A, "192.0.2.1"),
    ("notcluster.local.", A, "192.0.2.1"),
];

#[test]
fn names_are_answered_as_the_specification_says() {
    isolated(|machine| {
        machine.neighbour().enter(|| host_resolver(NEIGHBOUR));
        let node = node_with_dns(&shop());
        node.pod("client").namespace.enter(|| {
            let expand = |text: &str| text.replace('~', ".shop.svc.cluster.local.");
            for &(name, kind, expected) in CASES {
                let reply = ask(&expand(name), kind);
                assert_eq!(outcome(&reply), expand(expected), "{name} {kind}");
                let has_authority = reply.authorities.iter().any(|record| record.record_type() == SOA);
                assert_eq!(has_authority, ["NoData", "NXDomain"].contains(&expected), "{name} {kind}");
            }
            assert_eq!(ask(&expand("_sql._tcp.db~"), SRV).additionals.len(), 2);
            assert_eq!(outcome(&ask_by_tcp(&expand("web~"), A)), "10.96.1.1");
            assert_eq!(outcome(&ask_by_tcp("example.test.", A)), "192.0.2.2");
        });
    });
}

#[test]
fn a_long_answer_is_truncated_over_udp_and_whole_over_tcp() {
    isolated(|_| {
        let (api, name) = (shop(), "empty.shop.svc.cluster.local.");
        let _node = node_with_dns(&api);
        let endpoints = Vec::from_iter((1..=50).map(|last| format!("{{addresses: [10.244.1.{last}]}}")));
        api.put(&slice("empty-1", &format!("endpoints: [{}]", endpoints.join(", "))));
        eventually(|| ask_by_tcp(name, A).answers.len() == 50);

        let plain = ask(name, A);
        assert!(plain.metadata.truncation && (1..50).contains(&plain.answers.len()));
        let mut extended = query(name, A);
        extended.edns.insert(Edns::new()).set_max_payload(4096);
        let whole = ask_by_udp(&extended.to_vec().unwrap());
        assert!(!whole.metadata.truncation && whole.answers.len() == 50);
    });
}

#[test]
fn the_hosts_own_resolver_can_hold_port_53_and_be_on_loopback() {
    isolated(|_| {
        host_resolver(Ipv4Addr::UNSPECIFIED.into());
        let _node = node_with_dns(&shop());
        assert_eq!(outcome(&ask("web.shop.svc.cluster.local.", A)), "10.96.1.1");
        for (servers, expected) in [("10.96.0.10", "ServFail"), ("10.200.0.53\nnameserver 127.0.0.1", "192.0.2.1")] {
            fs::write("/etc/resolv.conf", format!("nameserver {servers}\n")).unwrap();
            assert_eq!(outcome(&ask("example.test.", A)), expected);
        }
    });
}

#[test]
fn an_answer_is_cached_until_the_hosts_resolvers_change() {
    isolated(|machine| {
        let _node = node_with_dns(&shop());
        let resolver = machine.neighbour().enter(|| UdpSocket::bind((NEIGHBOUR, 53)).unwrap());
        let answer_once = thread::spawn(move || {
            let mut query = [0; 512];
            let (length, client) = resolver.recv_from(&mut query).unwrap();
            let mut reply = Message::from_vec(&query[..length]).unwrap().into_response();
            reply.add_answer(Record::from_rdata(reply.queries[0].name.clone(), 60, ipv4(192, 0, 2, 9).into()));
            resolver.send_to(&reply.to_vec().unwrap(), client).unwrap();
        });
        assert_eq!(outcome(&ask("example.test.", A)), "192.0.2.9");
        answer_once.join().unwrap();
        let again = query("example.test.", A);
        let reply = ask_by_udp(&again.to_vec().unwrap());
        assert_eq!((reply.metadata.id, &*outcome(&reply)), (again.metadata.id, "192.0.2.9"));
        assert_eq!(outcome(&ask("other.test.", A)), "ServFail");

        host_resolver(LOOPBACK);
        fs::write("/etc/resolv.conf", "nameserver 127.0.0.1\n").unwrap();
        assert_eq!(outcome(&ask("example.test.", A)), "192.0.2.1");
    });
}

#[test]
fn only_the_cluster_is_answered() {
    isolated(|machine| {
        let node = node_with_dns(&shop());
        let (query, server) =
            (query("web.shop.svc.cluster.local.", A).to_vec().unwrap(), SocketAddr::new(GATEWAY, 1002));
        let patient = node.pod("client").namespace.enter(|| udp_client(server));
        eventually(|| exchange(&patient, &query).is_ok());
        for address in [DNS, server] {
            assert!(exchange(&machine.neighbour().enter(|| udp_client(address)), &query).is_err());
        }
    });
}

#[test]
fn a_dual_stack_service_has_records_of_both_families() {
    isolated(|_| {
        let api = shop();
        api.put(&service("both", "clusterIP: 10.96.1.2, clusterIPs: [10.96.1.2, 'fd00:96::2']"));
        let _node = Node::serving_with(dual_stack(), &api);
        eventually(|| TcpStream::connect(DNS).is_ok());
        let (name, reverse) =
            ("both.shop.svc.cluster.local.", |text: &str| Name::from(text.parse::<IpAddr>().unwrap()));
        assert_eq!([A, AAAA].map(|kind| outcome(&ask(name, kind))), ["10.96.1.2", "fd00:96::2"]);
        let pointers = ["fd00:96::2", "fd00:96::3"].map(|address| outcome(&ask(&reverse(address).to_ascii(), PTR)));
        assert_eq!(pointers, [name, "NXDomain"]);
        assert_eq!(outcome(&ask("fd00-244--7.shop.pod.cluster.local.", AAAA)), "fd00:244::7");
    });
}

#[test]
fn damaged_queries_do_not_stop_the_server() {
    isolated(|_| {
        let _node = node_with_dns(&shop());
        let whole = query("web.shop.svc.cluster.local.", A).to_vec().unwrap();
        for length in 0..whole.len() {
            match length {
                ..12 => drop(udp_client(DNS).send(&whole[..length])),
                _ => assert_eq!(outcome(&ask_by_udp(&whole[..length])), "FormErr"),
            }
        }
        assert_eq!(outcome(&ask_by_udp(&Message::query().to_vec().unwrap())), "FormErr");
        assert_eq!(outcome(&ask_by_udp(&whole)), "10.96.1.1");
    });
}

#[test]
fn the_dns_service_is_created_whenever_it_is_missing() {
    isolated(|_| {
        let api = Arc::default();
        let _node = node_with_dns(&api);
        for _ in 0..2 {
            eventually(|| outcome(&ask("kube-dns.kube-system.svc.cluster.local.", A)) == "10.96.0.10");
            api.delete::<Service>("kube-system", "kube-dns");
            eventually(|| api.get::<Service>("kube-system", "kube-dns").is_some());
        }
    });
}
