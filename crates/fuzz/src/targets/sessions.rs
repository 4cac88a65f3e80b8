//! Exec and port-forward. Whatever a client sends, the session ends once the client has left, and leaves no task.
//!
//! The first byte of an input chooses the protocol, and the rest is what the client sends after the handshake.

use std::{
    convert::Infallible,
    panic,
    sync::{
        Arc, Once,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
    time::Duration,
};

use coracle_streams::{Process, Reader, Streams, Writer, serve_command, serve_port_forward};
use flate2::{Compress, Compression, FlushCompress};
use futures_util::{FutureExt, future};
use http::{Request, Response, request::Parts};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::io::{self, AsyncReadExt, AsyncWriteExt};

use crate::Target;

const PORT_FORWARD: &str = "portforward";
/// With room for every timeout of a session. The clock is paused.
const PATIENCE: Duration = Duration::from_secs(3600);
const SESSION_THREAD: &str = "session";

pub const SPDY: Target = Target {
    name: "spdy",
    check: |input| check("SPDY/3.1", &["v4.channel.k8s.io", "portforward.k8s.io", "channel.k8s.io"], input),
    writes_files: false,
    examples: || {
        let command = ["error", "stdin", "stdout", "stderr", "resize"].map(|kind| vec![("streamtype", kind)]);
        let pair = ["error", "data"].map(|kind| vec![("streamtype", kind), ("port", "80"), ("requestid", "0")]);
        vec![spdy(0, &command), spdy(1, &pair), spdy(2, &command)]
    },
    words: &["\0\0\0\x01 \0\0\0\0 \x03\0\x01 \x03\0\x03 \x03\0\x06 \x03\0\x08 \x01\0\0\0 data error 65536 }{"],
};

pub const WEBSOCKET: Target = Target {
    name: "websocket",
    check: |input| {
        let protocols = ["v5.channel.k8s.io", "v4.base64.channel.k8s.io", "SPDY/3.1+portforward.k8s.io"];
        check("websocket", &protocols, input);
    },
    writes_files: false,
    examples: || {
        let tunnelled = (SPDY.examples)().remove(1);
        let (size, text) = (b"\x04{\"Width\":80,\"Height\":24}", b"0aGk=");
        let messages: [Vec<&[u8]>; 3] =
            [vec![b"\0in", size, b"\xff\0"], vec![text], tunnelled[1..].chunks(99).collect()];
        // Final binary frames, masked with zeros.
        let frame = |body: &[u8]| [&[0x82, 0x80 | body.len() as u8, 0, 0, 0, 0], body].concat();
        let input =
            |(choice, bodies): (u8, Vec<_>)| [choice].into_iter().chain(bodies.into_iter().flat_map(frame)).collect();
        (0..).zip(messages).map(input).collect()
    },
    words: &["\0\0\0\0 \x04{ \"Width\": 65536 4e30= }{"],
};

/// Opens the streams, sends on each, and ends them. Header blocks are not compressed, so that changes reach them.
fn spdy(choice: u8, streams: &[Vec<(&str, &str)>]) -> Vec<u8> {
    let frame = |kind: u32, flags: u32, body: &[u8]| {
        [&kind.to_be_bytes()[..], &(flags << 24 | body.len() as u32).to_be_bytes(), body].concat()
    };
    let (mut input, mut zlib, ids) = (vec![choice], Compress::new(Compression::none(), true), (1_u32..).step_by(2));
    for (id, headers) in ids.clone().zip(streams) {
        let mut block = (headers.len() as u32).to_be_bytes().to_vec();
        for text in headers.iter().flat_map(|(name, value)| [name, value]) {
            block.extend([&(text.len() as u32).to_be_bytes(), text.as_bytes()].concat());
        }
        let mut body = [&id.to_be_bytes()[..], &[0; 6]].concat();
        body.reserve(1024);
        zlib.compress_vec(&block, &mut body, FlushCompress::Sync).expect("there is room");
        input.extend(frame(0x8003_0001, 0, &body));
    }
    for id in ids.take(streams.len()) {
        input.extend(frame(id, 1, br#"{"Width":80,"Height":24}"#));
    }
    [input, frame(0x8003_0006, 0, &[0, 0, 0, 1]), frame(0x8003_0003, 0, &[0, 0, 0, 3, 0, 0, 0, 5])].concat()
}

/// Tokio keeps the panic of a task to itself, so they are counted as they happen.
fn panics() -> usize {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            COUNT.fetch_add(usize::from(thread::current().name() == Some(SESSION_THREAD)), Ordering::Relaxed);
            usual(info);
        }));
    });
    COUNT.load(Ordering::Relaxed)
}

fn check(transport: &str, protocols: &[&'static str], input: &[u8]) {
    let Some((choice, sent)) = input.split_first() else { return };
    let (protocol, before) = (protocols[usize::from(*choice) % protocols.len()], panics());
    let session = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
        let runtime = runtime.expect("a runtime starts");
        runtime.block_on(async {
            tokio::time::timeout(PATIENCE, converse(transport, protocol, sent)).await.expect("the session ends");
            tokio::time::sleep(PATIENCE).await;
        });
        assert_eq!(runtime.metrics().num_alive_tasks(), 0, "tasks outlive their client");
    };
    thread::scope(|scope| _ = thread::Builder::new().name(SESSION_THREAD.into()).spawn_scoped(scope, session));
    assert_eq!(panics(), before, "a task has panicked");
}

async fn converse(transport: &str, protocol: &'static str, sent: &[u8]) {
    let (near, far) = io::duplex(4096);
    let service =
        service_fn(move |request: Request<_>| future::ok::<_, Infallible>(serve(request.into_parts().0, protocol)));
    tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(far), service).with_upgrades());

    let (mut reader, mut writer) = io::split(near);
    let request = format!(
        "GET / HTTP/1.1\r\nconnection: upgrade\r\nupgrade: {transport}\r\nx-stream-protocol-version: {protocol}\r\n\
         sec-websocket-protocol: {protocol}\r\nsec-websocket-version: 13\r\nsec-websocket-key: key\r\n\r\n"
    );
    writer.write_all(request.as_bytes()).await.expect("the server reads");
    let mut status = [0; 12];
    reader.read_exact(&mut status).await.expect("the server answers");
    assert_eq!(&status, b"HTTP/1.1 101");
    let talk = async {
        // The server may hang up on what it is sent.
        _ = writer.write_all(sent).await;
        tokio::time::sleep(Duration::from_secs(1)).await;
        _ = writer.shutdown().await;
    };
    tokio::join!(talk, async { _ = io::copy(&mut reader, &mut io::sink()).await });
}

/// The process and the port both say back what they are told.
fn serve(mut request: Parts, protocol: &str) -> Response<String> {
    let echo = || {
        let (reader, writer) = io::duplex(64);
        (Box::new(reader) as Reader, Box::new(writer) as Writer)
    };
    if protocol.contains(PORT_FORWARD) {
        return serve_port_forward(&mut request, Vec::new(), Arc::new(move |_| future::ok(echo()).boxed()));
    }
    let (stdout, stdin) = echo();
    let (stdin, stdout, exit) = (Some(stdin), Some(stdout), future::pending().boxed());
    let process = Process { stdin, stdout, stderr: None, resize: Some(Box::new(drop)), exit };
    let streams = Streams { stdin: true, stdout: true, stderr: true, tty: true };
    serve_command(&mut request, streams, future::ok(process).boxed())
}
