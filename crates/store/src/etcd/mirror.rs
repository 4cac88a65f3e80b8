//! Keeps this server's memory the same as etcd, and etcd's history short.

use std::convert::Infallible;
use std::mem;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use coracle_api::Object;
use futures_util::{StreamExt, stream};
use tokio::time::sleep;

use super::Etcd;
use super::members::{Fault, PAUSE};
use super::messages::{
    COMPACT, Compaction, Entry, Event, RANGE, Range, Step, TRANSACT, Transaction, WATCH, WatchCreation, WatchRequest,
};
use crate::contents::Change;
use crate::encrypted::{is_secret, unreadable};
use crate::state::State;
use crate::store::Shared;
use crate::{Limits, OpenError, WatchEnded};

const PAGE_ENTRIES: i64 = 1000;
const REPLACED: &str = "the cluster in etcd was restored, replaced or deleted; start this server again";

pub(crate) struct Mirror {
    etcd: Arc<Etcd>,
    shared: Arc<Shared>,
    limits: Limits,
    /// As the last write that is shown has left it.
    head: Entry,
}

enum Interruption {
    /// The watch can go on where it was.
    Broken(String),
    /// Changes were missed, so everything must be read again.
    Gap,
    Fatal(OpenError),
}

impl From<Fault> for Interruption {
    fn from(fault: Fault) -> Self {
        Self::Broken(fault.to_string())
    }
}

fn replaced() -> Interruption {
    Interruption::Fatal(OpenError::Etcd(REPLACED.into()))
}

impl Mirror {
    pub async fn load(etcd: Arc<Etcd>, limits: Limits) -> Result<Self, OpenError> {
        match read_all(&etcd, limits).await {
            Ok((state, head)) => Ok(Self { etcd, shared: Shared::new(state, limits), limits, head }),
            Err(Interruption::Fatal(error)) => Err(error),
            Err(Interruption::Broken(cause)) => Err(OpenError::Etcd(cause)),
            Err(Interruption::Gap) => unreachable!("only a watch has gaps"),
        }
    }

    pub fn shared(&self) -> &Arc<Shared> {
        &self.shared
    }

    pub async fn run(mut self) {
        let (etcd, shared, limits) = (self.etcd.clone(), self.shared.clone(), self.limits);
        let error = tokio::select! {
            error = self.follow() => error,
            never = forget_history(&etcd, &shared, limits) => match never {},
        };
        etcd.failure.send_replace(Some(error.to_string()));
    }

    async fn follow(&mut self) -> OpenError {
        let mut has_gap = false;
        loop {
            let Err(interruption) = self.resume(&mut has_gap).await;
            match interruption {
                Interruption::Broken(cause) => {
                    tracing::debug!("the watch of etcd broke: {cause}");
                    sleep(PAUSE).await;
                }
                Interruption::Gap => has_gap = true,
                Interruption::Fatal(error) => return error,
            }
        }
    }

    async fn resume(&mut self, has_gap: &mut bool) -> Result<Infallible, Interruption> {
        let etcd = self.etcd.clone();
        if *has_gap {
            tracing::warn!("this server has missed changes in etcd, so it reads everything again");
            let (state, head) = read_all(&etcd, self.limits).await?;
            self.replace(state);
            (self.head, *has_gap) = (head, false);
        }
        // This also finds a member that is in touch with its peers.
        if etcd.head().await?.is_none_or(|head| head.mod_revision < self.head.mod_revision) {
            return Err(replaced());
        }
        let (turn, member) = etcd.members.current();
        let (key, end) = etcd.layout.everything();
        // One revision early, because compacting at the very revision of a delete can hide it from a watch.
        let create = WatchCreation { key, end, start_revision: self.head.mod_revision, fragment: true };
        let requests = stream::iter([WatchRequest { create }]).chain(stream::pending());
        let watching = async {
            let broken = |status| Interruption::from(Fault::new(member, &status));
            let mut responses = member.channel.stream(&WATCH, requests).await.map_err(broken)?;
            let mut pending = Vec::new();
            loop {
                let response = responses.message().await.map_err(broken)?;
                let response = response.ok_or_else(|| Interruption::Broken("it was ended".into()))?;
                if response.compact_revision != 0 {
                    return Err(Interruption::Gap);
                } else if response.canceled {
                    return Err(Interruption::Broken(response.cancel_reason));
                }
                response.events.into_iter().try_for_each(|event| self.observe(event, &mut pending))?;
            }
        };
        // A member that is cut off from its peers keeps its watches open and silent. Reads notice that.
        tokio::select! {
            ended = watching => ended,
            () = etcd.members.abandoned(turn) => Err(Interruption::Broken("its member does not answer".into())),
        }
    }

    /// Changes of objects wait in `pending` for the head, which ends their transaction.
    fn observe(&mut self, event: Event, pending: &mut Vec<Event>) -> Result<(), Interruption> {
        let (layout, entry) = (&self.etcd.layout, &event.entry);
        if entry.mod_revision <= self.head.mod_revision {
            return Ok(());
        }
        if entry.key == layout.charter || (entry.key == layout.head && event.is_delete) {
            return Err(replaced());
        }
        if entry.key != layout.head {
            pending.push(event);
            return Ok(());
        }
        if entry.version != self.head.version + 1 {
            return Err(Interruption::Gap);
        }
        for change in mem::take(pending) {
            self.show(change, entry)?;
        }
        self.head = Entry { value: Bytes::new(), ..event.entry };
        Ok(())
    }

    fn show(&self, Event { is_delete, entry }: Event, head: &Entry) -> Result<(), Interruption> {
        let Some((collection, key)) = self.etcd.layout.parse_object(&entry.key) else { return Ok(()) };
        let id = self.shared.state.write().collection(collection);
        let previous = self.shared.state.read()[id].get(key).cloned();
        let has_final_state = head.mod_revision == entry.mod_revision && !head.value.is_empty();
        let object = match &previous {
            _ if !is_delete => object(&self.etcd, collection, key, &entry)?,
            Some(_) if has_final_state => object(&self.etcd, collection, key, head)?,
            Some(previous) => Object::stamp(previous.bytes(), self.etcd.ours(entry.mod_revision)),
            None => return Err(Interruption::Gap),
        };
        self.shared.publish(&[(id, Change { key: key.into(), object, previous, deleted: is_delete })]);
        Ok(())
    }

    /// Watchers cannot be told what they have missed, so they end, and find their revisions too old.
    fn replace(&self, state: State) {
        let (watchers, revision) = (self.shared.watchers.lock(), state.revision());
        watchers.end_all(WatchEnded::Lagged);
        self.shared.state.write().replace(state);
        self.shared.dispatched.send_replace(revision);
    }
}

/// Runs on a panic too, so that nobody reads a mirror that has stopped.
impl Drop for Mirror {
    fn drop(&mut self) {
        self.shared.close();
        if std::thread::panicking() {
            self.etcd.failure.send_replace(Some("the mirror of etcd has panicked".into()));
        }
    }
}

fn object(etcd: &Etcd, collection: &str, key: &str, entry: &Entry) -> Result<Object, Interruption> {
    let revision = etcd.ours(entry.mod_revision);
    if !is_secret(collection) {
        return Ok(Object::stamp(&entry.value, revision));
    }
    match etcd.secrets.unseal(key, &entry.value) {
        Ok(plain) => Ok(Object::stamp(&plain.bytes, revision)),
        Err(cause) => Err(Interruption::Fatal(unreadable(&etcd.secrets, key, cause))),
    }
}

/// Every object at one revision, and the head as it was then.
async fn read_all(etcd: &Etcd, limits: Limits) -> Result<(State, Entry), Interruption> {
    let then = vec![Step::stat(&etcd.layout.charter), Step::stat(&etcd.layout.head)];
    let outcome = etcd.members.call(&TRANSACT, Transaction { then, ..Transaction::default() }).await?;
    let revision = outcome.header.revision;
    let [charter, head] = outcome.found();
    let head = head.filter(|_| charter.is_some_and(|it| it.mod_revision == etcd.chartered_at)).ok_or_else(replaced)?;

    let mut state = State::new(etcd.ours(head.mod_revision), limits);
    let (key, end) = etcd.layout.all_objects();
    let mut range = Range { key, end, limit: PAGE_ENTRIES, revision, keys_only: false };
    loop {
        let page = match etcd.members.call(&RANGE, range.clone()).await {
            // A page of large objects is more than a response may hold.
            Err(fault) if fault.is_refusal() && range.limit > 1 => {
                range.limit /= 10;
                continue;
            }
            page => page?,
        };
        for entry in &page.entries {
            if let Some((collection, key)) = etcd.layout.parse_object(&entry.key) {
                let id = state.collection(collection);
                state[id].insert(key.into(), object(etcd, collection, key, entry)?);
            }
        }
        match page.entries.last().filter(|_| page.more) {
            Some(last) => range.key = format!("{}\0", last.key),
            None => return Ok((state, head)),
        }
    }
}

/// Both the mirror and etcd keep a change for between one and two times the history's age.
async fn forget_history(etcd: &Etcd, shared: &Shared, limits: Limits) -> Infallible {
    loop {
        let revision = etcd.theirs(shared.state.read().revision());
        sleep(limits.history_age).await;
        shared.state.write().forget_aged(Instant::now());
        // It is refused if another server has compacted further.
        if let Err(fault) = etcd.members.call(&COMPACT, Compaction { revision }).await
            && fault.code != coracle_grpc::Code::OutOfRange
        {
            tracing::warn!("cannot compact etcd: {fault}");
        }
    }
}
