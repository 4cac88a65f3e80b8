//! Empties a namespace that is being deleted, and then lets it go.

mod plan;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use coracle_api::core::Namespace;
use coracle_api::request::ResourceName;
use coracle_api::{ApiError, Kind, Object, Time};
use coracle_client::{Cache, Client, Informers, Key, Selection, WorkQueue};
use futures_util::future::join_all;

use self::plan::{Content, Observed};
use crate::catalog::{Catalog, Observer};
use crate::executor::{Controller, Executor};
use crate::plan::{Failure, Plan};

/// Lets creates land that were admitted just before the deletion, and gathers many changes into one look.
const SETTLE: Duration = Duration::from_millis(200);

/// The namespaces that wait for this controller.
#[derive(Clone)]
pub struct Terminating {
    namespaces: Cache<()>,
    queue: WorkQueue<Key>,
}

impl Terminating {
    pub fn new(informers: &Informers) -> Self {
        let namespaces = informers.cache(Selection::all(), |it: &Namespace| plan::is_waiting(it).then_some(()));
        Self { namespaces, queue: WorkQueue::default() }
    }
}

impl Observer for Terminating {
    fn changed(&self, _: &Catalog, _: &ResourceName, old: Option<&Object>, new: Option<&Object>) {
        let Some(object) = new.or(old) else { return };
        let key = Key::new("", object.namespace());
        let has_same_finalizers = |(old, new): (&Object, &Object)| old.meta().finalizers().eq(new.meta().finalizers());
        if self.namespaces.get(&key).is_some() && !old.zip(new).is_some_and(has_same_finalizers) {
            self.queue.add_after(key, SETTLE);
        }
    }
}

pub async fn run(executor: Executor, catalog: Arc<Catalog>, terminating: Terminating) {
    let Terminating { namespaces, queue } = terminating;
    let woken = queue.clone();
    namespaces.on_change(move |_, new| new.into_iter().for_each(|new| woken.add_after(new.key.clone(), SETTLE)));
    tokio::join!(namespaces.synced(), catalog.synced());
    let client = executor.client.clone();
    executor.run(Namespaces { client }, queue).await;
}

struct Namespaces {
    client: Client,
}

impl Controller for Namespaces {
    type Key = Key;

    async fn plan(&self, key: &Key) -> Result<Plan, ApiError> {
        Ok(self.observe(key).await?.map(|observed| plan::plan(&observed, Time::now())).unwrap_or_default())
    }

    async fn report(&self, key: &Key, failure: &Failure) -> Result<Plan, ApiError> {
        Ok(self.observe(key).await?.map(|observed| plan::report(&observed, failure, Time::now())).unwrap_or_default())
    }
}

impl Namespaces {
    /// Asks the server: what a cache missed would outlive its namespace, and a stale namespace may have a successor.
    async fn observe(&self, key: &Key) -> Result<Option<Observed>, ApiError> {
        let namespace = self.client.collection(Namespace::RESOURCE, "").get_opt(key.name()).await?;
        let Some(namespace) = namespace.map(|it| it.decode()).transpose()?.filter(plan::is_waiting) else {
            return Ok(None);
        };
        let discovery = self.client.discover().await?;
        let kinds =
            discovery.resources.into_iter().filter(|it| it.namespaced && it.allows("list") && it.allows("delete"));
        let contents = join_all(kinds.map(async |kind| {
            let listed = self.client.collection(kind.name.clone(), key.name()).list(&Selection::all()).await;
            Content { kind, objects: listed.map(|(objects, _)| objects).map_err(|error| error.to_string()) }
        }));
        Ok(Some(Observed { namespace, contents: contents.await, undiscovered: discovery.stale }))
    }
}
