//! The HTTPS client for servers outside this one, such as webhooks and identity providers.

use std::{error::Error, iter, time::Duration};

use bytes::Bytes;
use coracle_api::json;
use coracle_pki::{Credential, tls};
use http::{HeaderValue, Request, StatusCode, header};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::Body;
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder, builderstates::WantsProtocols1};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use rustls::pki_types::ServerName;

/// Leaves room for an answer that carries several of the largest objects.
const MAX_ANSWER_BYTES: usize = 64 << 20;
const MAX_QUOTED_BYTES: usize = 256;
const MAX_IDLE_CONNECTIONS: usize = 16;
const IDLE_TIMEOUT: Duration = Duration::from_secs(90);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

pub type Pool<B> = Client<HttpsConnector<HttpConnector>, B>;

#[derive(Clone, Copy, Default)]
pub struct Settings<'a> {
    /// PEM. Empty stands for the authorities that the host trusts.
    pub ca_bundle: &'a [u8],
    pub credential: Option<&'a Credential>,
    pub bearer_token: Option<&'a str>,
    /// The name that the server must prove, where URLs hold only the address to dial.
    pub server_name: Option<&'a str>,
}

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("{0}")]
    Settings(String),
    #[error("{0}")]
    Exchange(String),
    /// Clients match on the first three words.
    #[error("context deadline exceeded: no answer within {0:?}")]
    Timeout(Duration),
    #[error("the server answered {0}: {1}")]
    Refused(StatusCode, String),
}

/// Connects on first use. Clones share their idle connections. It follows no redirects and uses no proxy.
#[derive(Clone)]
pub struct Outbound {
    client: Pool<Full<Bytes>>,
    headers: http::HeaderMap,
}

impl Outbound {
    pub fn new(settings: Settings) -> Result<Self, Failure> {
        let unusable = |cause: &dyn Error| Failure::Settings(cause.to_string());
        let tls = tls::outside_client_config(settings.ca_bundle, settings.credential).map_err(|it| unusable(&it))?;
        let mut https = HttpsConnectorBuilder::new().with_tls_config(tls).https_only();
        let mut headers = http::HeaderMap::new();
        headers.insert(header::USER_AGENT, HeaderValue::from_static(concat!("coracle/", env!("CARGO_PKG_VERSION"))));
        if let Some(name) = settings.server_name {
            headers.insert(header::HOST, name.try_into().map_err(|it| unusable(&it))?);
            let name = ServerName::try_from(name.to_owned()).map_err(|it| unusable(&it))?;
            https = https.with_server_name_resolver(FixedServerNameResolver::new(name));
        }
        if let Some(token) = settings.bearer_token {
            let mut bearer = HeaderValue::try_from(format!("Bearer {token}")).map_err(|it| unusable(&it))?;
            bearer.set_sensitive(true);
            headers.insert(header::AUTHORIZATION, bearer);
        }
        Ok(Self { client: pool(https), headers })
    }

    pub async fn get(&self, url: &str, timeout: Duration) -> Result<Bytes, Failure> {
        self.send(Request::get(url), Bytes::new(), timeout).await
    }

    pub async fn post_json(&self, url: &str, body: Bytes, timeout: Duration) -> Result<Bytes, Failure> {
        self.send(Request::post(url).header(header::CONTENT_TYPE, json::MEDIA_TYPE), body, timeout).await
    }

    /// Returns the body of a successful answer. `timeout` covers everything from connecting to the last byte.
    pub async fn send(&self, head: http::request::Builder, body: Bytes, timeout: Duration) -> Result<Bytes, Failure> {
        let exchange = async {
            let mut request = head.body(Full::new(body))?;
            request.headers_mut().extend(self.headers.clone());
            request.headers_mut().entry(header::ACCEPT).or_insert(HeaderValue::from_static(json::MEDIA_TYPE));
            let (head, body) = self.client.request(request).await?.into_parts();
            Ok((head.status, read_within(body, MAX_ANSWER_BYTES).await?))
        };
        let answered = tokio::time::timeout(timeout, exchange).await.map_err(|_| Failure::Timeout(timeout))?;
        let (status, body) = answered.map_err(with_causes)?;
        if status.is_success() {
            return Ok(body);
        }
        let start = String::from_utf8_lossy(&body[..body.len().min(MAX_QUOTED_BYTES)]);
        Err(Failure::Refused(status, start.trim().replace(char::is_control, " ")))
    }
}

/// A whole answer, or an error that names the limit.
pub async fn read_within<B>(body: B, most_bytes: usize) -> Result<Bytes, Box<dyn Error + Send + Sync>>
where
    B: Body<Error: Into<Box<dyn Error + Send + Sync>>>,
{
    match Limited::new(body, most_bytes).collect().await {
        Ok(whole) => Ok(whole.to_bytes()),
        Err(cause) if cause.is::<LengthLimitError>() => {
            Err(format!("the answer is larger than {most_bytes} bytes").into())
        }
        Err(cause) => Err(cause),
    }
}

pub fn pool<B: Body<Data: Send> + Send>(https: HttpsConnectorBuilder<WantsProtocols1>) -> Pool<B> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_keepalive(Some(IDLE_TIMEOUT));
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(IDLE_TIMEOUT)
        .pool_max_idle_per_host(MAX_IDLE_CONNECTIONS)
        .build(https.enable_http1().wrap_connector(tcp))
}

/// The outermost error only says at which stage the exchange failed.
pub fn with_causes(error: Box<dyn Error + Send + Sync>) -> Failure {
    let causes = iter::successors(Some(&*error as &dyn Error), |error| (*error).source());
    Failure::Exchange(Vec::from_iter(causes.map(ToString::to_string)).join(": "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn an_answer_past_its_limit_is_refused_with_that_limit() {
        let read = async |most| read_within(Full::new(Bytes::from("four")), most).await.map_err(|it| it.to_string());
        assert_eq!(
            [read(4).await, read(3).await],
            [Ok("four".into()), Err("the answer is larger than 3 bytes".into())]
        );
    }
}
