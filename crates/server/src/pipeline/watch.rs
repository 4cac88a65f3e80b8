//! Watches, with their bookmarks and their end.

use std::{collections::HashMap, future::pending, mem, pin::Pin, sync::Arc, time::Duration};

use coracle_api::{ApiError, Object, Revision, meta::ListOptions};
use coracle_store::{Delivery, Event, EventKind, Range, Start, Watch, WatchEnded};
use tokio::time::{Instant, Sleep, sleep_until};

use super::{
    Call, options,
    selection::{ContentSelection, Selection},
};
use crate::{catalog::Served, metrics::WatchMeter};

const BOOKMARK_INTERVAL: Duration = Duration::from_secs(60);

pub struct Watcher {
    pub served: Arc<Served>,
    watch: Watch,
    sieve: Option<Sieve>,
    /// The last revision that the client has been told of, if it wants bookmarks.
    bookmarked: Option<Revision>,
    announces_initial_end: bool,
    end: Option<Instant>,
    /// Set for the next bookmark or the end, whichever is first.
    alarm: Option<Pin<Box<Sleep>>>,
    has_ended: bool,
    meter: WatchMeter,
}

/// Applies the terms that the store cannot, and so has to remember what its client has been shown.
struct Sieve {
    selection: ContentSelection,
    /// By uid.
    passing: HashMap<String, Object>,
}

pub enum Notice {
    /// Their objects are as the watched resource shows them.
    Events(Vec<Arc<Event>>),
    Bookmark {
        revision: Revision,
        ends_initial_events: bool,
    },
}

impl Call<'_> {
    pub(super) async fn watch(&self, options: &ListOptions) -> Result<Watcher, ApiError> {
        options::check_watch(options)?;
        let mut selection = Selection::new(self, options)?;
        let mut start = match (options.send_initial_events, options::revision(&options.resource_version)?) {
            (Some(true), _) | (None, None) => {
                self.pipeline.reach(&options.resource_version).await?;
                Start::WithInitialEvents
            }
            (_, Some(revision)) => Start::After(revision),
            (Some(false), None) => Start::Now,
        };
        let sieve = match selection.content.is_everything() {
            true => None,
            false => Some(Box::pin(self.sieve(&mut selection, &mut start)).await?),
        };
        let filter = selection.into_filter(self.namespace);
        let seconds =
            options.timeout_seconds.and_then(|seconds| u32::try_from(seconds).ok()).filter(|seconds| *seconds > 0);
        let mut watcher = Watcher {
            served: self.endpoint.served.clone(),
            watch: self.served().collection.watch(start, filter).map_err(ApiError::expired)?,
            sieve,
            bookmarked: options.allow_watch_bookmarks.then_some(Revision(0)),
            announces_initial_end: options.allow_watch_bookmarks && options.send_initial_events == Some(true),
            end: seconds.map(|seconds| Instant::now() + Duration::from_secs(seconds.into())),
            alarm: None,
            has_ended: false,
            meter: self.pipeline.metrics.storage.watch(self.resource()),
        };
        watcher.set_alarm();
        Ok(watcher)
    }

    /// Takes over the terms on content, and finds the objects that meet them where the watch starts.
    async fn sieve(&self, selection: &mut Selection, start: &mut Start) -> Result<Sieve, ApiError> {
        let collection = &self.served().collection;
        let snapshot = match *start {
            Start::WithInitialEvents => None,
            Start::Now => Some(collection.snapshot()),
            Start::After(revision) => {
                self.pipeline.reach(&revision.to_string()).await?;
                Some(collection.snapshot_at(revision).map_err(ApiError::expired)?)
            }
        };
        let mut passing = HashMap::new();
        if let Some(snapshot) = snapshot {
            *start = Start::After(snapshot.revision());
            let shown = self.take(&mut snapshot.iter(&Range::namespace(self.namespace)), selection, usize::MAX).await?;
            passing.extend(shown.into_iter().map(|object| (object.meta().uid().to_owned(), object)));
        }
        Ok(Sieve { selection: mem::take(&mut selection.content), passing })
    }
}

impl Sieve {
    fn pass(&mut self, event: &Event) -> Option<Arc<Event>> {
        let (object, uid) = (event.object.clone(), event.object.meta().uid());
        if event.kind != EventKind::Deleted && self.selection.matches(&object) {
            let is_known = self.passing.insert(uid.into(), object.clone()).is_some();
            return Some(Event::new(if is_known { EventKind::Modified } else { EventKind::Added }, object));
        }
        let last = self.passing.remove(uid)?;
        let is_gone = event.kind == EventKind::Deleted;
        Some(Event::new(
            EventKind::Deleted,
            if is_gone { object } else { Object::stamp(last.bytes(), object.revision()) },
        ))
    }
}

impl Watcher {
    /// `None` after an error, and once the watch has timed out, fallen too far behind, or lost its store or the
    /// definition of its resource. The client then resumes it.
    pub async fn next(&mut self) -> Option<Result<Notice, ApiError>> {
        while !self.has_ended {
            let notice = tokio::select! {
                biased;
                () = ring(&mut self.alarm) => self.on_alarm(),
                delivery = self.watch.next() => match delivery.inspect_err(|why| self.note_end(*why)).ok()? {
                    Delivery::Events(events) => Some(Notice::Events(events)),
                    Delivery::InitialEventsEnd(revision) => {
                        self.announces_initial_end.then_some(Notice::Bookmark { revision, ends_initial_events: true })
                    }
                },
                () = self.served.retired() => return None,
            };
            match notice {
                Some(Notice::Events(events)) => match self.present(events).await {
                    Ok(events) if events.is_empty() => {}
                    shown => {
                        self.has_ended = shown.is_err();
                        self.meter.events.inc_by(shown.as_ref().map_or(0, Vec::len) as u64);
                        return Some(shown.map(Notice::Events));
                    }
                },
                Some(bookmark) => return Some(Ok(bookmark)),
                None => {}
            }
        }
        None
    }

    /// Events stay shared with other watchers, and so are encoded once, only if no other resource shows them otherwise.
    async fn present(&mut self, mut events: Vec<Arc<Event>>) -> Result<Vec<Arc<Event>>, ApiError> {
        if !events.iter().all(|event| self.served.is_native(&event.object)) {
            let mut objects = Vec::from_iter(events.iter().map(|event| event.object.clone()));
            Box::pin(self.served.present_all(&mut objects)).await?;
            events = events.iter().zip(objects).map(|(event, shown)| Event::new(event.kind, shown)).collect();
        }
        Ok(match &mut self.sieve {
            Some(sieve) => events.iter().filter_map(|event| sieve.pass(event)).collect(),
            None => events,
        })
    }

    fn note_end(&self, why: WatchEnded) {
        if why == WatchEnded::Lagged {
            self.meter.terminations.inc();
        }
    }

    fn set_alarm(&mut self) {
        let bookmark = self.bookmarked.map(|_| Instant::now() + BOOKMARK_INTERVAL);
        self.alarm = bookmark.into_iter().chain(self.end).min().map(|at| Box::pin(sleep_until(at)));
    }

    fn on_alarm(&mut self) -> Option<Notice> {
        self.has_ended = self.end.is_some_and(|end| end <= Instant::now());
        self.set_alarm();
        let (told, revision) = (self.bookmarked.as_mut()?, self.watch.revision()?);
        (mem::replace(told, revision) < revision).then_some(Notice::Bookmark { revision, ends_initial_events: false })
    }
}

async fn ring(alarm: &mut Option<Pin<Box<Sleep>>>) {
    match alarm {
        Some(alarm) => alarm.await,
        None => pending().await,
    }
}
