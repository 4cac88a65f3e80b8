//! gRPC without generated code, which would need `protoc`. A protocol declares the messages that Coracle uses with
//! `#[derive(prost::Message)]`, and each call as a [`Method`].
//!
//! - `channel` calls a server.
//! - `server` answers on a Unix socket, with `authority` mending what Go's clients send there.

mod authority;
mod channel;
mod server;

use std::marker::PhantomData;

pub use channel::Channel;
pub use server::Routes;
pub use tonic::{Code, Status, Streaming, transport::Endpoint};

/// What can be sent and received.
pub trait Message: prost::Message + Default + 'static {}

impl<T: prost::Message + Default + 'static> Message for T {}

/// A call of a service, with the types of its request and its response.
pub struct Method<Request, Response> {
    path: &'static str,
    types: PhantomData<fn(Request) -> Response>,
}

impl<Request, Response> Method<Request, Response> {
    /// `path` is `/package.Service/Method`.
    pub const fn new(path: &'static str) -> Self {
        Self { path, types: PhantomData }
    }

    /// The last part of the path, for messages.
    pub fn name(&self) -> &'static str {
        self.path.rsplit('/').next().unwrap_or(self.path)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use futures_util::{StreamExt, TryStreamExt, stream};
    use tokio::net::UnixListener;

    use super::*;

    const DOUBLE: Method<u32, u32> = Method::new("/test.Numbers/Double");
    const COUNT: Method<u32, u32> = Method::new("/test.Numbers/Count");
    const MISSING: Method<u32, u32> = Method::new("/test.Numbers/Missing");
    const PATIENCE: Duration = Duration::from_secs(60);

    #[tokio::test]
    async fn a_channel_reaches_a_server_that_starts_after_it() {
        let folder = tempfile::tempdir().unwrap();
        let socket = folder.path().join("numbers.sock");
        let channel = Channel::unix(&socket);
        assert_eq!(channel.call(&DOUBLE, 1, PATIENCE).await.unwrap_err().code(), Code::Unavailable);

        let routes = Routes::default()
            .unary(&DOUBLE, |number| async move { Ok(number * 2) })
            .streaming(&COUNT, |end| stream::iter(0..end).map(Ok));
        tokio::spawn(routes.serve(UnixListener::bind(&socket).unwrap()));

        assert_eq!(channel.call(&DOUBLE, 21, PATIENCE).await.unwrap(), 42);
        let counted = channel.stream(&COUNT, stream::iter([3])).await.unwrap();
        assert_eq!(counted.try_collect::<Vec<_>>().await.unwrap(), [0, 1, 2]);
        assert_eq!(channel.call(&MISSING, 1, PATIENCE).await.unwrap_err().code(), Code::Unimplemented);
    }
}
