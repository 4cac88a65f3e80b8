//! Passes a request on to another server, and its answer or its upgraded connection back.

use std::{convert::Infallible, future::pending};

use bytes::Bytes;
use coracle_api::ApiError;
use coracle_streams::{
    proxying::{drop_hop_by_hop, listed, splice},
    shares::Share,
};
use futures_util::{StreamExt, stream};
use http::{HeaderName, HeaderValue, Request, StatusCode, header, request::Parts};
use http_body_util::{BodyExt, StreamBody};
use hyper::{
    body::{Body as _, Frame, Incoming},
    upgrade::OnUpgrade,
};
use tokio::sync::mpsc;

use super::{
    accept::header_text,
    oversight::{AUDIT_ID, Head},
    response::Response,
};
use crate::relay::{self, AnyError, Body};

/// How a browser shows a token when it opens a WebSocket.
const BEARER_PROTOCOL: &str = "base64url.bearer.authorization.k8s.io.";

/// The client's request at another path, without its body and without anything that says who the client is.
pub fn onward(original: &Parts, path_and_query: &str) -> Result<Request<()>, ApiError> {
    let request = Request::builder().method(&original.method).uri(path_and_query).body(());
    let mut request = request.map_err(ApiError::bad_request)?;
    let headers = request.headers_mut();
    headers.extend(
        original
            .headers
            .iter()
            .filter(|(name, _)| !stays_here(name))
            .map(|(name, value)| (name.clone(), value.clone())),
    );
    drop_hop_by_hop(headers);
    let protocols = listed(&original.headers, header::SEC_WEBSOCKET_PROTOCOL);
    let protocols = Vec::from_iter(protocols.filter(|it| !it.starts_with(BEARER_PROTOCOL))).join(", ");
    if !protocols.is_empty() {
        headers.insert(header::SEC_WEBSOCKET_PROTOCOL, protocols.try_into().map_err(ApiError::bad_request)?);
    }
    if let Some(protocol) = original.headers.get(header::UPGRADE) {
        headers.insert(header::CONNECTION, HeaderValue::from_static("Upgrade"));
        headers.insert(header::UPGRADE, protocol.clone());
    }
    Ok(request)
}

/// The same with the headers by which a proxy says where a request has come from.
pub fn forwarded(Head { parts, client, id, .. }: &Head, path_and_query: &str) -> Result<Request<()>, ApiError> {
    let (mut request, client) = (onward(parts, path_and_query)?, client.to_string());
    let hops =
        Vec::from_iter(listed(&parts.headers, HeaderName::from_static("x-forwarded-for")).chain([&*client])).join(", ");
    let host = parts.uri.authority().map_or_else(|| header_text(&parts.headers, header::HOST), |it| it.as_str());
    let origin = [
        ("x-forwarded-for", &*hops),
        ("x-forwarded-host", host),
        ("x-forwarded-proto", "https"),
        ("x-forwarded-uri", parts.uri.path()),
    ];
    for (name, value) in origin {
        request.headers_mut().insert(name, value.try_into().map_err(ApiError::bad_request)?);
    }
    request.headers_mut().insert(AUDIT_ID, (*id).clone());
    Ok(request)
}

fn stays_here(name: &HeaderName) -> bool {
    matches!(name.as_str(), "host" | "authorization" | "proxy-authorization" | "expect" | "sec-websocket-protocol")
        || ["impersonate-", "x-remote-"].iter().any(|prefix| name.as_str().starts_with(prefix))
}

/// Runs `send` with a body that follows the client's, piece by piece, until the other server answers.
pub async fn with_body<F: Future>(from: &mut Incoming, send: impl FnOnce(Body) -> F) -> F::Output {
    if from.is_end_stream() {
        return send(relay::whole(Bytes::new())).await;
    }
    let (sender, mut receiver) = mpsc::channel(1);
    // A body that is cut short must not look complete.
    let broken = || Some(Err(AnyError::from("the answer came before the end of the request")));
    let pieces = stream::poll_fn(move |context| receiver.poll_recv(context).map(|piece| piece.unwrap_or_else(broken)));
    tokio::select! {
        answer = send(StreamBody::new(pieces.fuse()).boxed_unsync()) => answer,
        never = feed(from, sender) => match never {},
    }
}

/// `None` is sent for the end.
async fn feed(from: &mut Incoming, to: mpsc::Sender<Option<Result<Frame<Bytes>, AnyError>>>) -> Infallible {
    loop {
        let piece = from.frame().await.map(|piece| piece.map_err(AnyError::from));
        let is_last = !matches!(piece, Some(Ok(_)));
        if to.send(piece).await.is_err() || is_last {
            return pending().await;
        }
    }
}

/// The other server's answer as the client gets it. One that upgrades is then due for [`join`].
pub fn back(original: &Parts, mut answer: http::Response<Incoming>) -> Response {
    if answer.status() != StatusCode::SWITCHING_PROTOCOLS {
        drop_hop_by_hop(answer.headers_mut());
    }
    *answer.version_mut() = original.version;
    answer.map(BodyExt::boxed_unsync)
}

/// Joins the client's connection to the other server's, and keeps `share` until both have ended.
pub fn join(original: &Parts, answer: &mut Response, share: Option<Share>) {
    if let Some(client) = original.extensions.get::<OnUpgrade>() {
        let spliced = splice(client.clone(), hyper::upgrade::on(answer));
        tokio::spawn(async move { drop((spliced.await, share)) });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_and_claims_of_identity_are_not_passed_on() {
        let sent = [
            ("authorization", "Bearer secret"),
            ("impersonate-user", "root"),
            ("x-remote-group", "system:masters"),
            ("sec-websocket-protocol", "base64url.bearer.authorization.k8s.io.c2VjcmV0, v5.channel.k8s.io"),
            ("connection", "upgrade, x-private"),
            ("x-private", "1"),
            ("upgrade", "websocket"),
            ("accept", "*/*"),
        ];
        let request = sent.into_iter().fold(Request::get("/"), |request, (name, value)| request.header(name, value));
        let passed = onward(&request.body(()).unwrap().into_parts().0, "/other").unwrap();
        let mut passed =
            Vec::from_iter(passed.headers().iter().map(|(name, value)| (name.as_str(), value.to_str().unwrap())));
        passed.sort_unstable();
        let protocol = ("sec-websocket-protocol", "v5.channel.k8s.io");
        assert_eq!(passed, [("accept", "*/*"), ("connection", "Upgrade"), protocol, ("upgrade", "websocket")]);
    }
}
