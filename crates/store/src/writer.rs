//! The one thread that changes the store.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use coracle_api::{Object, Revision};

use crate::WriteError;
use crate::backend::{Backend, Record, Replaced};
use crate::contents::Change;
use crate::queue::{Operation, Queued, Write};
use crate::state::CollectionId;
use crate::store::Shared;

/// A commit costs about as much CPU as ten writes within it, and as much of the disk as forty. So it waits for as many
/// writes as were under way during the one before, though not for long. More than this seldom come in time, and each
/// write of a client that sends one after another would wait in vain.
const WORTH_A_COMMIT: usize = 48;

fn patience(writers: usize) -> Option<Duration> {
    match writers {
        ..=1 => None,
        2 => Some(Duration::from_millis(1)),
        3 => Some(Duration::from_millis(3)),
        4..8 => Some(Duration::from_millis(5)),
        8.. => Some(Duration::from_millis(10)),
    }
}

pub(crate) struct Writer {
    shared: Arc<Shared>,
    backend: Box<dyn Backend>,
    /// The last revision given out. Those of a failed commit are not given again, since it may have reached the disk.
    assigned: Revision,
    failing: bool,
}

impl Writer {
    pub fn new(shared: Arc<Shared>, backend: Box<dyn Backend>) -> Self {
        Self { shared, assigned: backend.revision(), backend, failing: false }
    }

    pub fn run(mut self) {
        let mut expiry = None;
        while let Some(batch) = self.shared.queue.take_batch(expiry) {
            let (began, taken) = (Instant::now(), batch.len());
            if expiry.is_some_and(|expiry| expiry <= began) {
                self.shared.state.write().forget_aged(began);
            }
            let outcomes = self.write(&batch);
            // Counted before the replies, so that one client's consecutive writes do not seem to overlap.
            let writers = (taken + self.shared.queue.len()).min(WORTH_A_COMMIT);
            for (queued, outcome) in batch.into_iter().zip(outcomes) {
                // The caller may have gone away.
                let _ = queued.reply.send(outcome);
            }
            if !self.failing
                && let Err(cause) = self.backend.compact()
            {
                tracing::warn!("cannot compact the store: {cause}");
            }
            if let Some(patience) = patience(writers) {
                self.shared.queue.gather(writers, began + patience);
            }
            expiry = self.shared.state.read().next_expiry();
        }
    }

    fn write(&mut self, batch: &[Queued]) -> Vec<Result<Object, WriteError>> {
        let planned = self.plan(batch);
        let accepted =
            batch.iter().zip(&planned).filter_map(|(queued, change)| Some((&queued.write, change.as_ref().ok()?)));
        let records: Vec<_> = accepted.map(|(write, change)| record(write, change)).collect();
        if let Err(cause) = self.commit(&records) {
            // Refusals fail too, for they may rest on a write of this batch.
            return vec![Err(cause); batch.len()];
        }
        let mut changes = Vec::with_capacity(records.len());
        let outcomes = batch.iter().zip(planned).map(|(queued, change)| {
            let change = change?;
            let object = change.object.clone();
            changes.push((queued.write.collection, change));
            Ok(object)
        });
        let outcomes = outcomes.collect();
        self.shared.publish(&changes);
        outcomes
    }

    /// Checks each write against the state that the writes before it leave, and gives it a revision.
    fn plan(&mut self, batch: &[Queued]) -> Vec<Result<Change, WriteError>> {
        let state = self.shared.state.read();
        let mut written: HashMap<(CollectionId, &str), Option<Object>> = HashMap::new();
        let mut planned = Vec::with_capacity(batch.len());
        for Queued { write, .. } in batch {
            let place = (write.collection, &*write.key);
            let previous = match written.get(&place) {
                Some(earlier) => earlier.as_ref(),
                None => state[write.collection].get(&write.key),
            };
            let change = decide(write, previous, self.assigned.next());
            if let Ok(change) = &change {
                self.assigned = change.revision();
                written.insert(place, change.current().cloned());
            }
            planned.push(change);
        }
        planned
    }

    fn commit(&mut self, records: &[Record<'_>]) -> Result<(), WriteError> {
        if records.is_empty() {
            return Ok(());
        }
        let outcome = self.backend.commit(records);
        match (&outcome, self.failing) {
            (Err(cause), false) => tracing::error!("{cause}"),
            (Ok(()), true) => tracing::info!("writes to the store succeed again"),
            _ => {}
        }
        self.failing = outcome.is_err();
        outcome
    }
}

/// Runs on a panic too, so that nobody waits for a writer that is gone.
impl Drop for Writer {
    fn drop(&mut self) {
        self.shared.close();
    }
}

fn decide(write: &Write, previous: Option<&Object>, revision: Revision) -> Result<Change, WriteError> {
    write.operation.check(previous.map(Object::revision))?;
    Ok(Change {
        key: write.key.clone(),
        object: Object::stamp(&write.bytes, revision),
        previous: previous.cloned(),
        deleted: matches!(write.operation, Operation::Delete { .. }),
    })
}

fn record<'a>(write: &'a Write, change: &Change) -> Record<'a> {
    Record {
        collection: &write.collection_name,
        key: &write.key,
        revision: change.revision(),
        bytes: (!change.deleted).then_some(&write.bytes),
        replaces: change
            .previous
            .as_ref()
            .map(|previous| Replaced { revision: previous.revision(), size: previous.bytes().len() }),
    }
}
