//! The writes that wait for the writer.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use coracle_api::{Object, Revision};
use parking_lot::{Condvar, Mutex};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use crate::WriteError;
use crate::key::Key;
use crate::state::CollectionId;

/// Queued writes take at most this many bytes. Further ones wait in their own tasks.
const QUEUE_BYTES: usize = 32 << 20;
/// A transaction takes writes until it has this many bytes.
const BATCH_BYTES: usize = 2 << 20;
/// What a write counts for beyond its bytes, which bounds the number of small ones.
const OVERHEAD: usize = 1 << 10;

#[derive(Clone, Copy)]
pub(crate) enum Operation {
    Create,
    Update { expected: Revision },
    Delete { expected: Revision },
}

impl Operation {
    /// Whether it may be done to an object that is at `current`, or does not exist.
    pub fn check(self, current: Option<Revision>) -> Result<(), WriteError> {
        match (self, current) {
            (Self::Create, None) => Ok(()),
            (Self::Create, Some(_)) => Err(WriteError::AlreadyExists),
            (_, None) => Err(WriteError::NotFound),
            (Self::Update { expected } | Self::Delete { expected }, Some(current)) if current == expected => Ok(()),
            (_, Some(current)) => Err(WriteError::Conflict { current }),
        }
    }
}

pub(crate) struct Write {
    pub collection: CollectionId,
    pub collection_name: Arc<str>,
    pub key: Key,
    pub operation: Operation,
    pub bytes: Bytes,
}

pub(crate) struct Queued {
    pub write: Write,
    pub reply: oneshot::Sender<Result<Object, WriteError>>,
    room: OwnedSemaphorePermit,
}

pub(crate) struct Queue {
    room: Arc<Semaphore>,
    waiting: Mutex<Waiting>,
    changed: Condvar,
}

#[derive(Default)]
struct Waiting {
    writes: VecDeque<Queued>,
    /// The writer is not woken for fewer.
    awaited: usize,
}

impl Queue {
    pub fn new() -> Self {
        Self { room: Arc::new(Semaphore::new(QUEUE_BYTES)), waiting: Mutex::default(), changed: Condvar::new() }
    }

    /// Once queued, a write goes ahead whether or not anyone still waits for its reply.
    pub async fn submit(&self, write: Write) -> Result<Object, WriteError> {
        let size = (write.bytes.len() + OVERHEAD).min(QUEUE_BYTES) as u32;
        let room = self.room.clone().acquire_many_owned(size).await.map_err(|_| WriteError::Closed)?;
        let (reply, replied) = oneshot::channel();
        let is_awaited = {
            let mut waiting = self.waiting.lock();
            if self.room.is_closed() {
                return Err(WriteError::Closed);
            }
            waiting.writes.push_back(Queued { write, reply, room });
            waiting.writes.len() >= waiting.awaited
        };
        if is_awaited {
            self.changed.notify_one();
        }
        replied.await.unwrap_or(Err(WriteError::Closed))
    }

    /// Blocks until `count` writes wait, `deadline` has passed or the queue is closed.
    pub fn gather(&self, count: usize, deadline: Instant) {
        let mut waiting = self.waiting.lock();
        waiting.awaited = count;
        self.changed.wait_while_until(&mut waiting, |it| it.writes.len() < count && self.is_open(), deadline);
        waiting.awaited = 0;
    }

    /// Blocks until there are writes or `deadline` has passed. Returns `None` once the queue is closed and empty.
    pub fn take_batch(&self, deadline: Option<Instant>) -> Option<Vec<Queued>> {
        let mut waiting = self.waiting.lock();
        if waiting.writes.is_empty() {
            match deadline {
                _ if self.room.is_closed() => return None,
                Some(deadline) => drop(self.changed.wait_until(&mut waiting, deadline)),
                None => self.changed.wait(&mut waiting),
            }
        }
        let (mut batch, mut size) = (Vec::new(), 0);
        while size < BATCH_BYTES
            && let Some(queued) = waiting.writes.pop_front()
        {
            size += queued.room.num_permits();
            batch.push(queued);
        }
        Some(batch)
    }

    pub fn len(&self) -> usize {
        self.waiting.lock().writes.len()
    }

    pub fn is_open(&self) -> bool {
        !self.room.is_closed()
    }

    /// Refuses further writes.
    pub fn close(&self) {
        let _waiting = self.waiting.lock();
        self.room.close();
        self.changed.notify_one();
    }

    /// Refuses further writes, and those that wait.
    pub fn abandon(&self) {
        self.close();
        self.waiting.lock().writes.clear();
    }
}
