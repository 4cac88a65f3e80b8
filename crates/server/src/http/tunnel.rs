//! Passes a request on to a node, and its answer or its upgraded connection back.

use std::{error::Error, time::Duration};

use bytes::Bytes;
use coracle_api::ApiError;
use http::{HeaderName, Method, StatusCode, header, request::Parts};
use http_body_util::{BodyExt, Empty, Limited};
use hyper::{body::Incoming, client::conn::http1, upgrade::OnUpgrade};
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use tokio::{
    io::{self, AsyncRead, AsyncWrite, AsyncWriteExt},
    net::TcpStream,
    task::JoinSet,
    time::timeout,
};

use super::{Gateway, response::Response};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REFUSAL_BYTES: usize = 16 << 10;

type AnyError = Box<dyn Error + Send + Sync>;

/// Where a node's API listens.
pub struct NodeAddress {
    pub host: String,
    pub port: u16,
}

impl Gateway {
    pub(super) async fn tunnel(
        &self,
        request: &Parts,
        node: &NodeAddress,
        path_and_query: &str,
    ) -> Result<Response, ApiError> {
        let unreachable =
            |cause| ApiError::unavailable(format!("error dialing backend {}:{}: {cause}", node.host, node.port));
        let mut answer = self.send(request, node, path_and_query).await.map_err(unreachable)?;
        match (answer.status(), request.extensions.get::<OnUpgrade>()) {
            (StatusCode::SWITCHING_PROTOCOLS, Some(client)) => {
                tokio::spawn(splice(client.clone(), hyper::upgrade::on(&mut answer)));
            }
            (status, _) if status.is_success() => _ = answer.headers_mut().remove(header::TRANSFER_ENCODING),
            _ => return Err(refusal(answer).await),
        }
        Ok(answer.map(BodyExt::boxed_unsync))
    }

    async fn send(
        &self,
        original: &Parts,
        node: &NodeAddress,
        path_and_query: &str,
    ) -> Result<http::Response<Incoming>, AnyError> {
        let connect = async {
            let stream = TcpStream::connect((&*node.host, node.port)).await?;
            stream.set_nodelay(true)?;
            Ok::<_, AnyError>(self.node_tls.connect(ServerName::try_from(node.host.clone())?, stream).await?)
        };
        let (mut sender, connection) =
            http1::handshake(TokioIo::new(timeout(CONNECT_TIMEOUT, connect).await??)).await?;
        tokio::spawn(connection.with_upgrades());

        let method = if original.method == Method::POST { Method::POST } else { Method::GET };
        let mut request = http::Request::builder().method(method).uri(path_and_query).header(header::HOST, &node.host);
        for (name, value) in original.headers.iter().filter(|(name, _)| negotiates_stream(name)) {
            request = request.header(name, value);
        }
        Ok(sender.send_request(request.body(Empty::<Bytes>::new())?).await?)
    }
}

/// Only these go on to the node, so the client's credentials never do.
fn negotiates_stream(name: &HeaderName) -> bool {
    matches!(name.as_str(), "connection" | "upgrade" | "x-stream-protocol-version")
        || name.as_str().starts_with("sec-websocket-")
}

/// Each direction has a task of its own, or a client that floods its input would starve its output.
async fn splice(client: OnUpgrade, node: OnUpgrade) -> Result<(), AnyError> {
    let (from_client, to_client) = io::split(TokioIo::new(client.await?));
    let (from_node, to_node) = io::split(TokioIo::new(node.await?));
    let mut directions = JoinSet::new();
    directions.spawn(pour(from_client, to_node));
    directions.spawn(pour(from_node, to_client));
    directions.join_all().await;
    Ok(())
}

/// However the source ends, the other side is told, and then ends the opposite direction itself.
async fn pour(mut from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin) {
    _ = io::copy(&mut from, &mut to).await;
    _ = to.shutdown().await;
}

/// A node refuses in plain text, and clients expect a Status.
async fn refusal(answer: http::Response<Incoming>) -> ApiError {
    let status = answer.status();
    let text = Limited::new(answer.into_body(), MAX_REFUSAL_BYTES)
        .collect()
        .await
        .map(|body| body.to_bytes())
        .unwrap_or_default();
    let reason = status.canonical_reason().unwrap_or_default().replace(' ', "");
    ApiError::new(status.as_u16(), &reason, String::from_utf8_lossy(&text).trim())
}
