//! Writes that could collide with another server's: those that take from a quota, or take a Service's address or port.
//!
//! A server knows only its own writes that are under way. So it judges such a write once more in a turn of the store,
//! which sees to it that no rival is stored between the judgement and the write.

use bytes::Bytes;
use coracle_api::{ApiError, Kind, Object, core::Service};
use coracle_store::{Collection, WriteError};

use super::{Call, Commit};
use crate::{admission::Share, allocation::Reservation};

/// What a write takes of things that are scarce.
#[derive(Clone, Copy)]
pub(super) struct Takings<'a> {
    pub reserved: &'a Reservation<'a>,
    pub share: Option<&'a Share<'a>>,
}

impl Takings<'_> {
    pub fn is_empty(self) -> bool {
        self.share.is_none() && self.reserved.is_empty()
    }
}

impl Call<'_> {
    pub(super) async fn store_in_turn(
        &self,
        commit: Commit,
        bytes: Bytes,
        takings: Takings<'_>,
    ) -> Result<Result<Object, WriteError>, ApiError> {
        let collection = &self.served().collection;
        let scope = if self.resource() == Service::RESOURCE { "" } else { self.namespace };
        loop {
            let turn = collection.turn(scope).await;
            takings.reserved.confirm()?;
            takings.share.map(Share::confirm).transpose()?;
            match self.store(turn.as_deref().unwrap_or(collection), commit, bytes.clone()).await {
                Err(WriteError::Overtaken) => {}
                outcome => return Ok(outcome),
            }
        }
    }

    pub(super) async fn store(&self, to: &Collection, commit: Commit, bytes: Bytes) -> Result<Object, WriteError> {
        match commit {
            Commit::Create => to.create(self.namespace, self.name, bytes).await,
            Commit::Update(read) => to.update(self.namespace, self.name, read, bytes).await,
            Commit::Delete(read) => to.delete(self.namespace, self.name, read, bytes).await,
        }
    }
}
