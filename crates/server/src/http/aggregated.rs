//! Requests that belong to an aggregated API server, or to the API that stands in for metrics-server.

use std::sync::Arc;

use coracle_api::{ApiError, request::Target};
use http::{header, request::Parts};
use hyper::body::Incoming;

use super::{
    Gateway, accept::Offer, oversight::Head, render::Renderer, response::Response, route::ResourcePath, tunnel,
};
use crate::{Caller, aggregation::Backend};

impl Gateway {
    /// The server of a resource, or of a group version's discovery or OpenAPI document, unless that is this one.
    pub(super) fn backend(&self, request: &Parts, path: Option<&ResourcePath>) -> Option<Arc<Backend>> {
        let (group, version) = match path {
            Some(ResourcePath { target, .. }) => (&*target.resource.group, &*target.resource.version),
            None => {
                let plain = request.uri.path().trim_matches('/');
                plain.strip_prefix("openapi/v3/").unwrap_or(plain).strip_prefix("apis/")?.split_once('/')?
            }
        };
        self.pipeline.backend(group, version)
    }

    pub(super) async fn usage(&self, head: &Head<'_>, target: &Target) -> Result<Response, ApiError> {
        let renderer = Renderer::negotiate(head.parts, head.query, Offer::MESSAGE)?;
        Ok(renderer.message(&*self.pipeline.usage(head.attributes.verb, target, &head.query.list_options()?).await?))
    }

    pub(super) async fn delegate(
        &self,
        backend: &Backend,
        caller: &Caller,
        head: &Head<'_>,
        body: &mut Incoming,
    ) -> Result<Response, ApiError> {
        let onward = tunnel::forwarded(head, head.parts.uri.path_and_query().map_or("/", |it| it.as_str()))?;
        let send = |body| backend.serve(&self.pipeline, &caller.user, onward.map(|()| body));
        let answer = tunnel::with_body(body, send).await?;
        // The client would follow it with its credentials.
        if answer.status().is_redirection() && answer.headers().contains_key(header::LOCATION) {
            let cause = "the backend attempted to redirect this request, which is not permitted";
            return Err(ApiError::new(502, "InternalError", cause));
        }
        Ok(tunnel::back(head.parts, answer))
    }
}
