//! The server's face to the network.

mod accept;
mod action;
mod aggregated;
mod deadline;
mod delivery;
mod diagnostics;
mod documents;
mod head_timer;
mod health;
mod identity;
mod impersonation;
mod issuer;
mod links;
mod listen;
mod occupancy;
mod oversight;
mod pod_streams;
mod proxy;
mod query;
mod render;
mod resources;
mod response;
mod route;
mod stall;
mod table;
mod tunnel;
mod wakes;
mod wanted;
mod watch;
mod websocket;

use std::{pin::pin, sync::Arc};

use coracle_api::ApiError;
use coracle_client::caught;
use hyper::body::Incoming;
use tokio_util::sync::CancellationToken;

pub use self::pod_streams::node_api;
use self::{
    delivery::Turns,
    documents::Documents,
    identity::{Certificates, Peer},
    occupancy::Occupancy,
    oversight::Head,
    render::Renderer,
    response::Response,
};
use crate::{Caller, apart::apart, audit, pipeline::Pipeline, relay::Relay, upkeep::Upkeep};

pub struct Gateway {
    pipeline: Arc<Pipeline>,
    upkeep: Arc<Upkeep>,
    documents: Documents,
    /// Carries the certificate with which the server calls nodes.
    to_nodes: Relay,
    /// For the proxy, which shows no certificate and checks none.
    to_workloads: Relay,
    certificates: Certificates,
    turns: Turns,
    occupancy: Occupancy,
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
        pipeline.scraper.to_nodes.get_or_init(|| to_nodes.clone());
        Self {
            documents: Documents::new(pipeline.clone()),
            pipeline,
            upkeep,
            to_nodes,
            to_workloads,
            certificates: Certificates::default(),
            turns: Turns::new(),
            occupancy: Occupancy::new(),
            shutdown,
        }
    }

    async fn answer(&self, peer: &Peer, request: http::Request<Incoming>) -> Response {
        let (request, mut body) = request.into_parts();
        let response = caught(pin!(self.oversee(peer, &request, &mut body))).await;
        let response = response.unwrap_or_else(|panicked| Renderer::default().error(&panicked.into()));
        // A client that is still sending may not see the answer, and unread bytes would cost it the connection.
        action::drain(body).await;
        response
    }

    /// No path is routed, and no body is kept, before the caller is known to be allowed.
    async fn exchange(&self, caller: &Arc<Caller>, head: &Head<'_>, body: &mut Incoming) -> Result<Response, ApiError> {
        let decision = self.pipeline.decide(&caller.user, &head.attributes).await;
        audit::annotate("authorization.k8s.io/decision", if decision.allows() { "allow" } else { "forbid" });
        audit::annotate("authorization.k8s.io/reason", &decision.reason);
        decision.enforce(&caller.user, &head.attributes)?;
        // Pinned here, or each future that wraps it would hold and move a copy.
        let work = pin!(self.dispatch(caller, head, body));
        if head.attributes.is_long_running() { work.await } else { deadline::within(head.query, work).await }
    }

    async fn dispatch(&self, caller: &Arc<Caller>, head: &Head<'_>, body: &mut Incoming) -> Result<Response, ApiError> {
        let Head { parts: request, path, query, .. } = *head;
        let plain = request.uri.path();
        match path {
            _ if let Some(backend) = self.backend(request, path) => {
                apart(self.delegate(&backend, caller, head, body)).await
            }
            Some(path) if self.pipeline.serves_usage_at(&path.target.resource) => {
                apart(self.usage(head, &path.target)).await
            }
            // It was authorized as a watch, and the right to watch everything must not open a pod's streams.
            Some(path) if path.is_watch && !path.target.subresource.is_empty() => Err(ApiError::no_such_path()),
            Some(path) if proxy::handles(path) => apart(self.proxy(caller, head, &path.target, body)).await,
            Some(path) if pod_streams::handles(&path.target) => {
                apart(self.pod_stream(caller, request, &path.target, query)).await
            }
            Some(path) => self.resource(caller, request, path, query, body).await,
            None if let Some(response) = self.health(plain, query) => Ok(response),
            None if let Some(response) = self.issuer(plain) => Ok(response),
            None if diagnostics::handles(plain) => apart(self.diagnose(request, body)).await,
            None if let Some(response) = documents::version(plain) => Ok(response),
            None => apart(self.documents.get(request, query)).await,
        }
    }
}
