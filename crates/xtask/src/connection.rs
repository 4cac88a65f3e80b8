//! A client that keeps nothing of what it reads unless asked to, so that it costs the machine as little as it can.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use coracle_pki::Kubeconfig;
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode, Uri, header, request::Builder};
use http_body_util::{BodyExt, Full};
use hyper::{
    body::Incoming,
    client::conn::{http1, http2},
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use serde_json::Value;
use tokio::{net::TcpStream, runtime};
use tokio_rustls::{TlsConnector, rustls::ClientConfig};

pub const JSON: &str = "application/json";

pub fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    runtime::Builder::new_current_thread().enable_all().build()?.block_on(work)
}

pub struct User {
    server: Uri,
    tls: ClientConfig,
    token: Option<String>,
}

pub struct Connection {
    sender: Sender,
    /// What goes before each path, and the headers of every request.
    prefix: String,
    headers: HeaderMap,
}

enum Sender {
    Http1(http1::SendRequest<Full<Bytes>>),
    Http2(http2::SendRequest<Full<Bytes>>),
}

impl User {
    pub fn of(kubeconfig: &Kubeconfig) -> Result<Self> {
        let server = kubeconfig.server.parse().with_context(|| format!("{:?} is no URL", kubeconfig.server))?;
        Ok(Self { server, tls: kubeconfig.client_config()?, token: kubeconfig.token.clone() })
    }

    pub async fn connect(&self, is_http2: bool) -> Result<Connection> {
        let authority = self.server.authority().context("the server's URL has no host")?;
        let host = authority.host().trim_matches(['[', ']']).to_owned();
        let socket = TcpStream::connect((host.as_str(), authority.port_u16().unwrap_or(443))).await;
        let socket = socket.with_context(|| format!("cannot connect to {authority}"))?;
        socket.set_nodelay(true)?;
        let mut tls = self.tls.clone();
        tls.alpn_protocols = vec![if is_http2 { "h2" } else { "http/1.1" }.into()];
        let stream = TokioIo::new(TlsConnector::from(Arc::new(tls)).connect(host.try_into()?, socket).await?);

        let (mut prefix, mut headers) = (self.server.path().trim_end_matches('/').to_owned(), HeaderMap::new());
        headers.insert(header::USER_AGENT, HeaderValue::from_static("xtask"));
        if let Some(token) = &self.token {
            headers.insert(header::AUTHORIZATION, format!("Bearer {token}").parse()?);
        }
        let sender = if is_http2 {
            prefix.insert_str(0, &format!("https://{authority}"));
            let (sender, connection) = http2::handshake(TokioExecutor::new(), stream).await?;
            tokio::spawn(connection);
            Sender::Http2(sender)
        } else {
            headers.insert(header::HOST, authority.as_str().parse()?);
            let (sender, connection) = http1::handshake(stream).await?;
            tokio::spawn(connection);
            Sender::Http1(sender)
        };
        Ok(Connection { sender, prefix, headers })
    }
}

impl Connection {
    /// Another handle to the same connection, if it can carry several requests at once.
    pub fn share(&self) -> Option<Self> {
        let Sender::Http2(sender) = &self.sender else { return None };
        Some(Self { sender: Sender::Http2(sender.clone()), prefix: self.prefix.clone(), headers: self.headers.clone() })
    }

    /// The status, and the length of the body.
    pub async fn get(&mut self, path: &str, accept: &str) -> Result<(StatusCode, usize)> {
        let response = self.send(self.head(Method::GET, path).header(header::ACCEPT, accept), Bytes::new()).await?;
        Ok((response.status(), discard(response.into_body()).await?))
    }

    pub async fn read(&mut self, path: &str) -> Result<Value> {
        let body = self.open(Method::GET, path, JSON, Bytes::new()).await?;
        Ok(serde_json::from_slice(&body.collect().await?.to_bytes())?)
    }

    pub async fn create(&mut self, path: &str, object: &Value) -> Result<()> {
        self.call(Method::POST, path, JSON, object.to_string()).await
    }

    pub async fn update(&mut self, path: &str, object: &Value) -> Result<()> {
        self.call(Method::PUT, path, JSON, object.to_string()).await
    }

    /// A request that must succeed, and whose answer is of no interest.
    pub async fn call(&mut self, method: Method, path: &str, media_type: &str, body: impl Into<Bytes>) -> Result<()> {
        discard(self.open(method, path, media_type, body.into()).await?).await.map(drop)
    }

    /// The body of the answer to a request that must succeed.
    pub async fn open(&mut self, method: Method, path: &str, media_type: &str, body: Bytes) -> Result<Incoming> {
        let response =
            self.send(self.head(method.clone(), path).header(header::CONTENT_TYPE, media_type), body).await?;
        let status = response.status();
        if !status.is_success() {
            let answer: Value = serde_json::from_slice(&response.collect().await?.to_bytes()).unwrap_or_default();
            bail!("{method} {path} gave {status}: {}", answer["message"].as_str().unwrap_or("no cause is given"));
        }
        Ok(response.into_body())
    }

    fn head(&self, method: Method, path: &str) -> Builder {
        let head = Request::builder().method(method).uri([&self.prefix, path].concat());
        self.headers.iter().fold(head, |head, (name, value)| head.header(name, value))
    }

    async fn send(&mut self, head: Builder, body: Bytes) -> Result<Response<Incoming>> {
        let request = head.body(Full::new(body))?;
        Ok(match &mut self.sender {
            Sender::Http1(sender) => {
                sender.ready().await?;
                sender.send_request(request).await?
            }
            Sender::Http2(sender) => sender.send_request(request).await?,
        })
    }
}

/// Returns its length.
async fn discard(mut body: Incoming) -> Result<usize> {
    let mut length = 0;
    while let Some(frame) = body.frame().await {
        length += frame?.data_ref().map_or(0, Bytes::len);
    }
    Ok(length)
}
