//! The transport to an API server in another process: protobuf over one HTTP/2 connection.
//!
//! A resource that is not in the table is read as its metadata alone.

mod connection;
mod decode;
mod encode;
mod servers;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use coracle_api::apidiscovery::APIGroupDiscoveryList;
use coracle_api::request::{Reply, Request};
use coracle_api::{ApiError, json};
use coracle_pki::Kubeconfig;
use futures_util::future::BoxFuture;
use http::header::{ACCEPT, CONTENT_TYPE, RETRY_AFTER};
use http::{Response, StatusCode};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use tokio::time::{sleep, timeout};

pub use self::connection::Claim;
use self::connection::Connection;
use self::decode::Expected;
pub use self::encode::request as to_http;
pub use self::servers::Servers;
use crate::{Client, Discovery, JsonRead, Transport};

/// A little over the server's own limit, so that its answer is heard. It does not limit how long a watch lasts.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(70);
const LARGEST_REPLY: usize = 1 << 30;
/// How often a request is sent again because the server is busy, and the longest wait before that.
const RETRIES: usize = 5;
const LONGEST_RETRY_SECONDS: u64 = 10;
const AGGREGATED_DISCOVERY: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

impl Client {
    /// A client of the server that a kubeconfig names. It connects when it is first used, and again after a failure.
    pub fn https(config: &Kubeconfig) -> Result<Self, ApiError> {
        let servers = Servers::new(&config.server, config.client_config().map_err(ApiError::bad_request)?)?;
        Self::of_servers(servers, config.token.as_deref().map_or(Claim::Nothing, Claim::Token))
    }

    /// A client that moves to another of the servers when the one that it uses fails.
    pub fn of_servers(servers: Arc<Servers>, claim: Claim) -> Result<Self, ApiError> {
        Ok(Self::new(Arc::new(Https(Connection::new(servers, claim)?))))
    }
}

struct Https(Connection);

impl Transport for Https {
    fn call(&self, request: Request) -> BoxFuture<'_, Result<Reply, ApiError>> {
        in_time(async move {
            let expected = Expected::of(&request);
            let response = self.send(to_http(request)?).await?;
            if expected.is_watch() {
                return Ok(Reply::Watch(expected.events(response.into_body().into_data_stream())));
            }
            let is_created = response.status() == StatusCode::CREATED;
            expected.reply(&read(response).await?, is_created)
        })
    }

    fn read_json(&self, wanted: JsonRead) -> BoxFuture<'_, Result<serde_json::Value, ApiError>> {
        in_time(async move { Ok(json::parse(&read(self.send(wanted.to_http()?).await?).await?)?) })
    }

    fn discover(&self) -> BoxFuture<'_, Result<Discovery, ApiError>> {
        in_time(async {
            let mut discovery = Discovery::default();
            for path in ["/api", "/apis"] {
                let request = http::Request::get(path).header(ACCEPT, AGGREGATED_DISCOVERY).body(Bytes::new());
                let body = read(self.send(request.map_err(ApiError::internal)?).await?).await?;
                let groups: APIGroupDiscoveryList = json::from_slice(&body)?;
                if groups.items.is_empty() {
                    return Err(ApiError::internal(format_args!("{path} is not an aggregated discovery document")));
                }
                groups.items.into_iter().for_each(|group| discovery.add_group(group));
            }
            Ok(discovery)
        })
    }
}

impl Https {
    /// Returns only a successful response.
    async fn send(&self, request: http::Request<Bytes>) -> Result<Response<Incoming>, ApiError> {
        let mut retries = 0;
        loop {
            let response = self.0.send(request.clone()).await?;
            let status = response.status();
            let header = |name| response.headers().get(name).and_then(|value| value.to_str().ok());
            match header(RETRY_AFTER).and_then(|seconds| seconds.parse::<u64>().ok()) {
                _ if status.is_success() => return Ok(response),
                Some(seconds) if status == StatusCode::TOO_MANY_REQUESTS && retries < RETRIES => {
                    retries += 1;
                    sleep(Duration::from_secs(seconds.min(LONGEST_RETRY_SECONDS))).await;
                }
                _ => {
                    let media_type = header(CONTENT_TYPE).unwrap_or_default().to_owned();
                    return Err(decode::failure(status, &media_type, &read(response).await?));
                }
            }
        }
    }
}

async fn read(response: Response<Incoming>) -> Result<Bytes, ApiError> {
    let body = Limited::new(response.into_body(), LARGEST_REPLY).collect().await;
    Ok(body.map_err(|cause| ApiError::unavailable(format_args!("cannot read the server's reply: {cause}")))?.to_bytes())
}

fn in_time<'a, T>(work: impl Future<Output = Result<T, ApiError>> + Send + 'a) -> BoxFuture<'a, Result<T, ApiError>> {
    let too_late = |_| ApiError::new(504, "Timeout", format_args!("no reply within {REQUEST_TIMEOUT:?}"));
    Box::pin(async move { timeout(REQUEST_TIMEOUT, work).await.map_err(too_late)? })
}
