//! Finds out which of many connections get through, without waiting for those that do not.

use std::collections::{BTreeMap, BTreeSet};
use std::iter;
use std::net::{IpAddr, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Instant;

use coracle_testkit::NetworkNamespace;
use rustix::net::{AddressFamily, SocketFlags, SocketType};

use super::model::{Connection, PORTS, PROTOCOLS};
use crate::tests::SILENCE;

/// A pod, or without a namespace the node, that listens on every port of the model.
pub struct Station<'a> {
    namespace: Option<&'a NetworkNamespace>,
    addresses: Vec<IpAddr>,
    sockets: Vec<(TcpListener, UdpSocket)>,
}

impl<'a> Station<'a> {
    pub fn new(namespace: Option<&'a NetworkNamespace>, addresses: &[IpAddr]) -> Self {
        let listen = |address| {
            let (listener, socket) = (TcpListener::bind(address).unwrap(), UdpSocket::bind(address).unwrap());
            listener.set_nonblocking(true).and_then(|()| socket.set_nonblocking(true)).unwrap();
            (listener, socket)
        };
        let mut station = Self { namespace, addresses: addresses.into(), sockets: Vec::new() };
        station.sockets = station.inside(|| station.ports().map(listen).collect());
        station
    }

    fn ports(&self) -> impl Iterator<Item = SocketAddr> {
        self.addresses.iter().flat_map(|&address| PORTS.map(|port| SocketAddr::new(address, port)))
    }

    fn inside<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        match self.namespace {
            Some(namespace) => namespace.enter(work),
            None => work(),
        }
    }

    /// Every connection that it can try to the others.
    pub fn connections(&self, all: &[Station]) -> Vec<Connection> {
        let targets = all.iter().filter(|other| other.addresses != self.addresses).flat_map(Station::ports);
        let from = |to: SocketAddr| *self.addresses.iter().find(|it| it.is_ipv4() == to.is_ipv4()).unwrap();
        targets.flat_map(|to| PROTOCOLS.map(|protocol| Connection { from: from(to), to, protocol })).collect()
    }

    /// Tries them all, and returns those that have got through by the time that the `expected` ones have.
    pub fn probe(&self, all: &[Station], expected: &BTreeSet<Connection>) -> BTreeSet<Connection> {
        static NEXT_DATAGRAM: AtomicU32 = AtomicU32::new(0);
        let (mut streams, mut datagrams, mut attempts) = (Vec::new(), BTreeMap::new(), self.connections(all));
        // What should be dropped gets a head start.
        attempts.sort_by_key(|connection| expected.contains(connection));
        self.inside(|| {
            for connection in attempts {
                if connection.protocol == "TCP" {
                    streams.push((start_connecting(connection), connection));
                } else {
                    let id = NEXT_DATAGRAM.fetch_add(1, Ordering::Relaxed).to_be_bytes();
                    UdpSocket::bind((connection.from, 0)).unwrap().send_to(&id, connection.to).unwrap();
                    datagrams.insert(id, connection);
                }
            }
        });
        let (mut through, deadline) = (BTreeSet::new(), Instant::now() + SILENCE);
        loop {
            for (listener, socket) in all.iter().flat_map(|station| &station.sockets) {
                while listener.accept().is_ok() {}
                let mut id = [0; 4];
                through.extend(iter::from_fn(|| socket.recv(&mut id).ok().map(|_| datagrams.remove(&id))).flatten());
            }
            through.extend(streams.iter().filter(|(stream, _)| stream.peer_addr().is_ok()).map(|(_, it)| *it));
            if through.is_superset(expected) || Instant::now() > deadline {
                return through;
            }
            std::thread::yield_now();
        }
    }
}

fn start_connecting(Connection { to, .. }: Connection) -> TcpStream {
    let family = if to.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    let socket = rustix::net::socket_with(family, SocketType::STREAM, SocketFlags::NONBLOCK, None).unwrap();
    assert_eq!(rustix::net::connect(&socket, &to), Err(rustix::io::Errno::INPROGRESS));
    socket.into()
}
