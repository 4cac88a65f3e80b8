//! The built-in ingress of one machine, and a pod on another.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{IpAddr, Ipv6Addr, TcpListener, TcpStream},
    thread,
    time::Duration,
};

use coracle_api::{
    core::Service,
    networking::{Ingress, NetworkPolicy},
};
use coracle_testkit::NetworkNamespace;

use super::{
    site::{SERVER, Site, in_suite, plug_in},
    traffic::addresses,
};
use crate::cluster::eventually;

const PATIENCE: Duration = Duration::from_secs(1);

fn serve_http(pod: &NetworkNamespace) {
    let listener = pod.enter(|| TcpListener::bind((Ipv6Addr::UNSPECIFIED, 80))).expect("a free port");
    thread::spawn(move || {
        while let Ok((mut stream, _)) = listener.accept() {
            BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).for_each(drop);
            _ = stream.write_all(b"HTTP/1.0 200 OK\r\n\r\nfrom the pod");
        }
    });
}

fn answers(client: &NetworkNamespace, server: IpAddr, port: u16) -> bool {
    let get = || {
        let (mut stream, mut answer) = (TcpStream::connect_timeout(&(server, port).into(), PATIENCE)?, String::new());
        stream.set_read_timeout(Some(PATIENCE * 10))?;
        stream.write_all(b"GET / HTTP/1.0\r\n\r\n")?;
        stream.read_to_string(&mut answer).map(|_| answer)
    };
    client.enter(get).is_ok_and(|answer| answer.ends_with("from the pod"))
}

#[test]
fn a_policy_admits_the_ingress_of_another_node_and_nothing_else_from_there() {
    in_suite(async {
        let (site, [member, outsider]) = (Site::start(&[]), [2, 3].map(plug_in));
        let _node = site.join(&member, &site.invitation()).await;
        let (web, inside) = site.pod("web", "node-2").await;
        serve_http(&inside);
        let spec = "type: NodePort, selector: {app: web}, ports: [{port: 80, nodePort: 30080}]";
        site.bench.create::<Service>(&format!("metadata: {{name: web}}, spec: {{{spec}}}")).await;
        let from_outside = |port| answers(&outsider.network, SERVER.into(), port);
        eventually("the node port answers", async || from_outside(30080).then_some(())).await;

        site.bench.create::<NetworkPolicy>("metadata: {name: closed}, spec: {podSelector: {}}").await;
        eventually("it is fenced", async || (!from_outside(30080)).then_some(())).await;
        let spec = "defaultBackend: {service: {name: web, port: {number: 80}}}";
        site.bench.create::<Ingress>(&format!("metadata: {{name: web}}, spec: {{{spec}}}")).await;
        eventually("the ingress answers", async || from_outside(80).then_some(())).await;
        TcpStream::connect_timeout(&(addresses(&web)[0], 80).into(), PATIENCE).unwrap_err();
    });
}
