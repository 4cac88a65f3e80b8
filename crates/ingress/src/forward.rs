//! Answers one request.

use std::sync::Arc;

use bytes::Bytes;
use coracle_streams::proxying::{drop_hop_by_hop, splice};
use http::{HeaderValue, Method, Request, StatusCode, header};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::upgrade::OnUpgrade;
use parking_lot::RwLock;

use crate::backends::Backend;
use crate::headers::{self, Peer};
use crate::listen::Ticket;
use crate::routes::{Path, Routes};
use crate::upstream::Upstream;

type Response = http::Response<UnsyncBoxBody<Bytes, hyper::Error>>;
/// A status and its reason. Strangers read it, so it names nothing in the cluster.
type Refusal = (StatusCode, &'static str);
/// There is no backend where an Ingress names one that cannot be used.
type Table = Routes<Option<Arc<Backend>>>;

const MOST_ATTEMPTS: usize = 3;
const BAD_HOST: Refusal = (StatusCode::BAD_REQUEST, "the request must name one host");
const DOT_SEGMENTS: Refusal = (StatusCode::BAD_REQUEST, "the path must have no . or .. segments");
const NOT_A_PATH: Refusal = (StatusCode::METHOD_NOT_ALLOWED, "only requests for a path are served");
const NO_ROUTE: Refusal = (StatusCode::NOT_FOUND, "no Ingress has a rule for this host and path");
const NO_ENDPOINTS: Refusal = (StatusCode::SERVICE_UNAVAILABLE, "the backend has no ready endpoints");
const NO_ANSWER: Refusal = (StatusCode::BAD_GATEWAY, "the backend did not answer");

pub struct Forwarder {
    routes: RwLock<Table>,
    upstream: Upstream,
}

impl Forwarder {
    pub fn new() -> Self {
        Self { routes: RwLock::default(), upstream: Upstream::new() }
    }

    pub fn replace(&self, routes: Table) {
        *self.routes.write() = routes;
    }

    pub async fn answer(&self, request: Request<Incoming>, peer: Peer, ticket: Ticket) -> Response {
        self.forward(request, peer, ticket).await.unwrap_or_else(refuse)
    }

    async fn forward(&self, request: Request<Incoming>, peer: Peer, ticket: Ticket) -> Result<Response, Refusal> {
        let (mut head, body) = request.into_parts();
        if head.method == Method::CONNECT || !head.uri.path().starts_with('/') {
            return Err(NOT_A_PATH);
        }
        let authority = headers::authority(&head).ok_or(BAD_HOST)?;
        let backend = self.backend(authority.host(), head.uri.path())?;
        let endpoints = Some(backend.next_endpoints(MOST_ATTEMPTS)).filter(|it| !it.is_empty()).ok_or(NO_ENDPOINTS)?;
        headers::pass_on(&mut head.headers, &authority, peer).map_err(|_| BAD_HOST)?;
        let client = head.extensions.remove::<OnUpgrade>().filter(|_| head.headers.contains_key(header::UPGRADE));

        let mut answer = self.upstream.send(backend.protocol, &endpoints, &head, body).await.ok_or(NO_ANSWER)?;
        if answer.status() == StatusCode::SWITCHING_PROTOCOLS {
            let tunnel = splice(client.ok_or(NO_ANSWER)?, hyper::upgrade::on(&mut answer));
            tokio::spawn(async move { drop((tunnel.await, ticket)) });
            return Ok(answer.map(BodyExt::boxed_unsync));
        }
        // Over HTTP/1, only the trailers that it announces are passed on.
        let announced = answer.headers().get(header::TRAILER).cloned();
        drop_hop_by_hop(answer.headers_mut());
        answer.headers_mut().extend(announced.map(|names| (header::TRAILER, names)));
        *answer.version_mut() = head.version;
        // The body holds the ticket by way of this function.
        let hold = move |error| {
            let _ = &ticket;
            error
        };
        Ok(answer.map(|body| body.map_err(hold).boxed_unsync()))
    }

    fn backend(&self, host: &str, path: &str) -> Result<Arc<Backend>, Refusal> {
        let (host, path) = (host.trim_end_matches('.').to_ascii_lowercase(), Path::parse(path));
        if path.has_dot_segments() {
            return Err(DOT_SEGMENTS);
        }
        self.routes.read().find(&host, &path).ok_or(NO_ROUTE)?.clone().ok_or(NO_ENDPOINTS)
    }
}

pub fn overloaded() -> Response {
    refuse((StatusCode::SERVICE_UNAVAILABLE, "too many requests are under way"))
}

fn refuse((status, reason): Refusal) -> Response {
    let body = Full::from(format!("{status}: {reason}\n"));
    let mut response = Response::new(body.map_err(|never| match never {}).boxed_unsync());
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
    response
}
