//! The HTTP/2 connection to one of the servers, made again whenever it is lost or that server is unwell.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use coracle_api::ApiError;
use http::header::{AUTHORIZATION, USER_AGENT};
use http::{HeaderMap, HeaderValue, Request, Response, StatusCode};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::client::conn::http2::{Builder, SendRequest};
use hyper_util::rt::{TokioIo, TokioTimer};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::servers::{Cause, Server, Servers};

/// Pings find a connection that died silently within the sum of these two.
const PING_AFTER: Duration = Duration::from_secs(8);
const PING_TIMEOUT: Duration = Duration::from_secs(5);
/// A server that takes this long over a request is asked whether it is ready, and has as long again to say so.
const PATIENCE: Duration = Duration::from_secs(4);

/// Whom a client is, beyond what its certificate says.
#[derive(Clone, Copy, Default)]
pub enum Claim<'a> {
    #[default]
    Nothing,
    Token(&'a str),
    ActingAs(&'a str),
}

pub struct Connection {
    servers: Arc<Servers>,
    headers: HeaderMap,
    link: tokio::sync::Mutex<Option<Link>>,
    /// Shared with the requests that waited for that attempt, so that they do not each make their own in turn.
    last_failure: Mutex<Option<(Instant, String)>>,
}

#[derive(Clone)]
struct Link {
    server: Server,
    sender: SendRequest<Full<Bytes>>,
    end: CancellationToken,
}

impl Connection {
    pub fn new(servers: Arc<Servers>, claim: Claim) -> Result<Self, ApiError> {
        let mut headers = HeaderMap::new();
        headers.insert(USER_AGENT, HeaderValue::from_static(concat!("coracle/", env!("CARGO_PKG_VERSION"))));
        let value = |text: &str| {
            HeaderValue::try_from(text).map_err(|_| ApiError::bad_request("the credential contains control characters"))
        };
        match claim {
            Claim::Nothing => {}
            Claim::ActingAs(user) => _ = headers.insert("impersonate-user", value(user)?),
            Claim::Token(token) => {
                let mut bearer = value(&format!("Bearer {token}"))?;
                bearer.set_sensitive(true);
                headers.insert(AUTHORIZATION, bearer);
            }
        }
        Ok(Self { servers, headers, link: Default::default(), last_failure: Mutex::default() })
    }

    /// Sends a request whose URI is only a path and a query.
    pub async fn send(&self, mut request: Request<Bytes>) -> Result<Response<Incoming>, ApiError> {
        let link = self.link().await.map_err(|cause| ApiError::unavailable(format_args!("cannot reach {cause}")))?;
        request.headers_mut().extend(self.headers.clone());
        let doubt = async {
            sleep(PATIENCE).await;
            self.leave_unless_ready(&link).await;
            pending().await
        };
        let answer = tokio::select! {
            answer = link.send(request) => answer,
            never = doubt => never,
        };
        let response = answer.map_err(|error| {
            let cause = error.source().map(|cause| format!(": {cause}")).unwrap_or_default();
            ApiError::unavailable(format_args!("cannot reach {}: {error}{cause}", link.server.base))
        })?;
        if matches!(response.status(), StatusCode::SERVICE_UNAVAILABLE | StatusCode::GATEWAY_TIMEOUT) {
            self.leave_unless_ready(&link).await;
        }
        Ok(response)
    }

    /// A server that has lost its store still answers pings, and its watches only fall silent.
    async fn leave_unless_ready(&self, link: &Link) {
        if !self.servers.has_choice() || link.end.is_cancelled() {
            return;
        }
        let mut question = Request::new(Bytes::new());
        (*question.uri_mut(), *question.headers_mut()) = (http::Uri::from_static("/readyz"), self.headers.clone());
        if !matches!(timeout(PATIENCE, link.send(question)).await, Ok(Ok(answer)) if !answer.status().is_server_error())
        {
            tracing::info!(server = link.server.base, "leaving a server that is not ready");
            self.servers.demote(&link.server);
            link.end.cancel();
        }
    }

    async fn link(&self) -> Result<Link, String> {
        let asked = Instant::now();
        let mut current = self.link.lock().await;
        if let Some(link) = current.as_ref().filter(|link| !link.sender.is_closed() && !link.end.is_cancelled()) {
            return Ok(link.clone());
        }
        if let Some((_, cause)) = self.last_failure.lock().as_ref().filter(|(at, _)| *at > asked) {
            return Err(cause.clone());
        }
        match self.connect().await {
            Ok(link) => Ok(current.insert(link).clone()),
            Err(cause) => Err(self.last_failure.lock().insert((Instant::now(), cause.to_string())).1.clone()),
        }
    }

    async fn connect(&self) -> Result<Link, Cause> {
        let (server, stream, end) = self.servers.connect().await?;
        let mut builder = Builder::new(Until(end.clone()));
        builder.timer(TokioTimer::new()).keep_alive_interval(PING_AFTER).keep_alive_timeout(PING_TIMEOUT);
        let handshake = builder.handshake(TokioIo::new(stream)).await;
        let (sender, connection) = handshake.map_err(|cause| format!("{}: {cause}", server.base))?;
        // If it fails, so does each request on it, with the cause.
        tokio::spawn(connection);
        Ok(Link { server, sender, end })
    }
}

impl Link {
    async fn send(&self, mut request: Request<Bytes>) -> Result<Response<Incoming>, Cause> {
        *request.uri_mut() = format!("{}{}", self.server.base, request.uri()).parse()?;
        Ok(self.sender.clone().send_request(request.map(Full::new)).await?)
    }
}

/// Runs the tasks of a connection until it is to end, which closes its socket and fails its watches.
#[derive(Clone)]
struct Until(CancellationToken);

impl<F: Future<Output = ()> + Send + 'static> hyper::rt::Executor<F> for Until {
    fn execute(&self, task: F) {
        tokio::spawn(self.0.clone().run_until_cancelled_owned(task));
    }
}
