//! Responses and their bodies.

use std::{convert::Infallible, io::Write, iter, mem};

use bytes::Bytes;
use flate2::{Compression, write::GzEncoder};
use futures_util::{Stream, StreamExt, stream};
use http::{HeaderValue, StatusCode, header};
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::body::Frame;

pub type Body = UnsyncBoxBody<Bytes, hyper::Error>;
pub type Response = http::Response<Body>;

/// A body in pieces, each made only when the client is ready for it.
pub type Chunks = Box<dyn Iterator<Item = Vec<u8>> + Send>;

/// The size of those pieces. Only a body of more than one is worth compressing.
pub const CHUNK_BYTES: usize = 128 << 10;
/// A piece ends with the object that fills it, and mostly fits in this.
pub const CHUNK_ROOM: usize = CHUNK_BYTES + CHUNK_BYTES / 8;
pub const PLAIN_TEXT: &str = "text/plain; charset=utf-8";

fn new(
    media_type: &'static str,
    body: impl hyper::body::Body<Data = Bytes, Error = Infallible> + Send + 'static,
) -> Response {
    let mut response = Response::new(body.map_err(|never| match never {}).boxed_unsync());
    // Audit, flow control and the connection each add headers later.
    response.headers_mut().reserve(8);
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(media_type));
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-cache, private"));
    response
}

pub fn whole(media_type: &'static str, body: impl Into<Bytes>) -> Response {
    new(media_type, Full::new(body.into()))
}

pub fn streamed(media_type: &'static str, pieces: impl Stream<Item = Vec<u8>> + Send + 'static) -> Response {
    new(media_type, StreamBody::new(pieces.map(|piece| Ok(Frame::data(piece.into())))))
}

pub fn chunked(media_type: &'static str, mut chunks: Chunks, may_gzip: bool) -> Response {
    let first = chunks.next().unwrap_or_default();
    if first.len() < CHUNK_BYTES {
        return whole(media_type, first);
    }
    let chunks = iter::once(first).chain(chunks);
    if may_gzip {
        marked_gzip(streamed(media_type, stream::iter(gzip(chunks))))
    } else {
        streamed(media_type, stream::iter(chunks))
    }
}

pub fn marked_gzip(mut response: Response) -> Response {
    response.headers_mut().insert(header::CONTENT_ENCODING, HeaderValue::from_static("gzip"));
    response.headers_mut().append(header::VARY, HeaderValue::from_static("Accept-Encoding"));
    response
}

pub fn with_status(code: u16, mut response: Response) -> Response {
    *response.status_mut() = StatusCode::from_u16(code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    response
}

pub fn gzip(mut chunks: impl Iterator<Item = Vec<u8>>) -> impl Iterator<Item = Vec<u8>> {
    const IN_MEMORY: &str = "writing to memory cannot fail";
    let mut encoder = Some(GzEncoder::new(Vec::new(), Compression::fast()));
    iter::from_fn(move || match (chunks.next(), encoder.as_mut()?) {
        (Some(chunk), encoder) => {
            encoder.write_all(&chunk).expect(IN_MEMORY);
            Some(mem::take(encoder.get_mut()))
        }
        (None, _) => Some(encoder.take()?.finish().expect(IN_MEMORY)),
    })
}

/// Adds each warning as a header, which kubectl prints.
pub fn add_warnings(response: &mut Response, warnings: &[String]) {
    for warning in warnings {
        let text = warning.replace(char::is_control, " ").replace('\\', r"\\").replace('"', "\\\"");
        if let Ok(value) = HeaderValue::try_from(format!("299 - \"{text}\"")) {
            response.headers_mut().append(header::WARNING, value);
        }
    }
}
