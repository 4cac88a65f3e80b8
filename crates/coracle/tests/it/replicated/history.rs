//! Clients that race to raise one counter, and the judgement of what they saw.
//!
//! A write replaces the very version that its client has read, and names itself in the new one. So a watch gives the
//! order of all writes, and the history is linearizable if every answer fits that order and none goes back in time.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    time::{Duration, Instant},
};

use coracle_api::{Kind, Object, Revision, core::ConfigMap, request::WatchEvent};
use coracle_client::{Client, Selection};
use futures_util::StreamExt;
use tokio::time::{sleep, timeout};

const NAME: &str = "counter";
const PAUSE: Duration = Duration::from_millis(30);
const PATIENCE: Duration = Duration::from_secs(3);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Version {
    pub count: u64,
    revision: Revision,
    write: String,
}

impl Version {
    fn of(object: &Object) -> Self {
        let data = object.decode::<ConfigMap>().expect("a ConfigMap").data;
        Self {
            count: data["count"].parse().expect("a number"),
            revision: object.revision(),
            write: data["write"].clone(),
        }
    }
}

/// A read or a write that has succeeded.
#[derive(Debug)]
struct Answer {
    asked: Instant,
    answered: Instant,
    server: usize,
    is_write: bool,
    version: Version,
}

pub struct History {
    clients: Vec<Client>,
    first: Version,
    answers: RefCell<Vec<Answer>>,
    refused: RefCell<Vec<String>>,
    /// What the watch that began at each server has delivered.
    watched: Vec<RefCell<Vec<Version>>>,
}

impl History {
    pub async fn begin(clients: &[Client]) -> Self {
        let mut counter = ConfigMap::default();
        counter.metadata.name = NAME.into();
        counter.data = [("count".into(), "0".into()), ("write".into(), "first".into())].into();
        let first = Version::of(&clients[0].api("default").create(&counter).await.expect("the counter is valid"));
        let watched = clients.iter().map(|_| RefCell::new(vec![first.clone()])).collect();
        Self { clients: clients.into(), first, answers: RefCell::default(), refused: RefCell::default(), watched }
    }

    pub async fn write_for_ever(&self, server: usize, worker: usize) {
        for attempt in 0.. {
            _ = timeout(PATIENCE, self.raise(server, format!("{server}-{worker}-{attempt}"))).await;
            sleep(PAUSE).await;
        }
    }

    async fn raise(&self, server: usize, write: String) -> Option<()> {
        let maps = self.clients[server].collection(ConfigMap::RESOURCE, "default");
        let record = |asked, is_write, object: &Object| {
            let version = Version::of(object);
            self.answers.borrow_mut().push(Answer { asked, answered: Instant::now(), server, is_write, version });
        };
        let asked = Instant::now();
        let read = maps.get(NAME).await.inspect_err(|error| assert!(!error.is_not_found(), "{error}")).ok()?;
        record(asked, false, &read);
        let mut counter: ConfigMap = read.decode().expect("a ConfigMap");
        counter.data =
            [("count".into(), (Version::of(&read).count + 1).to_string()), ("write".into(), write.clone())].into();
        let asked = Instant::now();
        match maps.update(Box::new(counter)).await {
            Ok(written) => record(asked, true, &written),
            Err(error) => self.refused.borrow_mut().extend(error.is_conflict().then_some(write)),
        }
        Some(())
    }

    /// Goes on at the next server whenever a watch ends.
    pub async fn watch_for_ever(&self, start: usize) {
        let seen = &self.watched[start];
        for client in self.clients.iter().cycle().skip(start) {
            let after = seen.borrow().last().unwrap_or(&self.first).revision;
            let maps = client.collection(ConfigMap::RESOURCE, "default");
            if let Ok(Ok(mut events)) = timeout(PATIENCE, maps.watch(&Selection::named(NAME), after)).await {
                while let Some(Ok(event)) = events.next().await {
                    match event {
                        WatchEvent::Modified(object) => seen.borrow_mut().push(Version::of(&object)),
                        other => assert!(matches!(other, WatchEvent::Bookmark { .. }), "{other:?}"),
                    }
                }
            }
            sleep(PAUSE).await;
        }
    }

    pub fn has_written_since(&self, server: usize, time: Instant) -> bool {
        self.answers.borrow().iter().any(|it| it.is_write && it.server == server && it.asked > time)
    }

    /// Whether every watch has come as far as every answer.
    pub fn is_watched(&self) -> bool {
        let newest = self.answers.borrow().iter().map(|answer| answer.version.revision).max();
        self.watched.iter().all(|seen| seen.borrow().last().map(|last| last.revision) >= newest)
    }

    pub fn judge(self) {
        let watched = Vec::from_iter(self.watched.into_iter().map(RefCell::into_inner));
        let order = watched.iter().max_by_key(|seen| seen.len()).expect("there are watches");
        assert!(watched.iter().all(|seen| order.starts_with(seen)), "the watches disagree");
        for (count, version) in (0..).zip(order) {
            assert_eq!(version.count, count, "a watch has skipped or repeated a write");
        }
        let refused = self.refused.into_inner();
        assert_eq!(order.iter().find(|version| refused.contains(&version.write)), None, "a refused write was made");

        let mut answers = self.answers.into_inner();
        answers.sort_by_key(|answer| answer.answered);
        // The highest count that any client had been told of, by each time.
        let mut known = BTreeMap::new();
        for answer @ Answer { version, .. } in &answers {
            assert_eq!(order.get(version.count as usize), Some(version), "an answer is not in the history");
            let floor = known.range(..answer.asked).next_back().map_or(0, |(_, count)| *count);
            assert!(version.count >= floor + u64::from(answer.is_write), "{answer:?} goes back before {floor}");
            known.insert(
                answer.answered,
                known.values().next_back().map_or(version.count, |it: &u64| version.count.max(*it)),
            );
        }
        let writes = answers.iter().filter(|answer| answer.is_write).count();
        println!("{writes} writes, {} reads and {} conflicts are linearizable", answers.len() - writes, refused.len());
    }
}
