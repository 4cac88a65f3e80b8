//! Every object of every resource that the server has, for the controllers that deal with all kinds alike.
//!
//! Only metadata is read. The watches are those that other controllers use, so nothing is held twice.

use std::sync::{Arc, Weak};
use std::time::Duration;

use coracle_api::apiextensions::CustomResourceDefinition;
use coracle_api::apiregistration::APIService;
use coracle_api::request::ResourceName;
use coracle_api::{Kind, Object};
use coracle_client::{Cache, Client, Discovery, Index, Informers, Selection, Served, WorkQueue};
use futures_util::future::join_all;
use parking_lot::RwLock;
use tokio::sync::watch;
use tokio::time::timeout;

/// How long one resource whose server is down may hold up work on all the others.
const PATIENCE: Duration = Duration::from_secs(30);
/// Discovery follows a definition with a delay that no event marks the end of, so it is read once more after this.
const DISCOVERY_LAG: Duration = Duration::from_secs(1);

/// Events are many, expire by themselves and own nothing.
pub fn is_watched(served: &Served) -> bool {
    let is_event = served.name.plural == "events" && matches!(&*served.name.group, "" | "events.k8s.io");
    !is_event && ["list", "watch", "delete"].iter().all(|verb| served.allows(verb))
}

pub struct Watched {
    pub served: Served,
    pub objects: Cache<()>,
    /// By the uid of each owner.
    pub dependents: Index<(), String>,
}

pub trait Observer: Send + Sync {
    fn changed(&self, catalog: &Catalog, resource: &ResourceName, old: Option<&Object>, new: Option<&Object>);

    /// The server has resources that it did not have before, or the other way round.
    fn resources_changed(&self, _catalog: &Catalog) {}
}

#[derive(Default)]
struct Contents {
    served: Vec<Served>,
    watched: Vec<Arc<Watched>>,
}

pub struct Catalog {
    contents: RwLock<Contents>,
    observers: Vec<Box<dyn Observer>>,
    is_synced: watch::Sender<bool>,
}

impl Catalog {
    pub fn new(observers: Vec<Box<dyn Observer>>) -> Arc<Self> {
        Arc::new(Self { contents: RwLock::default(), observers, is_synced: watch::Sender::new(false) })
    }

    /// Reads discovery at the start and whenever a definition of resources changes.
    pub async fn follow(self: Arc<Self>, client: Client, informers: Informers) {
        #[derive(Clone, PartialEq, Eq, Hash)]
        struct Discover;

        let queue = WorkQueue::default();
        queue.add(Discover);
        let _definitions = [CustomResourceDefinition::RESOURCE, APIService::RESOURCE].map(|resource| {
            let (definitions, queue) =
                (informers.cache_objects(resource, Selection::all(), |_| Some(())), queue.clone());
            definitions.on_change(move |_, _| {
                queue.add(Discover);
                queue.add_after(Discover, DISCOVERY_LAG);
            });
            definitions
        });
        loop {
            let work = queue.next().await;
            match client.discover().await {
                Ok(discovery) => {
                    // A server that answers again changes no definition if its APIService was never marked as down.
                    if !discovery.stale.is_empty() {
                        work.retry();
                    }
                    self.adopt(discovery, &informers).await;
                }
                Err(error) => {
                    tracing::warn!(%error, "cannot discover the server's resources");
                    work.retry();
                }
            }
        }
    }

    pub async fn synced(&self) {
        drop(self.is_synced.subscribe().wait_for(|is_synced| *is_synced).await);
    }

    pub fn find_kind(&self, group: &str, kind: &str) -> Option<Served> {
        self.contents.read().served.iter().find(|it| it.kind == kind && it.name.group == group).cloned()
    }

    pub fn find_watched(&self, mut is_it: impl FnMut(&Served) -> bool) -> Option<Arc<Watched>> {
        self.contents.read().watched.iter().find(|watched| is_it(&watched.served)).cloned()
    }

    pub fn watched(&self) -> Vec<Arc<Watched>> {
        self.contents.read().watched.clone()
    }

    async fn adopt(self: &Arc<Self>, discovery: Discovery, informers: &Informers) {
        if discovery.resources == self.contents.read().served {
            return;
        }
        let (mut watched, mut added) = (Vec::new(), Vec::new());
        for served in discovery.resources.iter().filter(|served| is_watched(served)) {
            watched.push(self.find_watched(|known| known == served).unwrap_or_else(|| {
                let objects = informers.cache_objects(served.name.clone(), Selection::all(), |_| Some(()));
                let dependents =
                    objects.index(|it| it.object.meta().owner_references().map(|owner| owner.uid).collect::<Vec<_>>());
                let new = Arc::new(Watched { served: served.clone(), objects, dependents });
                added.push(new.clone());
                new
            }));
        }
        *self.contents.write() = Contents { served: discovery.resources, watched };
        if timeout(PATIENCE, join_all(added.iter().map(|new| new.objects.synced()))).await.is_err() {
            tracing::warn!("some resources cannot be listed, and are left out of garbage collection until they can");
        }
        // Observers hear of a resource only once they can look it up.
        added.iter().for_each(|new| relay(new, Arc::downgrade(self)));
        self.observers.iter().for_each(|observer| observer.resources_changed(self));
        self.is_synced.send_replace(true);
    }
}

fn relay(watched: &Watched, catalog: Weak<Catalog>) {
    let resource = watched.served.name.clone();
    watched.objects.on_change(move |old, new| {
        let Some(catalog) = catalog.upgrade() else { return };
        for observer in &catalog.observers {
            observer.changed(&catalog, &resource, old.map(|it| &it.object), new.map(|it| &it.object));
        }
    });
}
