//! The main process's end of a channel.

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};

use serde::Serialize;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::footprint::Footprint;
use crate::channel::Channel;
use crate::protocol::{Reply, Request, Versioned};
use crate::{Error, Result, sys};

pub struct Link(AsyncFd<OwnedFd>);

impl Link {
    pub fn new(channel: Channel) -> io::Result<Self> {
        sys::register(channel.0).map(Self)
    }

    /// Sends a request to a sandbox's supervisor. [`Error::NotRunning`] means that there is none.
    pub async fn request(sandbox: &Footprint, body: Request, descriptors: &[BorrowedFd<'_>]) -> Result<Self> {
        let link = Channel::connect(&sandbox.folder.socket()).and_then(Self::new).map_err(explain)?;
        link.send(&Versioned { version: sandbox.version, body }, descriptors).await.map_err(explain)?;
        Ok(link)
    }

    pub async fn send(&self, message: &(impl Serialize + Sync), descriptors: &[BorrowedFd<'_>]) -> io::Result<()> {
        self.0.async_io(Interest::WRITABLE, |socket| Channel(socket).send(message, descriptors)).await
    }

    /// The next reply. A refusal becomes its error.
    pub async fn reply(&self) -> Result<(Reply, Vec<OwnedFd>)> {
        match self.0.async_io(Interest::READABLE, |socket| Channel(socket).receive()).await.map_err(explain)? {
            Some((Reply::Refused(error), _)) => Err(error),
            Some(reply) => Ok(reply),
            None => Err(gone()),
        }
    }
}

pub fn unexpected(reply: &Reply) -> Error {
    Error::Failed(format!("the pod's supervisor gave an unexpected answer: {reply:?}"))
}

pub fn gone() -> Error {
    Error::NotRunning("the sandbox".into())
}

fn explain(error: io::Error) -> Error {
    use io::ErrorKind::{BrokenPipe, ConnectionRefused, ConnectionReset, NotFound};
    match error.kind() {
        BrokenPipe | ConnectionRefused | ConnectionReset | NotFound => gone(),
        _ => Error::Failed(format!("cannot talk to the pod's supervisor: {error}")),
    }
}
