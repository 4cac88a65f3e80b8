//! Watches and logs over a WebSocket.

use http::Request;
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::io::AsyncReadExt;

use crate::{
    cluster::{Cluster, SERVER_ONLY, privileged, unprivileged},
    node::Bench,
    outside::{Api, named},
};

const TEXT: u8 = 1;
const BINARY: u8 = 2;
const CLOSE: u8 = 8;

struct Socket(TokioIo<Upgraded>);

impl Socket {
    async fn open(api: &Api, path: &str, accept: &str) -> Self {
        let request = Request::get(format!("/api/v1/namespaces/default/{path}"))
            .header("accept", accept)
            .header("connection", "Upgrade")
            .header("upgrade", "websocket")
            .header("sec-websocket-version", "13")
            .header("sec-websocket-key", "dGhlIHNhbXBsZSBub25jZQ==");
        let answer = api.0.send(request.body(Vec::new().into()).expect("a request")).await.expect("an answer");
        assert_eq!(answer.status(), 101);
        Self(TokioIo::new(hyper::upgrade::on(answer).await.expect("an upgraded connection")))
    }

    /// The kind and the payload of a message of less than 64 KiB.
    async fn next(&mut self) -> (u8, Vec<u8>) {
        let [kind, length] = self.0.read_u16().await.expect("a frame").to_be_bytes();
        let length = if length == 126 { self.0.read_u16().await.expect("a length") } else { length.into() };
        let mut payload = vec![0; length.into()];
        self.0.read_exact(&mut payload).await.expect("a payload");
        (kind & 0xF, payload)
    }
}

#[test]
fn each_event_of_a_watch_is_one_message() {
    unprivileged(async {
        let cluster = Cluster::start(SERVER_ONLY);
        let api = Api::of(&cluster).await;
        api.ok("POST ~/secrets", named("a")).await;
        api.ok("POST ~/secrets", named("b")).await;
        let mut json = Socket::open(&api, "secrets?watch=true", "*/*").await;
        let mut protobuf = Socket::open(&api, "secrets?watch=true", "application/vnd.kubernetes.protobuf").await;
        api.ok("POST ~/secrets", named("c")).await;
        for name in ["a", "b", "c"] {
            let (kind, event) = json.next().await;
            let event: Value = serde_json::from_slice(&event).unwrap();
            assert_eq!((kind, event["object"]["metadata"]["name"].as_str()), (TEXT, Some(name)));
            let (kind, event) = protobuf.next().await;
            assert_eq!((kind, &event[..7]), (BINARY, &b"\x0A\x05ADDED"[..]));
        }
    });
}

#[test]
fn a_log_follows_an_empty_message_and_ends_with_a_close() {
    privileged(async {
        let bench = Bench::start();
        bench.run("talker", "echo hello", "", "restartPolicy: Never").await;
        bench.until_phase("talker", "Succeeded").await;
        let mut log = Socket::open(&Api::of(&bench.cluster).await, "pods/talker/log", "*/*").await;
        assert_eq!([log.next().await, log.next().await], [(BINARY, Vec::new()), (BINARY, b"hello\n".into())]);
        assert_eq!(log.next().await.0, CLOSE);
    });
}
