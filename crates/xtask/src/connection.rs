//! A client that keeps nothing of what it reads, so that it costs the machine as little as it can.

use std::{net::SocketAddr, sync::Arc};

use anyhow::{Result, ensure};
use bytes::Bytes;
use http::{Request, StatusCode, header, request::Builder};
use http_body_util::{BodyExt, Full};
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use serde_json::Value;
use tokio::net::TcpStream;
use tokio_rustls::{TlsConnector, rustls::ClientConfig};

pub struct User {
    pub address: SocketAddr,
    pub tls: ClientConfig,
}

pub enum Connection {
    Http1(http1::SendRequest<Full<Bytes>>),
    Http2(http2::SendRequest<Full<Bytes>>),
}

impl User {
    pub async fn connect(&self, is_http2: bool) -> Result<Connection> {
        let mut tls = self.tls.clone();
        tls.alpn_protocols = vec![if is_http2 { "h2" } else { "http/1.1" }.into()];
        let socket = TcpStream::connect(self.address).await?;
        socket.set_nodelay(true)?;
        let stream = TokioIo::new(TlsConnector::from(Arc::new(tls)).connect(self.address.ip().into(), socket).await?);
        Ok(if is_http2 {
            let (sender, connection) = http2::handshake(TokioExecutor::new(), stream).await?;
            tokio::spawn(connection);
            Connection::Http2(sender)
        } else {
            let (sender, connection) = http1::handshake(stream).await?;
            tokio::spawn(connection);
            Connection::Http1(sender)
        })
    }
}

impl Connection {
    /// Another handle to the same connection, if it can carry several requests at once.
    pub fn share(&self) -> Option<Self> {
        if let Self::Http2(sender) = self { Some(Self::Http2(sender.clone())) } else { None }
    }

    /// The status, and the length of the body.
    pub async fn get(&mut self, path: &str, accept: &str) -> Result<(StatusCode, usize)> {
        self.send(Request::get(url(path)).header(header::ACCEPT, accept), Bytes::new()).await
    }

    pub async fn create(&mut self, path: &str, object: &Value) -> Result<()> {
        let (status, _) = self.send(Request::post(url(path)), object.to_string().into()).await?;
        ensure!(status.is_success(), "POST {path} gave {status}");
        Ok(())
    }

    pub async fn update(&mut self, path: &str, object: &Value) -> Result<()> {
        let (status, _) = self.send(Request::put(url(path)), object.to_string().into()).await?;
        ensure!(status.is_success(), "PUT {path} gave {status}");
        Ok(())
    }

    async fn send(&mut self, head: Builder, body: Bytes) -> Result<(StatusCode, usize)> {
        let request = head.body(Full::new(body))?;
        let mut response = match self {
            Self::Http1(sender) => {
                sender.ready().await?;
                sender.send_request(request).await?
            }
            Self::Http2(sender) => sender.send_request(request).await?,
        };
        let mut length = 0;
        while let Some(frame) = response.frame().await {
            length += frame?.data_ref().map_or(0, Bytes::len);
        }
        Ok((response.status(), length))
    }
}

fn url(path: &str) -> String {
    format!("https://localhost{path}")
}
