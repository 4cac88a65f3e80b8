//! What runs in the example's containers.

use std::{convert::Infallible, io, net::Ipv4Addr};

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::Full;
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;

const PORT: u16 = 8080;

/// Greets every request with the pod's name, and logs it.
pub async fn serve() -> io::Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::UNSPECIFIED, PORT)).await?;
    let greeting =
        Bytes::from(format!("Hello from {} on Coracle\n", rustix::system::uname().nodename().to_string_lossy()));
    println!("listening on port {PORT}");
    loop {
        let ((stream, peer), greeting) = (listener.accept().await?, greeting.clone());
        let greet = service_fn(move |request: Request<_>| {
            println!("{} {} from {}", request.method(), request.uri(), peer.ip());
            std::future::ready(Ok::<_, Infallible>(Response::new(Full::new(greeting.clone()))))
        });
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), greet));
    }
}
