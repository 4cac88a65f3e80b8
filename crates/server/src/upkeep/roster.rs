//! The servers that share a store, which are the endpoints of the `kubernetes` Service.
//!
//! Each writes an entry of its own again and again, in a collection that the API does not serve. It deletes any other
//! that has stayed the same over several of those writes, so neither clocks nor an outage of etcd can condemn a server.

use std::{collections::HashMap, net::SocketAddr, time::Duration};

use coracle_api::{Object, Revision, meta::PartialObjectMetadata};
use coracle_store::{Collection, Delivery, EventKind, Filter, Range, Start, Store, WriteError};
use tokio::time::sleep;

use super::fixtures::metadata;

const HEARTBEAT: Duration = Duration::from_secs(3);
const MISSED_BEATS: u32 = 4;

pub struct Roster {
    store: Store,
    entries: Collection,
    /// A server that no other machine can reach is not listed.
    own: Option<String>,
}

/// For each entry, its revision and over how many beats it has had that.
#[derive(Default)]
struct Silences(HashMap<String, (Revision, u32)>);

impl Silences {
    /// Counts a beat, and returns the entries that have been silent for too long.
    fn count<'a>(&mut self, entries: impl Iterator<Item = &'a Object>) -> Vec<&'a Object> {
        let before = std::mem::take(&mut self.0);
        let is_dead = |entry: &&Object| {
            let unchanged = before.get(entry.name()).filter(|(revision, _)| *revision == entry.revision());
            let beats = unchanged.map_or(0, |(_, beats)| beats + 1);
            self.0.insert(entry.name().into(), (entry.revision(), beats));
            beats >= MISSED_BEATS
        };
        entries.filter(is_dead).collect()
    }
}

impl Roster {
    pub fn new(store: &Store, own: Option<SocketAddr>) -> Self {
        Self { store: store.clone(), entries: store.collection("coracle/servers"), own: own.map(|it| it.to_string()) }
    }

    /// In order. Also the revision at which these are the servers.
    pub fn servers(&self) -> (Vec<SocketAddr>, Revision) {
        let entries = self.entries.snapshot();
        let mut servers = Vec::from_iter(entries.iter(&Range::all()).filter_map(|entry| entry.name().parse().ok()));
        servers.sort_unstable();
        (servers, entries.revision())
    }

    /// Waits until a server may have come or gone since `revision`.
    pub async fn changed(&self, revision: Revision) {
        let Ok(mut watch) = self.entries.watch(Start::After(revision), Filter::all()) else { return };
        while let Ok(Delivery::Events(events)) = watch.next().await
            && events.iter().all(|event| event.kind == EventKind::Modified)
        {}
    }

    /// Writes this server's entry, or removes it.
    pub async fn mark(&self, is_serving: bool) -> Result<(), WriteError> {
        self.store.catch_up().await?;
        let Some(name) = &self.own else { return Ok(()) };
        let bytes = entry(name).unstamped().into();
        match (self.entries.get("", name), is_serving) {
            (Some(old), true) => self.entries.update("", name, old.revision(), bytes).await.map(drop),
            (Some(old), false) => self.entries.delete("", name, old.revision(), bytes).await.map(drop),
            (None, true) => self.entries.create("", name, bytes).await.map(drop),
            (None, false) => Ok(()),
        }
    }

    /// Runs until the store closes.
    pub async fn beat(&self) {
        let mut silences = Silences::default();
        while self.store.is_open() {
            sleep(HEARTBEAT).await;
            if self.mark(true).await.is_ok() {
                let entries = self.entries.snapshot();
                for dead in silences.count(entries.iter(&Range::all())) {
                    tracing::warn!("the server at {} has gone silent", dead.name());
                    // If this fails, it is alive after all, or is found again at the next beat.
                    _ = self.entries.delete("", dead.name(), dead.revision(), dead.unstamped().into()).await;
                }
            }
        }
    }
}

fn entry(name: &str) -> Object {
    Object::new(&PartialObjectMetadata { metadata: metadata("", name, &[]) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_is_dead_once_it_has_missed_four_beats_in_a_row() {
        let at = |name, revision| Object::stamp(entry(name).bytes(), Revision(revision));
        let mut silences = Silences::default();
        for beat in 0..10 {
            let entries = [at("steady", beat), at("slow", beat / 4), at("dead", beat.min(2))];
            let dead = Vec::from_iter(silences.count(entries.iter()).into_iter().map(Object::name));
            assert_eq!(dead, Vec::from_iter((beat >= 6).then_some("dead")), "{beat}");
        }
    }
}
