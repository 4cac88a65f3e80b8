//! Small servers that stand for what users run beside a cluster, and a terse way to talk to the API.

use std::{
    convert::Infallible,
    net::{IpAddr, Ipv4Addr},
    sync::Arc,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use coracle_pki::{
    Authority,
    tls::{self, ClientCertificate},
};
use http::{Request, Response, request::Parts};
use http_body_util::{BodyExt, Full, combinators::BoxBody};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpListener,
    task::{JoinHandle, JoinSet},
};
use tokio_rustls::TlsAcceptor;

use crate::cluster::{Answer, Cluster, send};

pub type Reply = Response<BoxBody<Bytes, Infallible>>;

/// It stops, with all its connections, when it is dropped.
pub struct Server {
    pub port: u16,
    task: JoinHandle<()>,
}

/// TLS for loopback and for the Service `default/outside`, and the caBundle that goes with it. With `clients`, only
/// those with a certificate of that authority get in.
pub fn secure(clients: Option<&str>) -> (TlsAcceptor, String) {
    let authority = Authority::generate().expect("an authority");
    let own = authority.issue_server("outside", &["outside.default.svc"], &[Ipv4Addr::LOCALHOST.into()]);
    let need = if clients.is_some() { ClientCertificate::Required } else { ClientCertificate::Optional };
    let config = tls::server_config(&own.expect("a certificate"), clients.unwrap_or(authority.certificate_pem()), need);
    (Arc::new(config.expect("TLS settings")).into(), BASE64_STANDARD.encode(authority.certificate_pem()))
}

impl Server {
    pub async fn start<F: Future<Output = Reply> + Send + 'static>(
        address: impl Into<IpAddr>,
        tls: Option<TlsAcceptor>,
        handle: impl Fn(Parts, Bytes) -> F + Clone + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind((address.into(), 0)).await.expect("a free port");
        let port = listener.local_addr().expect("an address").port();
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                let (tls, handle) = (tls.clone(), handle.clone());
                connections.spawn(async move {
                    match tls {
                        Some(tls) => converse(tls.accept(stream).await.ok()?, handle).await,
                        None => converse(stream, handle).await,
                    }
                });
            }
        });
        Self { port, task }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn converse<F: Future<Output = Reply>>(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    handle: impl Fn(Parts, Bytes) -> F + Clone,
) -> Option<()> {
    let service = service_fn(move |request: Request<Incoming>| {
        let (handle, (head, body)) = (handle.clone(), request.into_parts());
        async move {
            let body = body.collect().await?.to_bytes();
            Ok::<_, hyper::Error>(handle(head, body).await)
        }
    });
    http1::Builder::new().serve_connection(TokioIo::new(stream), service).with_upgrades().await.ok()
}

pub fn reply(code: u16, headers: &[(&str, &str)], body: impl Into<Bytes>) -> Reply {
    let head = headers.iter().fold(Response::builder().status(code), |head, &(name, value)| head.header(name, value));
    head.body(Full::new(body.into()).boxed()).expect("a valid response")
}

pub fn json_reply(body: &Value) -> Reply {
    reply(200, &[("content-type", "application/json")], body.to_string())
}

/// Answers with what it was asked.
pub fn echo(head: &Parts, body: &[u8]) -> Reply {
    let mut headers = json!({});
    for name in head.headers.keys() {
        headers[name.as_str()] = head.headers.get_all(name).iter().flat_map(|value| value.to_str()).collect();
    }
    json_reply(&json!({"line": format!("{} {}", head.method, head.uri), "headers": headers, "length": body.len()}))
}

pub struct Api(pub kube::Client);

impl Api {
    pub async fn of(cluster: &Cluster) -> Self {
        Self(cluster.kube().await)
    }

    /// `line` is a method and a path, in which `~` stands for the namespace `default`. A patch is a merge patch.
    pub async fn ask(&self, line: &str, body: Value) -> Answer {
        self.ask_with(line, &[], body).await
    }

    pub async fn ask_with(&self, line: &str, headers: &[(&str, &str)], body: Value) -> Answer {
        let (method, path) = line.split_once(' ').expect("a method and a path");
        let media_type = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let head = Request::builder().method(method).uri(path.replace('~', "/api/v1/namespaces/default"));
        let head = headers
            .iter()
            .fold(head.header("content-type", media_type), |head, &(name, value)| head.header(name, value));
        let body = if body.is_null() { Vec::new() } else { body.to_string().into() };
        send(&self.0, head.body(body).expect("a valid request")).await
    }

    /// The body of a request that must succeed.
    pub async fn ok(&self, line: &str, body: Value) -> Value {
        let Answer { code, body, .. } = self.ask(line, body).await;
        assert!(code < 300, "{line}: {code} {body}");
        body
    }

    pub async fn get(&self, path: &str) -> Value {
        self.ok(&format!("GET {path}"), Value::Null).await
    }

    pub async fn refused(&self, line: &str, body: Value, code: u16, text: &str) {
        let answer = self.ask(line, body).await;
        let message = answer.body["message"].as_str().unwrap_or_default();
        assert!(answer.code == code && message.contains(text), "{line}: {} {}", answer.code, answer.body);
    }

    /// Makes the Service `default/outside`, whose port 443 is called `web`.
    pub async fn make_service(&self) {
        let spec = json!({"ports": [{"name": "web", "port": 443}]});
        self.ok("POST ~/services", json!({"metadata": {"name": "outside"}, "spec": spec})).await;
    }

    /// Gives that Service one more endpoint.
    pub async fn add_endpoint(&self, endpoint: Value, port: u16) {
        let metadata = json!({"generateName": "outside-", "labels": {"kubernetes.io/service-name": "outside"}});
        let ports = json!([{"name": "web", "port": port}]);
        let slice = json!({"metadata": metadata, "addressType": "IPv4", "endpoints": [endpoint], "ports": ports});
        self.ok("POST /apis/discovery.k8s.io/v1/namespaces/default/endpointslices", slice).await;
    }
}

pub fn named(name: &str) -> Value {
    json!({"metadata": {"name": name}})
}

pub fn pod(name: &str) -> Value {
    json!({"metadata": {"name": name}, "spec": {"containers": [{"name": "main", "image": "any"}]}})
}
