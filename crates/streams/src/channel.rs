//! One of the byte streams that share a connection.

use std::io;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use futures_util::FutureExt;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::spdy::Headers;
use crate::{Reader, Writer};

pub const CHUNK_BYTES: usize = 32 << 10;
const QUEUED_PER_CHANNEL: usize = 2;
const QUEUED_PER_CONNECTION: usize = 8;
const QUIET: Duration = Duration::from_millis(500);
/// How long what a client sent before it left may take to be consumed.
const DELIVERY_GRACE: Duration = Duration::from_secs(10);
/// How long a client may take to read the end of a session. Closing a socket while the client still sends, if only
/// pings, resets the connection and loses what it has not read.
const LINGER: Duration = Duration::from_secs(300);

/// What waits to be sent. WebSocket has a form for data alone.
pub enum Frame {
    Data { channel: u32, bytes: Bytes },
    End { channel: u32 },
    Open { channel: u32, headers: Headers },
    Accept { channel: u32 },
    Refuse { channel: u32 },
    Pong { id: u32 },
}

pub fn outbox() -> (mpsc::Sender<Frame>, mpsc::Receiver<Frame>) {
    mpsc::channel(QUEUED_PER_CONNECTION)
}

/// Runs the two directions of a connection until the client leaves or everything has been sent.
pub fn drive(
    read: impl Future<Output = io::Result<()>> + Send + 'static,
    write: impl Future<Output = io::Result<()>> + Send + 'static,
) {
    tokio::spawn(async move {
        tokio::pin!(read);
        let outcome = tokio::select! {
            outcome = &mut read => outcome,
            // A failed write does not end the reading either: the client's last words may be unread.
            outcome = write => outcome.and(tokio::time::timeout(LINGER, read).await.unwrap_or(Ok(()))),
        };
        if let Err(error) = outcome {
            tracing::debug!(%error, "a streaming connection broke");
        }
    });
}

/// The session's end of a channel.
pub struct Channel {
    id: u32,
    outbox: mpsc::Sender<Frame>,
    inbox: Option<mpsc::Receiver<Bytes>>,
    /// Cancelled when either end is dropped.
    gone: CancellationToken,
}

/// The connection's end of a channel.
pub struct Inlet {
    inbox: Option<mpsc::Sender<Bytes>>,
    gone: CancellationToken,
}

pub fn open(id: u32, outbox: mpsc::Sender<Frame>) -> (Channel, Inlet) {
    let (sender, receiver) = mpsc::channel(QUEUED_PER_CHANNEL);
    let gone = CancellationToken::new();
    (Channel { id, outbox, inbox: Some(receiver), gone: gone.clone() }, Inlet { inbox: Some(sender), gone })
}

impl Inlet {
    /// Waits for room. Bytes that nobody will read are dropped.
    pub async fn push(&mut self, bytes: Bytes) {
        if let Some(inbox) = &self.inbox
            && inbox.send(bytes).await.is_err()
        {
            self.end();
        }
    }

    /// The client has no more to send, but still listens.
    pub fn end(&mut self) {
        self.inbox = None;
    }

    pub fn is_in_use(&self) -> bool {
        !self.gone.is_cancelled()
    }
}

impl Drop for Inlet {
    fn drop(&mut self) {
        self.gone.cancel();
    }
}

impl Channel {
    /// Returns when the client has abandoned the channel or the connection.
    pub async fn abandoned(&self) {
        self.gone.cancelled().await;
    }

    pub async fn send(&self, bytes: Bytes) {
        self.post(Frame::Data { channel: self.id, bytes }).await;
    }

    /// Tells the client that nothing more follows.
    pub async fn end(&self) {
        self.post(Frame::End { channel: self.id }).await;
    }

    async fn post(&self, frame: Frame) {
        // It fails only when the connection is gone, which `abandoned` reports.
        self.gone.run_until_cancelled(self.outbox.send(frame)).await;
    }

    /// Sends all of `source`, unless the client leaves first. An error counts as its end, as it is for a terminal.
    pub async fn relay(&self, source: Reader) {
        self.relay_until_quiet(source, &CancellationToken::new()).await;
    }

    /// Like [`relay`](Self::relay), but once `finished` is cancelled a pause counts as the end too.
    pub async fn relay_until_quiet(&self, mut source: Reader, finished: &CancellationToken) {
        let mut buffer = BytesMut::new();
        loop {
            buffer.reserve(CHUNK_BYTES / 2);
            let count = tokio::select! {
                biased;
                () = self.abandoned() => 0,
                read = source.read_buf(&mut buffer) => read.unwrap_or(0),
                () = finished.cancelled().then(|()| tokio::time::sleep(QUIET)) => 0,
            };
            if count == 0 {
                return;
            }
            self.send(buffer.split().freeze()).await;
        }
    }

    pub async fn receive(&mut self) -> Option<Bytes> {
        self.inbox.as_mut()?.recv().await
    }

    /// For receiving while sending.
    pub fn take_inbox(&mut self) -> Option<mpsc::Receiver<Bytes>> {
        self.inbox.take()
    }

    /// Drops whatever the client sends, so that it cannot hold up other channels.
    pub fn ignore_input(&mut self) {
        self.inbox = None;
    }

    /// Copies what the client sends to `sink` in the background, then shuts it down.
    pub fn deliver_to(&mut self, mut sink: Writer) -> Delivery {
        let inbox = self.inbox.take();
        let task = tokio::spawn(async move {
            let Some(mut inbox) = inbox else { return Ok(()) };
            while let Some(bytes) = inbox.recv().await {
                sink.write_all(&bytes).await?;
                sink.flush().await?;
            }
            sink.shutdown().await
        });
        Delivery { task: AbortOnDropHandle::new(task), gone: self.gone.clone() }
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        self.gone.cancel();
    }
}

/// A running [`Channel::deliver_to`].
pub struct Delivery {
    task: AbortOnDropHandle<io::Result<()>>,
    gone: CancellationToken,
}

impl Delivery {
    /// Stops it. If that is because the client has left, what it sent before is delivered first.
    pub async fn finish(self) {
        if self.gone.is_cancelled() {
            // Nobody is left to tell of a failure.
            let _ = tokio::time::timeout(DELIVERY_GRACE, self.task).await;
        }
    }
}
