//! Packets between the pods of three machines.

use std::{
    io::{Read, Write},
    net::{IpAddr, Ipv6Addr, SocketAddr, TcpListener, TcpStream, UdpSocket},
    thread,
    time::Duration,
};

use coracle_api::{
    core::{Pod, Service},
    networking::NetworkPolicy,
};
use coracle_testkit::NetworkNamespace;
use rustix::process::Signal;

use super::site::{SERVER, Site, address, in_suite, plug_in};
use crate::cluster::{eventually, ip};

/// Many packets of the largest size.
const PADDING: usize = 100_000;
const PATIENCE: Duration = Duration::from_secs(1);

/// Tells each client on port 80 the address that it comes from.
pub fn serve(pod: &NetworkNamespace) {
    let listener = pod.enter(|| TcpListener::bind((Ipv6Addr::UNSPECIFIED, 80))).expect("a free port");
    thread::spawn(move || {
        while let Ok((mut stream, client)) = listener.accept() {
            _ = stream.write_all(format!("{}{}", client.ip().to_canonical(), " ".repeat(PADDING)).as_bytes());
        }
    });
}

fn seen_as(client: &NetworkNamespace, server: SocketAddr) -> Option<IpAddr> {
    let (mut stream, mut answer) =
        (client.enter(|| TcpStream::connect_timeout(&server, PATIENCE)).ok()?, String::new());
    stream.set_read_timeout(Some(PATIENCE * 10)).and_then(|()| stream.read_to_string(&mut answer)).ok()?;
    answer.trim().parse().ok()
}

pub async fn reach(client: &NetworkNamespace, server: IpAddr, port: u16) -> IpAddr {
    eventually(&format!("{server} answers"), async || seen_as(client, (server, port).into())).await
}

pub fn addresses(pod: &Pod) -> Vec<IpAddr> {
    pod.status.pod_ips.iter().map(|it| it.ip.parse().expect("an address")).collect()
}

/// The address of the Service `web`, which ends an answer that has only that record.
pub fn look_up_web(pod: &NetworkNamespace) -> Option<IpAddr> {
    let (socket, mut answer) = (pod.enter(|| UdpSocket::bind("0.0.0.0:0")).ok()?, [0; 512]);
    let question = b"\0\x01\x01\0\0\x01\0\0\0\0\0\0\x03web\x07default\x03svc\x07cluster\x05local\0\0\x01\0\x01";
    socket.set_read_timeout(Some(PATIENCE)).and_then(|()| socket.send_to(question, "10.96.0.10:53")).ok()?;
    let length = socket.recv(&mut answer).ok()?;
    answer[..length].last_chunk::<4>().filter(|_| answer[7] == 1).map(|octets| (*octets).into())
}

#[test]
fn pods_services_dns_and_policy_work_across_machines_and_without_a_server() {
    in_suite(async {
        let mut site = Site::start(&["--service-cidr=10.96.0.0/16,fd00:96::/112"]);
        let (invitation, [second, third]) = (site.invitation(), [2, 3].map(plug_in));
        let _nodes = (site.join(&second, &invitation).await, site.join(&third, &invitation).await);
        let pods = [site.pod("near", "node-1").await, site.pod("far", "node-2").await, site.pod("web", "node-3").await];
        pods.iter().for_each(|(_, network)| serve(network));
        for ((client, network), (server, _)) in pods.iter().zip(pods.iter().cycle().skip(1)) {
            assert_eq!(addresses(client).len(), 2);
            for (own, other) in addresses(client).into_iter().zip(addresses(server)) {
                assert_eq!(reach(network, other, 80).await, own);
            }
        }

        let [(_, near), (far_pod, far), (web, _)] = &pods;
        let spec = "type: NodePort, selector: {app: web}, ports: [{port: 81, targetPort: 80, nodePort: 30081}]";
        site.bench.create::<Service>(&format!("metadata: {{name: web}}, spec: {{{spec}}}")).await;
        let service = eventually("its name is known", async || look_up_web(far)).await;
        assert_eq!(reach(far, service, 81).await, addresses(far_pod)[0]);
        reach(&second.network, service, 81).await;
        reach(&plug_in(4).network, address(2).into(), 30081).await;

        second.network.enter(|| ip("link delete coracle-vxlan"));
        reach(far, service, 81).await;

        let spec =
            "podSelector: {matchLabels: {app: web}}, ingress: [{from: [{podSelector: {matchLabels: {app: far}}}]}]";
        site.bench.create::<NetworkPolicy>(&format!("metadata: {{name: web}}, spec: {{{spec}}}")).await;
        for address in addresses(web) {
            eventually("it is fenced", async || seen_as(near, (address, 80).into()).is_none().then_some(())).await;
            reach(far, address, 80).await;
        }

        site.bench.cluster.stop(Signal::KILL);
        assert_eq!(eventually("DNS answers", async || look_up_web(far)).await, service);
        reach(far, service, 81).await;
    });
}

/// A VXLAN packet for the first node, whose content is a datagram of one byte from a pod of the second.
fn forged(target: IpAddr, mark: u8) -> Vec<u8> {
    let IpAddr::V4(target) = target else { panic!("{target} is not IPv4") };
    let mut header = [&[0x45, 0, 0, 29, 0, 0, 0, 0, 64, 17, 0, 0, 10, 244, 1, 99][..], &target.octets()].concat();
    let sum: u32 = header.chunks(2).map(|pair| u32::from(pair[0]) << 8 | u32::from(pair[1])).sum();
    header[10..12].copy_from_slice(&(!((sum & 0xffff) + (sum >> 16)) as u16).to_be_bytes());
    let (vxlan, ethernet) = ([8, 0, 0, 0, 0, 0, 0xc0, 0], [6, 0, 10, 244, 0, 0, 6, 0, 10, 244, 1, 0, 8, 0]);
    [&vxlan[..], &ethernet, &header, &[0, 7, 0, 7, 0, 9, 0, 0, mark]].concat()
}

#[test]
fn only_nodes_can_send_into_the_overlay() {
    in_suite(async {
        let site = Site::start(&[]);
        let (member, outsider) = (plug_in(2), plug_in(3));
        let _node = site.join(&member, &site.invitation()).await;
        let ((target, inside), (_, far)) = (site.pod("near", "node-1").await, site.pod("far", "node-2").await);
        serve(&inside);
        reach(&far, addresses(&target)[0], 80).await;
        let receiver = inside.enter(|| UdpSocket::bind("0.0.0.0:7")).unwrap();
        for (mark, sender) in (0..).zip([&outsider.network, &far, &inside, &member.network]) {
            let socket = sender.enter(|| UdpSocket::bind("0.0.0.0:0")).unwrap();
            socket.send_to(&forged(addresses(&target)[0], mark), (SERVER, 8472)).unwrap();
        }
        let mut first = [0];
        receiver.set_read_timeout(Some(PATIENCE * 30)).and_then(|()| receiver.recv(&mut first)).unwrap();
        assert_eq!(first, [3]);
    });
}
