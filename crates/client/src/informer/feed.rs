//! One list and watch, passed on to the caches that hang on it.

use std::cell::OnceCell;
use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Weak};
use std::time::Duration;

use coracle_api::request::WatchEvent;
use coracle_api::{AnyKind, ApiError, Kind, Object, Revision};
use futures_util::StreamExt;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::{Key, toil};
use crate::{Backoff, Collection, Selection, restarting};

const BACKOFF: Backoff = Backoff { first: Duration::from_millis(50), longest: Duration::from_secs(10) };
/// A watch that lasts this long was healthy, however it ended.
const HEALTHY: Duration = Duration::from_secs(1);

/// A new version of an object, on its way to the caches.
pub(super) struct Incoming<'a> {
    pub object: &'a Object,
    decoded: OnceCell<Option<Box<dyn AnyKind>>>,
}

impl<'a> Incoming<'a> {
    fn new(object: &'a Object) -> Self {
        Self { object, decoded: OnceCell::new() }
    }

    pub fn decoded<K: Kind>(&self) -> Option<&K> {
        let decoded = self.decoded.get_or_init(|| {
            let report = |error: &_| tracing::error!(object = ?self.object, %error, "cannot decode an object");
            self.object.decode_as(K::TYPE).inspect_err(report).ok()
        });
        decoded.as_deref()?.downcast_ref()
    }
}

pub(super) trait Sink: Send + Sync {
    /// `None` removes the object.
    fn set(&self, key: &Key, incoming: Option<&Incoming>);
}

/// How far a feed has followed the server.
#[derive(Clone)]
pub(super) struct Progress(watch::Receiver<Option<Revision>>);

impl Progress {
    /// Waits until the caches have seen everything up to `revision`, or the feed is dropped.
    pub async fn reach(&self, revision: Revision) {
        drop(self.0.clone().wait_for(|seen| *seen >= Some(revision)).await);
    }

    pub fn has_listed(&self) -> bool {
        self.0.borrow().is_some()
    }
}

pub(super) struct Feed {
    mirror: Arc<Mutex<Mirror>>,
    pub progress: Progress,
    _follower: AbortOnDropHandle<()>,
}

impl Feed {
    pub fn start(collection: Collection, selection: Selection) -> Self {
        let (mirror, (seen, progress)) = (Arc::<Mutex<Mirror>>::default(), watch::channel(None));
        let follower = Follower { collection, selection, mirror: mirror.clone(), seen };
        let follower = tokio::spawn(async move { restarting("an informer", || follower.run()).await });
        Self { mirror, progress: Progress(progress), _follower: AbortOnDropHandle::new(follower) }
    }

    /// Gives the sink the objects that exist, and from then on every change.
    pub fn attach(&self, sink: &Arc<dyn Sink>) {
        let mut mirror = toil::lock(&self.mirror);
        toil::pass(mirror.objects.len(), || {
            let mut objects = Vec::from_iter(&mirror.objects);
            objects.sort_unstable_by_key(|(key, _)| *key);
            objects.into_iter().for_each(|(key, object)| shielded(key, || sink.set(key, Some(&Incoming::new(object)))));
        });
        mirror.sinks.retain(|sink| sink.strong_count() > 0);
        mirror.sinks.push(Arc::downgrade(sink));
    }
}

#[derive(Default)]
struct Mirror {
    objects: HashMap<Key, Object>,
    sinks: Vec<Weak<dyn Sink>>,
}

impl Mirror {
    fn put(&mut self, object: Object) {
        let place = self.objects.entry(Key::of(&object));
        match &place {
            Entry::Occupied(known) if *known.get() == object => return,
            // The old object was deleted while no watch was open.
            Entry::Occupied(known) if known.get().meta().uid() != object.meta().uid() => {
                tell(&self.sinks, known.key(), None);
            }
            _ => {}
        }
        // All caches and indexes share the allocation of the key that is already here.
        tell(&self.sinks, place.key(), Some(&Incoming::new(&object)));
        place.insert_entry(object);
    }

    fn remove(&mut self, key: &Key) {
        if self.objects.remove(key).is_some() {
            tell(&self.sinks, key, None);
        }
    }

    fn replace(&mut self, objects: Vec<Object>) {
        if !self.objects.is_empty() {
            let listed: HashSet<Key> = objects.iter().map(Key::of).collect();
            let gone: BTreeSet<Key> = self.objects.keys().filter(|key| !listed.contains(key)).cloned().collect();
            gone.iter().for_each(|key| self.remove(key));
        }
        objects.into_iter().for_each(|object| self.put(object));
    }
}

fn tell(sinks: &[Weak<dyn Sink>], key: &Key, incoming: Option<&Incoming>) {
    for sink in sinks.iter().filter_map(Weak::upgrade) {
        shielded(key, || sink.set(key, incoming));
    }
}

/// A fault in the code of one cache, index or handler must not keep a change from the others.
pub(super) fn shielded(key: &Key, hear: impl FnOnce()) {
    if catch_unwind(AssertUnwindSafe(hear)).is_err() {
        tracing::error!(object = %key, "a cache or a handler panicked over a change and has missed it");
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Step {
    List,
    Watch(Revision),
}

struct Follower {
    collection: Collection,
    selection: Selection,
    mirror: Arc<Mutex<Mirror>>,
    seen: watch::Sender<Option<Revision>>,
}

impl Follower {
    async fn run(&self) {
        let (mut step, mut failures) = (Step::List, 0);
        loop {
            let began = Instant::now();
            let result = match step {
                Step::List => self.list().await,
                Step::Watch(revision) => self.watch(revision).await,
            };
            let next = match &result {
                Err(error) if step == Step::List || cannot_resume(error) => Step::List,
                _ => self.seen.borrow().map_or(Step::List, Step::Watch),
            };
            if let Err(error) = &result
                && !cannot_resume(error)
            {
                tracing::warn!(resource = %self.collection.resource().plural, %error, "cannot follow a resource");
            }
            match (step, next) {
                (Step::List, Step::Watch(_)) => {}
                (Step::Watch(from), Step::Watch(to)) if from != to => failures = 0,
                (Step::Watch(_), _) if result.is_ok() && began.elapsed() >= HEALTHY => failures = 0,
                _ => {
                    sleep(BACKOFF.delay(failures)).await;
                    failures = failures.saturating_add(1);
                }
            }
            step = next;
        }
    }

    async fn list(&self) -> Result<(), ApiError> {
        let (objects, revision) = self.collection.list(&self.selection).await?;
        toil::pass(objects.len(), || toil::lock(&self.mirror).replace(objects));
        self.seen.send_replace(Some(revision));
        Ok(())
    }

    async fn watch(&self, from: Revision) -> Result<(), ApiError> {
        let mut events = self.collection.watch(&self.selection, from).await?;
        while let Some(event) = events.next().await {
            let revision = self.apply(event?);
            self.seen.send_replace(Some(revision));
            // A stream inside the process can stay ready for a long time.
            tokio::task::coop::consume_budget().await;
        }
        Ok(())
    }

    fn apply(&self, event: WatchEvent) -> Revision {
        match event {
            WatchEvent::Added(object) | WatchEvent::Modified(object) => {
                let revision = object.revision();
                toil::lock(&self.mirror).put(object);
                revision
            }
            WatchEvent::Deleted(object) => {
                toil::lock(&self.mirror).remove(&Key::of(&object));
                object.revision()
            }
            WatchEvent::Bookmark { revision, .. } => revision,
        }
    }
}

/// The revision is older than the server's history, or newer than its present, as after a restore.
fn cannot_resume(error: &ApiError) -> bool {
    error.is_expired() || error.causes().iter().any(|cause| cause.reason == "ResourceVersionTooLarge")
}
