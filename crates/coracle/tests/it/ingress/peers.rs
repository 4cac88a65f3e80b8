//! The servers behind the ingress and the clients before it.

use std::{convert::Infallible, sync::Arc};

use bytes::Bytes;
use coracle_pki::{Authority, tls};
use coracle_testkit::Machine;
use http::{HeaderMap, Request, Response, header};
use http_body_util::{BodyExt, Full};
use hyper::{body::Incoming, client, server, service::service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo};
use serde_json::{Value, json};
use tokio::{
    io::{self, AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
};
use tokio_rustls::{TlsAcceptor, TlsConnector};

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin> Stream for S {}

/// Starts a server that describes each request, and echoes after an upgrade. Returns its port.
pub async fn backend(name: &'static str, app_protocol: &'static str) -> u16 {
    let listener = TcpListener::bind((Machine::ADDRESS, 0)).await.expect("a free port");
    let port = listener.local_addr().expect("an address").port();
    let authority = Authority::generate().expect("an authority");
    let credential = authority.issue_server(name, &[name], &[]).expect("a certificate");
    let tls = tls::server_config(&credential, authority.certificate_pem(), tls::ClientCertificate::Optional);
    let tls = TlsAcceptor::from(Arc::new(tls.expect("usable settings")));
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let stream: Box<dyn Stream> = match app_protocol {
                "https" => Box::new(tls.accept(stream).await.expect("a handshake")),
                _ => Box::new(stream),
            };
            let (stream, service) = (TokioIo::new(stream), service_fn(move |request| describe(name, request)));
            if app_protocol == "kubernetes.io/h2c" {
                tokio::spawn(server::conn::http2::Builder::new(TokioExecutor::new()).serve_connection(stream, service));
            } else {
                tokio::spawn(server::conn::http1::Builder::new().serve_connection(stream, service).with_upgrades());
            }
        }
    });
    port
}

async fn describe(
    name: &str,
    mut request: Request<Incoming>,
) -> Result<Response<impl BodyExt<Data = Bytes, Error = Infallible> + use<>>, Infallible> {
    let mut response = Response::builder();
    if let Some(protocol) = request.headers().get(header::UPGRADE).cloned() {
        response = response.status(101).header(header::CONNECTION, "upgrade").header(header::UPGRADE, protocol);
        let upgrade = hyper::upgrade::on(&mut request);
        tokio::spawn(async move {
            let (mut from, mut to) = io::split(TokioIo::new(upgrade.await.ok()?));
            io::copy(&mut from, &mut to).await.ok()
        });
    }
    let (head, body) = request.into_parts();
    let mut seen = json!({"backend": name, "uri": head.uri.to_string(), "version": format!("{:?}", head.version)});
    seen["bytes"] = body.collect().await.map_or(0, |body| body.to_bytes().len()).into();
    head.headers.iter().for_each(|(name, value)| seen[name.as_str()] = value.to_str().ok().into());
    let trailers = HeaderMap::from_iter([(header::HeaderName::from_static("grpc-status"), 0.into())]);
    let body = Full::from(seen.to_string()).with_trailers(std::future::ready(Some(Ok(trailers))));
    Ok(response.body(body).expect("a response"))
}

pub async fn plain() -> io::Result<Box<dyn Stream>> {
    Ok(Box::new(TcpStream::connect((Machine::ADDRESS, 80)).await?))
}

/// Fails unless the ingress has a certificate for `host` from `authority`, and agrees to HTTP/2.
pub async fn secure(host: &'static str, authority: &Authority) -> io::Result<Box<dyn Stream>> {
    let mut config = tls::client_config(authority.certificate_pem(), None).expect("usable settings");
    config.alpn_protocols = vec![b"h2".into()];
    let stream = TcpStream::connect((Machine::ADDRESS, 443)).await?;
    Ok(Box::new(TlsConnector::from(Arc::new(config)).connect(host.try_into().expect("a name"), stream).await?))
}

pub async fn over_http1(request: Request<Full<Bytes>>) -> Option<Response<Incoming>> {
    let (mut sender, connection) = client::conn::http1::handshake(TokioIo::new(plain().await.ok()?)).await.ok()?;
    tokio::spawn(connection.with_upgrades());
    sender.send_request(request).await.ok()
}

pub async fn over_http2(stream: Box<dyn Stream>, request: Request<Full<Bytes>>) -> Option<Response<Incoming>> {
    let (mut sender, connection) =
        client::conn::http2::handshake(TokioExecutor::new(), TokioIo::new(stream)).await.ok()?;
    tokio::spawn(connection);
    sender.send_request(request).await.ok()
}

/// What the backend saw, with the trailer that came back. If no backend answered, only the status.
pub async fn outcome(response: Option<Response<Incoming>>) -> Value {
    let Some((head, body)) = response.map(Response::into_parts) else { return Value::Null };
    let body = body.collect().await.expect("a whole body");
    let has_trailer = body.trailers().is_some_and(|trailers| trailers.contains_key("grpc-status"));
    let mut seen = serde_json::from_slice(&body.to_bytes()).unwrap_or_else(|_| json!({}));
    (seen["status"], seen["trailer"]) = (head.status.as_u16().into(), has_trailer.into());
    seen
}

pub async fn get(host: &str, path: &str) -> Value {
    outcome(over_http1(Request::get(path).header("host", host).body(Full::default()).expect("a request")).await).await
}
