//! Clients of both transports, joined to a handler by a connection in memory.

use std::collections::BTreeMap;
use std::convert::Infallible;

use bytes::BufMut;
use coracle_streams::{Reader, Writer};
use flate2::{Compress, Compression, FlushCompress};
use futures_util::{SinkExt, StreamExt, TryStreamExt, future};
use http::request::Parts;
use http::{Request, Response};
use hyper::service::service_fn;
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::protocol::Role;
use tokio_util::io::{CopyToBytes, SinkWriter, StreamReader};

pub const PIPE_BYTES: usize = 4096;

pub type Handler = Box<dyn FnOnce(&mut Parts) -> Response<String> + Send>;
pub type WebSocket = WebSocketStream<TokioIo<Upgraded>>;

pub async fn request(handler: Handler, headers: &[(&str, &str)]) -> Response<hyper::body::Incoming> {
    let (near, far) = tokio::io::duplex(PIPE_BYTES);
    let handler = std::sync::Mutex::new(Some(handler));
    let service = service_fn(move |request: Request<_>| {
        future::ok::<_, Infallible>(handler.lock().unwrap().take().unwrap()(&mut request.into_parts().0))
    });
    tokio::spawn(
        hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(far), service).with_upgrades(),
    );
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(near)).await.unwrap();
    tokio::spawn(connection.with_upgrades());
    let request = headers.iter().fold(Request::builder(), |request, (name, value)| request.header(*name, *value));
    sender.send_request(request.header("connection", "Upgrade").body(String::new()).unwrap()).await.unwrap()
}

pub fn websocket_headers(protocols: &str) -> [(&str, &str); 4] {
    [
        ("upgrade", "websocket"),
        ("sec-websocket-version", "13"),
        ("sec-websocket-key", "dGhlIHNhbXBsZSBub25jZQ=="),
        ("sec-websocket-protocol", protocols),
    ]
}

pub async fn websocket(handler: Handler, protocol: &str) -> WebSocket {
    let socket = hyper::upgrade::on(request(handler, &websocket_headers(protocol)).await).await.unwrap();
    WebSocketStream::from_raw_socket(TokioIo::new(socket), Role::Client, None).await
}

pub async fn send(socket: &mut WebSocket, channel: u8, bytes: &[u8]) {
    socket.send(Message::binary([&[channel], bytes].concat())).await.unwrap();
}

/// All that arrives until the server closes, by the first byte of each message.
pub async fn transcript(socket: &mut WebSocket) -> BTreeMap<u8, Vec<u8>> {
    let mut channels = BTreeMap::<u8, Vec<u8>>::new();
    while let message = socket.try_next().await.unwrap().unwrap()
        && !message.is_close()
    {
        let bytes = message.into_data();
        channels.entry(bytes[0]).or_default().extend(&bytes[1..]);
    }
    channels
}

pub struct Spdy {
    reader: Reader,
    writer: Writer,
    zlib: Compress,
    last_id: u32,
    received: BTreeMap<u32, Vec<u8>>,
    ended: Vec<u32>,
}

impl Spdy {
    pub const SYN_STREAM: u32 = 0x8003_0001;
    pub const SYN_REPLY: u32 = 0x8003_0002;
    pub const RST_STREAM: u32 = 0x8003_0003;
    pub const PING: u32 = 0x8003_0006;

    pub async fn connect(handler: Handler, protocol: &str) -> Self {
        let response = request(handler, &[("upgrade", "SPDY/3.1"), ("x-stream-protocol-version", protocol)]).await;
        let (reader, writer) = tokio::io::split(TokioIo::new(hyper::upgrade::on(response).await.unwrap()));
        Self::new(Box::new(reader), Box::new(writer))
    }

    pub fn tunnelled(socket: WebSocket) -> Self {
        let (sink, messages) = socket.sink_map_err(std::io::Error::other).split();
        let reader = StreamReader::new(messages.map_ok(Message::into_data).map_err(std::io::Error::other));
        let sink = sink.with(|bytes| future::ok::<_, std::io::Error>(Message::Binary(bytes)));
        Self::new(Box::new(reader), Box::new(SinkWriter::new(CopyToBytes::new(sink))))
    }

    fn new(reader: Reader, writer: Writer) -> Self {
        let zlib = Compress::new(Compression::fast(), true);
        Self { reader, writer, zlib, last_id: 1, received: BTreeMap::new(), ended: Vec::new() }
    }

    /// `kind` is a stream's id for data. `last` ends the stream.
    pub async fn send(&mut self, kind: u32, last: bool, body: &[u8]) {
        let length = (u32::from(last) << 24 | body.len() as u32).to_be_bytes();
        self.writer.write_all(&[&kind.to_be_bytes(), &length, body].concat()).await.unwrap();
        self.writer.flush().await.unwrap();
    }

    pub async fn ask_to_open(&mut self, headers: &[(&str, &str)]) {
        let mut block = (headers.len() as u32).to_be_bytes().to_vec();
        for text in headers.iter().flat_map(|(name, value)| [name, value]) {
            block.put_u32(text.len() as u32);
            block.put_slice(text.as_bytes());
        }
        self.last_id += 2;
        let mut body = [&self.last_id.to_be_bytes()[..], &[0; 6]].concat();
        body.reserve(PIPE_BYTES);
        self.zlib.compress_vec(&block, &mut body, FlushCompress::Sync).unwrap();
        self.send(Self::SYN_STREAM, false, &body).await;
    }

    pub async fn open(&mut self, headers: &[(&str, &str)]) -> u32 {
        self.ask_to_open(headers).await;
        while self.next().await.unwrap() != Self::SYN_REPLY {}
        self.last_id
    }

    /// Reads a frame and gives its kind, or nothing once the server has closed.
    pub async fn next(&mut self) -> Option<u32> {
        let (kind, length) = (self.reader.read_u32().await.ok()?, self.reader.read_u32().await.unwrap());
        let mut body = vec![0; length as usize & 0xff_ffff];
        self.reader.read_exact(&mut body).await.unwrap();
        self.received.entry(kind).or_default().extend(body);
        self.ended.extend((length >> 24 == 1).then_some(kind));
        Some(kind)
    }

    pub async fn read_to_end(&mut self, stream: u32) -> String {
        while !self.ended.contains(&stream) {
            self.next().await.unwrap();
        }
        String::from_utf8(self.received.remove(&stream).unwrap()).unwrap()
    }
}
