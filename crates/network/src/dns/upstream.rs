//! Asks the host's resolvers, from the host, so that one on loopback works too.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV6};
use std::os::unix::net::UnixDatagram;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};
use std::{fs, io};

use hickory_proto::op::{Header, MessageType, Query, ResponseCode};
use hickory_proto::serialize::binary::{BinDecodable, BinDecoder};
use rustix::net::netdevice;
use tokio::net::{TcpStream, UdpSocket};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::PORT;
use super::cache::{self, Answer, Cache, ID_BYTES, Question};
use super::transport::{Transport, read_message, write_message};

const RESOLV_CONF: &str = "/etc/resolv.conf";
/// As many as the C library uses.
const MOST_SERVERS: usize = 3;
/// All servers are tried within the five seconds that a client waits.
const PATIENCE: Duration = Duration::from_millis(4800);
/// It also ends a loop in which the host's resolver forwards back to the cluster.
pub const MOST_IN_FLIGHT: usize = 512;
const LARGEST_REPLY: usize = 4096;

pub struct Upstream {
    cluster_dns: IpAddr,
    slots: Semaphore,
    cache: LazyLock<Cache>,
}

impl Upstream {
    pub fn new(cluster_dns: IpAddr) -> Self {
        Self { cluster_dns, slots: Semaphore::new(MOST_IN_FLIGHT), cache: LazyLock::new(cache::new) }
    }

    /// The reply to `query`. Equal queries that are asked at the same time are forwarded once.
    pub async fn ask(&self, query: &[u8], transport: Transport) -> Option<Vec<u8>> {
        // Read every time, because DHCP and VPNs rewrite it.
        let resolv_conf = fs::read(RESOLV_CONF).unwrap_or_default();
        let servers = name_servers(&String::from_utf8_lossy(&resolv_conf), self.cluster_dns);
        let (id, after_id) = query.split_at_checked(ID_BYTES)?;
        let question = Question { servers: servers.clone(), transport, after_id: after_id.into() };
        let answer = match self.cache.get(&question).await {
            Some(known) => known,
            None => {
                let _slot = self.slots.try_acquire().ok()?;
                // Not the client's id, which would help it to forge an answer that other clients then get.
                let query = [&rand::random::<[u8; ID_BYTES]>(), after_id].concat();
                let asked =
                    async { Some(Arc::new(Answer::new(forward(&servers, &query, transport).await?, Instant::now()))) };
                self.cache.optionally_get_with(question, Box::pin(asked)).await?
            }
        };
        Some(answer.reply(id, Instant::now()))
    }
}

/// The first useful reply, or else the last one.
async fn forward(servers: &[SocketAddr], query: &[u8], transport: Transport) -> Option<Vec<u8>> {
    let mut last_reply = None;
    for &server in servers {
        let attempt = timeout(PATIENCE / servers.len() as u32, exchange(server, query, transport));
        match attempt.await.unwrap_or_else(|elapsed| Err(elapsed.into())) {
            Ok((reply, ResponseCode::ServFail | ResponseCode::Refused)) => last_reply = Some(reply),
            Ok((reply, _)) => return Some(reply),
            Err(error) => tracing::debug!("the name server {server} did not answer: {error}"),
        }
    }
    last_reply
}

fn name_servers(resolv_conf: &str, cluster_dns: IpAddr) -> Vec<SocketAddr> {
    let entry = |line: &str| server_at(line.strip_prefix("nameserver")?.split_whitespace().next()?);
    let mut servers: Vec<_> = resolv_conf.lines().filter_map(entry).collect();
    if servers.is_empty() {
        servers.push((Ipv4Addr::LOCALHOST, PORT).into());
    }
    servers.into_iter().filter(|server| server.ip().to_canonical() != cluster_dns).take(MOST_SERVERS).collect()
}

/// A router's link-local address comes with its link, as in `fe80::1%eth0`.
fn server_at(text: &str) -> Option<SocketAddr> {
    let Some((address, link)) = text.split_once('%') else { return Some(SocketAddr::new(text.parse().ok()?, PORT)) };
    let by_name = || netdevice::name_to_index(UnixDatagram::unbound().ok()?, link).ok();
    Some(SocketAddrV6::new(address.parse().ok()?, PORT, 0, link.parse().ok().or_else(by_name)?).into())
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

/// The reply with its code, if it is one to `query`. Only a refusal may leave the question out.
fn check(query: &[u8], reply: Vec<u8>) -> Option<(Vec<u8>, ResponseCode)> {
    let start = |message| {
        let mut decoder = BinDecoder::new(message);
        let Header { metadata, counts } = Header::read(&mut decoder).ok()?;
        Some((metadata, Query::read(&mut decoder).ok().filter(|_| counts.queries == 1)))
    };
    let ((asked, question), (got, echoed)) = (start(query)?, start(&reply)?);
    let is_refusal = !matches!(got.response_code, ResponseCode::NoError | ResponseCode::NXDomain);
    let fits = got.id == asked.id && got.message_type == MessageType::Response;
    (fits && (echoed == question || echoed.is_none() && is_refusal)).then_some((reply, got.response_code))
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
            let found: Vec<_> =
                name_servers(file, [10, 96, 0, 10].into()).iter().map(|it| it.ip().to_string()).collect();
            assert_eq!(found, expected, "{file:?}");
        }
    }

    #[test]
    fn a_link_local_server_keeps_its_link() {
        let servers =
            ["fe80::1%lo", "fe80::1%7", "fe80::1%absent"].map(|text| server_at(text).map(|it| it.to_string()));
        assert_eq!(servers, [Some("[fe80::1%1]:53".into()), Some("[fe80::1%7]:53".into()), None]);
    }

    #[test]
    fn a_reply_to_another_question_is_ignored() {
        use hickory_proto::op::Message;
        use hickory_proto::rr::{Name, RecordType};

        let mut query = Message::query();
        query.add_query(Query::query(Name::from_ascii("a.test.").unwrap(), RecordType::A));
        let fits = |change: fn(&mut Message)| {
            let mut reply = query.clone().into_response();
            change(&mut reply);
            check(&query.to_vec().unwrap(), reply.to_vec().unwrap()).is_some()
        };
        assert!(fits(|_| ()));
        assert!(!fits(|reply| reply.queries[0].query_type = RecordType::AAAA));
        assert!(!fits(|reply| reply.metadata.id ^= 1));
        assert!(!fits(|reply| reply.queries.clear()));
        assert!(fits(|reply| (reply.queries, reply.metadata.response_code) = (Vec::new(), ResponseCode::FormErr)));
    }
}
