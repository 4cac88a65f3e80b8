//! The server's face to the network.

mod accept;
mod action;
mod aggregated;
mod deadline;
mod documents;
mod health;
mod identity;
mod impersonation;
mod issuer;
mod links;
mod listen;
mod pod_streams;
mod proxy;
mod query;
mod render;
mod resources;
mod response;
mod route;
mod table;
mod tunnel;
mod wanted;
mod watch;

use std::sync::Arc;

use coracle_api::ApiError;
use http::request::Parts;
use hyper::body::Incoming;
use tokio_util::sync::CancellationToken;

use self::{
    documents::Documents, identity::Peer, query::Query, render::Renderer, response::Response, route::ResourcePath,
};
use crate::{Caller, pipeline::Pipeline, relay::Relay, upkeep::Upkeep};

pub struct Gateway {
    pipeline: Arc<Pipeline>,
    upkeep: Arc<Upkeep>,
    documents: Documents,
    /// Carries the certificate with which the server calls nodes.
    to_nodes: Relay,
    /// For the proxy, which shows no certificate and checks none.
    to_workloads: Relay,
    shutdown: CancellationToken,
}

impl Gateway {
    pub fn new(
        pipeline: Arc<Pipeline>,
        upkeep: Arc<Upkeep>,
        to_nodes: Relay,
        to_workloads: Relay,
        shutdown: CancellationToken,
    ) -> Self {
        Self { documents: Documents::new(pipeline.clone()), pipeline, upkeep, to_nodes, to_workloads, shutdown }
    }

    async fn answer(&self, peer: &Peer, request: http::Request<Incoming>) -> Response {
        let (request, mut body) = request.into_parts();
        let response = self.exchange(peer, &request, &mut body).await;
        // A client that is still sending may not see the answer, and unread bytes would cost it the connection.
        action::drain(body).await;
        response.unwrap_or_else(|error| Renderer::default().error(&error))
    }

    /// No path is routed, and no body is kept, before the caller is known to be allowed.
    async fn exchange(&self, peer: &Peer, request: &Parts, body: &mut Incoming) -> Result<Response, ApiError> {
        let (path, query) = (route::parse(request.uri.path()), Query::parse(request.uri.query()));
        let attributes = wanted::attributes(request, path.as_ref(), &query);
        let caller = self.identify(peer, request).await?;
        self.pipeline.decide(&caller.user, &attributes).await.enforce(&caller.user, &attributes)?;
        self.route(&caller, request, path.clone(), &query, body).await
    }

    async fn route(
        &self,
        caller: &Arc<Caller>,
        request: &Parts,
        path: Option<ResourcePath>,
        query: &Query<'_>,
        body: &mut Incoming,
    ) -> Result<Response, ApiError> {
        let is_long_running = deadline::is_exempt(&wanted::attributes(request, path.as_ref(), query));
        let work = self.dispatch(caller, request, path, query, body);
        if is_long_running { work.await } else { deadline::within(query, work).await }
    }

    async fn dispatch(
        &self,
        caller: &Arc<Caller>,
        request: &Parts,
        path: Option<ResourcePath>,
        query: &Query<'_>,
        body: &mut Incoming,
    ) -> Result<Response, ApiError> {
        let plain = request.uri.path();
        match path {
            _ if let Some(backend) = self.backend(request, path.as_ref()) => {
                Box::pin(self.delegate(&backend, caller, request, body)).await
            }
            Some(path) if proxy::handles(&path) => Box::pin(self.proxy(caller, request, &path.target, body)).await,
            Some(path) if pod_streams::handles(&path.target) => {
                Box::pin(self.pod_stream(caller, request, &path.target, query)).await
            }
            Some(path) => self.resource(caller, request, path, query, body).await,
            None if let Some(response) = self.health(plain, query) => Ok(response),
            None if let Some(response) = self.issuer(plain) => Ok(response),
            None if let Some(response) = documents::version(plain) => Ok(response),
            None => self.documents.get(request, query).await,
        }
    }
}
