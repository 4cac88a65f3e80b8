//! Port-forward: each connection is a pair of channels, one for its bytes and one for an error.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::request::Parts;
use http::{Response, StatusCode};

use crate::channel::Channel;
use crate::handshake::{Offer, Refusal, Socket};
use crate::spdy::{Connection, Stream};
use crate::websocket::Encoding;
use crate::{Reader, Writer, websocket};

/// How many streams may wait for the other one of their pair. Beyond that the oldest is given up.
const MAX_UNPAIRED: usize = 512;

const OFFER: Offer<Protocol> = Offer {
    websocket: &[
        ("SPDY/3.1+portforward.k8s.io", Protocol::TunnelledSpdy),
        ("v4.channel.k8s.io", Protocol::WebSocket(Encoding::Binary)),
        ("v4.base64.channel.k8s.io", Protocol::WebSocket(Encoding::Base64)),
        ("", Protocol::WebSocket(Encoding::Binary)),
    ],
    spdy: &[("portforward.k8s.io", Protocol::Spdy)],
};

#[derive(Clone, Copy)]
enum Protocol {
    /// The client opens a pair of streams for each connection.
    Spdy,
    TunnelledSpdy,
    /// One connection to each port that the request names.
    WebSocket(Encoding),
}

/// Connects to a port of the pod, or says why it cannot.
pub type Connect = Arc<dyn Fn(u16) -> BoxFuture<'static, Result<(Reader, Writer), String>> + Send + Sync>;

/// Answers a request for port-forward. `ports` are those of its query, which only plain WebSocket uses.
pub fn serve_port_forward(request: &mut Parts, ports: Vec<u16>, connect: Connect) -> Response<String> {
    let agreement = match OFFER.negotiate(request) {
        Ok(agreement) => agreement,
        Err(refusal) => return refusal.into(),
    };
    let protocol = agreement.protocol;
    if let Protocol::WebSocket(encoding) = protocol
        && let most = encoding.max_channels() / 2
        && !(1..=most).contains(&ports.len())
    {
        return Refusal(StatusCode::BAD_REQUEST, format!("the query must name 1 to {most} ports")).into();
    }
    agreement.accept(move |socket| async move {
        match protocol {
            Protocol::Spdy => over_spdy(Connection::on_socket(socket), connect).await,
            Protocol::TunnelledSpdy => {
                let (reader, writer) = websocket::tunnel(socket).await;
                over_spdy(Connection::new(reader, writer), connect).await;
            }
            Protocol::WebSocket(encoding) => over_websocket(socket, encoding, ports, connect).await,
        }
    })
}

async fn over_websocket(socket: Socket, encoding: Encoding, ports: Vec<u16>, connect: Connect) {
    let mut channels = websocket::channels(socket, encoding, 2 * ports.len()).await.into_iter();
    for port in ports {
        let (Some(data), Some(errors)) = (channels.next(), channels.next()) else { return };
        for channel in [&data, &errors] {
            channel.send(Bytes::copy_from_slice(&port.to_le_bytes())).await;
        }
        tokio::spawn(forward(data, errors, Some(port), connect.clone()));
    }
}

async fn over_spdy(mut connection: Connection, connect: Connect) {
    let mut unpaired = VecDeque::<Stream>::new();
    let is_data = |stream: &Stream| stream.headers.get("streamtype") == Some("data");
    while let Some(stream) = connection.accept().await {
        // The oldest clients send no request id, and open one pair at a time.
        let is_partner = |other: &Stream| {
            is_data(other) != is_data(&stream) && other.headers.get("requestid") == stream.headers.get("requestid")
        };
        if let Some(partner) = unpaired.iter().position(is_partner).and_then(|position| unpaired.remove(position)) {
            let (data, errors) = if is_data(&stream) { (stream, partner) } else { (partner, stream) };
            let port = data.headers.get("port").and_then(|port| port.parse().ok()).filter(|port| *port != 0);
            tokio::spawn(forward(data.channel, errors.channel, port, connect.clone()));
        } else {
            if unpaired.len() == MAX_UNPAIRED
                && let Some(oldest) = unpaired.pop_front()
            {
                oldest.channel.end().await;
            }
            unpaired.push_back(stream);
        }
    }
}

/// kubectl gives up all its ports at any error, so only a failure to connect is reported.
async fn forward(mut data: Channel, mut errors: Channel, port: Option<u16>, connect: Connect) {
    errors.ignore_input();
    let connection = match port {
        Some(port) => connect(port).await.map_err(|reason| format!("error forwarding port {port}: {reason}")),
        None => Err("a stream needs a port from 1 to 65535".to_owned()),
    };
    match connection {
        Ok((reader, writer)) => {
            let delivery = data.deliver_to(writer);
            data.relay(reader).await;
            delivery.finish().await;
        }
        Err(reason) => errors.send(reason.into()).await,
    }
    data.end().await;
    errors.end().await;
}
