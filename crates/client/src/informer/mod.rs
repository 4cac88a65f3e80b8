//! Caches that follow the server by watching it.
//!
//! A feed lists and watches one selection of one resource. Any number of caches hang on it, each with the same shared
//! bytes and its own summary of every object. An event is decoded at most once for all of them. There is no periodic
//! resync: a watch delivers every event or ends, and a feed that cannot resume lists again and reports the difference.

mod cache;
mod feed;
mod index;
mod key;
#[cfg(test)]
mod tests;
mod toil;

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use coracle_api::request::ResourceName;
use coracle_api::{Kind, Object, Revision};
use parking_lot::Mutex;

pub use self::cache::{Cache, Entry};
use self::feed::Feed;
pub use self::index::Index;
pub use self::key::Key;
use crate::{Client, Selection};

type Feeds = HashMap<(ResourceName, String, Selection), Weak<Feed>>;

/// Makes caches. Those about the same objects share one watch, which ends when the last of them is dropped.
#[derive(Clone)]
pub struct Informers {
    client: Client,
    namespace: String,
    feeds: Arc<Mutex<Feeds>>,
}

impl Informers {
    pub fn new(client: Client) -> Self {
        Self { client, namespace: String::new(), feeds: Arc::default() }
    }

    /// A view of the same factory whose caches hold only one namespace.
    pub fn in_namespace(&self, namespace: &str) -> Self {
        Self { namespace: namespace.into(), ..self.clone() }
    }

    /// A cache of the objects for which `summarize` returns something.
    pub fn cache<K: Kind, S: Send + Sync + 'static>(
        &self,
        selection: Selection,
        summarize: impl Fn(&K) -> Option<S> + Send + Sync + 'static,
    ) -> Cache<S> {
        Cache::new(self.feed(K::RESOURCE.into(), selection), Box::new(move |incoming| summarize(incoming.decoded()?)))
    }

    /// The same for any resource, and without decoding.
    pub fn cache_objects<S: Send + Sync + 'static>(
        &self,
        resource: impl Into<ResourceName>,
        selection: Selection,
        summarize: impl Fn(&Object) -> Option<S> + Send + Sync + 'static,
    ) -> Cache<S> {
        Cache::new(self.feed(resource.into(), selection), Box::new(move |incoming| summarize(incoming.object)))
    }

    /// Waits until the caches of all objects of `resource`, if there are any, show the write that made `revision`.
    pub async fn caught_up(&self, resource: ResourceName, revision: Revision) {
        let identity = (resource, self.namespace.clone(), Selection::all());
        let progress = self.feeds.lock().get(&identity).and_then(Weak::upgrade).map(|feed| feed.progress.clone());
        if let Some(progress) = progress {
            progress.reach(revision).await;
        }
    }

    fn feed(&self, resource: ResourceName, selection: Selection) -> Arc<Feed> {
        let identity = (resource, self.namespace.clone(), selection);
        let mut feeds = self.feeds.lock();
        if let Some(feed) = feeds.get(&identity).and_then(Weak::upgrade) {
            return feed;
        }
        feeds.retain(|_, feed| feed.strong_count() > 0);
        let collection = self.client.collection(identity.0.clone(), &self.namespace);
        let feed = Arc::new(Feed::start(collection, identity.2.clone()));
        feeds.insert(identity, Arc::downgrade(&feed));
        feed
    }
}
