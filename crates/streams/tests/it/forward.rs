use std::sync::Arc;

use coracle_streams::{Connect, Reader, Writer, serve_port_forward};
use futures_util::{FutureExt, future};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::sync::mpsc;

use crate::clients::{Handler, PIPE_BYTES, Spdy, request, send, transcript, websocket, websocket_headers};

/// A pod that listens on port 80 alone, and the connections that it accepts.
fn pod(ports: &[u16]) -> (Handler, mpsc::Receiver<DuplexStream>) {
    let (accept, accepted) = mpsc::channel(8);
    let connect: Connect = Arc::new(move |port| {
        if port != 80 {
            return future::err("refused".to_owned()).boxed();
        }
        let (near, far) = tokio::io::duplex(PIPE_BYTES);
        accept.try_send(far).unwrap();
        let (reader, writer) = tokio::io::split(near);
        future::ok((Box::new(reader) as Reader, Box::new(writer) as Writer)).boxed()
    });
    let ports = ports.to_vec();
    (Box::new(|request| serve_port_forward(request, ports, connect)), accepted)
}

async fn open(spdy: &mut Spdy, kind: &str, request: &str, port: &str) -> u32 {
    spdy.open(&[("streamtype", kind), ("requestid", request), ("port", port)]).await
}

#[tokio::test]
async fn spdy_pairs_streams_by_request_also_in_a_tunnel() {
    for tunnelled in [false, true] {
        let (handler, mut accepted) = pod(&[]);
        let spdy = &mut match tunnelled {
            true => Spdy::tunnelled(websocket(handler, "SPDY/3.1+portforward.k8s.io").await),
            false => Spdy::connect(handler, "portforward.k8s.io").await,
        };
        let errors = [open(spdy, "error", "0", "81").await, open(spdy, "error", "1", "80").await];
        let data = open(spdy, "data", "1", "80").await;
        open(spdy, "data", "0", "81").await;
        assert_eq!(spdy.read_to_end(errors[0]).await, "error forwarding port 81: refused");

        // The answer comes only after the client has ended its half.
        spdy.send(data, true, b"question").await;
        let (mut connection, mut question) = (accepted.recv().await.unwrap(), String::new());
        connection.read_to_string(&mut question).await.unwrap();
        connection.write_all(format!("answer to {question}").as_bytes()).await.unwrap();
        drop(connection);
        assert_eq!(spdy.read_to_end(data).await, "answer to question");
        assert_eq!(spdy.read_to_end(errors[1]).await, "");
    }
}

#[tokio::test]
async fn a_reset_closes_the_connection_to_the_pod_without_an_error() {
    let (handler, mut accepted) = pod(&[]);
    let spdy = &mut Spdy::connect(handler, "portforward.k8s.io").await;
    let (errors, data) = (open(spdy, "error", "0", "80").await, open(spdy, "data", "0", "80").await);
    let mut connection = accepted.recv().await.unwrap();
    spdy.send(Spdy::RST_STREAM, false, &[data.to_be_bytes(), 5u32.to_be_bytes()].concat()).await;
    assert_eq!(spdy.read_to_end(errors).await, "");
    assert!(connection.write_all(b"more").await.is_err());
}

#[tokio::test]
async fn plain_websocket_starts_each_channel_with_its_port() {
    let (handler, mut accepted) = pod(&[80, 0x1234]);
    let mut socket = websocket(handler, "v4.channel.k8s.io").await;
    send(&mut socket, 0, b"?").await;
    let mut connection = accepted.recv().await.unwrap();
    assert_eq!(connection.read_u8().await.unwrap(), b'?');
    connection.write_all(b"!").await.unwrap();
    drop(connection);
    let expected = [&b"\x50\0!"[..], b"\x50\0", b"\x34\x12", b"\x34\x12error forwarding port 4660: refused"];
    assert_eq!(transcript(&mut socket).await.into_values().collect::<Vec<_>>(), expected);
}

#[tokio::test]
async fn plain_websocket_needs_as_many_ports_as_it_has_channels_for() {
    for ports in [&[][..], &[80; 128]] {
        assert_eq!(request(pod(ports).0, &websocket_headers("v4.channel.k8s.io")).await.status(), 400);
    }
}
