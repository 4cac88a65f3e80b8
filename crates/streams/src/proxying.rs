//! What every HTTP proxy does: it keeps a connection's headers to itself, and joins upgraded connections.

use http::{HeaderMap, HeaderName, header};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::io::{self, AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::task::JoinSet;

/// These concern one connection and not the request.
const HOP_BY_HOP: [&str; 7] =
    ["connection", "keep-alive", "proxy-connection", "te", "trailer", "transfer-encoding", "upgrade"];

/// The items of a header that holds a list.
pub fn listed(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &str> {
    headers
        .get_all(name)
        .into_iter()
        .filter_map(|value| value.to_str().ok())
        .flat_map(|list| list.split(','))
        .map(str::trim)
}

pub fn drop_hop_by_hop(headers: &mut HeaderMap) {
    let named = Vec::from_iter(listed(headers, header::CONNECTION).map(str::to_owned));
    named.iter().map(String::as_str).chain(HOP_BY_HOP).for_each(|name| _ = headers.remove(name));
}

/// Each direction has a task of its own, or a client that floods its input would starve its output.
pub async fn splice(client: OnUpgrade, server: OnUpgrade) -> hyper::Result<()> {
    let (from_client, to_client) = io::split(TokioIo::new(client.await?));
    let (from_server, to_server) = io::split(TokioIo::new(server.await?));
    let mut directions = JoinSet::new();
    directions.spawn(pour(from_client, to_server));
    directions.spawn(pour(from_server, to_client));
    directions.join_all().await;
    Ok(())
}

/// However the source ends, the other side is told, and then ends the opposite direction itself.
async fn pour(mut from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin) {
    _ = io::copy(&mut from, &mut to).await;
    _ = to.shutdown().await;
}
