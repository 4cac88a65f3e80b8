//! Removes each Event an hour after it was last written.
//!
//! Nothing is remembered about single Events. A sweep reads their times from the store, so a restart changes nothing,
//! and finds when the next one is due.

use std::time::Duration;

use coracle_api::{
    Kind, Object, Time,
    core::Event,
    meta::{DeleteOptions, Preconditions},
    request::{Action, Target},
};
use coracle_client::clock::jumps;
use coracle_store::{Filter, Range, Start};
use futures_util::{StreamExt, stream};
use tokio::time::timeout;

use crate::pipeline::Pipeline;

const LIFETIME_SECONDS: i64 = 3600;
/// A sweep looks at every Event, so sweeps are at least this far apart.
const PAUSE_SECONDS: i64 = 60;
const CONCURRENT_DELETES: usize = 64;

/// Runs until the store closes.
pub async fn expire(pipeline: &Pipeline, clock: impl Fn() -> Time) {
    let events = &pipeline.catalog.of(Event::RESOURCE).collection;
    while pipeline.store.is_open() {
        let (mut jumps, snapshot, now) = (jumps(), events.snapshot(), clock());
        if snapshot.is_empty() {
            if let Ok(mut watch) = events.watch(Start::After(snapshot.revision()), Filter::all()) {
                _ = watch.next().await;
            }
            continue;
        }
        let (mut next, mut deletes) = (now.plus_seconds(LIFETIME_SECONDS), Vec::new());
        for event in snapshot.iter(&Range::all()).filter(|event| event.meta().deletion_timestamp().is_none()) {
            match deadline(event, now) {
                due if due <= now => deletes.push(event.clone()),
                due => next = next.min(due),
            }
        }
        drop(snapshot);
        stream::iter(deletes).for_each_concurrent(CONCURRENT_DELETES, |event| delete(pipeline, event)).await;
        let pause = Duration::from_secs((next.seconds() - now.seconds()).max(PAUSE_SECONDS).unsigned_abs());
        _ = timeout(pause, jumps.changed()).await;
    }
}

/// A time before which the Event does not expire. One that is past is exact.
fn deadline(event: &Object, now: Time) -> Time {
    let earliest = event.meta().creation_timestamp().unwrap_or_default().plus_seconds(LIFETIME_SECONDS);
    if earliest > now.plus_seconds(2 * LIFETIME_SECONDS) && now.seconds() >= coracle_pki::EARLIEST_TIME {
        // It was made while the clock was ahead.
        return now;
    }
    if earliest > now {
        return earliest;
    }
    // The Event's own times are its client's to choose. Those of its managers are the server's, unless they lie ahead.
    let managers = event.meta().decode().unwrap_or_default().managed_fields;
    let writes = managers.iter().filter_map(|manager| manager.time).filter(|time| *time <= now);
    writes.map(|time| time.plus_seconds(LIFETIME_SECONDS)).fold(earliest, Time::max)
}

/// An Event that has been written since the sweep saw it stays.
async fn delete(pipeline: &Pipeline, event: Object) {
    let preconditions = Preconditions { uid: None, resource_version: Some(event.revision().to_string()) };
    let options = DeleteOptions { preconditions: Some(preconditions.into()), ..DeleteOptions::default() };
    match pipeline.act(Target::new(Event::RESOURCE, event.namespace(), event.name()), Action::Delete(options)).await {
        Err(error) if !error.is_conflict() && !error.is_not_found() => {
            tracing::warn!("cannot expire an Event: {error}")
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use coracle_api::meta::{ManagedFieldsEntry, ObjectMeta};
    use tokio::time::Instant;

    use super::*;
    use crate::tests::{Scratch, named};

    #[test]
    fn the_hour_counts_from_the_last_write() {
        let cases: [(&[i64], i64); 4] = [(&[], 3600), (&[0, 1000], 4600), (&[4000, 10], 7600), (&[99_999], 3600)];
        for (writes, expected) in cases {
            let write = |at: &i64| ManagedFieldsEntry { time: Some(Time::from_seconds(*at)), ..Default::default() };
            let managed_fields = writes.iter().map(write).collect();
            let metadata = ObjectMeta { creation_timestamp: Some(Time::from_seconds(0)), managed_fields, ..named("a") };
            let event = Object::new(&Event { metadata, ..Event::default() });
            assert_eq!(deadline(&event, Time::from_seconds(5000)).seconds(), expected, "{writes:?}");
        }
    }

    #[test]
    fn an_event_from_the_future_goes_unless_the_clock_is_not_set() {
        let metadata = ObjectMeta { creation_timestamp: Some(Time::from_seconds(1_900_000_000)), ..named("a") };
        let event = Object::new(&Event { metadata, ..Event::default() });
        let is_due = |now| deadline(&event, Time::from_seconds(now)).seconds() <= now;
        assert_eq!([60, 1_800_000_000, 1_899_999_000].map(is_due), [false, true, false]);
    }

    #[tokio::test(start_paused = true)]
    async fn an_event_expires_after_an_hour_whether_it_came_before_the_start_or_after() {
        for is_older in [true, false] {
            let scratch = Scratch::new();
            let server = scratch.open().await;
            let (pipeline, events) = (&*server.pipeline, Scratch::client(&server).api::<Event>("default"));
            let (began, started) = (Time::now(), Instant::now());
            let clock = || began.plus_seconds(started.elapsed().as_secs().cast_signed());
            let mut watch = pipeline.catalog.of(Event::RESOURCE).collection.watch(Start::Now, Filter::all()).unwrap();
            let mut create = Box::pin(async {
                events.create(&Event { metadata: named("a"), ..Event::default() }).await.unwrap();
            });
            if is_older {
                create.as_mut().await;
            }
            let gone = async {
                if !is_older {
                    create.await;
                }
                while events.get_opt("a").await.unwrap().is_some() {
                    watch.next().await.unwrap();
                }
            };
            tokio::select! {
                biased;
                () = expire(pipeline, clock) => panic!("the store is open"),
                () = gone => assert!(started.elapsed().as_secs() >= 3600),
            }
        }
    }
}
