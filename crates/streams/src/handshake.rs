//! Agreeing on a transport and a protocol, and taking over the connection.

use http::header::{
    CONNECTION, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_PROTOCOL, SEC_WEBSOCKET_VERSION, UPGRADE,
};
use http::request::Parts;
use http::{HeaderName, HeaderValue, Response, StatusCode};
use hyper::upgrade::{OnUpgrade, Upgraded};
use hyper_util::rt::TokioIo;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;

use crate::idle::Impatient;

pub const SPDY: &str = "SPDY/3.1";
const WEBSOCKET: &str = "websocket";
pub const SPDY_PROTOCOL: HeaderName = HeaderName::from_static("x-stream-protocol-version");

pub type Socket = Impatient<TokioIo<Upgraded>>;

/// The protocols that an endpoint speaks on each transport. An empty name stands for a client that names none.
pub struct Offer<P: 'static> {
    pub websocket: &'static [(&'static str, P)],
    pub spdy: &'static [(&'static str, P)],
}

pub struct Refusal(pub StatusCode, pub String);

impl From<Refusal> for Response<String> {
    fn from(Refusal(status, reason): Refusal) -> Self {
        let mut response = Response::new(reason);
        *response.status_mut() = status;
        response
    }
}

pub struct Agreement<P> {
    pub protocol: P,
    response: Response<String>,
    upgrade: OnUpgrade,
}

impl<P: Copy> Offer<P> {
    /// Takes the first of the client's protocols that is on offer.
    pub fn negotiate(&self, request: &mut Parts) -> Result<Agreement<P>, Refusal> {
        let asks_for = |transport: &str| values(request, &UPGRADE).any(|value| value.eq_ignore_ascii_case(transport));
        let mut response = Response::builder().status(StatusCode::SWITCHING_PROTOCOLS).header(CONNECTION, "Upgrade");
        let (header, offered) = if asks_for(WEBSOCKET) {
            response = response.header(UPGRADE, WEBSOCKET).header(SEC_WEBSOCKET_ACCEPT, accept_key(request)?);
            (SEC_WEBSOCKET_PROTOCOL, self.websocket)
        } else if asks_for(SPDY) {
            response = response.header(UPGRADE, SPDY);
            (SPDY_PROTOCOL, self.spdy)
        } else {
            return Err(not_an_upgrade());
        };
        let (name, protocol) = choose(values(request, &header).collect(), offered)?;
        if !name.is_empty() {
            response = response.header(header, HeaderValue::from_static(name));
        }
        let upgrade = request.extensions.remove().ok_or_else(not_an_upgrade)?;
        Ok(Agreement { protocol, response: response.body(String::new()).expect("the headers are valid"), upgrade })
    }
}

impl<P> Agreement<P> {
    /// The response to send. Once it has been sent, `session` runs in a task of its own.
    pub fn accept<F: Future<Output = ()> + Send>(
        self,
        session: impl FnOnce(Socket) -> F + Send + 'static,
    ) -> Response<String> {
        let upgrade = self.upgrade;
        tokio::spawn(async move {
            match upgrade.await {
                Ok(socket) => session(Impatient::new(TokioIo::new(socket))).await,
                Err(error) => tracing::debug!(%error, "a connection was not upgraded"),
            }
        });
        self.response
    }
}

fn values<'a>(request: &'a Parts, name: &HeaderName) -> impl Iterator<Item = &'a str> + use<'a> {
    let lines = request.headers.get_all(name).into_iter().filter_map(|line| line.to_str().ok());
    lines.flat_map(|line| line.split(',')).map(str::trim)
}

fn choose<P: Copy>(mut wanted: Vec<&str>, offered: &[(&'static str, P)]) -> Result<(&'static str, P), Refusal> {
    if wanted.is_empty() {
        wanted.push("");
    }
    wanted.iter().find_map(|wanted| offered.iter().find(|(name, _)| name == wanted)).copied().ok_or_else(|| {
        let names: Vec<_> = offered.iter().map(|(name, _)| name).filter(|name| !name.is_empty()).collect();
        Refusal(StatusCode::FORBIDDEN, format!("none of the protocols {wanted:?} is supported; use one of {names:?}"))
    })
}

fn accept_key(request: &Parts) -> Result<String, Refusal> {
    match request.headers.get(SEC_WEBSOCKET_KEY) {
        Some(key) if values(request, &SEC_WEBSOCKET_VERSION).any(|version| version == "13") => {
            Ok(derive_accept_key(key.as_bytes()))
        }
        _ => Err(Refusal(StatusCode::BAD_REQUEST, "a WebSocket request needs a key and version 13".into())),
    }
}

fn not_an_upgrade() -> Refusal {
    Refusal(StatusCode::BAD_REQUEST, format!("Upgrade request required, to {WEBSOCKET} or {SPDY}"))
}
