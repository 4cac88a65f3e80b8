use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use coracle_api::Object;
use coracle_store::{Delivery, Filter, Limits, ReadError, Start, WatchEnded};

use crate::{drain, open, put, value};

#[tokio::test]
async fn a_watcher_that_lags_ends_and_the_others_go_on() {
    let (store, _folder) = open(Limits { watcher_bytes: 1000, ..Limits::default() });
    let things = store.collection("things");
    let start = store.revision();
    let [mut slow, mut quick] = [(); 2].map(|()| things.watch(Start::Now, Filter::all()).unwrap());
    for _ in 0..5 {
        put(&things, "a", &"x".repeat(400)).await;
        assert_eq!(drain(&mut quick).len(), 1);
    }
    assert_eq!(slow.revision(), Some(start), "a bookmark must not pass the lost events");
    assert_eq!(slow.next().await.unwrap_err(), WatchEnded::Lagged);
}

#[tokio::test]
async fn watchers_share_an_event_and_the_history_does_not_keep_it() {
    let (store, _folder) = open(Limits::default());
    let things = store.collection("things");
    let watches = [Filter::all(), Filter::all().name("a")].map(|filter| things.watch(Start::Now, filter).unwrap());
    put(&things, "a", "1").await;
    let mut seen = Vec::new();
    for mut watch in watches {
        let Ok(Delivery::Events(events)) = watch.next().await else { panic!("no events") };
        seen.extend(events);
    }
    assert!(Arc::ptr_eq(&seen[0], &seen[1]));
    assert_eq!(Arc::strong_count(&seen[0]), 2);
}

#[tokio::test]
async fn a_write_costs_nothing_for_watchers_of_other_values() {
    static READS: AtomicUsize = AtomicUsize::new(0);
    fn read(object: &Object) -> Cow<'_, str> {
        READS.fetch_add(1, Ordering::Relaxed);
        value(object).into()
    }
    let (store, _folder) = open(Limits::default());
    let things = store.collection("things");
    let watch = |n: usize| things.watch(Start::Now, Filter::all().field("value", &n.to_string(), read)).unwrap();
    let mut watches: Vec<_> = (0..1000).map(watch).collect();
    put(&things, "a", "7").await;
    assert_eq!(drain(&mut watches[7]).len(), 1);
    drop(watches);
    put(&things, "a", "8").await;
    assert_eq!(READS.load(Ordering::Relaxed), 2);
}

#[tokio::test]
async fn initial_events_come_in_batches_before_later_changes() {
    let (store, _folder) = open(Limits::default());
    let things = store.collection("things");
    let large = "x".repeat(100 << 10);
    for name in ["a", "b", "c"] {
        put(&things, name, &large).await;
    }
    let (start, mut watch) = (store.revision(), things.watch(Start::WithInitialEvents, Filter::all()).unwrap());
    put(&things, "c", "later").await;
    assert_eq!(watch.revision(), None);
    let mut deliveries = Vec::new();
    for _ in 0..4 {
        deliveries.push(match watch.next().await.unwrap() {
            Delivery::Events(events) => events.iter().map(|e| format!("{:?} {:?};", e.kind, e.object)).collect(),
            Delivery::InitialEventsEnd(revision) => format!("end {revision}"),
        });
    }
    assert_eq!(deliveries, ["Added /a@2;Added /b@3;", "Added /c@4;", &format!("end {start}"), "Modified /c@5;"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_watch_that_resumes_among_writes_meets_each_once() {
    let (store, _folder) = open(Limits::default());
    let things = store.collection("things");
    let (mut reached, writer) = (store.revision(), things.clone());
    let last = reached.0 + 500;
    tokio::spawn(async move {
        for n in 0..500 {
            put(&writer, "a", &n.to_string()).await;
        }
    });
    while reached.0 < last {
        let mut watch = things.watch(Start::After(reached), Filter::all()).unwrap();
        for (_, object) in drain(&mut watch) {
            assert_eq!(object.revision(), reached.next());
            reached = object.revision();
        }
        assert_eq!(watch.revision(), Some(reached));
    }
}

#[tokio::test]
async fn a_busy_collection_expires_only_its_own_history() {
    let (store, _folder) = open(Limits { history_bytes: 10_000, ..Limits::default() });
    let (busy, quiet, start) = (store.collection("busy"), store.collection("quiet"), store.revision());
    put(&quiet, "a", "1").await;
    for _ in 0..20 {
        put(&busy, "a", &"x".repeat(1000)).await;
    }
    assert!(busy.watch(Start::After(start), Filter::all()).is_err());
    assert!(matches!(busy.snapshot_at(start), Err(ReadError::Expired(_))));
    assert_eq!(drain(&mut quiet.watch(Start::After(start), Filter::all()).unwrap()).len(), 1);
}

#[tokio::test]
async fn history_ages_out_without_further_writes() {
    let (store, _folder) = open(Limits { history_age: Duration::from_millis(1), ..Limits::default() });
    let (things, quiet, start) = (store.collection("things"), store.collection("quiet"), store.revision());
    put(&things, "a", "1").await;
    while things.watch(Start::After(start), Filter::all()).is_ok() {
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    assert!(matches!(quiet.snapshot_at(start), Err(ReadError::Expired(_))));
    assert!(quiet.watch(Start::After(start), Filter::all()).is_ok());
    assert_eq!(things.snapshot_at(store.revision()).unwrap().len(), 1);
}

#[tokio::test]
async fn a_filter_that_panics_ends_only_its_own_watch() {
    let (store, _folder) = open(Limits::default());
    let things = store.collection("things");
    let broken = [Filter::all().matching(|_| panic!("predicate")), Filter::all().field("f", "", |_| panic!("reader"))];
    let broken = broken.map(|filter| things.watch(Start::Now, filter).unwrap());
    let mut sound = things.watch(Start::Now, Filter::all()).unwrap();
    put(&things, "a", "1").await;
    for mut watch in broken {
        assert_eq!(watch.next().await.unwrap_err(), WatchEnded::FilterPanicked);
    }
    assert_eq!(drain(&mut sound).len(), 1);
}

#[tokio::test]
async fn closing_ends_watches_after_their_last_events() {
    let (store, _folder) = open(Limits::default());
    let things = store.collection("things");
    let mut watch = things.watch(Start::Now, Filter::all()).unwrap();
    put(&things, "a", "1").await;
    store.close();
    assert!(matches!(watch.next().await, Ok(Delivery::Events(_))));
    assert_eq!(watch.next().await.unwrap_err(), WatchEnded::Closed);
    assert_eq!(things.watch(Start::Now, Filter::all()).unwrap().next().await.unwrap_err(), WatchEnded::Closed);
}
