//! The calling side, for the streaming server of a CRI runtime. It speaks SPDY, because the WebSocket protocol of
//! older servers cannot end a command's input.

use std::io;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use http::header::{CONNECTION, HOST, UPGRADE};
use http::{Request, StatusCode, Uri};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::io::{AsyncWriteExt, DuplexStream, duplex};
use tokio::net::TcpStream;
use tokio::sync::watch;

use crate::channel::{CHUNK_BYTES, Channel};
use crate::command::Channels;
use crate::handshake::{SPDY, SPDY_PROTOCOL};
use crate::spdy::{self, Headers};
use crate::{Process, Reader, Resize, Streams, TerminalSize, Writer};

const PATIENCE: Duration = Duration::from_secs(30);
const MAX_REPORT_BYTES: usize = 64 << 10;

/// Joins the exec or attach that waits at `url`. The connection closes when all of the process is dropped.
pub async fn join_command(url: &str, streams: Streams) -> io::Result<Process> {
    let wanted = Channels::wanted(streams);
    let names = Channels::NAMES.into_iter().zip(wanted).filter(|(_, is_wanted)| *is_wanted);
    let headers = names.map(|(name, _)| Headers::of(&[("streamtype", name)])).collect();
    let mut opened = open(url, "v4.channel.k8s.io", headers).await?.into_iter();
    let [stdin, stdout, stderr, outcome, resize] = wanted.map(|is_wanted| is_wanted.then(|| opened.next()).flatten());
    Ok(Process {
        stdin: stdin.map(|channel| Box::new(pipe(channel)) as Writer),
        stdout: stdout.map(reader),
        stderr: stderr.map(reader),
        resize: resize.map(resizer),
        exit: report(outcome).map(|report| exit_code(&report)).boxed(),
    })
}

/// Connects to `port` through the port-forward that waits at `url`. If nothing listens there, the stream ends.
pub async fn join_port(url: &str, port: u16) -> io::Result<DuplexStream> {
    let headers = |kind| Headers::of(&[("streamtype", kind), ("port", &port.to_string()), ("requestid", "0")]);
    let mut opened = open(url, "portforward.k8s.io", vec![headers("error"), headers("data")]).await?.into_iter();
    let (errors, data) = (opened.next(), opened.next().ok_or(io::ErrorKind::BrokenPipe)?);
    let (near, far) = duplex(CHUNK_BYTES);
    tokio::spawn(async move {
        let (carried, reported) = (carry(data, far), report(errors));
        tokio::pin!(carried);
        // The channel for errors must not keep the connection open for a caller who has left.
        tokio::select! {
            () = &mut carried => {}
            report = reported => {
                if !report.is_empty() {
                    tracing::debug!(port, cause = %String::from_utf8_lossy(&report), "a port was not forwarded");
                }
                carried.await;
            }
        }
    });
    Ok(near)
}

async fn open(url: &str, protocol: &str, streams: Vec<Headers>) -> io::Result<Vec<Channel>> {
    let upgrade = async {
        let uri: Uri = url.parse().map_err(io::Error::other)?;
        let authority = uri.authority().filter(|_| uri.scheme_str() == Some("http"));
        let authority = authority.ok_or_else(|| io::Error::other("the streaming server must serve plain HTTP"))?;
        let socket = TcpStream::connect(authority.as_str()).await?;
        socket.set_nodelay(true)?;
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(socket)).await.map_err(io::Error::other)?;
        tokio::spawn(connection.with_upgrades());
        let request = Request::post(uri.path_and_query().map_or("/", |path| path.as_str()))
            .header(HOST, authority.as_str())
            .header(CONNECTION, "Upgrade")
            .header(UPGRADE, SPDY)
            .header(SPDY_PROTOCOL, protocol);
        let request = request.body(String::new()).map_err(io::Error::other)?;
        let response = sender.send_request(request).await.map_err(io::Error::other)?;
        if response.status() != StatusCode::SWITCHING_PROTOCOLS {
            return Err(io::Error::other(format!("the streaming server answered {}", response.status())));
        }
        hyper::upgrade::on(response).await.map_err(io::Error::other)
    };
    let (reader, writer) = tokio::io::split(TokioIo::new(tokio::time::timeout(PATIENCE, upgrade).await??));
    Ok(spdy::open(Box::new(reader), Box::new(writer), streams).await)
}

fn pipe(channel: Channel) -> DuplexStream {
    let (near, far) = duplex(CHUNK_BYTES);
    tokio::spawn(async move {
        channel.relay(Box::new(far)).await;
        channel.end().await;
    });
    near
}

fn reader(channel: Channel) -> Reader {
    let chunks = futures_util::stream::unfold(channel, async |mut channel| {
        Some((io::Result::Ok(channel.receive().await?), channel))
    });
    Box::new(tokio_util::io::StreamReader::new(Box::pin(futures_util::StreamExt::fuse(chunks))))
}

/// Runs until both directions have ended.
async fn carry(mut channel: Channel, far: DuplexStream) {
    let ((source, mut sink), inbox) = (tokio::io::split(far), channel.take_inbox());
    let down = async {
        let Some(mut inbox) = inbox else { return };
        while let Some(bytes) = inbox.recv().await
            && sink.write_all(&bytes).await.is_ok()
        {}
        // A pipe that is closed already needs no shutting down.
        let _ = sink.shutdown().await;
    };
    let up = async {
        channel.relay(Box::new(source)).await;
        channel.end().await;
    };
    tokio::join!(down, up);
}

/// Only the latest size matters, so none are queued.
fn resizer(channel: Channel) -> Resize {
    let (sizes, mut latest) = watch::channel(TerminalSize::default());
    tokio::spawn(async move {
        while latest.changed().await.is_ok() {
            let TerminalSize { width, height } = *latest.borrow_and_update();
            channel.send(Bytes::from(json!({"Width": width, "Height": height}).to_string())).await;
        }
    });
    Box::new(move |size| _ = sizes.send(size))
}

/// All that is said on a channel for errors.
async fn report(mut channel: Option<Channel>) -> Vec<u8> {
    let mut report = Vec::new();
    while let Some(channel) = channel.as_mut().filter(|_| report.len() < MAX_REPORT_BYTES)
        && let Some(bytes) = channel.receive().await
    {
        report.extend_from_slice(&bytes);
    }
    report
}

fn exit_code(report: &[u8]) -> Result<i32, String> {
    let status: Value = serde_json::from_slice(report).map_err(|_| "the runtime ended the session without a result")?;
    if status["status"] == "Success" {
        return Ok(0);
    }
    let cause = &status["details"]["causes"][0];
    let said = cause["message"].as_str().or(status["message"].as_str()).unwrap_or("the runtime named no cause");
    said.parse().ok().filter(|_| cause["reason"] == "ExitCode").ok_or_else(|| said.into())
}
