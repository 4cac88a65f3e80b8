//! Watches and logs for clients that ask for them over a WebSocket, as browsers do.

use std::io;

use coracle_api::json;
use coracle_streams::{Feed, proxying::listed, serve_feed};
use futures_util::TryStreamExt;
use http::{StatusCode, header};
use http_body_util::BodyExt;

use super::{
    accept::header_text,
    oversight::Head,
    pod_streams,
    response::{self, PLAIN_TEXT, Response},
};

/// Sends the body of `response` as messages if it is such an answer to such a client.
pub fn if_asked(Head { parts, path, attributes, .. }: &Head, response: Response) -> Response {
    let is_asked = listed(&parts.headers, header::UPGRADE).any(|it| it.eq_ignore_ascii_case("websocket"));
    if !is_asked || response.status() != StatusCode::OK {
        return response;
    }
    let feed = match attributes.verb {
        "watch" if header_text(response.headers(), header::CONTENT_TYPE).starts_with(json::MEDIA_TYPE) => Feed::Lines,
        "watch" => Feed::Prefixed,
        _ if attributes.subresource == "log" && path.is_some_and(|it| pod_streams::handles(&it.target)) => Feed::Output,
        _ => return response,
    };
    let (mut head, body) = response.into_parts();
    let (handshake, text) = serve_feed(parts, feed, body.into_data_stream().map_err(io::Error::other)).into_parts();
    let (plain, text) = response::whole(PLAIN_TEXT, text).into_parts();
    // Warnings and the audit id stay.
    head.status = handshake.status;
    head.headers.remove(header::CONTENT_LENGTH);
    head.headers.extend(plain.headers);
    head.headers.extend(handshake.headers);
    Response::from_parts(head, text)
}
