//! Accepts connections on ports 80 and 443, and speaks TLS, HTTP/1 and HTTP/2 on them.

use std::convert::Infallible;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::Duration;

use coracle_streams::shares::descriptors;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use rustix::net::sockopt;
use rustls::ServerConfig;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use crate::AnyError;
use crate::certificates::Certificates;
use crate::forward::{self, Forwarder};
use crate::headers::Peer;

const HTTP_PORT: u16 = 80;
const HTTPS_PORT: u16 = 443;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a connection may go without a request, or leave what it is sent unread.
const IDLE_TIMEOUT: Duration = Duration::from_secs(75);
const MOST_STREAMS: u32 = 128;
const MOST_HEADER_BYTES: u32 = 64 << 10;
const WANTED_DESCRIPTORS: usize = 1 << 16;
const BACKLOG: u32 = 4096;
/// Accepting fails while the process is out of descriptors, and trying again at once would spin.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub struct Listeners {
    shared: Arc<Shared>,
    unopened: Vec<u16>,
    accepting: JoinSet<Infallible>,
}

struct Shared {
    forwarder: Arc<Forwarder>,
    tls: TlsAcceptor,
    connections: Arc<Semaphore>,
    requests: Arc<Semaphore>,
    closing: CancellationToken,
}

impl Listeners {
    pub fn new(forwarder: Arc<Forwarder>, certificates: Arc<Certificates>) -> Self {
        let tls =
            ServerConfig::builder_with_provider(coracle_pki::tls::provider()).with_safe_default_protocol_versions();
        let tls = tls.expect("ring supports the default TLS versions");
        let mut tls = tls.with_no_client_auth().with_cert_resolver(certificates);
        tls.alpn_protocols = ["h2", "http/1.1", "http/1.0"].map(Vec::from).into();
        let capacity = capacity();
        let [connections, requests] = [capacity; 2].map(Semaphore::new).map(Arc::new);
        let shared =
            Shared { forwarder, tls: Arc::new(tls).into(), connections, requests, closing: Default::default() };
        Self { shared: Arc::new(shared), unopened: vec![HTTP_PORT, HTTPS_PORT], accepting: JoinSet::new() }
    }

    /// Opens the ports that are not open yet, and returns those that it could not.
    pub fn open(&mut self) -> Vec<(u16, io::Error)> {
        let mut failures = Vec::new();
        for &port in &self.unopened {
            match bind(port) {
                Ok(listener) => _ = self.accepting.spawn(self.shared.clone().accept(listener, port)),
                Err(error) => failures.push((port, error)),
            }
        }
        self.unopened = failures.iter().map(|(port, _)| *port).collect();
        failures
    }

    /// Frees the ports. Requests that are under way get their answers.
    pub async fn close(mut self) {
        self.shared.closing.cancel();
        self.accepting.shutdown().await;
    }
}

/// How many connections there may be, and how many requests. A connection takes a descriptor and a request up to two,
/// and half of all descriptors are left to the rest of the program however many clients come.
fn capacity() -> usize {
    descriptors().min(WANTED_DESCRIPTORS) / 6
}

/// Listens on every address of both families, or of IPv4 where the kernel has no IPv6.
fn bind(port: u16) -> io::Result<TcpListener> {
    let (socket, address) = match TcpSocket::new_v6() {
        Ok(socket) => {
            sockopt::set_ipv6_v6only(&socket, false)?;
            (socket, SocketAddr::from((Ipv6Addr::UNSPECIFIED, port)))
        }
        Err(_) => (TcpSocket::new_v4()?, SocketAddr::from((Ipv4Addr::UNSPECIFIED, port))),
    };
    socket.set_reuseaddr(true)?;
    // Connections inherit these. They end one whose client has vanished, or has stopped reading.
    sockopt::set_tcp_nodelay(&socket, true)?;
    sockopt::set_socket_keepalive(&socket, true)?;
    sockopt::set_tcp_keepidle(&socket, IDLE_TIMEOUT)?;
    sockopt::set_tcp_user_timeout(&socket, IDLE_TIMEOUT.as_millis() as u32)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

impl Shared {
    async fn accept(self: Arc<Self>, listener: TcpListener, port: u16) -> Infallible {
        loop {
            match listener.accept().await {
                Ok((stream, client)) => {
                    // Further clients wait in the kernel's backlog meanwhile.
                    let slot = self.connections.clone().acquire_owned().await;
                    let peer = Peer { address: client.ip().to_canonical(), port, is_secure: port == HTTPS_PORT };
                    let this = self.clone();
                    tokio::spawn(async move {
                        if let Err(cause) = this.connection(stream, peer).await {
                            tracing::debug!(%client, "an ingress connection ended: {cause}");
                        }
                        drop(slot);
                    });
                }
                Err(cause) => {
                    tracing::warn!("cannot accept a connection on port {port}: {cause}");
                    sleep(ACCEPT_PAUSE).await;
                }
            }
        }
    }

    async fn connection(&self, stream: TcpStream, peer: Peer) -> Result<(), AnyError> {
        if peer.is_secure {
            let stream = timeout(HANDSHAKE_TIMEOUT, self.tls.accept(stream)).await??;
            let is_http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
            self.converse(Box::new(stream), peer, is_http2).await
        } else {
            // A client that knows of HTTP/2 beforehand starts with the method PRI.
            let mut start = [0; 4];
            timeout(IDLE_TIMEOUT, stream.peek(&mut start)).await??;
            self.converse(Box::new(stream), peer, start == *b"PRI ").await
        }
    }

    async fn converse(&self, stream: Box<dyn Stream>, peer: Peer, is_http2: bool) -> Result<(), AnyError> {
        let (under_way, stream) = (watch::Sender::new(0), TokioIo::new(stream));
        let (forwarder, requests, counter) = (self.forwarder.clone(), self.requests.clone(), under_way.clone());
        let service = service_fn(move |request| {
            let (forwarder, ticket) = (forwarder.clone(), Ticket::take(&requests, &counter));
            // Boxed, so that an idle connection does not hold room for a request.
            Box::pin(async move {
                Ok::<_, Infallible>(match ticket {
                    Some(ticket) => forwarder.answer(request, peer, ticket).await,
                    None => forward::overloaded(),
                })
            })
        });
        if is_http2 {
            let mut http2 = http2::Builder::new(TokioExecutor::new());
            http2.timer(TokioTimer::new()).max_concurrent_streams(MOST_STREAMS).max_header_list_size(MOST_HEADER_BYTES);
            self.drive(http2.serve_connection(stream, service), &under_way, |it| it.graceful_shutdown()).await
        } else {
            let mut http1 = http1::Builder::new();
            http1.header_read_timeout(None).max_buf_size(MOST_HEADER_BYTES as usize);
            let connection = http1.serve_connection(stream, service).with_upgrades();
            self.drive(connection, &under_way, |it| it.graceful_shutdown()).await
        }
    }

    /// Runs a connection until it ends, is idle for too long, or the ports are closed.
    async fn drive<C: Future<Output = hyper::Result<()>>>(
        &self,
        connection: C,
        under_way: &watch::Sender<usize>,
        say_goodbye: fn(Pin<&mut C>),
    ) -> Result<(), AnyError> {
        let mut connection = pin!(connection);
        tokio::select! {
            ended = &mut connection => return Ok(ended?),
            _ = self.closing.run_until_cancelled(idle(under_way, IDLE_TIMEOUT)) => say_goodbye(connection.as_mut()),
        }
        tokio::select! {
            ended = connection => Ok(ended?),
            () = idle(under_way, HANDSHAKE_TIMEOUT) => Ok(()),
        }
    }
}

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin> Stream for S {}

/// Returns once there has been no request for a whole `period`.
async fn idle(under_way: &watch::Sender<usize>, period: Duration) {
    let mut count = under_way.subscribe();
    while count.wait_for(|&count| count == 0).await.is_ok() && timeout(period, count.changed()).await.is_ok() {}
}

/// Held for a request until its answer or its tunnel has ended.
pub struct Ticket {
    _slot: OwnedSemaphorePermit,
    under_way: watch::Sender<usize>,
}

impl Ticket {
    fn take(requests: &Arc<Semaphore>, under_way: &watch::Sender<usize>) -> Option<Self> {
        let slot = requests.clone().try_acquire_owned().ok()?;
        under_way.send_modify(|count| *count += 1);
        Some(Self { _slot: slot, under_way: under_way.clone() })
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.under_way.send_modify(|count| *count -= 1);
    }
}
