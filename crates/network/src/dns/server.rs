//! Listens for queries.
//!
//! It listens at the gateway's address on a port other than 53, to which the proxy translates the
//! DNS Service. So it cannot collide with a resolver of the host's, even one on the wildcard address.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::transport::{LARGEST_DATAGRAM, Transport, read_message, write_message};
use super::{Resolver, upstream};
use crate::Config;
use crate::family::Family;

/// Unassigned ports that only root can take, so that no user can pose as DNS while Coracle is stopped.
const PORTS: Range<u16> = 1002..1020;
/// More than may be forwarded at once, so that slow resolvers cannot hold up the cluster's own names.
const MOST_QUERIES: usize = 2 * upstream::MOST_IN_FLIGHT;
const MOST_CONNECTIONS: usize = 256;
const IDLE_TIMEOUT: Duration = Duration::from_secs(5);
/// Lets a shortage of descriptors or memory pass.
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(100);

pub struct Server {
    address: SocketAddr,
    config: Config,
    udp: Arc<UdpSocket>,
    tcp: TcpListener,
    resolver: Arc<Resolver>,
}

impl Server {
    pub async fn bind(config: &Config, resolver: Resolver) -> io::Result<Self> {
        for address in PORTS.map(|port| SocketAddr::new(config.gateway(Family::of(config.dns_address)), port)) {
            match tokio::try_join!(UdpSocket::bind(address), TcpListener::bind(address)) {
                Ok((udp, tcp)) => {
                    let config = config.clone();
                    return Ok(Self { address, config, udp: Arc::new(udp), tcp, resolver: Arc::new(resolver) });
                }
                Err(error) if error.kind() == io::ErrorKind::AddrInUse => {}
                Err(error) => return Err(error),
            }
        }
        Err(io::Error::other(format!("ports {} to {} are all in use", PORTS.start, PORTS.end - 1)))
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub async fn run(&self) -> Infallible {
        tokio::join!(self.serve_udp(), self.serve_tcp()).0
    }

    async fn serve_udp(&self) -> Infallible {
        let mut answers = JoinSet::new();
        let mut buffer = [0; LARGEST_DATAGRAM as usize];
        loop {
            let received = tokio::select! {
                biased;
                Some(_) = answers.join_next() => continue,
                received = self.udp.recv_from(&mut buffer), if answers.len() < MOST_QUERIES => received,
            };
            let Some((length, client)) = self.admit(received).await else { continue };
            let (query, resolver, socket) = (buffer[..length].to_vec(), self.resolver.clone(), self.udp.clone());
            answers.spawn(async move {
                let reply = resolver.reply(&query, Transport::Udp).await?;
                socket.send_to(&reply, client).await.ok()
            });
        }
    }

    async fn serve_tcp(&self) -> Infallible {
        let mut connections = JoinSet::new();
        loop {
            let accepted = tokio::select! {
                Some(_) = connections.join_next() => continue,
                accepted = self.tcp.accept(), if connections.len() < MOST_CONNECTIONS => accepted,
            };
            if let Some((stream, _)) = self.admit(accepted).await {
                connections.spawn(converse(stream, self.resolver.clone()));
            }
        }
    }

    async fn admit<T>(&self, arrival: io::Result<(T, SocketAddr)>) -> Option<(T, SocketAddr)> {
        if let Err(error) = &arrival {
            tracing::warn!("cannot receive a DNS query: {error}");
            tokio::time::sleep(PAUSE_AFTER_ERROR).await;
        }
        arrival.ok().filter(|(_, client)| self.config.is_in_cluster(client.ip()))
    }
}

/// Answers queries until the client leaves, stalls or sends something else.
async fn converse(mut stream: TcpStream, resolver: Arc<Resolver>) -> Option<Infallible> {
    stream.set_nodelay(true).ok()?;
    loop {
        let query = timeout(IDLE_TIMEOUT, read_message(&mut stream)).await.ok()?.ok()?;
        let reply = resolver.reply(&query, Transport::Tcp).await?;
        timeout(IDLE_TIMEOUT, write_message(&mut stream, &reply)).await.ok()?.ok()?;
    }
}
