//! The server's face to the network.

mod accept;
mod action;
mod documents;
mod health;
mod listen;
mod pod_streams;
mod query;
mod render;
mod resources;
mod response;
mod route;
mod table;
mod tunnel;
mod watch;

use std::sync::Arc;

use coracle_api::ApiError;
use http::request::Parts;
use hyper::body::Incoming;
use tokio_rustls::TlsConnector;
use tokio_util::sync::CancellationToken;

use self::{documents::Documents, query::Query, render::Renderer, response::Response};
use crate::{Caller, pipeline::Pipeline, upkeep::Upkeep};

pub struct Gateway {
    pipeline: Arc<Pipeline>,
    upkeep: Arc<Upkeep>,
    documents: Documents,
    /// Carries the certificate with which the server calls nodes.
    node_tls: TlsConnector,
    shutdown: CancellationToken,
}

impl Gateway {
    pub fn new(
        pipeline: Arc<Pipeline>,
        upkeep: Arc<Upkeep>,
        node_tls: TlsConnector,
        shutdown: CancellationToken,
    ) -> Self {
        Self { documents: Documents::new(pipeline.config.address), pipeline, upkeep, node_tls, shutdown }
    }

    /// `caller` is the holder of the connection's certificate, if it has one.
    async fn answer(&self, caller: Option<Arc<Caller>>, request: http::Request<Incoming>) -> Response {
        let (request, mut body) = request.into_parts();
        let response = self.route(caller, request, &mut body).await;
        // A client that is still sending may not see the answer, and unread bytes would cost it the connection.
        action::drain(body).await;
        response.unwrap_or_else(|error| Renderer::default().error(&error))
    }

    async fn route(
        &self,
        caller: Option<Arc<Caller>>,
        request: Parts,
        body: &mut Incoming,
    ) -> Result<Response, ApiError> {
        let (path, query) = (request.uri.path(), Query::parse(request.uri.query()));
        if let Some(public) = self.health(path, &query).or_else(|| documents::version(path)) {
            return Ok(public);
        }
        let caller = caller.ok_or_else(ApiError::unauthorized)?;
        if request.headers.keys().any(|name| name.as_str().starts_with("impersonate-")) {
            return Err(ApiError::new(403, "Forbidden", "this server does not support impersonation"));
        }
        match route::parse(path) {
            Some(path) if pod_streams::handles(&path.target) => {
                Box::pin(self.pod_stream(&request, &path.target, &query)).await
            }
            Some(path) => self.resource(&caller, &request, path, &query, body).await,
            None => self.documents.get(&request, &query).await,
        }
    }
}
