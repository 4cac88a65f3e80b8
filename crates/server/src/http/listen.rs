//! Accepts connections and speaks TLS, HTTP/1.1 and HTTP/2 on them.

use std::{convert::Infallible, error::Error, pin::pin, sync::Arc, time::Duration};

use coracle_streams::shares::Counted;
use futures_util::future::BoxFuture;
use hyper::{
    server::conn::{http1, http2},
    service::service_fn,
};
use hyper_util::rt::{TokioIo, TokioTimer};
use rustix::net::sockopt;
use tokio::{
    net::{TcpListener, TcpStream},
    time::{sleep, timeout},
};
use tokio_rustls::TlsAcceptor;

use super::{
    Gateway,
    head_timer::HeadTimer,
    response::CHUNK_ROOM,
    stall::{self, Streams},
    wakes,
};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a connection may go without a request. One of HTTP/2 that has some is pinged after this much silence.
const IDLE_TIMEOUT: Duration = Duration::from_secs(90);
const MAX_STREAMS: u32 = 1000;
const MAX_HEADER_BYTES: usize = 1 << 20;
/// Accepting fails while the process is out of descriptors, and trying again at once would spin.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

impl Gateway {
    /// Boxed, because a future is compiled in the crate that polls it, and the program's own is optimized for size.
    pub fn serve(self: Arc<Self>, listener: TcpListener, tls: TlsAcceptor) -> BoxFuture<'static, Infallible> {
        Box::pin(self.accept(listener, tls))
    }

    async fn accept(self: Arc<Self>, listener: TcpListener, tls: TlsAcceptor) -> Infallible {
        // Connections inherit these. A stream may be silent for days, and only they end one whose client has vanished.
        let probing = sockopt::set_socket_keepalive(&listener, true);
        if let Err(cause) = probing.and(sockopt::set_tcp_keepidle(&listener, IDLE_TIMEOUT)) {
            tracing::warn!("cannot have connections probed: {cause}");
        }
        loop {
            match listener.accept().await {
                Ok((stream, peer)) => {
                    let Ok(share) = self.occupancy.connections.take(&peer.ip().to_canonical().to_string()) else {
                        continue;
                    };
                    let (gateway, stream, tls) = (self.clone(), share.of(stream), tls.clone());
                    tokio::spawn(async move {
                        if let Err(cause) = gateway.connection(stream, tls).await {
                            tracing::debug!(%peer, "connection ended: {cause}");
                        }
                    });
                }
                Err(cause) => {
                    tracing::warn!("cannot accept a connection: {cause}");
                    sleep(ACCEPT_PAUSE).await;
                }
            }
        }
    }

    async fn connection(
        self: Arc<Self>,
        stream: Counted<TcpStream>,
        tls: TlsAcceptor,
    ) -> Result<(), Box<dyn Error + Send + Sync>> {
        stream.io.set_nodelay(true)?;
        // So that a piece of a list is sent in one call.
        let handshake = tls.accept_with(stream, |session| session.set_buffer_limit(Some(CHUNK_ROOM)));
        let stream = timeout(HANDSHAKE_TIMEOUT, handshake).await??;
        let (socket, session) = stream.get_ref();
        let peer =
            Arc::new(self.peer(socket.io.peer_addr()?, session.peer_certificates().and_then(<[_]>::first)).await?);
        let is_http2 = session.alpn_protocol() == Some(b"h2");

        let service = service_fn(move |request| {
            let (gateway, peer) = (self.clone(), peer.clone());
            // Boxed, so that an idle connection does not hold room for the largest request, and in place, not by a copy.
            let room = Box::new_uninit();
            Box::into_pin(Box::write(room, async move { Ok::<_, Infallible>(gateway.answer(&peer, request).await) }))
        });
        if is_http2 {
            let streams = Streams::default();
            let mut http2 = http2::Builder::new(streams.clone());
            http2.timer(TokioTimer::new()).keep_alive_interval(IDLE_TIMEOUT).max_concurrent_streams(MAX_STREAMS);
            http2.max_header_list_size(MAX_HEADER_BYTES as u32);
            let mut connection = pin!(http2.serve_connection(TokioIo::new(stream), service));
            tokio::select! {
                ended = &mut connection => return Ok(ended?),
                () = streams.idle(IDLE_TIMEOUT) => connection.as_mut().graceful_shutdown(),
            }
            // A request may have crossed the goodbye, but a client need not acknowledge it.
            tokio::select! {
                ended = connection => ended?,
                () = streams.idle(HANDSHAKE_TIMEOUT) => {}
            }
        } else {
            let mut http1 = http1::Builder::new();
            http1.timer(HeadTimer).header_read_timeout(IDLE_TIMEOUT).max_buf_size(MAX_HEADER_BYTES);
            let connection = http1.serve_connection(TokioIo::new(stream), service).with_upgrades();
            stall::guard(wakes::thrifty(connection)).await.transpose()?;
        }
        Ok(())
    }
}
