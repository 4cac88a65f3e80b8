//! A store that several servers share through etcd.
//!
//! etcd decides each write, in a transaction of its own. Every server follows all of them with one watch, the `mirror`,
//! which alone changes what its readers see. Each transaction also writes one entry, the head. A linearizable read of
//! the head says how far the mirror must have come for a read to be consistent, and the head's count of writes shows
//! whether the watch has skipped one.

mod charter;
mod config;
mod layout;
mod members;
mod messages;
mod mirror;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use bytes::Bytes;
use coracle_api::{Object, Revision};
use coracle_grpc::Code;
use coracle_pki::SecretKeys;
use tokio::sync::{Mutex, OwnedMutexGuard, watch};
use tokio::time::timeout;

pub(crate) use self::charter::{Site, Tenant};
pub use self::config::EtcdConfig;
use self::layout::Layout;
use self::members::{Fault, Members};
use self::messages::{Condition, Entry, RANGE, Range, Step, TRANSACT, Transaction};
pub(crate) use self::mirror::Mirror;
use crate::encrypted::is_secret;
use crate::queue::{Operation, Write};
use crate::store::Shared;
use crate::{Unreachable, WatchEnded, WriteError};

const WRITE_TIMEOUT: Duration = Duration::from_secs(7);
/// For the mirror to show what etcd is known to have.
const MIRROR_TIMEOUT: Duration = Duration::from_secs(5);
/// Scopes share this many turns, which bounds their entries in etcd.
const TURNS: usize = 64;

pub(crate) struct Etcd {
    members: Members,
    layout: Layout,
    chartered_at: i64,
    offset: i64,
    secrets: SecretKeys,
    turns: [Arc<Mutex<()>>; TURNS],
    /// Readers that wait together share one read of the head. This counts those that have begun.
    head_reads: AtomicU64,
    /// The number and the outcome of the last that has ended.
    last_head: Mutex<(u64, Result<Revision, Unreachable>)>,
    is_reachable: AtomicBool,
    /// Why the mirror has stopped for good.
    failure: watch::Sender<Option<String>>,
}

/// The condition that no other write has taken the same turn since a revision.
#[derive(Clone, Copy)]
pub(crate) struct Claim {
    slot: usize,
    since: Revision,
}

impl Etcd {
    pub fn new(Site { members, layout, .. }: Site, tenant: &Tenant, secrets: SecretKeys) -> Self {
        Self {
            members,
            layout,
            chartered_at: tenant.chartered_at,
            offset: tenant.offset,
            secrets,
            turns: std::array::from_fn(|_| Arc::default()),
            head_reads: AtomicU64::new(0),
            last_head: Mutex::new((0, Ok(Revision(0)))),
            is_reachable: AtomicBool::new(true),
            failure: watch::Sender::new(None),
        }
    }

    fn ours(&self, revision: i64) -> Revision {
        Revision((revision + self.offset).cast_unsigned())
    }

    /// One from before etcd's beginning matches no entry, and no absent one either.
    fn theirs(&self, revision: Revision) -> i64 {
        Some(revision.0.cast_signed().saturating_sub(self.offset)).filter(|revision| *revision > 0).unwrap_or(-1)
    }

    pub fn is_reachable(&self) -> bool {
        self.is_reachable.load(Ordering::Relaxed)
    }

    pub async fn failure(&self) -> String {
        let mut failure = self.failure.subscribe();
        let found = failure.wait_for(Option::is_some).await.expect("the store holds the sender");
        found.clone().unwrap_or_default()
    }

    /// Waits until the mirror shows every write that was acknowledged before this call, by any server.
    pub async fn catch_up(&self, shared: &Shared) -> Result<(), Unreachable> {
        let outcome = async { self.mirrored(shared, self.newest().await?).await }.await;
        match (&outcome, self.is_reachable.swap(outcome.is_ok(), Ordering::Relaxed)) {
            (Err(error), true) => {
                tracing::error!("{error}");
                // Their clients would take the silence for an idle cluster, and never try another server.
                shared.watchers.lock().end_all(WatchEnded::CutOff);
            }
            (Ok(()), false) => tracing::info!("etcd answers again"),
            _ => {}
        }
        outcome
    }

    async fn newest(&self) -> Result<Revision, Unreachable> {
        // A read that has begun already may miss a write that was acknowledged since.
        let too_early = self.head_reads.load(Ordering::SeqCst);
        let mut last = self.last_head.lock().await;
        if last.0 <= too_early {
            let number = self.head_reads.fetch_add(1, Ordering::SeqCst) + 1;
            let head = self.head().await.map_err(|fault| Unreachable(fault.to_string()));
            *last = (number, head.and_then(|head| self.revision_of(head)));
        }
        last.1.clone()
    }

    async fn head(&self) -> Result<Option<Entry>, Fault> {
        let read = Range { key: self.layout.head.clone(), keys_only: true, ..Range::default() };
        Ok(self.members.call(&RANGE, read).await?.entries.pop())
    }

    fn revision_of(&self, head: Option<Entry>) -> Result<Revision, Unreachable> {
        head.map(|head| self.ours(head.mod_revision)).ok_or_else(|| Unreachable("it has lost the cluster".into()))
    }

    async fn mirrored(&self, shared: &Shared, revision: Revision) -> Result<(), Unreachable> {
        let late = |_| Unreachable(format!("its changes up to revision {revision} have not arrived"));
        timeout(MIRROR_TIMEOUT, shared.reached(revision)).await.map_err(late)
    }

    /// Waits for this server's earlier writes in the scope, so that only other servers can overtake the claim.
    pub async fn claim(&self, shared: &Shared, scope: &str) -> (Claim, OwnedMutexGuard<()>) {
        let slot = crc32fast::hash(scope.as_bytes()) as usize % TURNS;
        let held = self.turns[slot].clone().lock_owned().await;
        (Claim { slot, since: shared.state.read().revision() }, held)
    }

    /// When this returns a refusal, the mirror shows the reason for it.
    pub async fn write(&self, shared: &Shared, write: Write, claim: Option<Claim>) -> Result<Object, WriteError> {
        if !shared.queue.is_open() {
            return Err(WriteError::Closed);
        }
        let mirrored = || shared.state.read()[write.collection].get(&write.key).cloned();
        let transaction = self.transaction(&write, mirrored(), claim)?;
        let outcome = self.members.call_once(&TRANSACT, transaction, WRITE_TIMEOUT).await.map_err(write_error)?;
        if outcome.succeeded {
            let revision = self.ours(outcome.header.revision);
            // The write is durable either way, and no consistent read will be answered without it.
            _ = self.mirrored(shared, revision).await;
            let stored = mirrored().filter(|stored| stored.revision() == revision);
            return Ok(stored.unwrap_or_else(|| Object::stamp(&write.bytes, revision)));
        }
        let [current, head, charter] = outcome.found();
        if charter.is_none_or(|charter| charter.mod_revision != self.chartered_at) {
            return Err(WriteError::Closed);
        }
        self.mirrored(shared, self.revision_of(head)?).await?;
        write.operation.check(current.map(|current| self.ours(current.mod_revision)))?;
        Err(WriteError::Overtaken)
    }

    fn transaction(&self, write: &Write, old: Option<Object>, claim: Option<Claim>) -> Result<Transaction, WriteError> {
        let (layout, name) = (&self.layout, &self.layout.object(&write.collection_name, &write.key));
        let value = || match is_secret(&write.collection_name) {
            true => self.secrets.seal(&write.key, &write.bytes).map(Bytes::from),
            false => Ok(write.bytes.clone()),
        };
        let value = || value().map_err(|cause| WriteError::Failed(cause.to_string()));
        let (expected, change, final_state) = match write.operation {
            Operation::Create => (0, Step::put(name, value()?), Bytes::new()),
            Operation::Update { expected } => (self.theirs(expected), Step::put(name, value()?), Bytes::new()),
            Operation::Delete { expected } => {
                let is_known = old.is_some_and(|old| old.revision() == expected && old.has_content(&write.bytes));
                (self.theirs(expected), Step::delete(name), if is_known { Bytes::new() } else { value()? })
            }
        };
        let mut conditions =
            vec![Condition::written_at(&layout.charter, self.chartered_at), Condition::written_at(name, expected)];
        let mut then = vec![change];
        if let Some(Claim { slot, since }) = claim {
            conditions.push(Condition::unwritten_since(&layout.turn(slot), self.theirs(since)));
            then.push(Step::put(&layout.turn(slot), Bytes::new()));
        }
        then.push(Step::put(&layout.head, final_state));
        Ok(Transaction {
            conditions,
            then,
            otherwise: [name, &layout.head, &layout.charter].map(|it| Step::stat(it)).into(),
        })
    }
}

fn write_error(fault: Fault) -> WriteError {
    let cause = fault.to_string();
    match fault.code {
        Code::ResourceExhausted if cause.contains("database space exceeded") => WriteError::Full(
            "etcd has reached its quota; defragment it or raise the quota, then disarm its alarm".into(),
        ),
        _ if fault.is_refusal() => WriteError::Failed(cause),
        _ => Unreachable(format!("{cause}; the write may or may not have been made")).into(),
    }
}
