//! An answer that goes on and on, such as a log or a watch, as the messages of a WebSocket.

use std::io;
use std::pin::pin;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD as BASE64, Engine};
use bytes::{Buf, Bytes, BytesMut};
use futures_util::{Sink, SinkExt, Stream, StreamExt, TryStreamExt, future};
use http::Response;
use http::request::Parts;
use tokio_tungstenite::tungstenite::protocol::CloseFrame;
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;
use tokio_tungstenite::tungstenite::{Error, Message};

use crate::channel;
use crate::handshake::Offer;
use crate::websocket::{self, MAX_MESSAGE_BYTES};

/// Whether output is sent in Base64. Browsers name one of these for a watch too, where it changes nothing.
const OFFER: Offer<bool> =
    Offer { websocket: &[("", false), ("binary.k8s.io", false), ("base64.binary.k8s.io", true)], spdy: &[] };
/// How long a client may leave a record unread.
const STALL_TIMEOUT: Duration = Duration::from_secs(30);

/// What an answer is made of, which decides where a message ends.
#[derive(Clone, Copy, PartialEq)]
pub enum Feed {
    /// Bytes with no structure, which a person may leave unread for long.
    Output,
    /// Records that each end with a line feed.
    Lines,
    /// Records that each follow their length, which is left out.
    Prefixed,
}

/// The response that accepts or refuses the WebSocket. `body` is dropped as soon as the client leaves.
pub fn serve_feed(
    request: &Parts,
    feed: Feed,
    body: impl Stream<Item = io::Result<Bytes>> + Send + 'static,
) -> Response<String> {
    let agreement = match OFFER.negotiate(&mut request.clone()) {
        Ok(agreement) => agreement,
        Err(refusal) => return refusal.into(),
    };
    let framer = Framer { feed, is_base64: agreement.protocol, pending: BytesMut::new() };
    agreement.accept(async move |socket| {
        let (sink, messages) = websocket::upgrade(socket).await.split();
        let read = messages.map_err(io::Error::other).try_for_each(|_| future::ok(()));
        channel::drive(read, framer.write(body, sink));
    })
}

struct Framer {
    feed: Feed,
    is_base64: bool,
    pending: BytesMut,
}

impl Framer {
    async fn write(
        mut self,
        body: impl Stream<Item = io::Result<Bytes>>,
        mut sink: impl Sink<Message, Error = Error> + Unpin,
    ) -> io::Result<()> {
        let mut body = pin!(body);
        if self.feed == Feed::Output {
            // Clients skip the first message, which only says that the stream is open.
            sink.send(self.output(Bytes::new())).await.map_err(io::Error::other)?;
        }
        let code = loop {
            match body.next().await {
                Some(Ok(bytes)) if self.pending.len() < MAX_MESSAGE_BYTES => self.pending.extend_from_slice(&bytes),
                Some(_) => break CloseCode::Error,
                None => break CloseCode::Normal,
            }
            while let Some(message) = self.next_message()? {
                let sent = match self.feed {
                    Feed::Output => sink.send(message).await,
                    Feed::Lines | Feed::Prefixed => tokio::time::timeout(STALL_TIMEOUT, sink.send(message)).await?,
                };
                sent.map_err(io::Error::other)?;
            }
        };
        sink.send(Message::Close(Some(CloseFrame { code, reason: "".into() }))).await.map_err(io::Error::other)
    }

    fn next_message(&mut self) -> io::Result<Option<Message>> {
        Ok(match self.feed {
            Feed::Output => {
                let bytes = self.pending.split().freeze();
                (!bytes.is_empty()).then(|| self.output(bytes))
            }
            Feed::Lines => {
                let end = self.pending.iter().position(|byte| *byte == b'\n');
                let line = end.map(|end| self.pending.split_to(end + 1).freeze().try_into());
                line.transpose().map_err(io::Error::other)?.map(Message::Text)
            }
            Feed::Prefixed => {
                let length = self.pending.first_chunk().map(|length| u32::from_be_bytes(*length) as usize);
                length.filter(|length| self.pending.len() - 4 >= *length).map(|length| {
                    self.pending.advance(4);
                    Message::Binary(self.pending.split_to(length).freeze())
                })
            }
        })
    }

    fn output(&self, bytes: Bytes) -> Message {
        if self.is_base64 { Message::text(BASE64.encode(bytes)) } else { Message::Binary(bytes) }
    }
}
