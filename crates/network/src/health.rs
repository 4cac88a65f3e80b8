//! The `healthCheckNodePort` of each Service, at which a load balancer asks whether this node has pods for it.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use coracle_api::{Kind, core};
use coracle_client::{Backoff, Cache, Recorder, reference};
use http::{Response, StatusCode, header};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use serde_json::json;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use crate::catalog::{Catalog, Service};
use crate::family::Family;

const RETRY: Backoff = Backoff { first: Duration::from_millis(100), longest: Duration::from_secs(30) };
const MOST_CONNECTIONS: usize = 64;
const LONGEST_CONNECTION: Duration = Duration::from_secs(5);
const BACKLOG: u32 = 128;

#[derive(Clone)]
pub struct HealthChecks {
    pub families: Vec<Family>,
    pub catalog: Arc<Mutex<Catalog>>,
    pub services: Cache<Arc<Service>>,
    pub recorder: Recorder,
}

impl HealthChecks {
    /// The catalog must be fed by an earlier handler of the same cache.
    pub async fn run(self) -> Infallible {
        let changed = Arc::new(Notify::new());
        let notify = changed.clone();
        self.services.on_change(move |old, new| {
            if old.and_then(|it| it.summary.health_check_port) != new.and_then(|it| it.summary.health_check_port) {
                notify.notify_one();
            }
        });
        let mut servers = BTreeMap::new();
        loop {
            changed.notified().await;
            let ports = self.catalog.lock().health_check_ports();
            servers.retain(|(port, _), _| ports.contains(port));
            for (port, &family) in ports.into_iter().flat_map(|port| self.families.iter().map(move |it| (port, it))) {
                let start = || AbortOnDropHandle::new(tokio::spawn(self.clone().serve(family, port)));
                servers.entry((port, family)).or_insert_with(start);
            }
        }
    }

    async fn serve(self, family: Family, port: u16) {
        for failures in 0.. {
            let Err(error) = self.accept_all(SocketAddr::new(family.unspecified(), port)).await;
            let key = self.catalog.lock().service_checked_at(port).map(|service| service.key.clone());
            if let Some(service) = key.and_then(|key| self.services.get(&key)).filter(|_| failures == 0) {
                let message = format!("Cannot answer health checks on port {port}: {error}");
                let subject = reference(core::Service::RESOURCE, &service.object);
                self.recorder.warning(subject, "FailedToStartServiceHealthcheck", message);
            }
            tokio::time::sleep(RETRY.delay(failures)).await;
        }
    }

    async fn accept_all(&self, address: SocketAddr) -> io::Result<Infallible> {
        let (listener, mut connections) = (listen(address)?, JoinSet::new());
        loop {
            tokio::select! {
                Some(_) = connections.join_next() => {}
                accepted = listener.accept(), if connections.len() < MOST_CONNECTIONS => {
                    connections.spawn(converse(accepted?.0, self.catalog.clone(), address.port()));
                }
            }
        }
    }
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
    if address.is_ipv6() {
        rustix::net::sockopt::set_ipv6_v6only(&socket, true)?;
    }
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

async fn converse(stream: TcpStream, catalog: Arc<Mutex<Catalog>>, port: u16) {
    let answer = service_fn(|_| std::future::ready(report(&catalog.lock(), port)));
    let connection = http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), answer);
    drop(tokio::time::timeout(LONGEST_CONNECTION, connection).await);
}

/// In the form of kube-proxy's answer.
fn report(catalog: &Catalog, port: u16) -> http::Result<Response<String>> {
    let service = catalog.service_checked_at(port);
    let count = service.map_or(0, |service| catalog.count_local_endpoints(service));
    let name = service.map(|service| json!({"namespace": service.key.namespace(), "name": service.key.name()}));
    Response::builder()
        .status(if count > 0 { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE })
        .header(header::CONTENT_TYPE, "application/json")
        .header("X-Load-Balancing-Endpoint-Weight", count)
        .body(format!("{:#}\n", json!({"service": name, "localEndpoints": count, "serviceProxyHealthy": true})))
}
