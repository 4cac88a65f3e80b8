//! Tests with real packets, each on a private machine.

mod api;
mod cni;
mod dns;
mod dual_stack;
mod exposure;
mod host;
mod pods;
mod policy;
mod services;

use std::io::{self, Read, Write};
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use coracle_client::{Client, Informers};
use coracle_testkit::{Machine, NetworkNamespace};
use tokio::runtime::Runtime;
use tokio_util::sync::CancellationToken;

pub use self::api::{FakeApi, service, slice};
use crate::{Config, Network, Options, PodName, Stack};

/// How long to wait for what must happen.
const PATIENCE: Duration = Duration::from_secs(20);
/// How long to wait for a packet that must not arrive.
const SILENCE: Duration = Duration::from_millis(200);

const HOST: IpAddr = IpAddr::V4(Machine::ADDRESS);
const NEIGHBOUR: IpAddr = IpAddr::V4(Machine::NEIGHBOUR_ADDRESS);
const GATEWAY: IpAddr = ipv4(10, 244, 0, 1);
const LOOPBACK: IpAddr = ipv4(127, 0, 0, 1);

pub const fn ipv4(a: u8, b: u8, c: u8, d: u8) -> IpAddr {
    IpAddr::V4(Ipv4Addr::new(a, b, c, d))
}

fn stack(pods: &str, services: &str) -> Stack {
    Stack::of_first_node(pods.parse().unwrap(), services.parse().unwrap())
}

pub fn dual_stack() -> Config {
    Config { stacks: vec![config().stacks[0], stack("fd00:244::/56", "fd00:96::/112")], ..config() }
}

pub fn config() -> Config {
    Config {
        node_name: Machine::HOST_NAME.into(),
        node_addresses: vec![HOST],
        stacks: vec![stack("10.244.0.0/16", "10.96.0.0/16")],
        options: Options::default(),
        dns_address: ipv4(10, 96, 0, 10),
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
    address: IpAddr,
}

impl Node {
    fn start() -> Self {
        Self::start_with(config())
    }

    fn start_with(config: Config) -> Self {
        Self { network: Network::start(config).unwrap(), runtime: Runtime::new().unwrap() }
    }

    fn serving(api: &Arc<FakeApi>) -> Self {
        Self::serving_with(config(), api)
    }

    fn serving_with(config: Config, api: &Arc<FakeApi>) -> Self {
        let node = Self::start_with(config);
        let (network, client) = (node.network.clone(), Client::new(api.clone()));
        node.runtime.spawn(async move {
            let informers = Informers::new(client.clone());
            network.serve(client, &informers, &informers, CancellationToken::new()).await.unwrap();
        });
        node
    }

    fn try_attach(&self, id: &str, namespace: &impl AsFd) -> crate::Result<IpAddr> {
        let pod = PodName { uid: id.into(), namespace: "shop".into(), name: id.into() };
        Ok(self.runtime.block_on(self.network.attach(&pod, namespace.as_fd().try_clone_to_owned().unwrap()))?[0])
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
    fn serve(&self, port: u16) -> SocketAddr {
        self.namespace.enter(|| serve(self.address, port))
    }

    fn call(&self, server: SocketAddr) -> io::Result<Call> {
        self.namespace.enter(|| call(server))
    }
}

/// A connection as its server saw it.
#[derive(Debug, PartialEq)]
struct Call {
    client: IpAddr,
    server: SocketAddr,
}

impl Call {
    fn describe(client: SocketAddr, server: SocketAddr) -> Vec<u8> {
        format!("{} {server}", client.ip()).into()
    }

    fn parse(description: &[u8]) -> Self {
        let (client, server) = str::from_utf8(description).unwrap().split_once(' ').unwrap();
        Self { client: client.parse().unwrap(), server: server.parse().unwrap() }
    }
}

/// Answers everything that is sent over TCP or UDP with a description of the [`Call`].
fn serve(address: IpAddr, port: u16) -> SocketAddr {
    let server = SocketAddr::new(address, port);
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

fn call(server: SocketAddr) -> io::Result<Call> {
    call_on(&mut TcpStream::connect_timeout(&server, PATIENCE)?)
}

fn call_on(stream: &mut TcpStream) -> io::Result<Call> {
    let mut reply = [0; 128];
    stream.set_read_timeout(Some(PATIENCE))?;
    let length = stream.write_all(b"?").and_then(|()| stream.read(&mut reply))?;
    Ok(Call::parse(&reply[..length]))
}

fn udp_client(server: SocketAddr) -> UdpSocket {
    let socket = UdpSocket::bind((crate::Family::of(server.ip()).unspecified(), 0)).unwrap();
    socket.connect(server).and_then(|()| socket.set_read_timeout(Some(SILENCE))).unwrap();
    socket
}

fn call_by_udp(socket: &UdpSocket) -> io::Result<Call> {
    let mut reply = [0; 128];
    let length = socket.send(b"?").and_then(|_| socket.recv(&mut reply))?;
    Ok(Call::parse(&reply[..length]))
}

fn is_refused(outcome: io::Result<Call>) -> bool {
    outcome.is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused)
}

/// Runs a command of the host's own tools, and gives its output.
#[track_caller]
fn shell(command: &str) -> String {
    let output = std::process::Command::new("sh").args(["-ec", command]).output().unwrap();
    assert!(output.status.success(), "{command}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn at(address: &str) -> SocketAddr {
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
