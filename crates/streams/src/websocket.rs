//! Channels over WebSocket, where the first byte of each message names one, and WebSocket as a plain tunnel.

use std::io;

use base64::prelude::{BASE64_STANDARD as BASE64, Engine};
use bytes::Bytes;
use futures_util::stream::{SplitSink, SplitStream};
use futures_util::{SinkExt, StreamExt, TryStreamExt, future};
use tokio::sync::mpsc;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{Error, Message};
use tokio_util::io::{CopyToBytes, SinkWriter, StreamReader};

use crate::channel::{self, CHUNK_BYTES, Channel, Frame, Inlet};
use crate::handshake::Socket;
use crate::{Reader, Writer};

/// Some client libraries send a whole file as one message. This is upstream's limit.
pub const MAX_MESSAGE_BYTES: usize = 32 << 20;
/// Followed by the number of the channel that the client has ended.
const END_MARKER: u8 = 255;

type WebSocket = WebSocketStream<Socket>;

#[derive(Clone, Copy, PartialEq)]
pub enum Encoding {
    Binary,
    /// Binary, and the client can end one channel (version 5).
    BinaryWithEnd,
    /// Text, with channels counted from the character `0`.
    Base64,
}

impl Encoding {
    pub fn max_channels(self) -> usize {
        match self {
            Self::Binary | Self::BinaryWithEnd => END_MARKER.into(),
            Self::Base64 => (0x80 - b'0').into(),
        }
    }

    fn encode(self, channel: u8, bytes: &[u8]) -> Message {
        match self {
            Self::Binary | Self::BinaryWithEnd => Message::binary([&[channel], bytes].concat()),
            Self::Base64 => Message::text(format!("{}{}", char::from(b'0' + channel), BASE64.encode(bytes))),
        }
    }
}

pub async fn upgrade(socket: Socket) -> WebSocket {
    let config = WebSocketConfig::default()
        .read_buffer_size(CHUNK_BYTES)
        .write_buffer_size(CHUNK_BYTES)
        .max_message_size(Some(MAX_MESSAGE_BYTES))
        .max_frame_size(Some(MAX_MESSAGE_BYTES));
    WebSocketStream::from_raw_socket(socket, Role::Server, Some(config)).await
}

/// Opens `count` channels, at most [`Encoding::max_channels`]. The connection closes when all are dropped.
pub async fn channels(socket: Socket, encoding: Encoding, count: usize) -> Vec<Channel> {
    let (outbox, frames) = channel::outbox();
    let (channels, inlets) = (0..count as u32).map(|id| channel::open(id, outbox.clone())).unzip();
    let (sink, messages) = upgrade(socket).await.split();
    channel::drive(read(messages, encoding, inlets), async move {
        write(frames, encoding, sink).await.map_err(io::Error::other)
    });
    channels
}

async fn read(mut messages: SplitStream<WebSocket>, encoding: Encoding, mut inlets: Vec<Inlet>) -> io::Result<()> {
    while let Some(message) = messages.try_next().await.map_err(io::Error::other)? {
        let Some(payload) = payload(message) else { continue };
        let (channel, bytes) = match (encoding, &payload[..]) {
            (_, []) => continue,
            (Encoding::BinaryWithEnd, &[END_MARKER, channel]) => (channel, None),
            (Encoding::Base64, [digit, text @ ..]) => {
                (digit.wrapping_sub(b'0'), Some(BASE64.decode(text).map_err(io::Error::other)?.into()))
            }
            (_, &[channel, ..]) => (channel, Some(payload.slice(1..))),
        };
        match (inlets.get_mut(usize::from(channel)), bytes) {
            (Some(inlet), Some(bytes)) => inlet.push(bytes).await,
            (Some(inlet), None) => inlet.end(),
            (None, _) => {}
        }
    }
    Ok(())
}

async fn write(
    mut frames: mpsc::Receiver<Frame>,
    encoding: Encoding,
    mut sink: SplitSink<WebSocket, Message>,
) -> Result<(), Error> {
    while let Some(frame) = frames.recv().await {
        if let Frame::Data { channel, bytes } = frame {
            sink.send(encoding.encode(channel as u8, &bytes)).await?;
        }
    }
    // kubectl reports any other code as a failure.
    sink.send(Message::Close(Some(CloseFrame { code: CloseCode::Normal, reason: "".into() }))).await
}

/// The bytes of all messages as one stream in each direction.
pub async fn tunnel(socket: Socket) -> (Reader, Writer) {
    let (sink, messages) = upgrade(socket).await.split();
    let incoming = messages.map_ok(|message| payload(message).unwrap_or_default()).map_err(io::Error::other);
    let outgoing =
        sink.sink_map_err(io::Error::other).with(|bytes: Bytes| future::ok::<_, io::Error>(Message::Binary(bytes)));
    (Box::new(StreamReader::new(incoming)), Box::new(SinkWriter::new(CopyToBytes::new(outgoing))))
}

fn payload(message: Message) -> Option<Bytes> {
    (message.is_binary() || message.is_text()).then(|| message.into_data())
}
