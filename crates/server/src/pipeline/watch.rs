//! Watches, with their bookmarks and their end.

use std::{future::pending, pin::Pin, sync::Arc, time::Duration};

use coracle_api::{ApiError, Revision, meta::ListOptions};
use coracle_store::{Delivery, Event, Start, Watch};
use tokio::time::{Instant, Sleep, sleep_until};

use super::{Call, options, selection::Selection};
use crate::catalog::Served;

const BOOKMARK_INTERVAL: Duration = Duration::from_secs(60);

pub struct Watcher {
    /// Presents the stored objects that the events hold.
    pub served: Arc<Served>,
    watch: Watch,
    /// The last revision that the client has been told of, if it wants bookmarks.
    bookmarked: Option<Revision>,
    announces_initial_end: bool,
    end: Option<Instant>,
    /// Set for the next bookmark or the end, whichever is first.
    alarm: Option<Pin<Box<Sleep>>>,
    has_ended: bool,
}

pub enum Notice {
    Events(Vec<Arc<Event>>),
    Bookmark { revision: Revision, ends_initial_events: bool },
}

impl Call<'_> {
    pub(super) async fn watch(&self, options: &ListOptions) -> Result<Watcher, ApiError> {
        options::check_watch(options)?;
        let filter = Selection::new(self, options)?.into_filter(self.namespace);
        let start = match (options.send_initial_events, options::revision(&options.resource_version)?) {
            (Some(true), _) | (None, None) => {
                self.pipeline.reach(&options.resource_version).await?;
                Start::WithInitialEvents
            }
            (_, Some(revision)) => Start::After(revision),
            (Some(false), None) => Start::Now,
        };
        let seconds =
            options.timeout_seconds.and_then(|seconds| u32::try_from(seconds).ok()).filter(|seconds| *seconds > 0);
        let mut watcher = Watcher {
            served: self.endpoint.served.clone(),
            watch: self.served().collection.watch(start, filter).map_err(ApiError::expired)?,
            bookmarked: options.allow_watch_bookmarks.then_some(Revision(0)),
            announces_initial_end: options.allow_watch_bookmarks && options.send_initial_events == Some(true),
            end: seconds.map(|seconds| Instant::now() + Duration::from_secs(seconds.into())),
            alarm: None,
            has_ended: false,
        };
        watcher.set_alarm();
        Ok(watcher)
    }
}

impl Watcher {
    /// `None` once the watch has timed out, fallen too far behind, or lost its store. The client then resumes it.
    pub async fn next(&mut self) -> Option<Notice> {
        while !self.has_ended {
            let notice = tokio::select! {
                biased;
                () = ring(&mut self.alarm) => self.on_alarm(),
                delivery = self.watch.next() => match delivery.ok()? {
                    Delivery::Events(events) => Some(Notice::Events(events)),
                    Delivery::InitialEventsEnd(revision) => {
                        self.announces_initial_end.then_some(Notice::Bookmark { revision, ends_initial_events: true })
                    }
                },
            };
            if notice.is_some() {
                return notice;
            }
        }
        None
    }

    fn set_alarm(&mut self) {
        let bookmark = self.bookmarked.map(|_| Instant::now() + BOOKMARK_INTERVAL);
        self.alarm = bookmark.into_iter().chain(self.end).min().map(|at| Box::pin(sleep_until(at)));
    }

    fn on_alarm(&mut self) -> Option<Notice> {
        self.has_ended = self.end.is_some_and(|end| end <= Instant::now());
        self.set_alarm();
        let (told, revision) = (self.bookmarked.as_mut()?, self.watch.revision()?);
        (std::mem::replace(told, revision) < revision)
            .then_some(Notice::Bookmark { revision, ends_initial_events: false })
    }
}

async fn ring(alarm: &mut Option<Pin<Box<Sleep>>>) {
    match alarm {
        Some(alarm) => alarm.await,
        None => pending().await,
    }
}
