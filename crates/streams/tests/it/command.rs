use std::time::Duration;

use base64::prelude::{BASE64_STANDARD as BASE64, Engine};
use coracle_streams::{Process, Streams, TerminalSize, serve_command};
use futures_util::{FutureExt, SinkExt, TryStreamExt, future};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex};
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;
use tokio_tungstenite::tungstenite::Message;

use crate::clients::{Handler, PIPE_BYTES, Spdy, request, send, transcript, websocket, websocket_headers};

const PIPES: Streams = Streams { stdin: true, stdout: true, stderr: true, tty: false };
const TERMINAL: Streams = Streams { stdin: true, stdout: true, stderr: false, tty: true };
const V5: &str = "v5.channel.k8s.io";

/// The inside of a process, which a test plays.
struct Program {
    stdin: DuplexStream,
    stdout: DuplexStream,
    stderr: DuplexStream,
    sizes: mpsc::Receiver<TerminalSize>,
    exit: oneshot::Sender<i32>,
}

impl Program {
    fn new(streams: Streams) -> (Self, Handler) {
        let [(stdin, near_in), (stdout, near_out), (stderr, near_err)] = [(); 3].map(|()| duplex(PIPE_BYTES));
        let ((resize, sizes), (exit, exited)) = (mpsc::channel(8), oneshot::channel());
        let process = Process {
            stdin: Some(Box::new(near_in)),
            stdout: Some(Box::new(near_out)),
            stderr: Some(Box::new(near_err)),
            resize: streams.tty.then(|| Box::new(move |size| resize.try_send(size).unwrap()) as _),
            exit: exited.map(|code| code.map_err(|_| "lost".to_owned())).boxed(),
        };
        let handler = move |request: &mut _| serve_command(request, streams, future::ok(process).boxed());
        (Self { stdin, stdout, stderr, sizes, exit }, Box::new(handler))
    }

    /// Copies its input to its output, then complains and ends with `code`.
    fn cat(code: i32) -> Handler {
        let (mut program, handler) = Self::new(PIPES);
        tokio::spawn(async move {
            tokio::io::copy(&mut program.stdin, &mut program.stdout).await.unwrap();
            program.exit.send(code).unwrap();
            tokio::task::yield_now().await;
            program.stderr.write_all(b"after the exit").await.unwrap();
        });
        handler
    }
}

fn status(bytes: impl AsRef<[u8]>) -> Value {
    serde_json::from_slice(bytes.as_ref()).unwrap()
}

#[tokio::test]
async fn version_5_ends_the_input_and_reports_the_exit_code() {
    let mut socket = websocket(Program::cat(7), V5).await;
    assert_eq!(socket.try_next().await.unwrap().unwrap().into_data()[..], [1]);
    for (channel, bytes) in [(0, &b"hello"[..]), (9, b"no such channel"), (1, b"wrong way"), (255, &[0])] {
        send(&mut socket, channel, bytes).await;
    }
    let channels = transcript(&mut socket).await;
    assert_eq!((&channels[&1][..], &channels[&2][..]), (&b"hello"[..], &b"after the exit"[..]));
    let status = status(&channels[&3]);
    assert_eq!(status["reason"], "NonZeroExitCode");
    assert_eq!(status["details"]["causes"], json!([{"reason": "ExitCode", "message": "7"}]));
}

#[tokio::test]
async fn the_oldest_protocols_carry_base64_and_report_in_words() {
    let (mut program, handler) = Program::new(PIPES);
    let mut socket = websocket(handler, "base64.channel.k8s.io").await;
    socket.send(Message::text("0/w==")).await.unwrap();
    assert_eq!(program.stdin.read_u8().await.unwrap(), 0xff);
    program.stdout.write_u8(0xfe).await.unwrap();
    drop(program);
    let channels = transcript(&mut socket).await;
    assert_eq!(channels[&b'1'], b"/g==");
    assert_eq!(BASE64.decode(&channels[&b'3']).unwrap(), b"Internal error occurred: lost");
}

#[tokio::test]
async fn spdy_carries_the_streams_and_reports_success_from_version_4() {
    for (version, expected) in [("v4.", r#"{"metadata":{},"status":"Success"}"#), ("v3.", ""), ("v2.", ""), ("", "")] {
        let mut spdy = Spdy::connect(Program::cat(0), &format!("{version}channel.k8s.io")).await;
        let error = spdy.open(&[("streamType", "error")]).await;
        let stdin = spdy.open(&[("streamtype", "stdin")]).await;
        let stdout = spdy.open(&[("streamtype", "stdout")]).await;
        let stderr = spdy.open(&[("streamtype", "stderr")]).await;
        spdy.send(Spdy::PING, false, &[0, 0, 0, 1]).await;
        assert_eq!(spdy.next().await, Some(Spdy::PING));
        spdy.send(stdin, true, b"hello").await;
        assert_eq!(spdy.read_to_end(stdout).await, "hello");
        assert_eq!(spdy.read_to_end(stderr).await, "after the exit");
        assert_eq!(spdy.read_to_end(error).await, expected);
        assert_eq!(spdy.next().await, None);
    }
}

#[tokio::test]
async fn sizes_need_not_keep_to_the_bounds_of_messages() {
    let (mut program, handler) = Program::new(TERMINAL);
    let mut socket = websocket(handler, V5).await;
    send(&mut socket, 4, b"{\"Width\":80,\"Height\":24}\n{\"width\":1").await;
    send(&mut socket, 4, b"32,\"height\":50}").await;
    assert_eq!(program.sizes.recv().await, Some(TerminalSize { width: 80, height: 24 }));
    assert_eq!(program.sizes.recv().await, Some(TerminalSize { width: 132, height: 50 }));
}

#[tokio::test(start_paused = true)]
async fn a_job_in_the_background_holds_pipes_open_but_not_a_terminal() {
    for (streams, ends) in [(PIPES, false), (TERMINAL, true)] {
        let (program, handler) = Program::new(streams);
        let mut socket = websocket(handler, V5).await;
        program.exit.send(0).unwrap();
        assert_eq!(timeout(Duration::from_secs(60), transcript(&mut socket)).await.is_ok(), ends);
    }
}

#[tokio::test(start_paused = true)]
async fn a_side_that_does_not_read_stops_the_other() {
    let (mut program, handler) = Program::new(PIPES);
    let mut socket = websocket(handler, V5).await;
    let (flood, patience) = (vec![0; 1 << 20], Duration::from_secs(60));
    assert!(timeout(patience, program.stdout.write_all(&flood)).await.is_err());
    let send_all = async {
        for chunk in flood.chunks(PIPE_BYTES) {
            send(&mut socket, 0, chunk).await;
        }
    };
    assert!(timeout(patience, send_all).await.is_err());
}

#[tokio::test]
async fn input_sent_before_leaving_still_arrives() {
    let (mut program, handler) = Program::new(PIPES);
    let mut socket = websocket(handler, "v4.channel.k8s.io").await;
    send(&mut socket, 0, &[7; 5 * PIPE_BYTES]).await;
    drop(socket);
    assert_eq!(program.stdin.read_to_end(&mut Vec::new()).await.unwrap(), 5 * PIPE_BYTES);
    program.exit.closed().await;
}

#[tokio::test(start_paused = true)]
async fn a_spdy_client_that_breaks_the_rules_is_dropped_and_nothing_starts() {
    let long = "x".repeat(20_000);
    for fault in ["silence", "long headers", "no zlib", "short frame", "other version"] {
        let start = async { panic!("the process must not start") };
        let handler = Box::new(|request: &mut _| serve_command(request, PIPES, start.boxed()));
        let mut spdy = Spdy::connect(handler, "v4.channel.k8s.io").await;
        match fault {
            "long headers" => spdy.ask_to_open(&[("streamtype", &long)]).await,
            "no zlib" => spdy.send(Spdy::SYN_STREAM, false, &[1; 30]).await,
            "short frame" => spdy.send(Spdy::SYN_STREAM, false, &[1]).await,
            "other version" => spdy.send(0x8002_0006, false, &[0; 4]).await,
            _ => {}
        }
        assert_eq!(spdy.next().await, None, "{fault}");
    }
}

#[tokio::test]
async fn the_first_protocol_that_both_sides_speak_is_chosen() {
    let ask = async |headers: &[_]| request(Program::new(PIPES).1, headers).await;
    let response = ask(&websocket_headers("v9.channel.k8s.io, v4.channel.k8s.io, v5.channel.k8s.io")).await;
    assert_eq!(response.headers()["sec-websocket-protocol"], "v4.channel.k8s.io");
    assert_eq!(response.headers()["sec-websocket-accept"], "s3pPLMBiTxaQ9kYGzzhZRbK+xOo=");
    assert_eq!(ask(&websocket_headers("v9.channel.k8s.io")).await.status(), 403);
    assert_eq!(ask(&[("upgrade", "websocket")]).await.status(), 400);
    assert_eq!(ask(&[]).await.status(), 400);
}
