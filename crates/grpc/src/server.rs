//! The answering side.

use std::{collections::HashMap, convert::Infallible, io, sync::Arc, time::Duration};

use futures_util::{FutureExt, Stream, future::BoxFuture};
use hyper::{body::Incoming, server::conn::http2, service::service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::{net::UnixListener, task::JoinSet};
use tonic::{Request, Response, Status, body::Body, server::Grpc};
use tonic_prost::ProstCodec;

use crate::{Message, Method, authority};

/// Further clients wait in the kernel's backlog.
const MOST_CONNECTIONS: usize = 256;
/// Accepting fails while the process is out of descriptors, and trying again at once would spin.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

type Handler = Box<dyn Fn(http::Request<Incoming>) -> BoxFuture<'static, http::Response<Body>> + Send + Sync>;

/// The methods of a server. Any other is answered as unimplemented.
#[derive(Default)]
pub struct Routes(HashMap<&'static str, Handler>);

impl Routes {
    pub fn unary<Q: Message, R: Message, Answer>(
        self,
        method: &Method<Q, R>,
        answer: impl Fn(Q) -> Answer + Clone + Send + Sync + 'static,
    ) -> Self
    where
        Answer: Future<Output = Result<R, Status>> + Send + 'static,
    {
        let service = tower::service_fn(move |request: Request<Q>| {
            answer(request.into_inner()).map(|result| result.map(Response::new))
        });
        self.with(method.path, move |request| {
            let service = service.clone();
            async move { Grpc::new(ProstCodec::default()).unary(service, request).await }.boxed()
        })
    }

    /// A method with one request and a stream of responses.
    pub fn streaming<Q: Message, R: Message, Answers>(
        self,
        method: &Method<Q, R>,
        answer: impl Fn(Q) -> Answers + Clone + Send + Sync + 'static,
    ) -> Self
    where
        Answers: Stream<Item = Result<R, Status>> + Send + 'static,
    {
        let service = tower::service_fn(move |request: Request<Q>| {
            std::future::ready(Ok::<_, Status>(Response::new(answer(request.into_inner()))))
        });
        self.with(method.path, move |request| {
            let service = service.clone();
            async move { Grpc::new(ProstCodec::default()).server_streaming(service, request).await }.boxed()
        })
    }

    fn with(
        mut self,
        path: &'static str,
        handler: impl Fn(http::Request<Incoming>) -> BoxFuture<'static, http::Response<Body>> + Send + Sync + 'static,
    ) -> Self {
        self.0.insert(path, Box::new(handler));
        self
    }

    /// Answers until the future is dropped, which closes the connections too.
    pub async fn serve(self, listener: UnixListener) -> io::Result<Infallible> {
        let routes = Arc::new(self);
        let mut connections = JoinSet::new();
        loop {
            while connections.len() >= MOST_CONNECTIONS {
                connections.join_next().await;
            }
            let Ok((stream, _)) = listener.accept().await else {
                tokio::time::sleep(ACCEPT_PAUSE).await;
                continue;
            };
            let (reader, writer) = stream.into_split();
            let stream = tokio::io::join(authority::mended(reader), writer);
            while connections.try_join_next().is_some() {}
            let routes = routes.clone();
            let service = service_fn(move |request| routes.answer(request).map(Ok::<_, Infallible>));
            let connection = http2::Builder::new(TokioExecutor::new()).serve_connection(TokioIo::new(stream), service);
            connections.spawn(connection);
        }
    }

    fn answer(&self, request: http::Request<Incoming>) -> BoxFuture<'static, http::Response<Body>> {
        match self.0.get(request.uri().path()) {
            Some(handler) => handler(request),
            None => std::future::ready(Status::unimplemented(request.uri().path()).into_http()).boxed(),
        }
    }
}
