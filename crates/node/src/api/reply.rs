use std::io;

use bytes::Bytes;
use futures_util::{Stream, TryStreamExt};
use http::header::{CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderValue, Response, StatusCode};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::Frame;

const TEXT: &str = "text/plain; charset=utf-8";

type Body = UnsyncBoxBody<Bytes, io::Error>;
pub type Reply = Response<Body>;

/// A refusal. The API server passes its text on to the user.
#[derive(Debug, PartialEq)]
pub struct Failure {
    status: StatusCode,
    message: String,
}

impl Failure {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into() }
    }

    pub fn bad_request(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(StatusCode::NOT_FOUND, message)
    }

    pub fn internal(message: impl Into<String>) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, message)
    }
}

impl From<Failure> for Reply {
    fn from(failure: Failure) -> Self {
        let mut reply = text(failure.message);
        *reply.status_mut() = failure.status;
        reply
    }
}

pub fn text(text: impl Into<Bytes>) -> Reply {
    typed(TEXT, whole(text))
}

pub fn json(json: Vec<u8>) -> Reply {
    typed("application/json", whole(json))
}

pub fn streamed_text(chunks: impl Stream<Item = io::Result<Bytes>> + Send + 'static) -> Reply {
    typed(TEXT, StreamBody::new(chunks.map_ok(Frame::data)).boxed_unsync())
}

pub fn whole(bytes: impl Into<Bytes>) -> Body {
    Full::new(bytes.into()).map_err(|never| match never {}).boxed_unsync()
}

pub fn typed(media_type: &'static str, body: Body) -> Reply {
    let mut reply = Response::new(body);
    reply.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
    reply.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    reply
}
