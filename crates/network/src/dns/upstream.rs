//! Asks the host's resolvers, from the host, so that one on loopback works too.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;
use std::{fs, io};

use hickory_proto::op::{Header, MessageType, ResponseCode};
use hickory_proto::serialize::binary::BinDecodable;
use tokio::net::{TcpStream, UdpSocket};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::PORT;
use super::transport::{Transport, read_message, write_message};

const RESOLV_CONF: &str = "/etc/resolv.conf";
/// As many as the C library uses.
const MOST_SERVERS: usize = 3;
/// All servers are tried within the five seconds that a client waits.
const TIMEOUT_PER_SERVER: Duration = Duration::from_millis(1600);
/// It also ends a loop in which the host's resolver forwards back to the cluster.
pub const MOST_IN_FLIGHT: usize = 512;
const LARGEST_REPLY: usize = 4096;

pub struct Upstream {
    cluster_dns: IpAddr,
    slots: Semaphore,
}

impl Upstream {
    pub fn new(cluster_dns: IpAddr) -> Self {
        Self { cluster_dns, slots: Semaphore::new(MOST_IN_FLIGHT) }
    }

    /// The first useful reply to `query`, or else the last one. Both pass through unchanged.
    pub async fn ask(&self, query: &[u8], transport: Transport) -> Option<Vec<u8>> {
        let _slot = self.slots.try_acquire().ok()?;
        // Read every time, because DHCP and VPNs rewrite it.
        let resolv_conf = fs::read(RESOLV_CONF).unwrap_or_default();
        let mut last_reply = None;
        for server in name_servers(&String::from_utf8_lossy(&resolv_conf), self.cluster_dns) {
            let attempt = timeout(TIMEOUT_PER_SERVER, exchange(SocketAddr::new(server, PORT), query, transport));
            match attempt.await.unwrap_or_else(|elapsed| Err(elapsed.into())) {
                Ok((reply, ResponseCode::ServFail | ResponseCode::Refused)) => last_reply = Some(reply),
                Ok((reply, _)) => return Some(reply),
                Err(error) => tracing::debug!("the name server {server} did not answer: {error}"),
            }
        }
        last_reply
    }
}

fn name_servers(resolv_conf: &str, cluster_dns: IpAddr) -> Vec<IpAddr> {
    let entry = |line: &str| line.strip_prefix("nameserver")?.split_whitespace().next()?.parse().ok();
    let mut servers: Vec<IpAddr> = resolv_conf.lines().filter_map(entry).collect();
    if servers.is_empty() {
        servers.push(Ipv4Addr::LOCALHOST.into());
    }
    servers.into_iter().filter(|server| server.to_canonical() != cluster_dns).take(MOST_SERVERS).collect()
}

async fn exchange(server: SocketAddr, query: &[u8], transport: Transport) -> io::Result<(Vec<u8>, ResponseCode)> {
    if transport == Transport::Tcp {
        let mut stream = TcpStream::connect(server).await?;
        write_message(&mut stream, query).await?;
        return check(query, read_message(&mut stream).await?).ok_or(io::ErrorKind::InvalidData.into());
    }
    // A socket for each query gives it a random port, which makes a reply hard to forge.
    let any: IpAddr = if server.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind((any, 0)).await?;
    socket.connect(server).await?;
    socket.send(query).await?;
    loop {
        let mut reply = Vec::with_capacity(LARGEST_REPLY);
        socket.recv_buf(&mut reply).await?;
        if let Some(checked) = check(query, reply) {
            return Ok(checked);
        }
    }
}

/// The reply with its code, if it is one to `query`.
fn check(query: &[u8], reply: Vec<u8>) -> Option<(Vec<u8>, ResponseCode)> {
    let (asked, got) = (Header::from_bytes(query).ok()?.metadata, Header::from_bytes(&reply).ok()?.metadata);
    (got.id == asked.id && got.message_type == MessageType::Response).then_some((reply, got.response_code))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn name_servers_are_read_as_the_c_library_does_but_never_include_the_cluster() {
        let cases: [(&str, &[&str]); 5] = [
            ("# comment\nsearch example.test\nnameserver 127.0.0.53\r\n", &["127.0.0.53"]),
            ("nameserver 10.96.0.10\nnameserver\tfd00::1 # router\nnameserver nonsense\n", &["fd00::1"]),
            ("nameserver 10.96.0.10\n", &[]),
            ("nameserver ::1\nnameserver ::2\nnameserver ::3\nnameserver ::4\n", &["::1", "::2", "::3"]),
            ("", &["127.0.0.1"]),
        ];
        for (file, expected) in cases {
            let found: Vec<_> = name_servers(file, [10, 96, 0, 10].into()).iter().map(IpAddr::to_string).collect();
            assert_eq!(found, expected, "{file:?}");
        }
    }
}
