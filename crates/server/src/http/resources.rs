//! Requests for resources: from HTTP to the pipeline and back.

use std::{ops::Range, pin::pin, sync::Arc};

use coracle_api::{
    ApiError, Object,
    meta::{Status, StatusDetails},
    request::{Action, Request, Target},
    table::Resource,
};
use http::{header, request::Parts};
use hyper::body::Incoming;

use super::{
    Gateway,
    accept::{Offer, header_text},
    action,
    query::{MAX_MANAGER_BYTES, Query},
    render::Renderer,
    response::{self, Response},
    route::ResourcePath,
    watch,
};
use crate::{
    Caller,
    catalog::Endpoint,
    pipeline::{Answer, Outcome},
};

/// A watch with no timeout of its own gets a random one, so that clients do not all come back together.
const WATCH_SECONDS: Range<i64> = 1800..3600;

impl Gateway {
    pub(super) async fn resource(
        &self,
        caller: &Arc<Caller>,
        request: &Parts,
        path: &ResourcePath,
        query: &Query<'_>,
        body: &mut Incoming,
    ) -> Result<Response, ApiError> {
        let served = self.pipeline.catalog.find(&path.target.resource)?;
        let endpoint = served.endpoint(&path.target)?;
        let offer = Offer { table: endpoint.has_table(), protobuf: !endpoint.message().is_custom() };
        let renderer = Renderer::negotiate(request, query, offer)?;
        let exchange = pin!(async {
            let mut action = action::read(request, path, query, body).await?;
            match &mut action {
                _ if path.has_tail => return Err(ApiError::no_such_path()),
                Action::Get => _ = self.pipeline.reach(query.text("resourceVersion")).await?,
                Action::Watch(options) if options.timeout_seconds.unwrap_or(0) == 0 => {
                    options.timeout_seconds = Some(rand::random_range(WATCH_SECONDS));
                }
                Action::Create(_, options) | Action::Update(_, options) | Action::Patch(_, _, options)
                    if options.field_manager.is_empty() =>
                {
                    options.field_manager = program_name(request);
                }
                _ => {}
            }
            let is_watch = matches!(action, Action::Watch(_));
            let mut target = Target::new(served.resource, &path.target.namespace, &path.target.name);
            target.subresource = endpoint.subresource_name().into();
            let Answer { outcome, warnings } = self.pipeline.handle_here(caller, Request { target, action }).await;
            let rendered = match outcome {
                Err(error) if is_watch && error.is_expired() => watch::respond(Err(error), renderer),
                outcome => outcome.and_then(|outcome| render(outcome, endpoint, renderer)),
            };
            let mut response = rendered.unwrap_or_else(|error| renderer.error(&error));
            response::add_warnings(&mut response, &warnings);
            Ok(response)
        });
        Ok(exchange.await.unwrap_or_else(|error| renderer.error(&error)))
    }
}

fn render(outcome: Outcome, endpoint: Endpoint, renderer: Renderer) -> Result<Response, ApiError> {
    let served = endpoint.served;
    match outcome {
        Outcome::Removed(object) if !served.strategy.profile.delete_returns_object => {
            Ok(renderer.status(&removal(served.resource, &object)))
        }
        Outcome::Object(object) | Outcome::Removed(object) => renderer.object(endpoint, &object),
        Outcome::Created(object) => {
            renderer.object(endpoint, &object).map(|response| response::with_status(201, response))
        }
        Outcome::Status(status) => Ok(renderer.status(&status)),
        Outcome::Page(page) => renderer.page(endpoint, page),
        Outcome::Watch(watcher) => watch::respond(Ok(watcher), renderer),
    }
}

fn removal(resource: &Resource, object: &Object) -> Status {
    let details = StatusDetails {
        name: object.name().into(),
        group: resource.group.into(),
        kind: resource.name.into(),
        uid: object.meta().uid().into(),
        ..StatusDetails::default()
    };
    Status { status: "Success".into(), details: Some(details.into()), ..Status::default() }
}

/// `kubectl` for the user agent `kubectl/v1.34.3 (linux/amd64)`.
fn program_name(request: &Parts) -> String {
    let agent = header_text(&request.headers, header::USER_AGENT);
    agent
        .chars()
        .take_while(|letter| *letter != '/')
        .filter(|letter| !letter.is_control())
        .take(MAX_MANAGER_BYTES)
        .collect()
}
