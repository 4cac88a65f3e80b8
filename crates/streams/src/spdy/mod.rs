//! The part of SPDY/3.1 that Kubernetes clients speak: they open the streams, and they ignore flow control.

mod dictionary;
mod headers;

use std::collections::HashMap;
use std::io;

use bytes::{Buf, BufMut};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::sync::mpsc;

pub use self::headers::Headers;
use self::headers::{Deflater, Inflater, MAX_BLOCK_BYTES};
use crate::channel::{self, CHUNK_BYTES, Channel, Frame, Inlet};
use crate::handshake::Socket;
use crate::{Reader, Writer};

const CONTROL_BIT: u32 = 1 << 31;
/// The first word of a control frame of version 3, without its type.
const CONTROL: u32 = CONTROL_BIT | 3 << 16;
const SYN_STREAM: u32 = CONTROL | 1;
const SYN_REPLY: u32 = CONTROL | 2;
const RST_STREAM: u32 = CONTROL | 3;
const PING: u32 = CONTROL | 6;
const HEADERS: u32 = CONTROL | 8;
const FLAG_FIN: u8 = 1;
const REFUSED_STREAM: u32 = 3;
/// Between the id and the headers of a new stream: an associated stream, a priority and a slot.
const SYN_STREAM_UNUSED_BYTES: usize = 6;
/// A forwarded connection takes two.
const MAX_STREAMS: usize = 2048;

/// A stream that the client has opened and the server has accepted.
pub struct Stream {
    pub headers: Headers,
    pub channel: Channel,
}

/// The connection closes when this and all its channels are dropped.
pub struct Connection {
    streams: mpsc::Receiver<Stream>,
    _outbox: mpsc::Sender<Frame>,
}

impl Connection {
    pub fn on_socket(socket: Socket) -> Self {
        let (reader, writer) = tokio::io::split(socket);
        Self::new(Box::new(reader), Box::new(writer))
    }

    pub fn new(reader: Reader, writer: Writer) -> Self {
        let (outbox, frames) = channel::outbox();
        let (opened, streams) = mpsc::channel(1);
        let receiver = Receiver {
            source: BufReader::new(reader),
            inflater: Inflater::new(),
            inlets: HashMap::new(),
            outbox: outbox.downgrade(),
            opened,
        };
        channel::drive(receiver.run(), write(frames, writer));
        Self { streams, _outbox: outbox }
    }

    /// The next stream, or nothing once the client has left.
    pub async fn accept(&mut self) -> Option<Stream> {
        self.streams.recv().await
    }
}

/// As a client, opens a stream for each of `streams`. The connection closes when all are dropped.
pub async fn open(reader: Reader, writer: Writer, streams: Vec<Headers>) -> Vec<Channel> {
    let ((outbox, frames), ids) = (channel::outbox(), || (1..).step_by(2));
    let open = |id| {
        let (channel, inlet) = channel::open(id, outbox.clone());
        (channel, (id, inlet))
    };
    let (channels, inlets) = ids().take(streams.len()).map(open).unzip();
    // With nobody to accept them, streams that the server opens are refused.
    let (source, opened) = (BufReader::new(reader), mpsc::channel(1).0);
    let receiver = Receiver { source, inflater: Inflater::new(), inlets, outbox: outbox.downgrade(), opened };
    channel::drive(receiver.run(), write(frames, writer));
    for (channel, headers) in ids().zip(streams) {
        // A broken connection ends the channels.
        let _ = outbox.send(Frame::Open { channel, headers }).await;
    }
    channels
}

fn malformed(reason: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("invalid SPDY: {reason}"))
}

struct Receiver {
    source: BufReader<Reader>,
    inflater: Inflater,
    inlets: HashMap<u32, Inlet>,
    outbox: mpsc::WeakSender<Frame>,
    opened: mpsc::Sender<Stream>,
}

impl Receiver {
    async fn run(mut self) -> io::Result<()> {
        while !self.source.fill_buf().await?.is_empty() {
            let kind = self.source.read_u32().await?;
            let flags_and_length = self.source.read_u32().await?;
            let (flags, length) = ((flags_and_length >> 24) as u8, (flags_and_length & 0xff_ffff) as usize);
            let stream = if kind & CONTROL_BIT == 0 {
                self.data(kind, length).await?
            } else {
                self.control(kind, length).await?
            };
            if let Some(inlet) = stream.and_then(|id| self.inlets.get_mut(&id))
                && flags & FLAG_FIN != 0
            {
                inlet.end();
            }
        }
        Ok(())
    }

    async fn take(&mut self, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.source.read_exact(&mut bytes).await?;
        Ok(bytes)
    }

    /// Passes a frame on in pieces, since it may have 16 MiB. Gives the stream that its flags apply to.
    async fn data(&mut self, id: u32, mut length: usize) -> io::Result<Option<u32>> {
        while length > 0 {
            let piece = self.take(length.min(CHUNK_BYTES)).await?;
            length -= piece.len();
            if let Some(inlet) = self.inlets.get_mut(&id) {
                inlet.push(piece.into()).await;
            }
        }
        Ok(Some(id))
    }

    /// Gives the stream that the frame's flags apply to.
    async fn control(&mut self, kind: u32, length: usize) -> io::Result<Option<u32>> {
        if kind & 0xffff_0000 != CONTROL || length > MAX_BLOCK_BYTES {
            return Err(malformed("a control frame is too long or not of version 3"));
        }
        let body = self.take(length).await?;
        let mut body = body.as_slice();
        let id = body.try_get_u32()? & !CONTROL_BIT;
        match kind {
            SYN_STREAM => {
                let headers = self.inflater.read(body.get(SYN_STREAM_UNUSED_BYTES..).unwrap_or_default())?;
                self.open(id, headers).await;
            }
            // Their blocks are part of the one zlib stream.
            SYN_REPLY | HEADERS => drop(self.inflater.read(body)?),
            RST_STREAM => drop(self.inlets.remove(&id)),
            PING => self.reply(Frame::Pong { id }).await,
            _ => {}
        }
        Ok(matches!(kind, SYN_STREAM | HEADERS).then_some(id))
    }

    async fn open(&mut self, id: u32, headers: Headers) {
        self.inlets.retain(|_, inlet| inlet.is_in_use());
        let has_room = self.inlets.len() < MAX_STREAMS && !self.inlets.contains_key(&id);
        let (Some(outbox), Ok(slot), true) =
            (self.outbox.upgrade(), self.opened.clone().reserve_owned().await, has_room)
        else {
            return self.reply(Frame::Refuse { channel: id }).await;
        };
        let (channel, inlet) = channel::open(id, outbox);
        self.inlets.insert(id, inlet);
        self.reply(Frame::Accept { channel: id }).await;
        slot.send(Stream { headers, channel });
    }

    async fn reply(&mut self, frame: Frame) {
        if let Some(outbox) = self.outbox.upgrade() {
            // The writing side reports a broken connection.
            let _ = outbox.send(frame).await;
        }
    }
}

async fn write(mut frames: mpsc::Receiver<Frame>, mut sink: Writer) -> io::Result<()> {
    let (mut deflater, mut buffer) = (Deflater::new(), Vec::new());
    while let Some(frame) = frames.recv().await {
        let mut put = |kind: u32, flags: u8, body: &[&[u8]]| {
            buffer.put_u32(kind);
            buffer.put_u8(flags);
            buffer.put_uint(body.iter().map(|part| part.len() as u64).sum(), 3);
            body.iter().for_each(|part| buffer.put_slice(part));
        };
        match frame {
            Frame::Data { channel, bytes } => put(channel, 0, &[&bytes]),
            Frame::End { channel } => put(channel, FLAG_FIN, &[]),
            Frame::Open { channel, headers } => {
                put(SYN_STREAM, 0, &[&channel.to_be_bytes(), &[0; SYN_STREAM_UNUSED_BYTES], &deflater.block(&headers)?])
            }
            Frame::Accept { channel } => {
                put(SYN_REPLY, 0, &[&channel.to_be_bytes(), &deflater.block(&Headers::default())?])
            }
            Frame::Refuse { channel } => put(RST_STREAM, 0, &[&channel.to_be_bytes(), &REFUSED_STREAM.to_be_bytes()]),
            Frame::Pong { id } => put(PING, 0, &[&id.to_be_bytes()]),
        }
        if frames.is_empty() || buffer.len() >= CHUNK_BYTES {
            sink.write_all(&buffer).await?;
            sink.flush().await?;
            buffer.clear();
        }
    }
    sink.shutdown().await
}
