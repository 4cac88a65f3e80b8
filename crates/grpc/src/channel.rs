//! The calling side.

use std::{io, path::Path, time::Duration};

use futures_util::Stream;
use http::{Uri, uri::PathAndQuery};
use hyper_util::rt::TokioIo;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::UnixStream,
};
use tonic::{Request, Status, Streaming, client::Grpc, transport::Endpoint};
use tonic_prost::ProstCodec;

use crate::{Message, Method};

const MAX_RESPONSE_BYTES: usize = 64 << 20;

/// A connection to one server. It is made at the first call, and again whenever it has broken.
#[derive(Clone)]
pub struct Channel(Grpc<tonic::transport::Channel>);

impl Channel {
    pub fn unix(socket: &Path) -> Self {
        let socket = socket.to_owned();
        Self::over(Endpoint::from_static("http://localhost"), move || UnixStream::connect(socket.clone()))
    }

    /// Calls over the streams that `connect` opens. `endpoint` has the timeouts and the name of the server.
    pub fn over<Connecting, Io>(endpoint: Endpoint, connect: impl Fn() -> Connecting + Send + 'static) -> Self
    where
        Connecting: Future<Output = io::Result<Io>> + Send + 'static,
        Io: AsyncRead + AsyncWrite + Send + Unpin + 'static,
    {
        let connector = tower::service_fn(move |_: Uri| {
            let connecting = connect();
            async move { connecting.await.map(TokioIo::new) }
        });
        Self(Grpc::new(endpoint.connect_with_connector_lazy(connector)).max_decoding_message_size(MAX_RESPONSE_BYTES))
    }

    /// One request and its response. The server is told of the timeout too.
    pub async fn call<Q: Message, R: Message>(
        &self,
        method: &Method<Q, R>,
        message: Q,
        timeout: Duration,
    ) -> Result<R, Status> {
        let mut request = Request::new(message);
        request.set_timeout(timeout);
        let path = PathAndQuery::from_static(method.path);
        let calling = async { self.ready().await?.unary(request, path, ProstCodec::default()).await };
        let late = |_| Status::deadline_exceeded(format!("no answer to {} within {timeout:?}", method.name()));
        Ok(tokio::time::timeout(timeout, calling).await.map_err(late)??.into_inner())
    }

    /// Any number of requests and responses.
    pub async fn stream<Q: Message, R: Message>(
        &self,
        method: &Method<Q, R>,
        messages: impl Stream<Item = Q> + Send + 'static,
    ) -> Result<Streaming<R>, Status> {
        let path = PathAndQuery::from_static(method.path);
        Ok(self.ready().await?.streaming(Request::new(messages), path, ProstCodec::default()).await?.into_inner())
    }

    async fn ready(&self) -> Result<Grpc<tonic::transport::Channel>, Status> {
        let mut client = self.0.clone();
        client.ready().await.map_err(|error| Status::unavailable(error.to_string()))?;
        Ok(client)
    }
}
