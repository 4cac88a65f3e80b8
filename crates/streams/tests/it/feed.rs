use std::io;

use bytes::Bytes;
use coracle_streams::{Feed, serve_feed};
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use tokio::sync::oneshot;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;

use crate::clients::{WebSocket, websocket};

async fn open(feed: Feed, protocol: &str, body: impl Stream<Item = io::Result<Bytes>> + Send + 'static) -> WebSocket {
    websocket(Box::new(move |request| serve_feed(request, feed, body)), protocol).await
}

async fn until_closed(mut socket: WebSocket) -> (Vec<Message>, CloseCode) {
    let mut messages = Vec::new();
    loop {
        match socket.try_next().await.unwrap().unwrap() {
            Message::Close(frame) => return (messages, frame.unwrap().code),
            message => messages.push(message),
        }
    }
}

#[tokio::test]
async fn messages_end_where_records_do_however_the_body_is_cut() {
    let (binary, text) = (|it: &'static str| Message::binary(it), |it: &'static str| Message::text(it));
    for (feed, protocol, pieces, expected) in [
        (Feed::Output, "binary.k8s.io", ["a\nb", "", "c"], [binary(""), binary("a\nb"), binary("c")]),
        (Feed::Output, "base64.binary.k8s.io", ["abc", "d", ""], [text(""), text("YWJj"), text("ZA==")]),
        (Feed::Lines, "base64.binary.k8s.io", ["1\n2\n3", "4", "\n"], [text("1\n"), text("2\n"), text("34\n")]),
        (Feed::Prefixed, "", ["\0\0\0\x01a\0\0", "\0\x02b", "c\0\0\0\0"], [binary("a"), binary("bc"), binary("")]),
    ] {
        let socket = open(feed, protocol, stream::iter(pieces.map(|piece| Ok(piece.into())))).await;
        assert_eq!(until_closed(socket).await, (expected.into(), CloseCode::Normal), "{pieces:?}");
    }
}

#[tokio::test]
async fn a_body_that_breaks_does_not_look_complete() {
    let socket = open(Feed::Lines, "", stream::iter([Ok("1\n2".into()), Err(io::Error::other("gone"))])).await;
    assert_eq!(until_closed(socket).await, (vec![Message::text("1\n")], CloseCode::Error));
}

#[tokio::test(start_paused = true)]
async fn the_body_is_dropped_when_its_client_leaves_or_stops_reading() {
    for leaves in [true, false] {
        let (held, dropped) = oneshot::channel::<()>();
        let lines = stream::repeat("line\n").take(if leaves { 0 } else { usize::MAX }).chain(stream::pending());
        let body = lines.map(move |line| {
            let _held = &held;
            Ok(line.into())
        });
        let _socket = Some(open(Feed::Lines, "", body).await).filter(|_| !leaves);
        let patience = std::time::Duration::from_secs(60);
        assert!(tokio::time::timeout(patience, dropped).await.unwrap().is_err());
    }
}
