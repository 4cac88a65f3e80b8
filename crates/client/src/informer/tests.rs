use std::time::Duration;

use coracle_api::core::ConfigMap;
use coracle_api::request::{Action, Reply, WatchEvent};
use coracle_api::{ApiError, Revision};
use futures_util::{FutureExt, StreamExt, stream};
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::*;
use crate::scripted::{Script, config_map, page};

type Events = mpsc::Sender<Result<WatchEvent, ApiError>>;

/// A cache of config maps, and a log of the changes that it reports.
struct Fixture {
    informers: Informers,
    script: Script,
    cache: Cache<()>,
    changes: Arc<Mutex<Vec<String>>>,
}

impl Fixture {
    fn new() -> Self {
        let (client, script) = Script::new();
        let informers = Informers::new(client);
        let cache = informers.cache(Selection::all(), |_: &ConfigMap| Some(()));
        let changes = Arc::<Mutex<Vec<String>>>::default();
        let log = changes.clone();
        cache.on_change(move |old, new| {
            let show = |entry: Option<&Arc<Entry<()>>>| entry.map_or("-".into(), |entry| format!("{:?}", entry.object));
            log.lock().push(format!("{} {}", show(old), show(new)));
        });
        Self { informers, script, cache, changes }
    }

    async fn answer_list(&mut self, objects: &[Object], revision: u64) {
        let request = self.script.answer(Ok(Reply::Page(page(objects, revision)))).await;
        assert!(matches!(request.action, Action::List(_)), "{request:?}");
    }

    async fn answer_watch(&mut self, expected_revision: &str) -> Events {
        let (sender, mut receiver) = mpsc::channel(8);
        let events = stream::poll_fn(move |context| receiver.poll_recv(context)).boxed();
        let request = self.script.answer(Ok(Reply::Watch(events))).await;
        assert!(
            matches!(&request.action, Action::Watch(it) if it.resource_version == expected_revision),
            "{request:?}"
        );
        sender
    }

    fn take_changes(&self) -> Vec<String> {
        std::mem::take(&mut self.changes.lock())
    }
}

#[tokio::test(start_paused = true)]
async fn a_watch_resumes_after_the_last_event_or_bookmark() {
    let mut fixture = Fixture::new();
    fixture.answer_list(&[config_map("a", 1)], 2).await;
    let events = fixture.answer_watch("2").await;
    events.send(Ok(WatchEvent::Modified(config_map("a", 3)))).await.unwrap();
    events.send(Err(ApiError::unavailable("the connection broke"))).await.unwrap();
    let events = fixture.answer_watch("3").await;
    events.send(Ok(WatchEvent::Deleted(config_map("a", 4)))).await.unwrap();
    events.send(Ok(WatchEvent::Bookmark { revision: Revision(9), ends_initial_events: false })).await.unwrap();
    drop(events);
    fixture.answer_watch("9").await;
    assert_eq!(fixture.take_changes(), ["- ns/a@1", "ns/a@1 ns/a@3", "ns/a@3 -"]);
}

#[tokio::test(start_paused = true)]
async fn an_expired_watch_lists_again_and_reports_only_the_difference() {
    let mut fixture = Fixture::new();
    fixture.answer_list(&["changed", "gone", "reborn", "same"].map(|name| config_map(name, 1)), 2).await;
    let events = fixture.answer_watch("2").await;
    fixture.take_changes();
    events.send(Err(ApiError::expired("too old"))).await.unwrap();
    let mut reborn: ConfigMap = config_map("reborn", 7).decode().unwrap();
    reborn.metadata.uid = "another".into();
    fixture.answer_list(&[config_map("changed", 5), Object::new(&reborn), config_map("same", 1)], 8).await;
    fixture.answer_watch("8").await;
    assert_eq!(fixture.take_changes(), ["ns/gone@1 -", "ns/changed@1 ns/changed@5", "ns/reborn@1 -", "- ns/reborn@7"]);
}

#[tokio::test(start_paused = true)]
async fn a_server_that_ends_every_watch_at_once_is_asked_ever_less_often() {
    let mut fixture = Fixture::new();
    fixture.answer_list(&[], 2).await;
    let start = Instant::now();
    for _ in 0..10 {
        fixture.answer_watch("2").await;
    }
    assert!(start.elapsed() > Duration::from_secs(20));
}

#[tokio::test(start_paused = true)]
async fn caught_up_waits_until_the_write_shows_in_the_indexes() {
    let mut fixture = Fixture::new();
    let by_revision = fixture.cache.index(|entry| [entry.object.revision()]);
    assert!(!fixture.cache.is_synced());
    fixture.answer_list(&[config_map("a", 1)], 2).await;
    let events = fixture.answer_watch("2").await;
    assert!(fixture.cache.is_synced());
    assert!(fixture.cache.caught_up(Revision(3)).now_or_never().is_none());
    events.send(Ok(WatchEvent::Modified(config_map("a", 3)))).await.unwrap();
    fixture.cache.caught_up(Revision(3)).await;
    assert_eq!([1, 3].map(|revision| by_revision.count(&Revision(revision))), [0, 1]);
}

#[tokio::test(start_paused = true)]
async fn caches_share_one_watch_and_its_bytes_until_the_last_is_dropped() {
    let mut fixture = Fixture::new();
    let kept = config_map("kept", 1);
    fixture.answer_list(&[kept.clone(), config_map("left-out", 1)], 2).await;
    let events = fixture.answer_watch("2").await;
    let late = fixture.informers.cache(Selection::all(), |map: &ConfigMap| (map.metadata.name == "kept").then_some(()));
    let [entry] = &late.in_namespace("ns")[..] else { panic!("one object has a summary") };
    assert!(std::ptr::eq(entry.object.bytes(), kept.bytes()));
    assert!(late.in_namespace("n").is_empty());
    drop(fixture.cache);
    events.send(Ok(WatchEvent::Deleted(config_map("kept", 3)))).await.unwrap();
    late.caught_up(Revision(3)).await;
    assert!(late.list().is_empty());
    drop(late);
    events.closed().await;
}

#[tokio::test(start_paused = true)]
async fn a_cache_that_panics_does_not_stop_the_watch() {
    let mut fixture = Fixture::new();
    let _faulty = fixture.informers.cache(Selection::all(), |_: &ConfigMap| -> Option<()> { panic!("a fault") });
    fixture.answer_list(&[config_map("a", 1), config_map("b", 2)], 2).await;
    fixture.answer_watch("2").await;
    assert_eq!(fixture.take_changes(), ["- ns/a@1", "- ns/b@2"]);
}

#[tokio::test(start_paused = true)]
async fn a_listener_that_panics_keeps_no_change_from_the_others() {
    let mut fixture = Fixture::new();
    fixture.answer_list(&[config_map("a", 1)], 2).await;
    let events = fixture.answer_watch("2").await;
    // An index hears of a change before the handlers do.
    let _faulty = fixture.cache.index(|_| -> [(); 0] { panic!("a fault") });
    let _late = fixture.informers.cache(Selection::all(), |_: &ConfigMap| -> Option<()> { panic!("a fault") });
    events.send(Ok(WatchEvent::Added(config_map("b", 3)))).await.unwrap();
    fixture.cache.caught_up(Revision(3)).await;
    assert_eq!(fixture.take_changes(), ["- ns/a@1", "- ns/b@3"]);
}
