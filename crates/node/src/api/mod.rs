//! The node's HTTPS API, with the kubelet's paths: health, pods, usage, logs, exec, attach and port-forward.

mod access;
mod logs;
mod query;
mod reply;
mod sessions;
mod stats;
mod target;
#[cfg(test)]
mod tests;

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use coracle_api::core::{Pod, PodList};
use coracle_runtime::Runtime;
use coracle_streams::shares::{Counted, Shares, descriptors};
use http::request::Parts;
use http::{Method, StatusCode};
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use percent_encoding::percent_decode_str;
use rustls::ServerConfig;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

pub use self::access::Gate;
use self::query::Query;
use self::reply::{Failure, Reply};
use self::stats::Reports;
use self::target::Target;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// How many connections may be open whose handshake has not ended.
const MAX_HANDSHAKES: usize = 256;
/// The pause after a failed `accept`, which usually means that descriptors have run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// The pods of this node, each with the latest status that the node has worked out.
pub trait Pods: Send + Sync {
    fn get(&self, namespace: &str, name: &str) -> Option<Pod>;
    fn list(&self) -> Vec<Pod>;
}

/// Serves the calls that `gate` admits, until it is dropped.
pub async fn serve(
    listener: TcpListener,
    tls: &ServerConfig,
    gate: Gate,
    pods: Arc<dyn Pods>,
    runtime: Arc<dyn Runtime>,
    reports: Arc<dyn Reports>,
) {
    let mut tls = tls.clone();
    // HTTP/2 cannot upgrade.
    tls.alpn_protocols = vec![b"http/1.1".to_vec()];
    let api = Arc::new(Api {
        tls: Arc::new(tls).into(),
        gate,
        pods,
        runtime,
        reports,
        log_changes: logs::Changes::default(),
        sessions: Shares::new("commands and forwarded connections", descriptors() / 16),
    });
    // One address can have twice as many as there are streams in a server like this one.
    let places = Shares::new("connections to the node", descriptors() / 16);
    let handshakes = Arc::new(Semaphore::new(MAX_HANDSHAKES));
    let mut connections = JoinSet::new();
    loop {
        let turn = handshakes.clone().acquire_owned().await.expect("the semaphore is never closed");
        tokio::select! {
            accepted = listener.accept() => match accepted {
                Ok((socket, peer)) => if let Ok(share) = places.take(&peer.ip().to_canonical().to_string()) {
                    connections.spawn(api.clone().serve_connection(share.of(socket), turn));
                },
                Err(error) => {
                    tracing::warn!(%error, "the node API cannot accept a connection");
                    tokio::time::sleep(ACCEPT_PAUSE).await;
                }
            },
            Some(ended) = connections.join_next() => if let Ok(Err(error)) = ended {
                tracing::debug!(%error, "a connection to the node API failed");
            },
        }
    }
}

struct Api {
    tls: TlsAcceptor,
    gate: Gate,
    pods: Arc<dyn Pods>,
    runtime: Arc<dyn Runtime>,
    reports: Arc<dyn Reports>,
    log_changes: logs::Changes,
    /// By pod. One connection can forward many, and a command outlives its client.
    sessions: Shares,
}

impl Api {
    async fn serve_connection(
        self: Arc<Self>,
        socket: Counted<TcpStream>,
        turn: OwnedSemaphorePermit,
    ) -> io::Result<()> {
        socket.io.set_nodelay(true)?;
        // A session may be silent for days, so only the kernel can tell that its peer has died.
        rustix::net::sockopt::set_socket_keepalive(&socket.io, true)?;
        let socket = tokio::time::timeout(HANDSHAKE_TIMEOUT, self.tls.accept(socket)).await??;
        let certificate = socket.get_ref().1.peer_certificates().and_then(<[_]>::first).cloned();
        drop(turn);
        let service = service_fn(|request: http::Request<_>| async {
            Ok::<_, Infallible>(
                self.answer(certificate.as_deref(), request.into_parts().0).await.unwrap_or_else(Reply::from),
            )
        });
        let mut http = hyper::server::conn::http1::Builder::new();
        let connection = http.timer(TokioTimer::new()).serve_connection(TokioIo::new(socket), service);
        connection.with_upgrades().await.map_err(io::Error::other)
    }

    async fn answer(&self, certificate: Option<&[u8]>, mut request: Parts) -> Result<Reply, Failure> {
        let uri = request.uri.clone();
        let query = Query::parse(uri.query().unwrap_or_default());
        let decode = |segment| percent_decode_str(segment).decode_utf8_lossy();
        let segments: Vec<_> = uri.path().trim_matches('/').split('/').map(decode).collect();
        let segments: Vec<&str> = segments.iter().map(AsRef::as_ref).collect();
        self.gate.admit(certificate, &request, segments[0]).await?;
        let find = |namespace, name, uid: &[&str]| Target::find(&*self.pods, &self.runtime, namespace, name, uid);

        let may_post = matches!(segments[..], ["exec" | "attach" | "portForward", ..]);
        if !(request.method == Method::GET || request.method == Method::POST && may_post) {
            return Err(Failure::new(StatusCode::METHOD_NOT_ALLOWED, format!("{} is not allowed", request.method)));
        }
        match segments[..] {
            ["healthz"] => Ok(reply::text("ok")),
            ["pods"] => {
                let list = PodList { items: self.pods.list(), ..PodList::default() };
                Ok(reply::json(coracle_api::json::to_vec(&list)))
            }
            ["containerLogs", namespace, name, container] => {
                logs::serve(&find(namespace, name, &[])?, container, &query, &self.log_changes).await
            }
            ["exec", namespace, name, ref uid @ .., container] => {
                let share = self.sessions.take(&format!("the pod {namespace}/{name}"));
                let share = share.map_err(|refusal| Failure::new(StatusCode::TOO_MANY_REQUESTS, refusal))?;
                sessions::exec(&find(namespace, name, uid)?, container, &query, &mut request, share)
            }
            ["attach", namespace, name, ref uid @ .., container] => {
                sessions::attach(&find(namespace, name, uid)?, container, &query, &mut request)
            }
            ["portForward", namespace, name, ref uid @ ..] => {
                let (sessions, pod) = (self.sessions.clone(), format!("the pod {namespace}/{name}"));
                sessions::port_forward(&find(namespace, name, uid)?, &query, &mut request, move || sessions.take(&pod))
            }
            _ => {
                let report = self.reports.serve(&*self.pods, &segments, &query).await;
                report.ok_or_else(|| Failure::not_found(format!("the node has no path {:?}", uri.path())))
            }
        }
    }
}
