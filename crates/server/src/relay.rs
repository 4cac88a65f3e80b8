//! The client that passes requests on, to nodes, pods and aggregated API servers. Unlike `outbound` it streams bodies
//! and can upgrade a connection.

use std::error::Error;

use bytes::Bytes;
use http::{Request, Response, Uri, uri::Scheme};
use http_body_util::{BodyExt, Full, combinators::UnsyncBoxBody};
use hyper::body::Incoming;
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use rustls::{ClientConfig, pki_types::ServerName};

use crate::{
    outbound::{self, Failure, Pool},
    services::Address,
};

pub type AnyError = Box<dyn Error + Send + Sync>;
pub type Body = UnsyncBoxBody<Bytes, AnyError>;

#[derive(Clone)]
pub struct Relay(Pool<Body>);

impl Relay {
    /// Without `server_name`, a server must prove the name or the address at which it is dialled.
    pub fn new(tls: ClientConfig, server_name: Option<ServerName<'static>>) -> Self {
        let mut https = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
        if let Some(name) = server_name {
            https = https.with_server_name_resolver(FixedServerNameResolver::new(name));
        }
        Self(outbound::pool(https))
    }

    /// The request's own URI is only a path and a query.
    pub async fn send(
        &self,
        scheme: Scheme,
        to: &Address,
        mut request: Request<Body>,
    ) -> Result<Response<Incoming>, Failure> {
        let exchange = async {
            let mut uri = request.uri().clone().into_parts();
            (uri.scheme, uri.authority) = (Some(scheme), Some(to.to_string().try_into()?));
            *request.uri_mut() = Uri::from_parts(uri)?;
            Ok(self.0.request(request).await?)
        };
        exchange.await.map_err(outbound::with_causes)
    }
}

pub fn whole(bytes: Bytes) -> Body {
    Full::new(bytes).map_err(|never| match never {}).boxed_unsync()
}
