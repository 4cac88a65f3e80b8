//! What runs in the example's containers.

use std::{
    convert::Infallible,
    io,
    net::{Ipv4Addr, Ipv6Addr},
    time::Duration,
};

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::Full;
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
    time::timeout,
};

const PORT: u16 = 8080;
/// For the connections that are open at the end. A browser keeps its own open for longer.
const LINGER: Duration = Duration::from_millis(500);

/// Greets every request with the pod's name, and logs it. After `stop` it answers those who have connected, and ends.
pub async fn serve(stop: impl Future<Output = ()>) -> io::Result<()> {
    let listener = match TcpListener::bind((Ipv6Addr::UNSPECIFIED, PORT)).await {
        Ok(for_both_families) => for_both_families,
        Err(_) => TcpListener::bind((Ipv4Addr::UNSPECIFIED, PORT)).await?,
    };
    println!("listening on port {PORT}");
    let (mut stop, mut connections) = (std::pin::pin!(stop), JoinSet::new());
    loop {
        tokio::select! {
            accepted = listener.accept() => drop(connections.spawn(greet(accepted?.0))),
            Some(_) = connections.join_next() => {}
            () = &mut stop => break,
        }
    }
    let listener = listener.into_std()?;
    while let Ok((waiting, _)) = listener.accept() {
        waiting.set_nonblocking(true)?;
        connections.spawn(greet(TcpStream::from_std(waiting)?));
    }
    drop(listener);
    _ = timeout(LINGER, connections.join_all()).await;
    Ok(())
}

async fn greet(stream: TcpStream) -> io::Result<()> {
    let (peer, host) = (stream.peer_addr()?.ip().to_canonical(), rustix::system::uname());
    let greeting = Bytes::from(format!("Hello from {} on Coracle\n", host.nodename().to_string_lossy()));
    let answer = service_fn(move |request: Request<_>| {
        println!("{} {} from {peer}", request.method(), request.uri());
        std::future::ready(Ok::<_, Infallible>(Response::new(Full::new(greeting.clone()))))
    });
    http1::Builder::new().serve_connection(TokioIo::new(stream), answer).await.map_err(io::Error::other)
}
