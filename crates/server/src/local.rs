//! The transport for clients inside the process. They are handed the very objects that the store holds.

use std::sync::Arc;

use coracle_api::{
    ApiError,
    request::{Action, Reply, Request, WatchEvent, WatchStream},
};
use coracle_client::{Discovery, Transport};
use coracle_store::EventKind;
use futures_util::{StreamExt, future::BoxFuture, stream};

use crate::{
    Caller,
    pipeline::{Notice, Outcome, Pipeline, Watcher},
};

pub struct Local {
    pub pipeline: Arc<Pipeline>,
    pub caller: Arc<Caller>,
    /// Owns the fields of writes that name no manager.
    pub manager: String,
}

impl Transport for Local {
    fn call(&self, mut request: Request) -> BoxFuture<'_, Result<Reply, ApiError>> {
        if let Action::Create(_, options) | Action::Update(_, options) | Action::Patch(_, _, options) =
            &mut request.action
            && options.field_manager.is_empty()
        {
            options.field_manager.clone_from(&self.manager);
        }
        Box::pin(async move {
            let resource = &request.target.resource;
            if let Some(backend) = self.pipeline.backend(&resource.group, &resource.version) {
                return Box::pin(backend.call(&self.pipeline, &self.caller.user, request)).await;
            }
            Ok(match self.pipeline.handle(&self.caller, request).await.outcome? {
                Outcome::Object(object) | Outcome::Removed(object) => Reply::Object(object),
                Outcome::Created(object) => Reply::Created(object),
                Outcome::Status(status) => Reply::Status(status),
                Outcome::Page(page) => Reply::Page(page),
                Outcome::Watch(watcher) => Reply::Watch(events(watcher)),
            })
        })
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
