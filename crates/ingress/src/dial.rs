//! Opens the TCP connections to backends.

use std::io;
use std::net::SocketAddr;
use std::task::{Context, Poll};
use std::time::Duration;

use coracle_network::INGRESS_MARK;
use futures_util::future::BoxFuture;
use http::Uri;
use hyper_util::rt::TokioIo;
use socket2::{SockRef, TcpKeepalive};
use tokio::net::{TcpSocket, TcpStream};
use tokio::time::timeout;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const PROBE_AFTER: Duration = Duration::from_secs(60);

pub async fn dial(endpoint: SocketAddr) -> io::Result<TokioIo<TcpStream>> {
    let socket = if endpoint.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_nodelay(true)?;
    SockRef::from(&socket).set_tcp_keepalive(&TcpKeepalive::new().with_time(PROBE_AFTER))?;
    // By this the network policy of another node knows the connection for the ingress's.
    SockRef::from(&socket).set_mark(INGRESS_MARK)?;
    Ok(TokioIo::new(timeout(CONNECT_TIMEOUT, socket.connect(endpoint)).await??))
}

/// [`dial`] for a pool, whose URIs hold an address and a port.
#[derive(Clone)]
pub struct Dialer;

impl tower::Service<Uri> for Dialer {
    type Response = TokioIo<TcpStream>;
    type Error = io::Error;
    type Future = BoxFuture<'static, io::Result<Self::Response>>;

    fn poll_ready(&mut self, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        let endpoint = uri.authority().and_then(|authority| authority.as_str().parse().ok());
        Box::pin(async move { dial(endpoint.ok_or(io::ErrorKind::InvalidInput)?).await })
    }
}
