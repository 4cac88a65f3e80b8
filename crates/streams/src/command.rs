//! Exec and attach: a process's streams, its terminal's size and its exit status.

use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join3};
use http::Response;
use http::request::Parts;
use serde::Deserialize;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::channel::Channel;
use crate::handshake::{Offer, Socket};
use crate::websocket::Encoding;
use crate::{Reader, Writer, spdy, websocket};

/// How long a SPDY client may take to open its streams.
const OPEN_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_SIZE_MESSAGE_BYTES: usize = 1024;

const OFFER: Offer<Protocol> = Offer {
    websocket: &[
        ("v5.channel.k8s.io", Protocol(Transport::WebSocket(Encoding::BinaryWithEnd), Report::Status)),
        ("v4.channel.k8s.io", Protocol(Transport::WebSocket(Encoding::Binary), Report::Status)),
        ("v4.base64.channel.k8s.io", Protocol(Transport::WebSocket(Encoding::Base64), Report::Status)),
        ("channel.k8s.io", Protocol(Transport::WebSocket(Encoding::Binary), Report::Text)),
        ("base64.channel.k8s.io", Protocol(Transport::WebSocket(Encoding::Base64), Report::Text)),
        ("", Protocol(Transport::WebSocket(Encoding::Binary), Report::Text)),
    ],
    spdy: &[
        ("v4.channel.k8s.io", Protocol(Transport::Spdy { resizes: true }, Report::Status)),
        ("v3.channel.k8s.io", Protocol(Transport::Spdy { resizes: true }, Report::Text)),
        ("v2.channel.k8s.io", Protocol(Transport::Spdy { resizes: false }, Report::Text)),
        ("channel.k8s.io", Protocol(Transport::Spdy { resizes: false }, Report::Text)),
    ],
};

#[derive(Clone, Copy)]
struct Protocol(Transport, Report);

#[derive(Clone, Copy)]
enum Transport {
    WebSocket(Encoding),
    Spdy { resizes: bool },
}

/// How the client learns the outcome.
#[derive(Clone, Copy)]
enum Report {
    /// A `Status` in JSON.
    Status,
    /// A sentence, and only on failure.
    Text,
}

/// What the client asked for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Streams {
    pub stdin: bool,
    pub stdout: bool,
    pub stderr: bool,
    pub tty: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct TerminalSize {
    #[serde(alias = "width")]
    pub width: u16,
    #[serde(alias = "height")]
    pub height: u16,
}

pub type Resize = Box<dyn Fn(TerminalSize) + Send + Sync>;

/// A running process. All of it is dropped when the client leaves.
pub struct Process {
    pub stdin: Option<Writer>,
    pub stdout: Option<Reader>,
    pub stderr: Option<Reader>,
    pub resize: Option<Resize>,
    /// The exit code, or why there is none.
    pub exit: BoxFuture<'static, Result<i32, String>>,
}

/// Answers a request for exec or attach. `start` runs only once the client has opened its streams.
pub fn serve_command(
    request: &mut Parts,
    streams: Streams,
    start: BoxFuture<'static, Result<Process, String>>,
) -> Response<String> {
    let agreement = match OFFER.negotiate(request) {
        Ok(agreement) => agreement,
        Err(refusal) => return refusal.into(),
    };
    let Protocol(transport, report) = agreement.protocol;
    agreement.accept(move |socket| async move {
        let channels = match transport {
            Transport::WebSocket(encoding) => Channels::over_websocket(socket, encoding, streams).await,
            Transport::Spdy { resizes } => {
                let opening = Channels::over_spdy(socket, Streams { tty: streams.tty && resizes, ..streams });
                tokio::time::timeout(OPEN_TIMEOUT, opening).await.ok().flatten()
            }
        };
        if let Some(channels) = channels {
            channels.run(start, report).await;
        }
    })
}

pub(crate) struct Channels {
    stdin: Option<Channel>,
    stdout: Option<Channel>,
    stderr: Option<Channel>,
    outcome: Channel,
    resize: Option<Channel>,
}

impl Channels {
    /// The names of SPDY's streams, in the order of WebSocket's channels.
    pub(crate) const NAMES: [&str; 5] = ["stdin", "stdout", "stderr", "error", "resize"];

    pub(crate) fn wanted(streams: Streams) -> [bool; 5] {
        [streams.stdin, streams.stdout, streams.stderr, true, streams.tty]
    }

    fn new([stdin, mut stdout, mut stderr, mut outcome, resize]: [Option<Channel>; 5]) -> Option<Self> {
        [&mut stdout, &mut stderr, &mut outcome].into_iter().flatten().for_each(Channel::ignore_input);
        Some(Self { stdin, stdout, stderr, outcome: outcome?, resize })
    }

    async fn over_websocket(socket: Socket, encoding: Encoding, streams: Streams) -> Option<Self> {
        let mut all = websocket::channels(socket, encoding, Self::NAMES.len()).await.into_iter();
        let channels = Self::new(Self::wanted(streams).map(|wanted| all.next().filter(|_| wanted)))?;
        // Clients take an empty message on the lowest channel as the sign that the session stands.
        channels.stdout.as_ref().or(channels.stderr.as_ref()).unwrap_or(&channels.outcome).send(Bytes::new()).await;
        Some(channels)
    }

    async fn over_spdy(socket: Socket, streams: Streams) -> Option<Self> {
        let mut connection = spdy::Connection::on_socket(socket);
        let (mut missing, mut opened) = (Self::wanted(streams), [const { None }; 5]);
        while missing.contains(&true) {
            let stream = connection.accept().await?;
            let position = Self::NAMES.iter().position(|name| stream.headers.get("streamtype") == Some(name));
            if let Some(position) = position.filter(|position| missing[*position]) {
                (missing[position], opened[position]) = (false, Some(stream.channel));
            }
        }
        Self::new(opened)
    }

    async fn run(mut self, start: BoxFuture<'static, Result<Process, String>>, report: Report) {
        let outcome = match start.await {
            Ok(process) => self.join(process).await,
            Err(reason) => Some(Err(reason)),
        };
        if let Some(message) = outcome.and_then(|outcome| report.describe(outcome)) {
            self.outcome.send(message.into()).await;
        }
        for channel in [self.stdout, self.stderr, Some(self.outcome)].into_iter().flatten() {
            channel.end().await;
        }
    }

    /// Runs until the process has ended and all its output is sent. Gives nothing if the client leaves first.
    async fn join(&mut self, process: Process) -> Option<Result<i32, String>> {
        let Process { stdin, stdout, stderr, resize, exit } = process;
        let has_terminal = resize.is_some();
        let stdin = stdin.unwrap_or_else(|| Box::new(tokio::io::sink()));
        let delivery = self.stdin.as_mut().map(|channel| channel.deliver_to(stdin));
        let sizes = async {
            follow_sizes(self.resize.take(), resize).await;
            std::future::pending().await
        };
        let finished = CancellationToken::new();
        let exit = exit.inspect(|_| {
            // A job left in the background keeps a terminal open, and must not keep its user from logging out.
            if has_terminal {
                finished.cancel();
            }
        });
        let output = join3(relay(&self.stdout, stdout, &finished), relay(&self.stderr, stderr, &finished), exit);
        let outcome = tokio::select! {
            // Sizes come first, so that one sent ahead applies as early as it can.
            biased;
            never = sizes => never,
            ((), (), outcome) = output => Some(outcome),
            () = self.outcome.abandoned() => None,
        };
        if let Some(delivery) = delivery {
            delivery.finish().await;
        }
        outcome
    }
}

async fn relay(channel: &Option<Channel>, source: Option<Reader>, finished: &CancellationToken) {
    if let (Some(channel), Some(source)) = (channel, source) {
        channel.relay_until_quiet(source, finished).await;
    }
}

/// Sizes are JSON objects one after another, which need not keep to the bounds of messages.
async fn follow_sizes(channel: Option<Channel>, resize: Option<Resize>) {
    let (Some(mut channel), Some(resize)) = (channel, resize) else { return };
    let mut pending = Vec::new();
    while pending.len() <= MAX_SIZE_MESSAGE_BYTES
        && let Some(bytes) = channel.receive().await
    {
        pending.extend_from_slice(&bytes);
        let mut sizes = serde_json::Deserializer::from_slice(&pending).into_iter();
        sizes.by_ref().map_while(Result::ok).for_each(&resize);
        pending.drain(..sizes.byte_offset());
    }
}

impl Report {
    fn describe(self, outcome: Result<i32, String>) -> Option<String> {
        let status = match outcome {
            Ok(0) => json!({"metadata": {}, "status": "Success"}),
            Ok(code) => json!({
                "metadata": {},
                "status": "Failure",
                "message": format!("command terminated with non-zero exit code: exit code {code}"),
                "reason": "NonZeroExitCode",
                "details": {"causes": [{"reason": "ExitCode", "message": code.to_string()}]},
            }),
            Err(reason) => json!({
                "metadata": {},
                "status": "Failure",
                "message": format!("Internal error occurred: {reason}"),
                "reason": "InternalError",
                "details": {"causes": [{"message": reason}]},
                "code": 500,
            }),
        };
        match self {
            Self::Status => Some(status.to_string()),
            Self::Text => status["message"].as_str().map(str::to_owned),
        }
    }
}
