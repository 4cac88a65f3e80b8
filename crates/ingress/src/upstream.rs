//! Connections to backends, and trying another endpoint where that is safe.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use http::request::Parts;
use http::{Request, Response, Uri, Version, header};
use hyper::body::{Body, Frame, Incoming, SizeHint};
use hyper::client::conn::http2;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use parking_lot::Mutex;

use crate::AnyError;
use crate::backends::Protocol;
use crate::dial::{Dialer, dial};

const IDLE_TIMEOUT: Duration = Duration::from_secs(60);
const MOST_IDLE_PER_ENDPOINT: usize = 64;

pub struct Upstream {
    http1: Client<HttpsConnector<Dialer>, SharedBody>,
    /// Not the pool's, which would put the endpoint's address in the place of the request's host.
    http2: Mutex<HashMap<SocketAddr, http2::SendRequest<SharedBody>>>,
}

struct Failure {
    cause: AnyError,
    /// The backend may have seen the request.
    was_connected: bool,
}

impl Failure {
    fn early(cause: impl Into<AnyError>) -> Self {
        Self { cause: cause.into(), was_connected: false }
    }
}

impl Upstream {
    pub fn new() -> Self {
        // An Ingress has no field for the authority or the name to expect of a backend.
        let tls = coracle_pki::tls::unverified_client_config(None).expect("only a credential can be unusable");
        let https = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http().enable_http1();
        let http1 = Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(IDLE_TIMEOUT)
            .pool_max_idle_per_host(MOST_IDLE_PER_ENDPOINT)
            .build(https.wrap_connector(Dialer));
        Self { http1, http2: Mutex::default() }
    }

    /// The answer of the first endpoint that gives one. A request that one may have acted on goes to no other.
    pub async fn send(
        &self,
        protocol: Protocol,
        endpoints: &[SocketAddr],
        head: &Parts,
        body: Incoming,
    ) -> Option<Response<Incoming>> {
        let body = SharedBody(Arc::new(Mutex::new(Reading { body, has_begun: false })));
        // A lone endpoint gets a second chance, since it may only have closed an idle connection.
        for &endpoint in endpoints.iter().cycle().take(endpoints.len().max(2)) {
            let mut request = Request::new(body.clone());
            (*request.method_mut(), *request.headers_mut()) = (head.method.clone(), head.headers.clone());
            let attempt = match protocol {
                Protocol::H2c if !head.headers.contains_key(header::UPGRADE) => {
                    self.over_http2(endpoint, &head.uri, request).await
                }
                Protocol::Https => self.over_http1("https", endpoint, &head.uri, request).await,
                _ => self.over_http1("http", endpoint, &head.uri, request).await,
            };
            let Failure { cause, was_connected } = match attempt {
                Ok(answer) => return Some(answer),
                Err(failure) => failure,
            };
            tracing::debug!(%endpoint, ?cause, "a backend of an Ingress did not answer");
            if body.0.lock().has_begun || (was_connected && !head.method.is_idempotent()) {
                break;
            }
        }
        None
    }

    async fn over_http1(
        &self,
        scheme: &str,
        endpoint: SocketAddr,
        asked: &Uri,
        mut request: Request<SharedBody>,
    ) -> Result<Response<Incoming>, Failure> {
        *request.uri_mut() = relocate(asked, scheme, endpoint.to_string().as_bytes())?;
        // Without this, a GET whose body has no known length would be sent without it.
        if !request.body().is_end_stream() && !request.headers().contains_key(header::CONTENT_LENGTH) {
            request.headers_mut().insert(header::TRANSFER_ENCODING, header::HeaderValue::from_static("chunked"));
        }
        let answer = self.http1.request(request).await;
        answer.map_err(|error| Failure { was_connected: !error.is_connect(), cause: error.into() })
    }

    async fn over_http2(
        &self,
        endpoint: SocketAddr,
        asked: &Uri,
        mut request: Request<SharedBody>,
    ) -> Result<Response<Incoming>, Failure> {
        let host = request.headers_mut().remove(header::HOST).ok_or_else(|| Failure::early("there is no host"))?;
        (*request.uri_mut(), *request.version_mut()) = (relocate(asked, "http", host.as_bytes())?, Version::HTTP_2);
        let answer = self.http2_to(endpoint).await.map_err(Failure::early)?.try_send_request(request).await;
        answer.map_err(|mut error| Failure {
            was_connected: error.take_message().is_none(),
            cause: error.into_error().into(),
        })
    }

    /// A connection lasts until its endpoint closes it or vanishes.
    async fn http2_to(&self, endpoint: SocketAddr) -> Result<http2::SendRequest<SharedBody>, AnyError> {
        if let Some(open) = self.http2.lock().get(&endpoint).filter(|sender| !sender.is_closed()) {
            return Ok(open.clone());
        }
        let (sender, connection) = http2::handshake(TokioExecutor::new(), dial(endpoint).await?).await?;
        tokio::spawn(connection);
        let mut all = self.http2.lock();
        all.retain(|_, sender| !sender.is_closed());
        all.insert(endpoint, sender.clone());
        Ok(sender)
    }
}

fn relocate(asked: &Uri, scheme: &str, authority: &[u8]) -> Result<Uri, Failure> {
    let path = asked.path_and_query().map_or("/", |it| it.as_str());
    Uri::builder().scheme(scheme).authority(authority).path_and_query(path).build().map_err(Failure::early)
}

/// A client's body, which can be offered to another endpoint until one has begun to read it.
#[derive(Clone)]
struct SharedBody(Arc<Mutex<Reading>>);

struct Reading {
    body: Incoming,
    has_begun: bool,
}

impl Body for SharedBody {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let mut reading = self.0.lock();
        reading.has_begun = true;
        Pin::new(&mut reading.body).poll_frame(context)
    }

    fn is_end_stream(&self) -> bool {
        self.0.lock().body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.0.lock().body.size_hint()
    }
}
