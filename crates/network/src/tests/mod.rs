//! Tests with real packets, each on a private machine.

mod api;
mod dns;
mod host;
mod pods;
mod services;

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4, TcpListener, TcpStream, UdpSocket};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use coracle_client::{Client, Informers};
use coracle_testkit::{Machine, NetworkNamespace};
use tokio::runtime::Runtime;
use tokio_util::sync::CancellationToken;

pub use self::api::{FakeApi, service, slice};
use crate::{Config, Network};

/// How long to wait for what must happen.
const PATIENCE: Duration = Duration::from_secs(20);
/// How long to wait for a packet that must not arrive.
const SILENCE: Duration = Duration::from_millis(200);

pub fn config() -> Config {
    Config {
        node_name: Machine::HOST_NAME.into(),
        pod_range: "10.244.0.0/24".parse().unwrap(),
        cluster_pod_range: "10.244.0.0/16".parse().unwrap(),
        service_range: "10.96.0.0/16".parse().unwrap(),
        dns_address: Ipv4Addr::new(10, 96, 0, 10),
        cluster_domain: "cluster.local".into(),
    }
}

/// One run of the main process. Dropping it is a crash.
struct Node {
    network: Network,
    runtime: Runtime,
}

struct Pod {
    namespace: NetworkNamespace,
    address: Ipv4Addr,
}

impl Node {
    fn start() -> Self {
        Self::start_with(config())
    }

    fn start_with(config: Config) -> Self {
        Self { network: Network::start(config).unwrap(), runtime: Runtime::new().unwrap() }
    }

    fn serving(api: &Arc<FakeApi>) -> Self {
        let node = Self::start();
        let (network, client) = (node.network.clone(), Client::new(api.clone()));
        node.runtime.spawn(async move {
            network.serve(client.clone(), &Informers::new(client), CancellationToken::new()).await.unwrap();
        });
        node
    }

    fn try_attach(&self, id: &str, namespace: &impl AsFd) -> crate::Result<Ipv4Addr> {
        self.runtime.block_on(self.network.attach(id, namespace.as_fd().try_clone_to_owned().unwrap()))
    }

    fn pod(&self, id: &str) -> Pod {
        let namespace = NetworkNamespace::empty();
        Pod { address: self.try_attach(id, &namespace).unwrap(), namespace }
    }

    fn detach(&self, id: &str) {
        self.runtime.block_on(self.network.detach(id)).unwrap();
    }
}

impl Pod {
    /// Starts [`serve`] in the pod.
    fn serve(&self, port: u16) -> SocketAddrV4 {
        self.namespace.enter(|| serve(self.address, port))
    }

    fn call(&self, server: SocketAddrV4) -> io::Result<Call> {
        self.namespace.enter(|| call(server))
    }
}

/// A connection as its server saw it.
#[derive(Debug, PartialEq)]
struct Call {
    client: Ipv4Addr,
    server: SocketAddrV4,
}

impl Call {
    fn describe(client: SocketAddr, server: SocketAddrV4) -> Vec<u8> {
        format!("{} {server}", client.ip()).into()
    }

    fn parse(description: &[u8]) -> Self {
        let (client, server) = str::from_utf8(description).unwrap().split_once(' ').unwrap();
        Self { client: client.parse().unwrap(), server: server.parse().unwrap() }
    }
}

/// Answers everything that is sent over TCP or UDP with a description of the [`Call`].
fn serve(address: Ipv4Addr, port: u16) -> SocketAddrV4 {
    let server = SocketAddrV4::new(address, port);
    let (listener, socket) = (TcpListener::bind(server).unwrap(), UdpSocket::bind(server).unwrap());
    thread::spawn(move || {
        while let Ok((mut stream, client)) = listener.accept() {
            thread::spawn(move || {
                while stream.read_exact(&mut [0]).is_ok() && stream.write_all(&Call::describe(client, server)).is_ok() {
                }
            });
        }
    });
    thread::spawn(move || {
        while let Ok((_, client)) = socket.recv_from(&mut [0]) {
            drop(socket.send_to(&Call::describe(client, server), client));
        }
    });
    server
}

fn call(server: SocketAddrV4) -> io::Result<Call> {
    call_on(&mut TcpStream::connect_timeout(&server.into(), PATIENCE)?)
}

fn call_on(stream: &mut TcpStream) -> io::Result<Call> {
    let mut reply = [0; 64];
    stream.set_read_timeout(Some(PATIENCE))?;
    let length = stream.write_all(b"?").and_then(|()| stream.read(&mut reply))?;
    Ok(Call::parse(&reply[..length]))
}

fn udp_client(server: SocketAddrV4) -> UdpSocket {
    let socket = UdpSocket::bind("0.0.0.0:0").unwrap();
    socket.connect(server).and_then(|()| socket.set_read_timeout(Some(SILENCE))).unwrap();
    socket
}

fn call_by_udp(socket: &UdpSocket) -> io::Result<Call> {
    let mut reply = [0; 64];
    let length = socket.send(b"?").and_then(|_| socket.recv(&mut reply))?;
    Ok(Call::parse(&reply[..length]))
}

fn is_refused(outcome: io::Result<Call>) -> bool {
    outcome.is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused)
}

fn at(address: &str) -> SocketAddrV4 {
    address.parse().unwrap()
}

#[track_caller]
fn eventually(mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds() {
        assert!(Instant::now() < deadline, "it never came about");
        thread::sleep(Duration::from_millis(5));
    }
}
