//! The HTTP/2 connection to a server, made again whenever it is lost.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use coracle_api::ApiError;
use coracle_pki::Kubeconfig;
use http::header::{AUTHORIZATION, USER_AGENT};
use http::{HeaderMap, HeaderValue, Request, Response, Uri};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::client::conn::http2::{Builder, SendRequest};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::net::TcpStream;
use tokio::sync::Mutex;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::pki_types::ServerName;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Pings find a connection that died silently within the sum of these two.
const PING_AFTER: Duration = Duration::from_secs(10);
const PING_TIMEOUT: Duration = Duration::from_secs(5);

type Sender = SendRequest<Full<Bytes>>;

pub struct Connection {
    /// The server's URL without a final slash. It may have a path, as behind a proxy.
    base: String,
    host: ServerName<'static>,
    port: u16,
    tls: TlsConnector,
    headers: HeaderMap,
    sender: Mutex<Option<Sender>>,
}

impl Connection {
    pub fn new(config: &Kubeconfig) -> Result<Self, ApiError> {
        let base = config.server.trim_end_matches('/').to_owned();
        let invalid = || ApiError::bad_request(format_args!("the server {base:?} is not an https:// URL"));
        let url = base.parse::<Uri>().ok().filter(|url| url.scheme_str() == Some("https")).ok_or_else(invalid)?;
        let host = url.host().unwrap_or_default().trim_matches(['[', ']']).to_owned();
        let host = ServerName::try_from(host).map_err(|_| invalid())?;

        let mut tls = config.client_config().map_err(ApiError::bad_request)?;
        tls.alpn_protocols = vec![b"h2".into()];

        let mut headers = HeaderMap::new();
        headers.insert(USER_AGENT, HeaderValue::from_static(concat!("coracle/", env!("CARGO_PKG_VERSION"))));
        if let Some(token) = &config.token {
            let bearer = HeaderValue::try_from(format!("Bearer {token}"));
            let mut bearer = bearer.map_err(|_| ApiError::bad_request("the token contains control characters"))?;
            bearer.set_sensitive(true);
            headers.insert(AUTHORIZATION, bearer);
        }
        let port = url.port_u16().unwrap_or(443);
        Ok(Self { base, host, port, tls: Arc::new(tls).into(), headers, sender: Mutex::default() })
    }

    /// Sends a request whose URI is only a path and a query.
    pub async fn send(&self, mut request: Request<Bytes>) -> Result<Response<Incoming>, ApiError> {
        *request.uri_mut() = format!("{}{}", self.base, request.uri()).parse().map_err(ApiError::bad_request)?;
        request.headers_mut().extend(self.headers.clone());
        let response = async { Ok(self.sender().await?.send_request(request.map(Full::new)).await?) }.await;
        response.map_err(|error: Box<dyn Error + Send + Sync>| {
            let cause = error.source().map(|cause| format!(": {cause}")).unwrap_or_default();
            ApiError::unavailable(format_args!("cannot reach {}: {error}{cause}", self.base))
        })
    }

    async fn sender(&self) -> Result<Sender, Box<dyn Error + Send + Sync>> {
        let mut current = self.sender.lock().await;
        if let Some(sender) = current.as_ref().filter(|sender| !sender.is_closed()) {
            return Ok(sender.clone());
        }
        let sender = timeout(CONNECT_TIMEOUT, self.connect()).await.map_err(|_| "connecting timed out")??;
        Ok(current.insert(sender).clone())
    }

    async fn connect(&self) -> Result<Sender, Box<dyn Error + Send + Sync>> {
        let socket = TcpStream::connect((&*self.host.to_str(), self.port)).await?;
        socket.set_nodelay(true)?;
        let stream = self.tls.connect(self.host.clone(), socket).await?;
        let (sender, connection) = Builder::new(TokioExecutor::new())
            .timer(TokioTimer::new())
            .keep_alive_interval(PING_AFTER)
            .keep_alive_timeout(PING_TIMEOUT)
            .handshake(TokioIo::new(stream))
            .await?;
        // If it fails, so does each request on it, with the cause.
        tokio::spawn(connection);
        Ok(sender)
    }
}
