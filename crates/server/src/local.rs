//! The transport for clients inside the process. They are handed the very objects that the store holds.

use std::sync::Arc;

use coracle_api::{
    ApiError,
    request::{Action, PatchType, Reply, Request, Target, WatchEvent, WatchStream},
};
use coracle_client::{Discovery, JsonRead, Transport, caught};
use coracle_store::EventKind;
use futures_util::{FutureExt, StreamExt, future::BoxFuture, stream};
use uuid::Uuid;

use crate::{
    Caller,
    access::Attributes,
    audit::{self, Origin},
    pipeline::{Notice, Outcome, Pipeline, Watcher},
};

pub struct Local {
    pub pipeline: Arc<Pipeline>,
    pub caller: Arc<Caller>,
    /// Owns the fields of writes that name no manager.
    pub manager: String,
}

impl Local {
    /// Counts and audits the request like one from the network. It needs no seats: each part limits its own workers.
    async fn observed(&self, request: Request) -> Result<Outcome, ApiError> {
        let (pipeline, attributes) = (&self.pipeline, Attributes::of_request(&request));
        let resource = pipeline.catalog.find(&request.target.resource).ok().map(|served| served.resource);
        let is_apply = matches!(request.action, Action::Patch(PatchType::Apply, ..));
        let mut meter = pipeline.metrics.requests.start(&attributes, resource, is_apply);
        let record = pipeline.auditor.as_ref().and_then(|auditor| {
            let (id, uri) = (&Uuid::new_v4().to_string(), path(&request.target).into());
            let origin = Origin { id, uri, addresses: Vec::new(), agent: &self.manager };
            auditor.begin(Some(&self.caller.user), &attributes, origin)
        });
        let outcome = audit::within(record.clone(), pipeline.handle(&self.caller, request)).await.outcome;
        meter.code = match &outcome {
            Ok(Outcome::Created(_)) => 201,
            Ok(_) => 200,
            Err(error) => error.code(),
        };
        record.iter().for_each(|record| record.set_code(meter.code));
        outcome
    }
}

/// Where the request would have gone over the network.
fn path(Target { resource, namespace, name, subresource }: &Target) -> String {
    let root = if resource.group.is_empty() { "/api" } else { "/apis" };
    let scope = if namespace.is_empty() { "" } else { "namespaces" };
    let parts = [root, &resource.group, &resource.version, scope, namespace, &resource.plural, name, subresource];
    Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join("/")
}

impl Transport for Local {
    fn call(&self, mut request: Request) -> BoxFuture<'_, Result<Reply, ApiError>> {
        if let Action::Create(_, options) | Action::Update(_, options) | Action::Patch(_, _, options) =
            &mut request.action
            && options.field_manager.is_empty()
        {
            options.field_manager.clone_from(&self.manager);
        }
        let answer = async move {
            self.pipeline.store.catch_up().await.map_err(ApiError::unavailable)?;
            let resource = &request.target.resource;
            if let Some(backend) = self.pipeline.backend(&resource.group, &resource.version) {
                return Box::pin(backend.call(&self.pipeline, &self.caller.user, request)).await;
            }
            Ok(match self.observed(request).await? {
                Outcome::Object(object) | Outcome::Removed(object) => Reply::Object(object),
                Outcome::Created(object) => Reply::Created(object),
                Outcome::Status(status) => Reply::Status(status),
                Outcome::Page(page) => Reply::Page(page),
                Outcome::Watch(watcher) => Reply::Watch(events(watcher)),
            })
        };
        // A read runs on the caller's task, which must not pay for a fault of the server.
        Box::pin(caught(answer).map(|answer| answer?))
    }

    fn read_json(&self, read: JsonRead) -> BoxFuture<'_, Result<serde_json::Value, ApiError>> {
        Box::pin(self.pipeline.read_json(&self.caller.user, read))
    }

    fn discover(&self) -> BoxFuture<'_, Result<Discovery, ApiError>> {
        let mut discovery = Discovery::built_in();
        self.pipeline.listing().add_to(&mut discovery);
        for defined in self.pipeline.catalog.definitions.all() {
            // The storage version comes first, since following it needs no conversion webhook.
            let stored =
                defined.served().filter(|it| defined.storage().is_some_and(|storage| Arc::ptr_eq(it, storage)));
            stored.chain(defined.served()).for_each(|served| discovery.add_resource(served.resource));
        }
        Box::pin(async { Ok(discovery) })
    }
}

fn events(watcher: Watcher) -> WatchStream {
    let batches = stream::unfold(watcher, async |mut watcher| {
        let batch = match watcher.next().await? {
            Err(error) => vec![Err(error)],
            Ok(Notice::Bookmark { revision, ends_initial_events }) => {
                vec![Ok(WatchEvent::Bookmark { revision, ends_initial_events })]
            }
            Ok(Notice::Events(events)) => Vec::from_iter(events.iter().map(|event| {
                let object = event.object.clone();
                Ok(match event.kind {
                    EventKind::Added => WatchEvent::Added(object),
                    EventKind::Modified => WatchEvent::Modified(object),
                    EventKind::Deleted => WatchEvent::Deleted(object),
                })
            })),
        };
        Some((stream::iter(batch), watcher))
    });
    batches.flatten().boxed()
}
